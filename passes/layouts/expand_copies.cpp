// Expects fragments with layouts, and no copies left that need special instructions. Leaves no Copy, AsyncCopy or
// Fill, and a layout on every Parallel loop of constant extents.

#include "core/ir/diagnostic.h"
#include "passes/common/tile_loops.h"
#include "passes/layouts/global_order.h"
#include "passes/layouts/loop_layout.h"
#include "passes/layouts/ownership.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

class CopyExpander : public SiteRewriter {
public:
    using SiteRewriter::SiteRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isElementwise(stmt)) {
            for (const Stmt& loop : asLoops(stmt, m_analyzer, m_kernel.implicitGuards)) {
                out.push_back(isLoop(loop, LoopKind::Parallel) ? withChosenLayout(loop) : loop);
            }
        } else if (isLoop(stmt, LoopKind::Parallel)) {
            // Earlier passes make loops of their own, and move loops to other threads.
            out.push_back(stmt->layout && isWithin(*stmt->layout, m_role) ? stmt : withChosenLayout(stmt));
        } else {
            SiteRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    Stmt withChosenLayout(const Stmt& loop) {
        const LoopChoice choice = chooseLoopLayout(describeLoop(loop), declaredPlacement);
        if (!choice.misfits.empty()) {
            fail("layout", loop->origin.span, "no thread here holds all that this statement takes of '{}'",
                 choice.misfits[0]->name);
        }
        return withLoopLayout(loop, choice.layout);
    }
};

Module expandCopies(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) {
        return orderGlobalAccesses(CopyExpander(module, kernel).rewriteKernel(), decisions);
    });
}

}  // namespace

const Pass expandCopiesPass{"expand-copies", "Writes the remaining copies and fills as parallel loops.", expandCopies};

}  // namespace tilescope
