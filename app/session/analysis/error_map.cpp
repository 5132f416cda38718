#include "app/session/analysis/error_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "app/session/analysis/tile_maps.h"
#include "core/system/integers.h"

namespace tilescope {
namespace {

/// Greater is worse: not compared, then right by ever less of a margin, then the other states.
using Badness = std::uint8_t;
constexpr int rightShades = 16;

Badness badnessOf(const Comparison& comparison, std::int64_t position) {
    const ElementState state = comparison.states[position];
    if (state != ElementState::Right) {
        return state == ElementState::NotCompared ? 0 : rightShades + static_cast<int>(state);
    }
    if (!comparison.hasValues()) {
        return 1;
    }
    const Element element = comparison.at(position);
    const double share = std::abs(element.actual - element.expected) / element.allowed;
    return 1 + (share > 0 ? static_cast<int>(std::ceil(std::min(share, 1.0) * (rightShades - 1))) : 0);
}

Color colorOf(Badness badness) {
    if (badness <= rightShades) {
        return badness == 0 ? emptyColor : static_cast<Color>(0x28 + (badness * 9)) << 24 | 0x4488cc;
    }
    switch (static_cast<ElementState>(badness - rightShades)) {
        case ElementState::Tie: return 0xffeedd88;
        case ElementState::Wrong: return 0xffe8590c;
        case ElementState::NotANumber: return 0xffaa3399;
        default: return 0xff555555;
    }
}

/// The cells at one zoom. A sample leaves most of a large tensor not compared, and such pages take no memory.
class Level {
public:
    Level(std::int64_t rows, std::int64_t columns)
        : m_rows(rows), m_columns(columns), m_pages(divideUp(rows * columns, pageCells)) {}

    std::int64_t size() const { return m_rows * m_columns; }

    Badness at(Cell cell) const {
        const std::int64_t position = (cell.row * m_columns) + cell.column;
        const std::vector<Badness>& page = m_pages[position / pageCells];
        return page.empty() ? 0 : page[position % pageCells];
    }

    void worsen(std::int64_t position, Badness badness) {
        std::vector<Badness>& page = m_pages[position / pageCells];
        page.resize(pageCells);
        page[position % pageCells] = std::max(page[position % pageCells], badness);
    }

    /// Each cell is the worst of four.
    Level halved() const {
        Level coarse(divideUp(m_rows, 2), divideUp(m_columns, 2));
        for (std::int64_t page = 0; page < std::ssize(m_pages); ++page) {
            Cell cell{page * pageCells / m_columns, page * pageCells % m_columns};
            for (const Badness badness : m_pages[page]) {
                if (badness > 0) {
                    coarse.worsen((cell.row / 2 * coarse.m_columns) + (cell.column / 2), badness);
                }
                cell = cell.column + 1 < m_columns ? Cell{cell.row, cell.column + 1} : Cell{cell.row + 1, 0};
            }
        }
        return coarse;
    }

private:
    static constexpr std::int64_t pageCells = 4096;

    std::int64_t m_rows;
    std::int64_t m_columns;
    std::vector<std::vector<Badness>> m_pages;
};

std::vector<LegendEntry> legendOf(const Comparison& comparison) {
    std::vector<LegendEntry> legend{{colorOf(1), "exact"}, {colorOf(rightShades), "at the edge of the tolerance"}};
    if (!comparison.hasValues()) {
        legend = {{colorOf(1), "right"}};
    }
    const auto add = [&](ElementState state, std::int64_t count) {
        const bool compared = state != ElementState::NotCompared;
        if (count > 0) {
            legend.push_back({colorOf(compared ? rightShades + static_cast<int>(state) : 0),
                              fmt::format("{} {}", count, nameOf(state))});
        }
    };
    add(ElementState::Wrong, comparison.mismatches - comparison.notANumber - comparison.neverWritten);
    add(ElementState::NotANumber, comparison.notANumber);
    add(ElementState::NeverWritten, comparison.neverWritten);
    add(ElementState::Tie, comparison.ties);
    add(ElementState::NotCompared, comparison.actual.size() - comparison.compared);
    return legend;
}

}  // namespace

std::string_view nameOf(ElementState state) {
    constexpr std::array names{"right", "tied", "not compared", "wrong", "NaN or infinite", "never written"};
    return names[static_cast<std::size_t>(state)];
}

Grid errorMap(std::shared_ptr<const Comparison> comparison) {
    const Shape& shape = comparison->actual.shape;
    Grid grid = gridOver(shape);
    auto levels = std::make_shared<std::vector<Level>>(1, Level(grid.rows, grid.columns));
    for (std::int64_t position = 0; position < std::ssize(comparison->states); ++position) {
        if (const Badness badness = badnessOf(*comparison, position); badness > 0) {
            levels->front().worsen(position, badness);
        }
    }
    while (levels->back().size() > 1) {
        levels->push_back(levels->back().halved());
    }

    const auto elementIn = [comparison, columns = grid.columns](Cell cell) {
        const std::int64_t position = (cell.row * columns) + cell.column;
        const ElementState state = comparison->states[position];
        return comparison->hasValues() && state != ElementState::NotCompared ? comparison->at(position)
                                                                             : Element{position, state};
    };
    grid.color = [levels](Cell cell, std::int64_t span) {
        const auto depth = std::min<std::size_t>(std::countr_zero<std::uint64_t>(span), levels->size() - 1);
        return colorOf((*levels)[depth].at({cell.row >> depth, cell.column >> depth}));
    };
    grid.label = [elementIn, comparison](Cell cell) {
        const Element element = elementIn(cell);
        return element.state == ElementState::NotCompared || !comparison->hasValues()
                   ? ""
                   : fmt::format("{:.3g}\n{:.3g}", element.actual, element.expected);
    };
    grid.describe = [elementIn, comparison](Cell cell) {
        const Element element = elementIn(cell);
        const std::string text = fmt::format("{}[{}] is {}", comparison->name,
                                             indexText(indexOf(comparison->actual.shape, cell)), nameOf(element.state));
        return element.state == ElementState::NotCompared || !comparison->hasValues()
                   ? text
                   : fmt::format("{}: {:.7g}, expected {:.7g} ± {:.2g}", text, element.actual, element.expected,
                                 element.allowed);
    };
    grid.labelLength = 8;
    grid.title = fmt::format("{}[{}]", comparison->name, indexText(shape));
    grid.legend = legendOf(*comparison);
    if (const Shape& tile = comparison->blockTile; tile.size() > 1) {
        grid.borderEvery = {tile[tile.size() - 2], tile.back()};
        grid.title += ", with the borders of the blocks";
    }
    return grid;
}

}  // namespace tilescope
