#include "core/machine/check/clock.h"

#include <algorithm>

namespace tilescope::machine {

void joinTimes(Times& times, const Times& other) {
    times.resize(std::max(times.size(), other.size()));
    std::transform(other.begin(), other.end(), times.begin(), times.begin(),
                   [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
}

void Clock::join(const Clock& other) {
    joinTimes(times, other.times);
    joinTimes(fenced, other.fenced);
    joinTimes(drained, other.drained);
    joinTimes(published, other.published);
    for (const auto& [block, known] : other.otherBlocks) {
        joinBlock(block, known);
    }
}

void Clock::joinBlock(std::uint32_t block, const std::shared_ptr<const Times>& known) {
    std::shared_ptr<const Times>& own = otherBlocks[block];
    if (!own) {
        own = known;
    } else if (own != known) {
        auto joined = std::make_shared<Times>(*own);
        joinTimes(*joined, *known);
        own = std::move(joined);
    }
}

}  // namespace tilescope::machine
