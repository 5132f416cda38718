#pragma once

// Reading the text that NVIDIA's tools print.

#include <charconv>
#include <string_view>

#include "core/system/strings.h"

namespace tilescope::cuda {

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// The number right after the first `label` in `text`, or 0.
inline int numberAfter(std::string_view text, std::string_view label) {
    int number = 0;
    if (const std::size_t at = text.find(label); at != std::string_view::npos) {
        std::from_chars(text.data() + at + label.size(), text.data() + text.size(), number);
    }
    return number;
}

}  // namespace tilescope::cuda
