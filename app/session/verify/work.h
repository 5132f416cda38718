#pragma once

// What the blocks of a call do, as far as their control flow tells without running them.

#include "app/session/verify/simulation.h"

namespace tilescope {

struct Work {
    double flops = 0;  // of gemms; 0 if their number depends on the data
    double bytes = 0;  // of the tensors that are read, plus those that are written
};

Work workOf(const Module& source, const BoundCall& call);

/// The blocks of `before` that some blocks of the same kernel in `after` compute, where schedule-blocks came between.
std::vector<BlockIndex> sourceBlocksOf(const Kernel& before, const Module& after, std::size_t kernel,
                                       const BoundCall& call, const std::vector<BlockIndex>& launched);

/// Of the `candidates`, the blocks of a one-kernel source that appear to write one of those elements of `tensor`.
/// An index is taken to lie between its values in the first and the last iteration.
std::vector<BlockIndex> blocksWriting(const Module& source, const BoundCall& call, const Buffer& tensor,
                                      std::vector<Shape> elements, std::vector<BlockIndex> candidates);

/// `module` as if the GPU had that many SMs.
Module withSmCount(Module module, int smCount);

/// `source` with only those blocks in the grid of its one kernel.
Module withOnlyBlocks(Module source, const BlockIndex& grid, const std::vector<BlockIndex>& blocks);

}  // namespace tilescope
