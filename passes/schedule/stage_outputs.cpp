// Sends a gemm's result to global memory by way of shared memory. Straight from the registers, each row of a warp's
// store is 16 or 32 bytes long; from shared memory it leaves in whole lines, and by TMA without holding the threads.
// A result that does not fit in the room left goes in bands of columns.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/target/multiprocessor.h"
#include "passes/common/building.h"
#include "passes/instructions/fragment_groups.h"
#include "passes/instructions/gemm_rules.h"
#include "passes/instructions/tma_rules.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"

namespace tilescope {
namespace {

constexpr std::int64_t kibibyte = 1024;
constexpr std::int64_t slack = kibibyte;  // for mbarriers and alignment
constexpr std::int64_t minTileBytes = 2 * kibibyte;
constexpr std::int64_t minBandRowBytes = 128;
constexpr std::int64_t maxBands = 4;
constexpr std::int64_t blocksThatHideLatency = 2;

/// How many blocks an SM can hold as far as their accumulators go.
std::int64_t blocksByRegisters(const Kernel& kernel) {
    return registersPerSm / (accumulatorRegisters(kernel) + registersBesideAccumulators * kernel.threads);
}

class OutputStager : public AnalyzingRewriter {
public:
    OutputStager(const Module& module, const Kernel& kernel, Decisions& decisions)
        : AnalyzingRewriter(module, kernel),
          m_target(targetOf(module.arch)),
          m_groups(kernel),
          m_sharedBytes(expectedSharedBytes(kernel)),
          m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (!isOutput(stmt)) {
            AnalyzingRewriter::rewriteStmt(stmt, out);
            return;
        }
        const Expr& result = stmt->args[0];
        const Buffer& tensor = stmt->args[1]->buffer;
        const Buffer whole = stagingBufferFor(result, tensor->type, tensor->name + "_staged");
        Obstacle obstacle = drawback(withArgs(stmt, {wholeRegion(whole), stmt->args[1]}));
        if (obstacle.empty()) {
            const std::int64_t room = roomAt(stmt);
            if (const std::int64_t bands = bandsToFit(whole, room)) {
                stage(stmt, whole, bands, out);
                return;
            }
            obstacle = fmt::format("staging needs {} KB of shared memory, and {} KB are to spare",
                                   storageBytes(whole) / kibibyte, std::max<std::int64_t>(room, 0) / kibibyte);
        }
        m_decisions.push_back({stmt->origin, result->buffer->name,
                               fmt::format("stored to {} straight from registers", tensor->name), obstacle});
        out.push_back(stmt);
    }

private:
    bool isOutput(const Stmt& stmt) const {
        return isCall(stmt, Op::Copy) && stmt->args[1]->buffer->scope == Scope::Global &&
               m_groups.followsGemm(stmt->args[0]->buffer) && tileDims(stmt->args[0]).size() == 2 &&
               asShape(extentsOf(stmt->args[0])) && asShape(extentsOf(stmt->args[1]));
    }

    /// Why `store`, from the staging buffer, would be no better than stores from registers.
    Obstacle drawback(const Stmt& store) const {
        const Buffer& staged = store->args[0]->buffer;
        if (!m_kernel.implicitOrdering) {
            return "the source places its barriers itself, and staging would need more";
        }
        if (storageBytes(staged) < minTileBytes || widestSwizzle(staged) == 0) {
            return "the tile is too small or too narrow for staging to pay";
        }
        Obstacle noTma = tensorMapObstacle(store, m_module, m_kernel, m_analyzer);
        if (noTma.empty() || store->attrs.has("atomic")) {
            return noTma;
        }
        if (bytesOf(staged->type) >= registerBytes) {
            return fmt::format("its stores fill whole sectors already, and {}", noTma);
        }
        return rowAlignmentObstacle(store->args[1], chunkBytes, m_kernel, m_analyzer);
    }

    /// The shared memory that `store` can have without costing the SM a block that it needs.
    std::int64_t roomAt(const Stmt& store) const {
        const auto holder = std::ranges::find_if(m_kernel.body, [&](const Stmt& top) {
            return anyStmt({top}, [&](const Stmt& stmt) { return stmt == store; });
        });
        const Block rest(holder, m_kernel.body.end());
        std::int64_t used = slack;
        std::int64_t live = slack;
        for (const auto& [buffer, bytes] : m_sharedBytes) {
            used += bytes;
            // With TMA, a producer may be filling the pipeline's buffers for the block's next tile.
            live += m_target.hasTma || touches(rest, buffer) ? bytes : 0;
        }
        const std::int64_t blocks = std::clamp<std::int64_t>(
            std::min<std::int64_t>(blocksPerSm(used, m_target), blocksByRegisters(m_kernel)), 1, blocksThatHideLatency);
        return std::min<std::int64_t>(m_target.sharedBytesPerBlock,
                                      m_target.sharedBytesPerSm / blocks - reservedSharedBytes) -
               live;
    }

    /// 0 if even the narrowest bands do not fit.
    static std::int64_t bandsToFit(const Buffer& whole, std::int64_t room) {
        const std::int64_t rowBytes = shapeOf(whole).back() * bytesOf(whole->type);
        for (std::int64_t bands = 1; bands <= maxBands; ++bands) {
            if ((bands == 1 || rowBytes % (bands * minBandRowBytes) == 0) && storageBytes(whole) / bands <= room) {
                return bands;
            }
        }
        return 0;
    }

    void stage(const Stmt& store, const Buffer& whole, std::int64_t bands, Block& out) {
        const Origin& origin = store->origin;
        const Shape shape{shapeOf(whole).front(), shapeOf(whole).back() / bands};
        const Buffer staged = makeBuffer(whole->name, whole->type, Scope::Shared, shape, origin.span);
        const auto bandOf = [&](const Expr& tile, const Expr& band) {
            Exprs extents = extentsOf(tile);
            extents[tileDims(tile).back()] = shape.back();
            return region(tile->buffer, indicesAt(tile, {0, band * shape.back()}), extents);
        };
        out.push_back(makeAlloc(origin, staged));
        append(out, unrolled(origin, "band", bands, [&](const Expr& band) {
                   return Block{makeCall(origin, Op::Copy, {bandOf(store->args[0], band), wholeRegion(staged)}),
                                withArgs(store, {wholeRegion(staged), bandOf(store->args[1], band)})};
               }));
        m_sharedBytes[staged] = storageBytes(staged);
        m_decisions.push_back(
            {origin, store->args[0]->buffer->name,
             fmt::format("staged through {}, {} KB", staged->name, storageBytes(staged) / kibibyte),
             bands == 1 ? "" : fmt::format("in {} bands of columns, since the whole tile does not fit", bands)});
    }

    const Target& m_target;
    FragmentGroups m_groups;
    std::unordered_map<Buffer, std::int64_t> m_sharedBytes;
    Decisions& m_decisions;
};

Module stageOutputs(const Module& module, Decisions& decisions) {
    return mapKernels(module,
                      [&](const Kernel& kernel) { return OutputStager(module, kernel, decisions).rewriteKernel(); });
}

}  // namespace

const Pass stageOutputsPass{"stage-outputs",
                            "Sends gemm results through shared memory, so that they leave in whole lines.",
                            stageOutputs, true};

}  // namespace tilescope
