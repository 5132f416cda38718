#pragma once

// Reading the text that NVIDIA's tools print.

#include <algorithm>
#include <charconv>
#include <string_view>
#include <vector>

namespace tilescope::cuda {

inline std::vector<std::string_view> splitLines(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        lines.push_back(text.substr(0, text.find('\n')));
        text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
    }
    return lines;
}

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
