// Expects blocks to be scheduled. A TMA store in a loop no longer waits until it has read its source: the wait moves
// to where the next iteration first touches that buffer, and to after the loop.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/memory/shared_accesses.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

bool isTmaStore(const Stmt& stmt) {
    return isCall(stmt, Op::Copy) && stmt->attrs.text("instruction") == "tma" &&
           stmt->args[1]->buffer->scope == Scope::Global;
}

/// The loops, branches and roles around `target`, outermost first.
Block pathTo(const Block& block, const Stmt& target) {
    for (const Stmt& stmt : block) {
        if (stmt != target && anyStmt({stmt}, [&](const Stmt& part) { return part == target; })) {
            Block path{stmt};
            append(path, pathTo(stmt->body, target));
            append(path, pathTo(stmt->orElse, target));
            return path;
        }
    }
    return {};
}

class LateWait {
public:
    LateWait(const Kernel& kernel, const Stmt& store)
        : m_kernel(kernel), m_store(store), m_source(store->args[0]->buffer), m_path(pathTo(kernel.body, store)) {
        const auto loop = std::find_if_not(m_path.rbegin(), m_path.rend(),
                                           [](const Stmt& stmt) { return isLoop(stmt, LoopKind::Unrolled); });
        m_loop = loop != m_path.rend() && isLoop(*loop, LoopKind::Serial) ? *loop : nullptr;
    }

    /// Nothing unless the store ends what a loop's iteration does with its source, and nothing awaits its result.
    std::optional<Kernel> apply() const {
        const bool staged =
            anyStmt(m_kernel.body, [&](const Stmt& s) { return s->buffer == m_source && s->attrs.has("stages"); });
        const bool revisited = std::ranges::any_of(accessesIn(m_kernel.body), [&](const Access& access) {
            return access.stmt != m_store && storageOf(access.buffer()) == storageOf(m_store->args[1]->buffer);
        });
        if (!m_loop || m_source->base || staged || revisited || otherRolesUseSource() || mayReturn(m_loop->body)) {
            return std::nullopt;
        }
        const std::optional<Block> body = withLateWait(m_loop->body);
        if (!body) {
            return std::nullopt;
        }
        // The source is declared outside the loop, so that nothing else takes its space between iterations.
        Block replacement;
        const Block rest = mapStmts(*body, [&](const Stmt& stmt) {
            if (stmt->buffer != m_source) {
                return Block{stmt};
            }
            replacement.push_back(stmt);
            return Block{};
        });
        append(replacement, {withBody(m_loop, rest), wait()});
        Kernel kernel = m_kernel;
        kernel.body =
            mapStmts(kernel.body, [&](const Stmt& stmt) { return stmt == m_loop ? replacement : Block{stmt}; });
        return kernel;
    }

private:
    /// They may be told that it is free, right after the store.
    bool otherRolesUseSource() const {
        return std::ranges::any_of(m_path, [&](const Stmt& outer) {
            return roleOf(outer) && touches(outer->body, m_source) && touches(outer->orElse, m_source);
        });
    }

    /// Stores that may write one place must land in order. Others need only have read their source.
    Stmt wait() const {
        const bool anyOrder =
            m_store->attrs.has("atomic") || std::ranges::all_of(m_path, [&](const Stmt& outer) {
                return !isLoop(outer) || outer->attrs.flag("tiles") ||
                       (isLoop(outer, LoopKind::Unrolled) && usesVar(m_store->args[1], outer->vars[0]));
            });
        return makeCall(m_store->origin, Op::TmaWait, {0}, Attrs().withFlag("read", anyOrder));
    }

    std::optional<Block> withLateWait(Block block) const {
        const auto touchesSource = [&](const Stmt& stmt) { return touches({stmt}, m_source); };
        const auto first = std::ranges::find_if(block, touchesSource);
        const auto last = std::find_if(block.rbegin(), block.rend(), touchesSource);
        if (*last == m_store) {
            *last = makeCall(m_store->origin, Op::TmaCopy, m_store->args, m_store->attrs);
            block.insert(first, wait());
            return block;
        }
        const std::optional<Block> body = *first == *last ? withLateWait((*first)->body) : std::nullopt;
        if (!body) {
            return std::nullopt;
        }
        *first = withBody(*first, *body);
        return block;
    }

    const Kernel& m_kernel;
    Stmt m_store;
    Buffer m_source;
    Block m_path;
    Stmt m_loop;
};

Kernel overlapStores(Kernel kernel, const Target& target, Decisions& decisions) {
    if (!kernel.implicitOrdering || mayWaitForOtherBlocks(kernel)) {
        return kernel;
    }
    const auto residentBlocks = [&](const Kernel& candidate) {
        return std::min<std::int64_t>(blocksPerSm(estimateSharedBytes(candidate), target),
                                      candidate.attrs.integer("min_blocks", 2));
    };
    const Block source = kernel.body;
    forEachStmt(source, [&](const Stmt& stmt) {
        std::optional<Kernel> overlapped = isTmaStore(stmt) ? LateWait(kernel, stmt).apply() : std::nullopt;
        if (!overlapped) {
            return;
        }
        const std::string& name = stmt->args[0]->buffer->name;
        if (residentBlocks(*overlapped) < residentBlocks(kernel)) {
            decisions.push_back(
                {stmt->origin, name, "its store is waited for at once", "other buffers need its space"});
            return;
        }
        decisions.push_back({stmt->origin, name, "its store goes on into the next iteration"});
        kernel = std::move(*overlapped);
    });
    return kernel;
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module,
                      [&](const Kernel& kernel) { return overlapStores(kernel, targetOf(module.arch), decisions); });
}

}  // namespace

const Pass overlapStoresPass{"overlap-stores", "Lets a loop go on while TMA stores what its last iteration produced.",
                             run, true};

}  // namespace tilescope
