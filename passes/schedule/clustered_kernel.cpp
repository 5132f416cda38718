// A producer fills its peer's slots too, so a slot is free only when the warps of both blocks have arrived for it.
// The blocks meet once their mbarriers are initialised, and again before they end, so that no signal finds one gone.

#include "passes/schedule/clustered_kernel.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/schedule/neighbours.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

/// A persistent kernel works with any number of blocks, so it can leave the last of an odd number of SMs idle.
Kernel withPairsOfSms(Kernel kernel) {
    if (anyStmt(kernel.body, [](const Stmt& stmt) { return stmt->attrs.flag("tiles"); })) {
        kernel.grid[0] = mapExprs(kernel.grid[0], [](const Expr& part) {
            return part->kind == ExprKind::SmCount ? maximum(part / blocksPerCluster, 1) * blocksPerCluster : part;
        });
    }
    return kernel;
}

class Multicaster : public Rewriter {
public:
    Multicaster(const Kernel& kernel, const Block& loads) : m_kernel(kernel), m_loads(loads.begin(), loads.end()) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            if (isCall(stmt, Op::MbarrierWait) && groupOf(stmt, Step::Fills) != 0) {
                m_empties.insert(stmt->args[0]->buffer);
            }
        });
    }

    Kernel run() {
        Kernel kernel = m_kernel;
        kernel.attrs = kernel.attrs.with("cluster", blocksPerCluster);
        kernel.body = rewriteBlock(m_kernel.body);
        Stmt& afterInitialisation = kernel.body.end()[-2];
        afterInitialisation = makeCall(afterInitialisation->origin, Op::SyncCluster);
        kernel.body.push_back(makeCall(kernel.origin, Op::SyncCluster));
        return kernel;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (m_loads.contains(stmt)) {
            out.push_back(withAttrs(stmt, stmt->attrs.with("multicast_by", m_nextLoader)));
            m_nextLoader = 1 - m_nextLoader;
        } else if (loadsEvenBoxes(stmt)) {
            splitInHalves(stmt, out);
        } else if (isCall(stmt, Op::MbarrierInit) && m_empties.contains(stmt->args[0]->buffer)) {
            out.push_back(withArgs(stmt, {stmt->args[0], stmt->args[1] * blocksPerCluster}));
        } else if (isCall(stmt, Op::MbarrierArrive) && m_empties.contains(stmt->args[0]->buffer)) {
            out.push_back(withAttrs(stmt, stmt->attrs.withFlag("multicast")));
        } else {
            Rewriter::rewriteStmt(stmt, out);
        }
    }

private:
    bool loadsEvenBoxes(const Stmt& loop) const {
        return isLoop(loop, LoopKind::Unrolled) && asInt(loop->args[0]).value_or(1) % 2 == 0 &&
               loop->body.size() == 1 && m_loads.contains(loop->body[0]);
    }

    void splitInHalves(const Stmt& loop, Block& out) {
        const Var& box = loop->vars[0];
        const Expr half = loop->args[0] / 2;
        for (const Expr& first : {Expr(0), half}) {
            const Block load = rewriteBlock(loop->body);
            append(out, isInt(half, 1)
                            ? substitute(load, {{box, first}})
                            : duplicate({withBody(withArgs(loop, {half}), substitute(load, {{box, box + first}}))}));
        }
    }

    const Kernel& m_kernel;
    std::unordered_set<Stmt> m_loads;
    std::unordered_set<Buffer> m_empties;  // the mbarriers at which the producer waits for a slot
    int m_nextLoader = 0;
};

/// The rings are set up, then comes a barrier, and then the roles.
bool endsInRoles(const Kernel& kernel) {
    return kernel.body.size() > 2 && roleOf(kernel.body.back()) && isCall(kernel.body.end()[-2], Op::SyncThreads);
}

std::string obstacleToClusters(const Kernel& kernel, const Neighbours& neighbours) {
    if (kernel.implicitOrdering || !endsInRoles(kernel)) {
        return "the kernel has work outside its roles";
    }
    if (mayWaitForOtherBlocks(kernel)) {
        return "the blocks may wait for one another";
    }
    if (mayReturn(kernel.body)) {
        return "a block may return early";
    }
    if (!neighbours.gridIsEven) {
        return "the number of blocks may be odd";
    }
    if (neighbours.parting) {
        return fmt::format("neighbouring blocks may not run line {} alike", neighbours.parting->origin.span.line);
    }
    return neighbours.commonLoads.empty() ? "neighbouring blocks may load different tiles" : "";
}

}  // namespace

ClusterPlan planClusters(const Module& module, const Kernel& kernel) {
    Neighbours neighbours = compareNeighbours(module, withPairsOfSms(kernel));
    std::string obstacle = obstacleToClusters(kernel, neighbours);
    return {std::move(neighbours.commonLoads), std::move(obstacle)};
}

Kernel withClusters(const Kernel& kernel, const Block& commonLoads) {
    return withPairsOfSms(Multicaster(kernel, commonLoads).run());
}

}  // namespace tilescope
