#pragma once

// Faults and bit fields. Private to this folder.

#include <fmt/core.h>

#include "core/machine/isa/state.h"

namespace tilescope::isa {

template <typename... Args>
[[noreturn]] void fault(const char* kind, fmt::format_string<Args...> format, Args&&... args) {
    throw Fault(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void illegal(fmt::format_string<Args...> format, Args&&... args) {
    fault("illegal-instruction", format, std::forward<Args>(args)...);
}

constexpr std::uint32_t bitField(std::uint64_t bits, int first, int count) {
    return bits >> first & ((std::uint64_t{1} << count) - 1);
}

/// The unit that swizzles move, and a row of ldmatrix.
constexpr int chunkBytes = 16;

}  // namespace tilescope::isa
