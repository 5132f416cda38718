#pragma once

#include "core/ir/module.h"

namespace tilescope::profile {

/// What one warp asks of its SM, estimated from a last snapshot's statements. Index arithmetic counts for little,
/// since the CUDA compiler folds or hoists most of it.
struct Work {
    double instructions = 0;
    double specialFunctions = 0;  // exp2, reciprocals and their like, which have a slower unit
    double shuffles = 0;
    double sharedBytes = 0;
    double loadedBytes = 0;  // from global memory
    double storedBytes = 0;
    double tensorFlops = 0;  // as many as float16 would do in the same time: TF32 counts twice, 8-bit types half

    void add(const Work& other, double times = 1);
};

/// Of one execution by a full warp. A branch counts as its costlier side, and a loop of unknown length as one trip.
Work estimateWork(const Stmt& stmt, bool fastMath);

}  // namespace tilescope::profile
