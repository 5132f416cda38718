#pragma once

// A picture made of cells, described without a toolkit: the window paints it and the command line writes it as SVG.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "app/session/analysis/colors.h"

namespace tilescope {

struct Cell {
    std::int64_t row = 0;
    std::int64_t column = 0;

    bool operator==(const Cell&) const = default;
};

struct LegendEntry {
    Color color = 0;
    std::string text;
};

struct Grid {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t missingAtEnd = 0;  // cells that the last row lacks

    /// The colour that stands for the `span` by `span` cells from `cell` on. `span` is a power of two, and more
    /// than 1 only when cells are too small to be seen.
    std::function<Color(Cell cell, std::int64_t span)> color;
    std::function<std::string(Cell)> label;  // one or two lines
    std::function<std::string(Cell)> describe;
    std::function<std::string(std::int64_t)> rowName;  // the row's number if not set
    std::function<std::string(std::int64_t)> columnName;
    int labelLength = 4;  // characters in a label's longest line

    std::string title;  // says what the rows and columns are
    Cell borderEvery;   // 0 for no borders in that direction
    std::vector<LegendEntry> legend;

    bool contains(Cell cell) const {
        return cell.row >= 0 && cell.row < rows && cell.column >= 0 &&
               cell.column < columns - (cell.row == rows - 1 ? missingAtEnd : 0);
    }
    std::string nameOfRow(std::int64_t row) const { return rowName ? rowName(row) : std::to_string(row); }
    std::string nameOfColumn(std::int64_t column) const {
        return columnName ? columnName(column) : std::to_string(column);
    }
};

}  // namespace tilescope
