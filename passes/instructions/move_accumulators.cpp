// Decides what stays in tensor memory. A buffer that the target or tcgen05 cannot keep there becomes a fragment, or
// shared memory if several roles use it; its gemms then finish at once and signal their barriers themselves.
// So does any other gemm that has a barrier.
// Leaves tensor memory with a layout, and used only by gemms and by copies to and from fragments of its own type.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/system/lists.h"
#include "passes/instructions/gemm_rules.h"
#include "passes/instructions/tensor_memory.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool inTensorMemory(const Expr& place) {
    return place->buffer->scope == Scope::Tensor;
}

bool isGemmWithBarrier(const Stmt& stmt) {
    return isCall(stmt, Op::Gemm) && GemmParts(stmt).barrier;
}

struct TensorBuffer {
    Stmt alloc;
    Obstacle obstacle;
    std::vector<ThreadRange> roles;  // that use it
    std::vector<Buffer> views;
};

/// Finds the first reason, if any, why each buffer cannot stay in tensor memory.
class Survey : public AnalyzingRewriter {
public:
    Survey(const Module& module, const Kernel& kernel) : AnalyzingRewriter(module, kernel), m_swizzles(kernel) {}

    std::vector<TensorBuffer> run() {
        rewriteKernel();
        std::int64_t columns = 0;
        for (TensorBuffer& entry : m_found) {
            const std::int64_t own = product(shapeOf(entry.alloc->buffer)) / tensorLanes;
            if (entry.obstacle.empty() && columns + own > tensorMemoryColumns) {
                entry.obstacle = fmt::format("it would take tensor memory past its {} columns", tensorMemoryColumns);
            }
            columns += entry.obstacle.empty() ? own : 0;
        }
        return m_found;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Tensor) {
            declare(stmt);
        }
        for (const Access& access : ownAccesses(stmt)) {
            if (!inTensorMemory(access.place)) {
                continue;
            }
            TensorBuffer* entry = entryOf(access.buffer());
            addOnce(entry->roles, m_role);
            if (entry->obstacle.empty()) {
                entry->obstacle = useObstacle(stmt, access.place);
            }
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

private:
    TensorBuffer* entryOf(const Buffer& buffer) {
        return &*std::ranges::find(m_found, storageOf(buffer),
                                   [](const TensorBuffer& found) { return found.alloc->buffer; });
    }

    void declare(const Stmt& alloc) {
        const Buffer& buffer = alloc->buffer;
        if (!buffer->base) {
            m_found.push_back({alloc, bufferObstacle(buffer)});
            return;
        }
        TensorBuffer* base = entryOf(buffer);
        base->views.push_back(buffer);
        if (base->obstacle.empty()) {
            base->obstacle = fmt::format("{} is a view of it", buffer->name);
        }
    }

    Obstacle bufferObstacle(const Buffer& buffer) const {
        const Target& target = targetOf(m_module.arch);
        const Shape shape = shapeOf(buffer);
        if (!target.hasTensorMemory) {
            return fmt::format("{} has no tensor memory", target.name);
        }
        if (shape.size() < 2 || shape[shape.size() - 2] % tensorLanes != 0 || bytesOf(buffer->type) != registerBytes) {
            return "only 32-bit tiles with a multiple of 128 rows fill the lanes of tensor memory";
        }
        if (m_kernel.threads < warpSize ||
            anyStmt(m_kernel.body, [](const Stmt& stmt) { return stmt->kind == StmtKind::Return; })) {
            return "no whole warp is sure to reach the end of the kernel and free it";
        }
        return "";
    }

    Obstacle useObstacle(const Stmt& stmt, const Expr& place) const {
        const int line = stmt->origin.span.line;
        const bool accumulates = isCall(stmt, Op::Gemm) && place == stmt->args[2];
        if (!accumulates && !isCall(stmt, Op::Copy) && !isCall(stmt, Op::Fill)) {
            return fmt::format("line {} uses it other than as an accumulator or in a copy", line);
        }
        if (stmt->attrs.has("atomic") && place == stmt->args[1]) {
            return fmt::format("line {} updates it atomically", line);
        }
        if (Obstacle overhang = overhangObstacle(place, m_analyzer); !overhang.empty()) {
            return overhang;
        }
        const int rowDim = static_cast<int>(place->buffer->shape.size()) - 2;
        const std::optional<Shape> extents = asShape(extentsOf(place));
        if (!extents || tileDims(place) != std::vector{rowDim, rowDim + 1} || (*extents)[rowDim] % tensorLanes != 0 ||
            !m_analyzer.isMultipleOf(cornerOf(place)[rowDim], tensorLanes)) {
            return fmt::format("line {} uses only some of its lanes", line);
        }
        if (accumulates) {
            return fitTcgen05(GemmParts(withSharedOperands(stmt, false)), m_swizzles, m_analyzer).obstacle;
        }
        if (m_role.begin % warpgroupSize != 0 || m_role.size() % warpgroupSize != 0) {
            return fmt::format("line {} needs whole warpgroups to reach all lanes", line);
        }
        return "";
    }

    SwizzleChooser m_swizzles;
    std::vector<TensorBuffer> m_found;
};

class Mover : public AnalyzingRewriter {
public:
    Mover(const Module& module, const Kernel& kernel, BufferMap homes) : AnalyzingRewriter(module, kernel) {
        m_anyStays = std::ranges::any_of(homes, [](const auto& home) { return home.second->scope == Scope::Tensor; });
        m_buffers = std::move(homes);
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isGemmWithBarrier(stmt) || (isCall(stmt, Op::Gemm) && inTensorMemory(stmt->args[2]))) {
            moveGemm(rewriteParts(stmt), out);
        } else if (isCall(stmt, Op::Copy) || isCall(stmt, Op::Fill)) {
            passThroughRegisters(rewriteParts(stmt), out);
        } else if (isCall(stmt, Op::TcCommit)) {
            out.push_back(signal(stmt->origin, stmt->args[0]));
        } else if (m_anyStays || !(isCall(stmt, Op::TcFenceBefore) || isCall(stmt, Op::TcFenceAfter))) {
            AnalyzingRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    /// A commit also stands for the gemms before it, so it stays one while any of those may be in flight.
    Stmt signal(const Origin& origin, const Expr& barrier) const {
        return makeCall(origin, m_anyStays ? Op::TcCommit : Op::MbarrierArrive, {barrier});
    }

    void moveGemm(const Stmt& stmt, Block& out) const {
        const GemmParts gemm(stmt);
        if (inTensorMemory(gemm.c)) {
            out.push_back(stmt);
            return;
        }
        const Origin& origin = stmt->origin;
        out.push_back(makeCall(origin, Op::Gemm, {gemm.a.region, gemm.b.region, gemm.c, gemm.clear},
                               stmt->attrs.without("asynchronous")));
        // The one arrival speaks for every thread's share of the gemm.
        if (m_role.size() > 1 && (gemm.barrier || stmt->attrs.flag("asynchronous"))) {
            out.push_back(makeCall(origin, Op::SyncThreads));
        }
        if (gemm.barrier) {
            out.push_back(makeIf(origin, eq(m_kernel.threadIndex, m_role.begin), {signal(origin, gemm.barrier)}));
        }
    }

    /// Tensor memory exchanges raw bits with registers, and with nothing else.
    static void passThroughRegisters(const Stmt& stmt, Block& out) {
        const Origin& origin = stmt->origin;
        const bool fills = isCall(stmt, Op::Fill);
        const Expr& destination = stmt->args[fills ? 0 : 1];
        const bool loads = !fills && inTensorMemory(stmt->args[0]);
        const Expr& stored = loads ? stmt->args[0] : destination;
        const Buffer& other = stmt->args[loads ? 1 : 0]->buffer;
        const bool isRaw =
            other->scope == Scope::Fragment && other->type == stored->buffer->type && !stmt->attrs.has("atomic");
        if (!inTensorMemory(stored) || isRaw) {
            out.push_back(stmt);
            return;
        }
        const Shape extents = *asShape(extentsOf(stored));
        const Buffer fragment = makeBuffer(stored->buffer->name + "_local", stored->buffer->type, Scope::Fragment,
                                           {extents.end() - 2, extents.end()}, origin.span);
        const Expr held = wholeRegion(fragment);
        out.push_back(makeAlloc(origin, fragment));
        out.push_back(fills ? makeCall(origin, Op::Fill, {held, stmt->args[1]})
                            : makeCall(origin, Op::Copy, {stmt->args[0], held}));
        passThroughRegisters(makeCall(origin, Op::Copy, {held, destination}, stmt->attrs), out);
    }

    bool m_anyStays = false;
};

Buffer movedTo(Scope scope, const Buffer& buffer, const Buffer& base = nullptr) {
    return makeBuffer({.name = buffer->name,
                       .type = buffer->type,
                       .scope = scope,
                       .shape = buffer->shape,
                       .base = base,
                       .span = buffer->span});
}

Kernel moveAccumulators(const Module& module, const Kernel& kernel, Decisions& decisions) {
    const auto declaresTensorMemory = [](const Stmt& stmt) {
        return stmt->buffer && stmt->buffer->scope == Scope::Tensor;
    };
    if (!anyStmt(kernel.body, declaresTensorMemory) && !anyStmt(kernel.body, isGemmWithBarrier)) {
        return kernel;
    }
    BufferMap homes;
    for (const TensorBuffer& entry : Survey(module, kernel).run()) {
        const Buffer& buffer = entry.alloc->buffer;
        if (entry.obstacle.empty()) {
            homes[buffer] = withLayout(buffer, tensorMemoryLayout(shapeOf(buffer)));
            decisions.push_back({entry.alloc->origin, buffer->name, "stays in tensor memory"});
            continue;
        }
        const bool oneRole = entry.roles.size() <= 1;
        const Scope scope = oneRole ? Scope::Fragment : Scope::Shared;
        homes[buffer] = movedTo(scope, buffer);
        for (const Buffer& view : entry.views) {
            homes[view] = movedTo(scope, view, homes[buffer]);
        }
        decisions.push_back({entry.alloc->origin, buffer->name,
                             oneRole ? "moved to registers" : "moved to shared memory",
                             oneRole ? entry.obstacle : entry.obstacle + ", and threads of different roles use it"});
    }
    return Mover(module, kernel, std::move(homes)).rewriteKernel();
}

}  // namespace

const Pass moveAccumulatorsPass{
    "move-accumulators", "Moves accumulators out of tensor memory where the target cannot keep them there.",
    [](const Module& module, Decisions& decisions) {
        return mapKernels(module, [&](const Kernel& kernel) { return moveAccumulators(module, kernel, decisions); });
    }};

}  // namespace tilescope
