#pragma once

// How far two right runs of a source module may differ, worked out from its types and the lengths of its sums.

#include "core/compare/comparison.h"

namespace tilescope {

enum class ReferenceKind : std::uint8_t {
    Source,   // the same program, which rounds in the same places
    Foreign,  // another program, which may round anywhere to the types of the inputs
};

struct Precision {
    Tolerance tolerance;
    double roundoff = 0;             // the relative error of a value before it is stored; 0 if it is exact
    bool dependsOnSchedule = false;  // on what an atomic returned, a clock or the SM
    bool sumsAcrossBlocks = false;   // by atomics, so that no sample of the blocks gives its final values
};

/// For each of source.params.
std::vector<Precision> precisionOf(const Module& source, const BoundCall& call, ReferenceKind kind);

/// The extents of the box of `tensor` that one block writes at a time; empty if there is no such box.
Shape blockTileOf(const Kernel& source, const Buffer& tensor);

}  // namespace tilescope
