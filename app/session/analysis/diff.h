#pragma once

// A line diff for generated code. Indentation and consistent renaming are not changes.

#include <string>

#include "app/session/analysis/words.h"

namespace tilescope {

using Lines = std::vector<std::string>;

enum class Change : std::uint8_t {
    Same,
    Edited,    // the two lines resemble each other; see editsBetween
    Replaced,  // they have only their place in common
    Removed,
    Added,
    MovedAway,  // the line is on the other side too, at `partner`
    MovedHere,
};

/// One row of a side-by-side view. Lines count from 0, and -1 is none.
struct DiffRow {
    Change change = Change::Same;
    int before = -1;
    int after = -1;
    int partner = -1;
};

struct Diff {
    std::vector<DiffRow> rows;  // every line of both sides once, in order
    int added = 0;              // an edited line counts as added and as removed
    int removed = 0;
    int moved = 0;
};

Diff diffLines(const Lines& before, const Lines& after, Syntax syntax);

/// The words of each line that the other lacks. They point into the lines.
struct LineEdits {
    std::vector<std::string_view> removed;
    std::vector<std::string_view> added;
};

LineEdits editsBetween(std::string_view before, std::string_view after, Syntax syntax);

}  // namespace tilescope
