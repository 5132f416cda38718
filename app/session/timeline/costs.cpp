#include "app/session/timeline/costs.h"

namespace tilescope::profile {

const CostTable& costsOf(Arch arch) {
    // In the order of Arch.
    static const CostTable tables[] = {
        {"A100 80GB", false, 108, 1410, 2048, 12, 30, 40},
        {"RTX 3090", false, 82, 1700, 512, 6, 18, 6},
        {"RTX 4090", false, 128, 2520, 512, 3, 16, 72},
        {.gpu = "H100 80GB HBM3",
         .calibrated = true,
         .smCount = 132,
         .cyclesPerMicrosecond = 1755,
         .tensorFlopsPerCycle = 4096,
         .dramBytesPerCycle = 12,
         .l2BytesPerCycle = 60,
         .l2Megabytes = 50,
         .mmaEfficiency = 0.55},
        {"B200", false, 148, 1850, 8192, 26, 60, 126},
        {"RTX 5090", false, 170, 2410, 512, 4, 20, 96},
    };
    return tables[static_cast<int>(arch)];
}

}  // namespace tilescope::profile
