#pragma once

// Copies and fills written out as loops over their elements.

#include "core/arith/analyzer.h"

namespace tilescope {

/// The iterations of a tile operation: one variable for each of its regions' tileDims.
struct TileSpace {
    std::vector<Var> vars;
    Exprs extents;  // constants wherever a bound is known
    Expr inside;    // false past a run-time extent that was replaced by its bound
};

/// `regions` have equal extents once those of 1 are dropped.
TileSpace tileSpaceOf(const Exprs& regions, const Analyzer& analyzer);

/// A Parallel loop with no layout. With no variables it has a single iteration.
Stmt parallelOver(const Origin& origin, TileSpace space, Block body, Attrs attrs = {});

/// `stmt`, which touches shared memory of our own. A source that places its barriers itself knows nothing of that
/// memory, so there it gets one on either side.
Block betweenBarriers(const Stmt& stmt, const Kernel& kernel);

/// True for a Copy, an AsyncCopy or a Fill that threads perform element by element.
bool isElementwise(const Stmt& stmt);

/// True if an operand is a local buffer, so that each thread performs all of the operation for itself.
bool isPerThread(const Stmt& tileOp);

/// The Parallel loop, with no layout, or for a per-thread operation the serial loops, that do what `tileOp` does.
/// Elements outside a buffer get explicit tests, except in global buffers under `implicitGuards`.
Block asLoops(const Stmt& tileOp, const Analyzer& analyzer, bool implicitGuards);

}  // namespace tilescope
