#include "app/session/analysis/data_flow.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

class FlowBuilder {
public:
    FlowBuilder(const Module& module, const Kernel& kernel) : m_hasArena(kernel.attrs.has("shared_bytes")) {
        for (const TensorMap& map : module.tensorMaps) {
            m_mappedTensors[map.var] = map.tensor;
        }
        visit(kernel.body, {0, kernel.threads});
    }

    DataFlow take() { return std::move(m_flow); }

private:
    using Buffers = std::set<int>;

    /// Views count as their base, but for those into the arena that holds all of shared memory.
    int nodeOf(const Buffer& accessed) {
        const Buffer& buffer = m_hasArena && accessed->scope == Scope::Shared ? accessed : storageOf(accessed);
        const auto [entry, added] = m_nodes.try_emplace(buffer, static_cast<int>(m_flow.buffers.size()));
        if (added) {
            m_flow.buffers.push_back({buffer->name, fmt::format("{} {}", nameOf(buffer->type), toString(buffer->shape)),
                                      buffer->scope, buffer->span});
        }
        return entry->second;
    }

    void visit(const Block& block, ThreadRange role, bool chained = false) {
        for (const Stmt& stmt : block) {
            if (!isCall(stmt, Op::FenceRegisters)) {
                add(stmt, role);
            }
            // One elected thread acts for the role around it, unless it runs beside other roles.
            const auto inner = roleOf(stmt);
            visit(stmt->body, inner && (inner->size() > 1 || chained || !stmt->orElse.empty()) ? *inner : role);
            visit(stmt->orElse, role, inner.has_value());
        }
    }

    void add(const Stmt& stmt, ThreadRange role) {
        Buffers reads;
        Buffers writes;
        std::vector<const void*> scalarsSet;
        for (const Access& access : ownAccesses(stmt)) {
            if (isScalarVariable(access.buffer())) {
                if (access.reads) {
                    reads.merge(Buffers(m_carried[access.buffer().get()]));
                }
                if (access.writes) {
                    scalarsSet.push_back(access.buffer().get());
                }
            } else if (access.buffer()->type != DType::MBarrier) {
                // What is updated in place shows as written only, which keeps the graph free of small cycles.
                (access.writes ? writes : reads).insert(nodeOf(access.buffer()));
            }
        }
        for (const Expr& arg : stmt->args) {
            if (const auto mapped = m_mappedTensors.find(arg); mapped != m_mappedTensors.end()) {
                (isCall(stmt, Op::TmaStore) ? writes : reads).insert(nodeOf(mapped->second));
            }
            forEachExpr(arg, [&](const Expr& expr) {
                if (const auto carried = m_carried.find(expr.get()); carried != m_carried.end()) {
                    reads.merge(Buffers(carried->second));
                }
            });
        }
        if (stmt->kind == StmtKind::Let) {
            scalarsSet.push_back(stmt->vars[0].get());
        }
        for (const void* scalar : scalarsSet) {
            m_carried[scalar].insert(reads.begin(), reads.end());
        }
        if (!writes.empty()) {
            record(stmt, role, reads, {writes.begin(), writes.end()});
        }
    }

    void record(const Stmt& stmt, ThreadRange role, const Buffers& reads, const std::vector<int>& writes) {
        auto operation = std::ranges::find_if(m_flow.operations, [&](const FlowOperation& known) {
            return known.origin.span.line == stmt->origin.span.line && known.role == role && known.writes == writes;
        });
        if (operation == m_flow.operations.end()) {
            operation = m_flow.operations.insert(operation, {"compute", "", stmt->origin, role, {}, writes});
        }
        if (stmt->kind == StmtKind::Call) {
            operation->name = infoOf(stmt->op).name;
            operation->instruction = stmt->attrs.text("instruction", stmt->attrs.text("kind"));
        }
        for (const int buffer : reads) {
            if (std::ranges::count(operation->reads, buffer) + std::ranges::count(writes, buffer) == 0) {
                operation->reads.push_back(buffer);
            }
        }
    }

    const bool m_hasArena;
    std::unordered_map<Var, Buffer> m_mappedTensors;
    std::unordered_map<Buffer, int> m_nodes;
    std::unordered_map<const void*, Buffers> m_carried;  // the buffers behind each let and variable
    DataFlow m_flow;
};

}  // namespace

DataFlow dataFlowOf(const Module& module, const Kernel& kernel) {
    return FlowBuilder(module, kernel).take();
}

}  // namespace tilescope
