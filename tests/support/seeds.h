#pragma once

#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

namespace tilescope {

/// The seeds of a randomised test: $TILESCOPE_RANDOM_COUNT of them, from $TILESCOPE_RANDOM_SEED up.
inline std::vector<unsigned> randomSeeds(unsigned defaultCount) {
    const auto setting = [](const char* name, unsigned long fallback) {
        const char* text = std::getenv(name);
        return text != nullptr ? std::stoul(text) : fallback;
    };
    std::vector<unsigned> seeds(setting("TILESCOPE_RANDOM_COUNT", defaultCount));
    std::iota(seeds.begin(), seeds.end(), setting("TILESCOPE_RANDOM_SEED", 0));
    return seeds;
}

}  // namespace tilescope
