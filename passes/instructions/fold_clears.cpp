#include "passes/instructions/fold_clears.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

/// The buffer that `stmt` does nothing but set to zero, or null.
Buffer zeroedBy(const Stmt& stmt) {
    if (isCall(stmt, Op::Fill)) {
        return isWholeRegion(stmt->args[0]) && isPlainZero(stmt->args[1]) ? stmt->args[0]->buffer : nullptr;
    }
    if (!isLoop(stmt, LoopKind::Parallel) || stmt->body.size() != 1 || stmt->body[0]->kind != StmtKind::Store) {
        return nullptr;
    }
    const Expr& element = stmt->body[0]->args[0];
    const bool whole = same(element->args, stmt->vars) && same(stmt->args, element->buffer->shape);
    return whole && isPlainZero(stmt->body[0]->args[1]) ? element->buffer : nullptr;
}

/// Whether `stmt` is a gemm that writes all of `accumulator`, and has no other use for it.
bool canClear(const Stmt& stmt, const Buffer& accumulator) {
    const auto uses = [&](const Access& access) { return storageOf(access.buffer()) == storageOf(accumulator); };
    return isCall(stmt, Op::Gemm) && stmt->args[2]->buffer == accumulator && isWholeRegion(stmt->args[2]) &&
           std::ranges::count_if(ownAccesses(stmt), uses) == 1;
}

}  // namespace

Block foldClears(const Block& block, Decisions& decisions) {
    Block rest = block;
    Block out;
    for (auto stmt = rest.begin(); stmt != rest.end(); ++stmt) {
        if (const Buffer zeroed = zeroedBy(*stmt); zeroed && zeroed->scope == Scope::Fragment) {
            const auto next = std::find_if(stmt + 1, rest.end(), [&](const Stmt& later) {
                return touches({later}, zeroed) || anyStmt({later}, isJump);
            });
            if (next != rest.end() && canClear(*next, zeroed)) {
                Exprs args = (*next)->args;
                args[3] = boolImm(true);
                *next = withArgs(*next, std::move(args));
                decisions.push_back(
                    {(*stmt)->origin, zeroed->name, "cleared by its gemm", "nothing reads the zeros before"});
                continue;
            }
        }
        Block body = foldClears((*stmt)->body, decisions);
        out.push_back(withBodies(*stmt, std::move(body), foldClears((*stmt)->orElse, decisions)));
    }
    return out;
}

}  // namespace tilescope
