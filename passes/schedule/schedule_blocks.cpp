// Chooses which block of the launch computes which block of the source, called a tile here.
//
// Order: tiles are visited in panels of a few rows, so that those running together share their operands in L2.
// Where later tiles take longer, as under a causal mask, they go first, so that the launch ends on short ones.
// Persistence: when a producer warp loads ahead, only as many blocks are launched as fit the GPU at once. Each takes
// one tile after another, and its producer loads the next tile while the consumers store the last.

#include <algorithm>

#include "core/arith/analyzer.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "passes/memory/shared_accesses.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

constexpr int defaultPanel = 16;  // the blocks that run together then cover about a square

struct BlockOrder {
    std::int64_t panel = 0;  // rows, or columns, in each; 0 for the launch's own order
    bool byColumns = false;
};

/// Finds out whether gemm loops load something that a whole row of tiles shares, and something that a column does.
class SharingFinder : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isTileOp(stmt) && stmt->args[0]->buffer->scope == Scope::Global) {
            const Expr source = m_analyzer.expandLets(stmt->args[0]);
            const bool byX = usesVar(source, m_kernel.blockIndex[0]);
            const bool byY = usesVar(source, m_kernel.blockIndex[1]);
            inRows = inRows || (byY && !byX);
            inColumns = inColumns || (byX && !byY);
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

    bool inRows = false;
    bool inColumns = false;
};

BlockOrder chooseOrder(const Module& module, const Kernel& kernel, Decisions& decisions) {
    BlockOrder order{kernel.attrs.integer("swizzle_panel"), kernel.attrs.text("swizzle_order").starts_with("col")};
    std::string reason = "the source asks for it";
    if (!kernel.attrs.has("swizzle_panel")) {
        SharingFinder sharing(module, kernel);
        const bool multiplies = anyStmt(kernel.body, [](const Stmt& stmt) { return isCall(stmt, Op::Gemm); });
        const bool wide = asInt(kernel.grid[0]).value_or(INT64_MAX) > defaultPanel / 2;
        if (multiplies && wide && !mayWaitForOtherBlocks(kernel)) {
            sharing.rewriteKernel();
        }
        order.panel = sharing.inRows && sharing.inColumns ? defaultPanel : 0;
        reason = "rows of tiles share one operand and columns another, so both stay in L2";
    }
    if (order.panel <= 1 || isInt(kernel.grid[0], 1) || isInt(kernel.grid[1], 1)) {
        return {};
    }
    decisions.push_back({kernel.origin, "block order",
                         fmt::format("in panels of {} {}", order.panel, order.byColumns ? "columns" : "rows"), reason});
    return order;
}

/// Binds the source's block indices x and y for the tile at `position` in the order of visits.
Block locateInPlane(const Kernel& kernel, const Expr& position, const BlockOrder& order) {
    const Origin& origin = kernel.origin;
    if (order.panel == 0) {
        return {makeLet(origin, kernel.blockIndex[0], position % kernel.grid[0]),
                makeLet(origin, kernel.blockIndex[1], position / kernel.grid[0])};
    }
    const int across = order.byColumns ? 0 : 1;
    const int along = 1 - across;
    const Expr panelTiles = kernel.grid[along] * order.panel;
    const Var panel = makeVar("panel");
    const Var inPanel = makeVar("in_panel");
    Block lets{makeLet(origin, panel, position / panelTiles), makeLet(origin, inPanel, position % panelTiles)};
    Expr width = order.panel;
    if (!isInt(kernel.grid[across] % order.panel, 0)) {
        lets.push_back(makeLet(origin, makeVar("panel_width"), minimum(width, kernel.grid[across] - panel * width)));
        width = lets.back()->vars[0];
    }
    lets.push_back(makeLet(origin, kernel.blockIndex[along], inPanel / width));
    lets.push_back(makeLet(origin, kernel.blockIndex[across], panel * order.panel + inPanel % width));
    // The simplifier cannot work these out, and without them every access would need its guard.
    for (const int axis : {0, 1}) {
        const Var& index = kernel.blockIndex[axis];
        lets.push_back(makeCall(origin, Op::Assume, {both(ge(index, 0), lt(index, kernel.grid[axis]))}));
    }
    return lets;
}

Kernel reordered(const Kernel& source, const BlockOrder& order) {
    Kernel kernel = source;
    kernel.blockIndex[0] = makeVar("block_x");
    kernel.blockIndex[1] = makeVar("block_y");
    const Var tile = makeVar("tile");
    kernel.body = {makeLet(kernel.origin, tile, kernel.blockIndex[1] * kernel.grid[0] + kernel.blockIndex[0])};
    append(kernel.body, locateInPlane(source, tile, order));
    append(kernel.body, source.body);
    return kernel;
}

/// Finds a block index with which the length of a staged loop grows.
class GrowthFinder : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        for (int candidate = 0; candidate < 3 && isStagedLoop(stmt); ++candidate) {
            const auto lengthAt = [&](const Expr& index) {
                return substitute(m_analyzer.expandLets(stmt->args[0]), {{m_kernel.blockIndex[candidate], index}});
            };
            if (isPure(stmt->args[0]) && m_analyzer.canProve(lt(lengthAt(0), lengthAt(m_kernel.grid[candidate] - 1)))) {
                axis = candidate;
            }
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

    std::optional<int> axis;
};

Kernel longestFirst(const Module& module, const Kernel& source, Decisions& decisions) {
    GrowthFinder growth(module, source);
    if (anyStmt(source.body, [](const Stmt& stmt) { return isStagedLoop(stmt) && !asInt(stmt->args[0]); })) {
        growth.rewriteKernel();
    }
    if (!growth.axis || mayWaitForOtherBlocks(source)) {
        return source;
    }
    const Var& index = source.blockIndex[*growth.axis];
    Kernel kernel = source;
    const Var& launched = kernel.blockIndex[*growth.axis] = makeVar(index->name + "_from_end");
    kernel.body.insert(kernel.body.begin(), makeLet(source.origin, index, source.grid[*growth.axis] - 1 - launched));
    decisions.push_back({source.origin, "block order", fmt::format("from the last {} down", index->name),
                         "those blocks loop longest, and should not be the ones that the launch ends on"});
    return kernel;
}

class PersistentKernel {
public:
    PersistentKernel(const Kernel& source, const BlockOrder& order) : m_source(source), m_order(order) {}

    Kernel build() const {
        Kernel kernel = m_source;
        kernel.grid = {
            minimum(blockCount(m_source), intrinsic(ExprKind::SmCount) * kernel.attrs.integer("min_blocks", 1)), 1, 1};
        kernel.blockIndex = {m_block, makeVar("block_y"), makeVar("block_z")};
        const Stmt& consumer = m_source.body.back();
        kernel.body.back() = withBodies(consumer, overTiles(consumer->body), overTiles(consumer->orElse));
        return kernel;
    }

private:
    /// Puts the work of a role, or of the one role within it, in a loop over this block's tiles.
    Block overTiles(const Block& role) const {
        const auto work = std::ranges::find_if(role, [](const Stmt& s) { return !isCall(s, Op::SetMaxRegisters); });
        Block out(role.begin(), work);
        if (role.end() - work == 1 && roleOf(*work)) {
            out.push_back(withBody(*work, overTiles((*work)->body)));
            return out;
        }
        const Block tile = mapExprs(Block(work, role.end()), [&](const Expr& expr) {
            return expr->kind == ExprKind::GridDim ? m_source.grid.at(*asInt(expr->args[0])) : expr;
        });
        append(out, duplicate({tileLoop(tile)}));
        return out;
    }

    Stmt tileLoop(const Block& work) const {
        const Origin& origin = m_source.origin;
        const Expr blocks = intrinsic(ExprKind::GridDim, {0});
        const Expr planeTiles = m_source.grid[0] * m_source.grid[1];
        const bool flat = isInt(m_source.grid[2], 1);
        const Var wave = makeVar("wave");
        const Var tile = makeVar("tile");
        Block body{makeLet(origin, tile, wave * blocks + m_block),
                   makeCall(origin, Op::Assume, {both(ge(tile, 0), lt(tile, blockCount(m_source)))}),
                   makeLet(origin, m_source.blockIndex[2], flat ? Expr(0) : tile / planeTiles)};
        append(body, locateInPlane(m_source, flat ? tile : tile % planeTiles, m_order));
        append(body, work);
        return makeFor(origin, wave, ceilDiv(blockCount(m_source) - m_block, blocks), std::move(body), LoopKind::Serial,
                       {{"tiles", 1}});
    }

    const Kernel& m_source;
    BlockOrder m_order;
    Var m_block = makeVar("block");
};

/// True if some tiles may take longer than others, which the hardware's own scheduler would even out.
bool tilesDiffer(const Kernel& kernel) {
    const Block& producer = kernel.body.back()->orElse;
    std::unordered_set<Var> varying(kernel.blockIndex.begin(), kernel.blockIndex.end());
    const auto varies = [&](const Expr& expr) { return expr->kind == ExprKind::Load || varying.contains(expr); };
    bool differ = false;
    forEachStmt(producer, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Let && anyExpr(stmt->args[0], varies)) {
            varying.insert(stmt->vars[0]);
        }
        differ = differ || ((isLoop(stmt) || stmt->kind == StmtKind::If) && anyExpr(stmt->args[0], varies));
    });
    return differ;
}

std::string obstacleToPersistence(const Kernel& kernel) {
    const Expr tiles = blockCount(kernel);
    if (asInt(tiles).value_or(INT64_MAX) <= typicalSmCount * kernel.attrs.integer("min_blocks", 1)) {
        return fmt::format("all {} tiles run at once", *asInt(tiles));
    }
    if (anyExpr(tiles, [](const Expr& expr) { return expr->kind == ExprKind::SmCount; }) ||
        mayWaitForOtherBlocks(kernel)) {
        return "the source schedules its own tiles";
    }
    if (tilesDiffer(kernel)) {
        return "tiles differ in how much they load, and the GPU balances whole blocks better";
    }
    const bool oncePerBlock = anyStmt(kernel.body.back()->body, [](const Stmt& stmt) {
        return stmt->kind == StmtKind::Return ||
               (stmt->buffer && (stmt->buffer->type == DType::MBarrier || stmt->buffer->scope == Scope::Tensor));
    });
    return oncePerBlock ? "a block returns early, or sets up mbarriers or tensor memory for its one tile" : "";
}

std::optional<Kernel> persistent(const Kernel& kernel, const BlockOrder& order, const Target& target,
                                 Decisions& decisions) {
    std::string obstacle = obstacleToPersistence(kernel);
    const std::int64_t blocks = kernel.attrs.integer("min_blocks", 1);
    if (obstacle.empty()) {
        Kernel candidate = PersistentKernel(kernel, order).build();
        if (blocksPerSm(estimateSharedBytes(candidate), target) >= blocks) {
            decisions.push_back({kernel.origin, "blocks", fmt::format("persistent, {} on each SM", blocks),
                                 "the producer loads the next tile while the last is stored", "producer"});
            return candidate;
        }
        obstacle = "the slots could no longer share space with other buffers";
    }
    decisions.push_back({kernel.origin, "blocks", "one for each tile", obstacle});
    return std::nullopt;
}

Kernel scheduleBlocks(const Module& module, const Kernel& kernel, Decisions& decisions) {
    const BlockOrder order = chooseOrder(module, kernel, decisions);
    if (kernel.attrs.has("producer_thread") && !kernel.body.empty() && roleOf(kernel.body.back())) {
        if (std::optional<Kernel> result = persistent(kernel, order, targetOf(module.arch), decisions)) {
            return *result;
        }
    }
    return order.panel == 0 ? longestFirst(module, kernel, decisions) : reordered(kernel, order);
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) { return scheduleBlocks(module, kernel, decisions); });
}

}  // namespace

const Pass scheduleBlocksPass{
    "schedule-blocks", "Orders the blocks for the L2 cache, and keeps them resident where that hides the epilogue.",
    run, true};

}  // namespace tilescope
