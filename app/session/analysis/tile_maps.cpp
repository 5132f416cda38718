#include "app/session/analysis/tile_maps.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "app/session/analysis/banks.h"
#include "core/system/integers.h"

namespace tilescope {
namespace {

constexpr int categories = 8;

std::int64_t columnsOf(const Shape& shape) {
    if (shape.size() != 1) {
        return shape.empty() ? 1 : shape.back();
    }
    const auto side = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::sqrt(shape[0]))));
    return std::clamp<std::int64_t>(shape[0], 1, std::max<std::int64_t>(side, 16));
}

int digitsIn(std::int64_t number) {
    return static_cast<int>(std::to_string(number).size());
}

std::string threadsText(const std::vector<Coordinates>& places) {
    const std::int64_t first = places.front().thread;
    if (places.size() == 1) {
        return fmt::format("thread {} (warp {}, lane {})", first, first / warpSize, first % warpSize);
    }
    constexpr std::size_t mostListed = 8;
    std::string text = fmt::format("{} threads: {}", places.size(), first);
    for (std::size_t i = 1; i < std::min(places.size(), mostListed); ++i) {
        text += fmt::format(", {}", places[i].thread);
    }
    return places.size() > mostListed ? fmt::format("{} … {}", text, places.back().thread) : text;
}

}  // namespace

std::vector<ColorBy> coloringsFor(TileKind kind) {
    switch (kind) {
        case TileKind::Shared: return {ColorBy::Bank, ColorBy::Column, ColorBy::Row};
        case TileKind::TensorMemory: return {ColorBy::MemoryLane, ColorBy::Column, ColorBy::Row};
        default: return {ColorBy::Warp, ColorBy::Lane, ColorBy::Register};
    }
}

std::string_view nameOf(ColorBy coloring, TileKind kind) {
    constexpr std::array names{"warp", "lane", "register", "bank", "lane", "row", "column"};
    return coloring == ColorBy::Register && kind == TileKind::Loop ? "step" : names[static_cast<std::size_t>(coloring)];
}

Grid gridOver(const Shape& shape) {
    const Shape leading(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
    Grid grid{.rows = product(leading), .columns = columnsOf(shape)};
    if (shape.size() == 1) {
        grid.rows = divideUp(shape[0], grid.columns);
        grid.missingAtEnd = (grid.rows * grid.columns) - shape[0];
        grid.rowName = [columns = grid.columns](std::int64_t row) { return std::to_string(row * columns); };
        grid.columnName = [](std::int64_t column) { return fmt::format("+{}", column); };
    } else if (leading.size() > 1) {
        grid.rowName = [leading](std::int64_t row) { return fmt::to_string(fmt::join(indexAt(leading, row), ",")); };
        grid.borderEvery.row = leading.back();
    }
    return grid;
}

Cell cellOf(const Shape& shape, const Shape& index) {
    const std::int64_t position = positionOf(shape, index);
    return {position / columnsOf(shape), position % columnsOf(shape)};
}

Shape indexOf(const Shape& shape, Cell cell) {
    return indexAt(shape, (cell.row * columnsOf(shape)) + cell.column);
}

std::string indexText(const Shape& index) {
    return fmt::to_string(fmt::join(index, ", "));
}

TileMaps::TileMaps(Tile tile, std::int64_t baseBytes)
    : m_tables(std::make_shared<Tables>(Tables{std::move(tile), baseBytes % wavefrontBytes})) {
    Tables& tables = *m_tables;
    const Layout& layout = *tables.tile.layout;
    Shape index(layout.shape().size());
    std::vector<std::pair<Cell, std::int32_t>> held;
    for (std::int32_t position = 0; position < product(tables.tile.shape); ++position) {
        for (std::int64_t replica = 0; replica < layout.replicas(); ++replica) {
            const Cell cell = cellAt(coordinatesOf(layout, index, replica));
            tables.extent = {std::max(tables.extent.row, cell.row + 1),
                             std::max(tables.extent.column, cell.column + 1)};
            held.emplace_back(cell, position);
            if (replica == 0) {
                tables.places.push_back(cell);
            }
        }
        nextIndex(index, layout.shape());
    }
    tables.positions.assign(tables.extent.row * tables.extent.column, -1);
    for (const auto& [cell, position] : held) {
        tables.positions[(cell.row * tables.extent.column) + cell.column] = position;
    }
}

Cell TileMaps::cellAt(const Coordinates& place) const {
    if (tile().kind == TileKind::Shared) {
        const int elementBytes = bytesOf(tile().buffer->type);
        const std::int64_t address = m_tables->baseBytes + (place.offset * elementBytes);
        return {address / wavefrontBytes, address % wavefrontBytes / elementBytes};
    }
    return tile().kind == TileKind::TensorMemory ? Cell{place.lane, place.column} : Cell{place.thread, place.reg};
}

std::int64_t TileMaps::positionAt(Cell physicalCell) const {
    return m_tables->positions[(physicalCell.row * m_tables->extent.column) + physicalCell.column];
}

int TileMaps::bankAt(Cell physicalCell) const {
    return bankOf(physicalCell.column * bytesOf(tile().buffer->type));
}

Color TileMaps::colorOf(ColorBy coloring, std::int64_t position, Cell physicalCell) const {
    const std::int64_t columns = columnsOf(tile().shape);
    switch (coloring) {
        case ColorBy::Warp:
            // Odd lanes are lighter, which shows where one thread's elements end.
            return laneColor((physicalCell.row / warpSize * 4) + (physicalCell.row % 2 * 2));
        case ColorBy::Lane: return laneColor(physicalCell.row);
        case ColorBy::Register: return laneColor(physicalCell.column);
        case ColorBy::Bank: return laneColor(bankAt(physicalCell));
        case ColorBy::MemoryLane: return categoryColor(physicalCell.row / warpSize);
        case ColorBy::Row: return categoryColor(position / columns);
        case ColorBy::Column: return laneColor(position % columns * bytesOf(tile().buffer->type) / bankBytes);
    }
    return emptyColor;
}

std::vector<LegendEntry> TileMaps::legendFor(ColorBy coloring) const {
    const Cell extent = m_tables->extent;
    std::int64_t count = bankCount;  // of the things that are coloured
    std::int64_t perColor = 4;
    switch (coloring) {
        case ColorBy::Warp: count = divideUp(extent.row, warpSize), perColor = 1; break;
        case ColorBy::Register: count = extent.column; break;
        case ColorBy::MemoryLane: count = extent.row, perColor = warpSize; break;
        case ColorBy::Row: count = gridOver(tile().shape).rows, perColor = 1; break;
        case ColorBy::Column: count = columnsOf(tile().shape), perColor = 16 / bytesOf(tile().buffer->type); break;
        default: break;
    }
    std::vector<LegendEntry> legend;
    for (std::int64_t first = 0; first < std::min(count, categories * perColor); first += perColor) {
        const std::int64_t last = std::min(count, first + perColor) - 1;
        legend.push_back({categoryColor(first / perColor),
                          first == last ? std::to_string(first) : fmt::format("{}–{}", first, last)});
    }
    legend.front().text = fmt::format("{} {}", nameOf(coloring, tile().kind), legend.front().text);
    legend.back().text += count > categories * perColor ? ", then again" : "";
    return legend;
}

std::string TileMaps::placeLabel(Cell physicalCell) const {
    const auto [row, column] = physicalCell;
    switch (tile().kind) {
        case TileKind::Shared: return fmt::format("b{}", bankAt(physicalCell));
        case TileKind::TensorMemory: return fmt::format("L{}\nc{}", row, column);
        case TileKind::Loop: return fmt::format("T{}\n#{}", row, column);
        default: return fmt::format("T{}{}\nr{}", row, tile().layout->replicas() > 1 ? "+" : "", column);
    }
}

Grid TileMaps::logical(ColorBy coloring) const {
    Grid grid = gridOver(tile().shape);
    const auto positionOfCell = [columns = grid.columns](Cell cell) { return (cell.row * columns) + cell.column; };
    grid.color = [=, maps = *this](Cell cell, std::int64_t) {
        return maps.colorOf(coloring, positionOfCell(cell), maps.m_tables->places[positionOfCell(cell)]);
    };
    grid.label = [=, maps = *this](Cell cell) { return maps.placeLabel(maps.m_tables->places[positionOfCell(cell)]); };
    grid.describe = [maps = *this](Cell cell) { return maps.describe(indexOf(maps.tile().shape, cell)); };
    grid.labelLength = tile().kind == TileKind::Shared ? 3 : 4 + (tile().layout->replicas() > 1);
    grid.title = tile().kind == TileKind::Loop ? "Iterations" : "Elements in logical order";
    grid.legend = legendFor(coloring);
    return grid;
}

Grid TileMaps::physical(ColorBy coloring) const {
    Grid grid{.rows = m_tables->extent.row, .columns = m_tables->extent.column, .legend = legendFor(coloring)};
    grid.color = [coloring, maps = *this](Cell cell, std::int64_t) {
        return maps.positionAt(cell) < 0 ? emptyColor : maps.colorOf(coloring, maps.positionAt(cell), cell);
    };
    grid.label = [maps = *this](Cell cell) {
        const std::optional<Shape> index = maps.elementAt(cell);
        if (!index || index->size() < 2) {
            return index ? indexText(*index) : "";
        }
        return fmt::format("{},\n{}", fmt::join(index->begin(), index->end() - 1, ","), index->back());
    };
    grid.describe = [maps = *this](Cell cell) {
        const std::optional<Shape> index = maps.elementAt(cell);
        return index ? maps.describe(*index) : "Holds no element";
    };
    int leadingLength = 0;
    for (std::size_t dim = 0; dim + 1 < tile().shape.size(); ++dim) {
        leadingLength += digitsIn(tile().shape[dim] - 1) + 1;
    }
    grid.labelLength = std::max(leadingLength, digitsIn(columnsOf(tile().shape) - 1));
    grid.borderEvery = {warpSize, 0};
    if (tile().kind == TileKind::Shared) {
        grid.title = "Memory: byte offsets down, banks across";
        grid.rowName = [](std::int64_t row) { return std::to_string(row * wavefrontBytes); };
        grid.columnName = [maps = *this](std::int64_t column) { return std::to_string(maps.bankAt({0, column})); };
        grid.borderEvery = {8, 16 / bytesOf(tile().buffer->type)};
    } else if (tile().kind == TileKind::TensorMemory) {
        grid.title = "Tensor memory: lanes down, columns across";
    } else {
        grid.title = fmt::format("Threads down, {}s across", nameOf(ColorBy::Register, tile().kind));
    }
    return grid;
}

std::optional<Shape> TileMaps::elementAt(Cell physicalCell) const {
    const std::int64_t position = positionAt(physicalCell);
    return position < 0 ? std::nullopt : std::optional(indexAt(tile().shape, position));
}

std::vector<Cell> TileMaps::physicalCellsOf(const Shape& index) const {
    std::vector<Cell> cells;
    for (const Coordinates& place : placesOf(tile(), index)) {
        cells.push_back(cellAt(place));
    }
    return cells;
}

std::string TileMaps::describe(const Shape& index) const {
    const std::vector<Coordinates> places = placesOf(tile(), index);
    const Coordinates& first = places.front();
    const std::string element = fmt::format("{}[{}]", tile().name, indexText(index));
    switch (tile().kind) {
        case TileKind::Shared:
            return fmt::format("{} is at byte {}, in bank {}", element, first.offset * bytesOf(tile().buffer->type),
                               bankAt(cellAt(first)));
        case TileKind::TensorMemory:
            return fmt::format("{} is in lane {}, column {}", element, first.lane, first.column);
        case TileKind::Loop:
            return fmt::format("Iteration ({}) is step {} of {}", indexText(index), first.reg, threadsText(places));
        default: return fmt::format("{} is in register {} of {}", element, first.reg, threadsText(places));
    }
}

}  // namespace tilescope
