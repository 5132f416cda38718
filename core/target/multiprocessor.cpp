#include "core/target/multiprocessor.h"

#include <algorithm>

#include "core/system/integers.h"

namespace tilescope {
namespace {

constexpr int sharedBytesStep = 128;

// A warp lives in one scheduler's registers, which are handed out to its threads in steps.
constexpr int registerStep = 8;
constexpr int stepsPerScheduler = registersPerSm / schedulersPerSm / warpSize / registerStep;

}  // namespace

int blocksPerSm(std::int64_t sharedBytes, const Target& target) {
    const std::int64_t steps = divideUp(sharedBytes + reservedSharedBytes, sharedBytesStep);
    return sharedBytes > target.sharedBytesPerBlock
               ? 0
               : static_cast<int>(target.sharedBytesPerSm / sharedBytesStep / steps);
}

int registersAvailable(int threads, int blocks) {
    const int warpsOfBusiestScheduler = divideUp(divideUp(threads, warpSize) * blocks, schedulersPerSm);
    return std::min(stepsPerScheduler / warpsOfBusiestScheduler * registerStep, maxRegistersPerThread);
}

std::vector<OccupancyLimit> occupancyLimits(const Target& target, int threads, std::int64_t sharedBytes,
                                            int registersPerThread) {
    const int warps = divideUp(threads, warpSize);
    std::vector<OccupancyLimit> limits{
        {"shared memory", blocksPerSm(sharedBytes, target)},
        {"threads", target.threadsPerSm / warpSize / warps},
        {"block slots", target.blocksPerSm},
    };
    if (registersPerThread > 0) {
        const int warpsPerScheduler = stepsPerScheduler / divideUp(registersPerThread, registerStep);
        limits.push_back({"registers", warpsPerScheduler * schedulersPerSm / warps});
    }
    std::ranges::stable_sort(limits, {}, &OccupancyLimit::blocks);
    return limits;
}

}  // namespace tilescope
