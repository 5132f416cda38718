#pragma once

#include "core/target/target.h"

namespace tilescope::profile {

/// What things take on one GPU of a target. Times are in cycles, and rates are for one SM.
struct CostTable {
    std::string_view gpu;
    bool calibrated;  // against measurements; otherwise its rates are estimates, and its latencies the H100's
    int smCount;
    double cyclesPerMicrosecond;
    double tensorFlopsPerCycle;  // dense float16
    double dramBytesPerCycle;    // its share when all SMs load
    double l2BytesPerCycle;      // likewise
    double l2Megabytes;
    double portBytesPerCycle = 64;  // when it has the L2 cache to itself

    double sharedBytesPerCycle = 128;
    double cyclesPerInstruction = 2;   // of a warp alone on its scheduler, which could issue one a cycle
    double specialFunctionCycles = 8;  // for each warp instruction
    double shuffleLatency = 12;
    double sharedLatency = 30;
    double globalLatency = 600;
    double tmaIssue = 70;
    double tmaLatency = 400;
    double missLatency = 250;   // added to both when the tensors do not fit in the L2 cache
    double tensorLatency = 60;  // from the end of asynchronous tensor-core work to the end of its wait
    double tensorQueue = 384;   // a warp can issue this far ahead of its tensor core
    double mmaEfficiency = 1;   // the share of the tensor cores' rate that mma.sync reaches
    double signalLatency = 50;  // from an arrival to the end of the wait that it releases
    double waitCycles = 60;     // of a wait that is already over
};

const CostTable& costsOf(Arch arch);

}  // namespace tilescope::profile
