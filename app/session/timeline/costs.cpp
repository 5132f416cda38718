#include "app/session/timeline/costs.h"

namespace tilescope::profile {

const CostTable& costsOf(Arch arch) {
    // In the order of Arch.
    static const CostTable tables[] = {
        {"A100 80GB", false, 108, 1410, 2048, 12, 30},
        {"RTX 3090", false, 82, 1700, 512, 6, 18},
        {"RTX 4090", false, 128, 2520, 512, 3, 16},
        {.gpu = "H100 80GB HBM3",
         .calibrated = true,
         .smCount = 132,
         .cyclesPerMicrosecond = 1755,
         .tensorFlopsPerCycle = 4096,
         .dramBytesPerCycle = 12,
         .l2BytesPerCycle = 45,
         .mmaEfficiency = 0.65},
        {"B200", false, 148, 1850, 8192, 26, 50},
        {"RTX 5090", false, 170, 2410, 512, 4, 20},
    };
    return tables[static_cast<int>(arch)];
}

}  // namespace tilescope::profile
