#pragma once

// Splits a line of code into words, for diffs and for colouring.

#include <cstdint>
#include <string_view>
#include <vector>

namespace tilescope {

enum class Syntax : std::uint8_t {
    Python,  // the IR too
    Cuda,
    Assembly,  // PTX and SASS, whose names may hold dots
};

enum class WordKind : std::uint8_t { Name, Number, String, Comment, Symbol };

struct Word {
    std::string_view text;  // points into the line
    WordKind kind = WordKind::Symbol;
};

/// Everything but the blanks.
std::vector<Word> splitWords(std::string_view line, Syntax syntax);

}  // namespace tilescope
