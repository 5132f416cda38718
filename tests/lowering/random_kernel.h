#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tilescope {

/// A small kernel with no races, in the text form. Given inputs that are integers from -6 to 6, all its arithmetic is
/// exact, so every correct lowering gives the very same results.
struct RandomKernel {
    std::string text;
    std::map<std::string, double> sizes;  // a value for each run-time size
};

RandomKernel randomKernel(std::uint64_t seed);

}  // namespace tilescope
