#include "core/ir/module.h"

#include <unordered_set>

#include "core/ir/visit.h"

namespace tilescope {
namespace {

class Numberer {
public:
    explicit Numberer(const Module& previous) {
        for (const Kernel& kernel : previous.kernels) {
            forEachStmt(kernel.body, [&](const Stmt& stmt) {
                m_unclaimed.insert(stmt.get());
                m_lastId = std::max(m_lastId, stmt->origin.id);
            });
        }
    }

    Block number(Block block) {
        for (Stmt& stmt : block) {
            stmt = number(stmt);
        }
        return block;
    }

private:
    Stmt number(const Stmt& stmt) {
        // A statement that the pass put in two places keeps its id only in the first.
        const bool kept = m_unclaimed.erase(stmt.get()) != 0 && stmt->origin.id != 0;
        const Origin origin = kept ? stmt->origin : Origin{stmt->origin.span, ++m_lastId, stmt->origin.id};
        Block body = number(stmt->body);
        Block orElse = number(stmt->orElse);
        if (kept) {
            return withBodies(stmt, std::move(body), std::move(orElse));
        }
        StmtNode node = *stmt;
        node.origin = origin;
        node.body = std::move(body);
        node.orElse = std::move(orElse);
        return makeStmt(std::move(node));
    }

    std::unordered_set<const StmtNode*> m_unclaimed;
    std::uint32_t m_lastId = 0;
};

}  // namespace

Module numberStatements(Module lowered, const Module& previous) {
    Numberer numberer(previous);
    for (Kernel& kernel : lowered.kernels) {
        kernel.body = numberer.number(std::move(kernel.body));
    }
    return lowered;
}

}  // namespace tilescope
