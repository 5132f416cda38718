// Expects TMA instructions and lowered barriers. Where the rows of a tile are misaligned, each takes several requests
// to the L2 cache, and those set a kernel's pace. If neighbouring blocks load that same tile, they become a cluster
// that asks for it once. Aligned tiles gain nothing from this, and blocks that wait for each other lose a little.

#include <algorithm>

#include "core/arith/evaluate.h"
#include "core/ir/diagnostic.h"
#include "core/ir/visit.h"
#include "core/target/multiprocessor.h"
#include "passes/passes.h"
#include "passes/schedule/clustered_kernel.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

/// A launch that loads less ends before it has made up for the two barriers of its clusters.
constexpr double leastLoadedBytes = 64 << 20;
constexpr double fewestBlocks = 0.75 * typicalSmCount;  // with fewer, the cache has requests to spare
constexpr std::int64_t unknownCount = 1024;

/// How the rows of a load's box lie in global memory.
enum class Rows : std::uint8_t { Aligned, CrossLines, CrossSectors };

Rows rowsOf(const Stmt& load, const Module& module) {
    const TensorMap& map = *std::ranges::find(module.tensorMaps, load->args[2], &TensorMap::var);
    const std::int64_t rowBytes = std::min<std::int64_t>(map.box.back() * bytesOf(map.type), lineBytes);
    Rows rows = Rows::Aligned;
    for (std::size_t dim = 0; dim + 1 < map.box.size(); ++dim) {
        const std::int64_t strideBytes = asInt(map.strides[dim]).value_or(0) * bytesOf(map.type);
        if (map.box[dim] > 1 && strideBytes % rowBytes != 0) {
            rows = std::max(rows, strideBytes % sectorBytes == 0 ? Rows::CrossLines : Rows::CrossSectors);
        }
    }
    return rows;
}

/// Tiles that are small enough to share an SM load more for each product, so crossing a line is enough to slow them.
bool strainsCache(const Stmt& load, const Module& module, const Kernel& kernel) {
    return rowsOf(load, module) >= (kernel.attrs.integer("min_blocks") > 1 ? Rows::CrossLines : Rows::CrossSectors);
}

/// The value of a grid's or a loop's extent in the first block, on a typical GPU.
double typicalCount(const Expr& extent, const Kernel& kernel) {
    const Expr typical = mapExprs(extent, [&](const Expr& part) {
        if (part->kind == ExprKind::GridDim) {
            return Expr(static_cast<std::int64_t>(typicalCount(kernel.grid.at(*asInt(part->args[0])), kernel)));
        }
        return part->kind == ExprKind::SmCount ? Expr(typicalSmCount) : part;
    });
    const auto& [x, y, z] = kernel.blockIndex;
    return static_cast<double>(evaluate(typical, {{x, 0}, {y, 0}, {z, 0}}).value_or(unknownCount));
}

double loadedBytes(const Block& block, const Kernel& kernel) {
    double bytes = 0;
    for (const Stmt& stmt : block) {
        if (isCall(stmt, Op::TmaLoad)) {
            bytes += static_cast<double>(elementCount(stmt->args[0]) * bytesOf(stmt->args[0]->type));
        } else if (const double inside = loadedBytes(stmt->body, kernel) + loadedBytes(stmt->orElse, kernel);
                   inside > 0) {
            bytes += stmt->kind == StmtKind::For ? inside * typicalCount(stmt->args[0], kernel) : inside;
        }
    }
    return bytes;
}

ClusterPlan planWhereItPays(const Module& module, const Kernel& kernel) {
    const auto strains = [&](const Stmt& stmt) {
        return isCall(stmt, Op::TmaLoad) && strainsCache(stmt, module, kernel);
    };
    if (!anyStmt(kernel.body, strains)) {
        return {.obstacle = "its rows are aligned well enough for the L2 cache to keep up"};
    }
    const double blocks = typicalCount(blockCount(kernel), kernel);
    if (blocks < fewestBlocks || blocks * loadedBytes(kernel.body, kernel) < leastLoadedBytes) {
        return {.obstacle = "the launch is too small to make up for their barriers"};
    }
    const auto waitsForLoads = [&](const Stmt& loop) {
        return isStagedLoop(loop) && anyStmt(loop->body, strains) &&
               typicalCount(loop->args[0], kernel) > static_cast<double>(loop->attrs.integer("stages"));
    };
    if (!anyStmt(kernel.body, waitsForLoads)) {
        return {.obstacle = "no loop that loads misaligned rows has more iterations than stages"};
    }
    ClusterPlan plan = planClusters(module, kernel);
    if (plan.obstacle.empty() && std::ranges::none_of(plan.commonLoads, strains)) {
        plan.obstacle = "neighbouring blocks have only aligned tiles in common";
    }
    return plan;
}

Kernel multicastLoads(const Module& module, const Kernel& kernel, Decisions& decisions) {
    if (!kernel.attrs.has("producer_thread")) {
        return kernel;
    }
    const ClusterPlan plan = planWhereItPays(module, kernel);
    if (!plan.obstacle.empty()) {
        decisions.push_back({kernel.origin, "clusters", "none", plan.obstacle});
        return kernel;
    }
    decisions.push_back({kernel.origin, "clusters", "of two neighbouring blocks",
                         "both load a tile whose misaligned rows take several requests to the L2 cache", "producer"});
    for (const Stmt& load : plan.commonLoads) {
        decisions.push_back({load->origin, load->args[0]->buffer->name, "loaded once for both blocks", "", "clusters"});
    }
    return withClusters(kernel, plan.commonLoads);
}

Module run(const Module& module, Decisions& decisions) {
    if (module.arch != Arch::Sm90a) {
        return module;  // the only target on which the gain has been measured
    }
    return mapKernels(module, [&](const Kernel& kernel) { return multicastLoads(module, kernel, decisions); });
}

}  // namespace

const Pass multicastLoadsPass{"multicast-loads",
                              "Pairs neighbouring blocks, so that a misaligned tile which both need is loaded once.",
                              run, true};

}  // namespace tilescope
