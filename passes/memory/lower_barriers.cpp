// Expects all barriers in place and shared memory planned. Leaves only barriers that the hardware has: mbarriers are
// initialised by one thread, and a SyncThreads that remains is for the whole block.

#include <algorithm>
#include <bitset>
#include <map>
#include <utility>

#include "core/arith/analyzer.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/system/integers.h"
#include "passes/memory/shared_accesses.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr int namedBarrierCount = 16;
using BarrierIds = std::bitset<namedBarrierCount>;

bool declaresMbarriers(const Stmt& stmt) {
    return stmt->kind == StmtKind::Alloc && stmt->attrs.has("arrivals");
}

/// A statement that need not wait for the initialisation, such as the start of a ring's counter.
bool staysInThread(const Stmt& stmt) {
    return (stmt->kind == StmtKind::Let || stmt->kind == StmtKind::Store) &&
           std::ranges::all_of(ownAccesses(stmt), [](const Access& a) { return a.buffer()->scope == Scope::Local; });
}

void appendInitialisation(const Stmt& alloc, Block& out) {
    const Shape arrivals = alloc->attrs.list("arrivals");
    const Shape shape = shapeOf(alloc->buffer);
    const auto initialise = [&](Expr position, std::int64_t count) {
        Exprs indices(shape.size());
        for (std::size_t dim = shape.size(); dim-- > 0; position = position / shape[dim]) {
            indices[dim] = dim == 0 ? position : position % shape[dim];
        }
        return makeCall(alloc->origin, Op::MbarrierInit, {load(alloc->buffer, indices), count});
    };
    if (arrivals.size() > 1 && std::ranges::count(arrivals, arrivals[0]) == std::ssize(arrivals)) {
        const Var i = makeVar("i");
        out.push_back(
            makeFor(alloc->origin, i, std::ssize(arrivals), {initialise(i, arrivals[0])}, LoopKind::Unrolled));
        return;
    }
    for (std::int64_t i = 0; i < std::ssize(arrivals); ++i) {
        out.push_back(initialise(i, arrivals[i]));
    }
}

/// Knows the role of the statement that it is rewriting.
class RoleRewriter : public Rewriter {
public:
    RoleRewriter(const Module& module, const Kernel& kernel)
        : m_module(module), m_kernel(kernel), m_role{0, kernel.threads} {}

    Kernel rewriteKernel() {
        Kernel kernel = m_kernel;
        kernel.body = rewriteBlock(m_kernel.body);
        return kernel;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const ThreadRange outer = std::exchange(m_role, roleOf(stmt).value_or(m_role));
        Block body = rewriteBlock(stmt->body);
        m_role = outer;
        out.push_back(withBodies(stmt, std::move(body), rewriteBlock(stmt->orElse)));
    }

protected:
    const Module& m_module;
    const Kernel& m_kernel;
    ThreadRange m_role;
};

/// One thread initialises each run of mbarrier declarations, and a barrier shows them to the others.
class Initialiser : public RoleRewriter {
public:
    using RoleRewriter::RoleRewriter;

    Block rewriteBlock(const Block& block) override {
        Block out;
        Block initialisation;
        for (const Stmt& stmt : RoleRewriter::rewriteBlock(block)) {
            if (stmt->kind != StmtKind::Alloc && !staysInThread(stmt)) {
                flush(initialisation, out);
            }
            if (declaresMbarriers(stmt)) {
                appendInitialisation(stmt, initialisation);
            }
            out.push_back(declaresMbarriers(stmt) ? withAttrs(stmt, stmt->attrs.without("arrivals")) : stmt);
        }
        flush(initialisation, out);
        return out;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        m_loops += isLoop(stmt) ? 1 : 0;
        RoleRewriter::rewriteStmt(stmt, out);
        m_loops -= isLoop(stmt) ? 1 : 0;
    }

private:
    void flush(Block& initialisation, Block& out) const {
        if (initialisation.empty()) {
            return;
        }
        const Origin origin = initialisation.front()->origin;
        if (m_loops > 0) {
            out.push_back(makeCall(origin, Op::SyncThreads));  // the last iteration's waits must be over
        }
        if (targetOf(m_module.arch).hasTma) {
            initialisation.push_back(makeCall(origin, Op::FenceBarrierInit));
        }
        out.push_back(makeIf(origin, eq(m_kernel.threadIndex, m_role.begin), std::exchange(initialisation, {})));
        out.push_back(makeCall(origin, Op::SyncThreads));
    }

    int m_loops = 0;
};

bool usesNamedBarrier(const Stmt& stmt) {
    return isCall(stmt, Op::BarrierSync) || isCall(stmt, Op::BarrierArrive);
}

class IdFinder : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (usesNamedBarrier(stmt)) {
            const Interval ids = m_analyzer.boundsOf(stmt->args[0]);
            for (int id = 0; id < namedBarrierCount; ++id) {
                taken[id] = taken[id] || (id >= ids.min && id <= ids.max);
            }
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

    BarrierIds taken{1};  // 0 is the whole block's
};

/// Gives each role a barrier of its own. A named barrier counts whole warps, and there are only 16; a role that
/// cannot have one gets an mbarrier, at the end of the arena.
class RoleBarriers : public RoleRewriter {
public:
    RoleBarriers(const Module& module, const Kernel& kernel, Decisions& decisions)
        : RoleRewriter(module, kernel), m_decisions(decisions) {
        IdFinder finder(module, kernel);
        if (anyStmt(kernel.body, usesNamedBarrier)) {
            finder.rewriteKernel();
        }
        m_taken = finder.taken;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (!isCall(stmt, Op::SyncThreads) || m_role.size() == m_kernel.threads) {
            RoleRewriter::rewriteStmt(stmt, out);
            return;
        }
        const auto [known, isNew] = m_barriers.try_emplace({m_role.begin, m_role.end});
        if (isNew) {
            known->second = chooseBarrier(stmt->origin);
        }
        for (const Stmt& part : known->second) {
            StmtNode node = *part;
            node.origin = stmt->origin;
            out.push_back(makeStmt(std::move(node)));
        }
    }

    Block mbarrierAllocs;
    Block phaseAllocs;

private:
    Block chooseBarrier(const Origin& origin) {
        if (m_role.size() == 1) {
            return {};
        }
        const std::string subject = fmt::format("threads {} to {}", m_role.begin, m_role.end - 1);
        if (m_role.begin / warpSize == (m_role.end - 1) / warpSize) {
            const std::int64_t lanes = ((std::int64_t{1} << m_role.size()) - 1) << m_role.begin % warpSize;
            m_decisions.push_back({origin, subject, "a warp barrier", "they lie in one warp"});
            return {makeCall(origin, Op::SyncWarp, {intImm(DType::UInt32, lanes)})};
        }
        const bool wholeWarps =
            m_role.begin % warpSize == 0 && (m_role.end % warpSize == 0 || m_role.end == m_kernel.threads);
        if (!wholeWarps || m_taken.all()) {
            m_decisions.push_back({origin, subject, "an mbarrier",
                                   wholeWarps ? "no named barrier is free" : "named barriers count whole warps"});
            return mbarrierSync(origin);
        }
        int id = 1;
        while (m_taken[id]) {
            ++id;
        }
        m_taken.set(id);
        m_decisions.push_back({origin, subject, fmt::format("named barrier {}", id)});
        return {makeCall(origin, Op::BarrierSync, {id, roundUp(m_role.size(), warpSize)})};
    }

    Block mbarrierSync(const Origin& origin) {
        const Buffer barrier = makeBuffer("role_barrier", DType::MBarrier, Scope::Shared, {1}, origin.span);
        const Buffer phase = makeBuffer("role_phase", DType::Int32, Scope::Local, {}, origin.span);
        mbarrierAllocs.push_back(makeAlloc(origin, barrier, {{"arrivals", Shape{m_role.size()}}}));
        append(phaseAllocs, {makeAlloc(origin, phase), makeStore(origin, phase, {}, 0)});
        return {makeCall(origin, Op::MbarrierArrive, {load(barrier, {0})}),
                makeCall(origin, Op::MbarrierWait, {load(barrier, {0}), load(phase, {})}),
                makeStore(origin, phase, {}, load(phase, {}) ^ 1)};
    }

    Decisions& m_decisions;
    BarrierIds m_taken;
    std::map<std::pair<int, int>, Block> m_barriers;
};

/// Declares `allocs` at the start of the kernel, in new space at the end of its arena.
Kernel growArena(Kernel kernel, const Block& allocs, const Target& target) {
    const int barrierBytes = bytesOf(DType::MBarrier);
    std::int64_t offset = roundUp(kernel.attrs.integer("shared_bytes"), BufferNode().alignment);
    const std::int64_t bytes = offset + barrierBytes * std::ssize(allocs);
    if (bytes > target.sharedBytesPerBlock) {
        fail("shared-memory-limit", allocs.front()->origin.span,
             "this barrier brings '{}' to {} bytes of shared memory, and {} gives a block {}", kernel.name, bytes,
             target.name, target.sharedBytesPerBlock);
    }
    BufferNode grown{.name = "shared_memory", .type = DType::UInt8, .scope = Scope::Shared};
    BufferMap replaced;
    const Buffer old = kernel.attrs.has("shared_bytes") ? kernel.body.front()->buffer : nullptr;
    if (old) {
        grown = *old;
        kernel.body.erase(kernel.body.begin());
    }
    grown.shape = {bytes};
    const Buffer arena = makeBuffer(std::move(grown));
    if (old) {
        replaced[old] = arena;
    }
    Block body{makeAlloc(kernel.origin, arena)};
    for (const Stmt& alloc : allocs) {
        BufferNode view = *alloc->buffer;
        view.base = arena;
        view.alignment = barrierBytes;
        replaced[alloc->buffer] = makeBuffer(std::move(view));
        body.push_back(withAttrs(makeView(alloc->origin, replaced[alloc->buffer], offset), alloc->attrs));
        offset += barrierBytes;
    }
    append(body, replaceBuffers(kernel.body, replaced));
    kernel.body = std::move(body);
    kernel.attrs = kernel.attrs.with("shared_bytes", bytes);
    return kernel;
}

Kernel lowerBarriers(const Module& module, const Kernel& source, Decisions& decisions) {
    const Kernel initialised = Initialiser(module, source).rewriteKernel();
    RoleBarriers roles(module, initialised, decisions);
    Kernel kernel = roles.rewriteKernel();
    if (roles.mbarrierAllocs.empty()) {
        return kernel;
    }
    kernel = growArena(std::move(kernel), roles.mbarrierAllocs, targetOf(module.arch));
    kernel.body.insert(kernel.body.begin() + 1, roles.phaseAllocs.begin(), roles.phaseAllocs.end());
    return Initialiser(module, kernel).rewriteKernel();
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) { return lowerBarriers(module, kernel, decisions); });
}

}  // namespace

const Pass lowerBarriersPass{
    "lower-barriers", "Initialises mbarriers, and gives each role of threads a hardware barrier of its own.", run};

}  // namespace tilescope
