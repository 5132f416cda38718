#pragma once

#include <optional>

#include "app/gui/widgets/canvas.h"
#include "app/gui/widgets/mono_text.h"
#include "app/session/analysis/grid.h"

namespace tilescope::gui {

/// Paints the visible cells of a Grid, with labels once there is room for them. Arrow keys move the picked cell.
class GridView : public Canvas {
    Q_OBJECT

public:
    enum class Start : std::uint8_t { Whole, FullWidth, Labelled };

    /// How the next grid of a new size is first shown.
    void setStart(Start start) { m_start = start; }

    /// A grid of the same size keeps the zoom and position.
    void setGrid(Grid grid);
    const Grid& grid() const { return m_grid; }

    /// With any `lit` cells, all others are dimmed. `picked` ones are outlined, and the first is brought into view.
    void mark(std::vector<Cell> picked, std::vector<Cell> lit = {});
    const std::vector<Cell>& pickedCells() const { return m_picked; }
    const std::vector<Cell>& litCells() const { return m_lit; }

    QPoint centerOf(Cell cell) const;

signals:
    void picked(tilescope::Cell cell);

private:
    struct Range {
        Cell first;
        Cell end;
    };

    QSizeF sceneSize() const override;
    QMargins margins() const override;
    double naturalScale() const override;
    double initialScale(QSizeF room) const override;
    bool centered() const override { return false; }
    void draw(QPainter& painter, const View& view) override;
    void pick(QPointF scene) override;
    QString tipAt(QPointF scene) const override;
    QByteArray svg() override;
    void keyPressEvent(QKeyEvent* event) override;

    void drawCells(QPainter& painter, const View& view, const Range& range) const;
    void drawLines(QPainter& painter, const View& view, const Range& range, Cell every, QColor color) const;
    void drawLit(QPainter& painter, const View& view) const;
    void drawLabels(QPainter& painter, const View& view, const Range& range);
    void drawRulers(QPainter& painter, const View& view, const Range& range);

    Start m_start = Start::FullWidth;
    Grid m_grid;
    std::vector<Cell> m_picked;
    std::vector<Cell> m_lit;
    MonoText m_text{10};
};

}  // namespace tilescope::gui
