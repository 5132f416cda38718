#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace tilescope::machine {

/// For each agent of a block, the time before which its accesses are known to have happened.
using Times = std::vector<std::uint32_t>;

/// A vector clock. Threads that know the same share one, so a barrier costs one join and not one for each thread.
struct Clock {
    Times times;
    Times fenced;     // the same, for what a proxy fence has also shown to TMA and the tensor cores
    Times drained;    // the same, for reads that a proxy fence or a barrier has kept from being overtaken by TMA
    Times published;  // the same, for what a thread fence has made ready for other blocks to see
    std::map<std::uint32_t, std::shared_ptr<const Times>> otherBlocks;

    void join(const Clock& other);
    void joinBlock(std::uint32_t block, const std::shared_ptr<const Times>& known);
};

using ClockRef = std::shared_ptr<const Clock>;

void joinTimes(Times& times, const Times& other);

}  // namespace tilescope::machine
