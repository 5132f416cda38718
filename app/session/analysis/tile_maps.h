#pragma once

// A tile's two pictures: its elements in logical order, and the places that hold them.

#include "app/session/analysis/grid.h"
#include "app/session/analysis/tiles.h"

namespace tilescope {

enum class ColorBy : std::uint8_t { Warp, Lane, Register, Bank, MemoryLane, Row, Column };

/// Those that make sense for the kind, the most telling first.
std::vector<ColorBy> coloringsFor(TileKind kind);
std::string_view nameOf(ColorBy coloring, TileKind kind);

/// A tensor of any rank is drawn with its last dimension across and all others down. A vector is folded into rows.
Grid gridOver(const Shape& shape);
Cell cellOf(const Shape& shape, const Shape& index);
Shape indexOf(const Shape& shape, Cell cell);

/// "3, 17"
std::string indexText(const Shape& index);

/// Copies share their tables, and the grids keep them alive.
class TileMaps {
public:
    /// `baseBytes` is where a shared tile starts in shared memory.
    explicit TileMaps(Tile tile, std::int64_t baseBytes = 0);

    const Tile& tile() const { return m_tables->tile; }

    Grid logical(ColorBy coloring) const;

    /// Threads by registers, rows of 32 banks, or tensor memory's lanes by columns.
    Grid physical(ColorBy coloring) const;

    std::optional<Shape> elementAt(Cell physicalCell) const;
    std::vector<Cell> physicalCellsOf(const Shape& index) const;

    /// "C_local[9, 3] is in register 3 of thread 5 (warp 0, lane 5)".
    std::string describe(const Shape& index) const;

private:
    struct Tables {
        Tile tile;
        std::int64_t baseBytes = 0;
        Cell extent;                          // of the physical picture
        std::vector<Cell> places;             // by row-major position: the physical cell of the first replica
        std::vector<std::int32_t> positions;  // by physical cell: the element's row-major position, or -1
    };

    Cell cellAt(const Coordinates& place) const;
    std::int64_t positionAt(Cell physicalCell) const;
    int bankAt(Cell physicalCell) const;
    Color colorOf(ColorBy coloring, std::int64_t position, Cell physicalCell) const;
    std::vector<LegendEntry> legendFor(ColorBy coloring) const;
    std::string placeLabel(Cell physicalCell) const;

    std::shared_ptr<Tables> m_tables;
};

}  // namespace tilescope
