#include "app/session/analysis/value_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "app/session/analysis/tile_maps.h"

namespace tilescope {
namespace {

constexpr Color nonFiniteColor = 0xffee8866;

/// The least and greatest finite value; 0 if there is none.
std::pair<double, double> rangeOf(const std::vector<double>& values) {
    double least = INFINITY;
    double greatest = -least;
    for (const double value : values) {
        if (std::isfinite(value)) {
            least = std::min(least, value);
            greatest = std::max(greatest, value);
        }
    }
    return least <= greatest ? std::pair(least, greatest) : std::pair(0.0, 0.0);
}

std::vector<LegendEntry> legendOf(const std::vector<double>& values, double least, double greatest) {
    const auto nonFinite = std::ranges::count_if(values, [](double value) { return !std::isfinite(value); });
    std::vector<LegendEntry> legend;
    for (int quarter = 0; quarter <= (least < greatest ? 4 : 0) && nonFinite < std::ssize(values); ++quarter) {
        legend.push_back({heatColor(quarter / 4.0), fmt::format("{:.3g}", std::lerp(least, greatest, quarter / 4.0))});
    }
    if (nonFinite > 0) {
        legend.push_back({nonFiniteColor, fmt::format("{} NaN, infinite or not yet written", nonFinite)});
    }
    return legend;
}

}  // namespace

ValueMap mapValues(std::shared_ptr<const BufferState> buffer, bool physicalOrder) {
    const bool physical = physicalOrder && !buffer->physical.empty();
    Grid grid = gridOver(buffer->shape);
    grid.title = buffer->scope == Scope::Local ? "Threads down" : "In logical order";
    auto positions = std::make_shared<std::vector<std::int32_t>>(buffer->values.size());
    std::iota(positions->begin(), positions->end(), 0);
    if (physical) {
        grid = {.rows = (std::ranges::max(buffer->physical) / buffer->physicalWidth) + 1,
                .columns = buffer->physicalWidth,
                .title = buffer->scope == Scope::Shared ? "Rows of 128 bytes" : "Threads down, registers across"};
        positions->assign(grid.rows * grid.columns, -1);
        for (std::int32_t position = 0; position < std::ssize(buffer->physical); ++position) {
            (*positions)[buffer->physical[position]] = position;
        }
    }

    const std::int64_t columns = grid.columns;
    const auto positionAt = [=](Cell cell) { return (*positions)[(cell.row * columns) + cell.column]; };
    const auto [least, greatest] = rangeOf(buffer->values);
    grid.color = [=](Cell cell, std::int64_t) {
        if (positionAt(cell) < 0) {
            return emptyColor;
        }
        const double value = buffer->values[positionAt(cell)];
        return std::isfinite(value) ? heatColor((value - least) / (greatest - least)) : nonFiniteColor;
    };
    grid.label = [=](Cell cell) {
        return positionAt(cell) < 0 ? "" : fmt::format("{:.3g}", buffer->values[positionAt(cell)]);
    };
    grid.describe = [=](Cell cell) {
        return positionAt(cell) < 0
                   ? ""
                   : fmt::format("{}[{}] = {:.9g}", buffer->name, indexText(indexAt(buffer->shape, positionAt(cell))),
                                 buffer->values[positionAt(cell)]);
    };
    grid.labelLength = 8;
    grid.legend = legendOf(buffer->values, least, greatest);

    const auto elementAt = [=](Cell cell) {
        return positionAt(cell) < 0 ? std::nullopt : std::optional(indexAt(buffer->shape, positionAt(cell)));
    };
    const auto cellOf = [=](const Shape& index) {
        const std::int64_t position = positionOf(buffer->shape, index);
        const std::int64_t place = physical ? buffer->physical[position] : position;
        return Cell{place / columns, place % columns};
    };
    return {std::move(grid), elementAt, cellOf};
}

}  // namespace tilescope
