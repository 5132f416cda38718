#include "app/gui/widgets/grid_view.h"

#include <QtWidgets>
#include <bit>

#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"
#include "app/session/analysis/svg.h"

namespace tilescope::gui {
namespace {

constexpr int titleHeight = 26;
constexpr int rulerHeight = 16;
constexpr double smallestSample = 1.5;  // pixels

constexpr double narrowestPicture = 12;
constexpr double smallestLinedCell = 7;

QPointF cornerOf(Cell cell) {
    return {static_cast<double>(cell.column), static_cast<double>(cell.row)};
}

Cell cellAt(QPointF scene) {
    return {static_cast<std::int64_t>(std::floor(scene.y())), static_cast<std::int64_t>(std::floor(scene.x()))};
}

/// The smallest power of two of cells that take up `pixels`.
std::int64_t cellsIn(double pixels, double scale) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::ceil(pixels / scale))));
}

}  // namespace

void GridView::setGrid(Grid grid) {
    const bool sameSize = grid.rows == m_grid.rows && grid.columns == m_grid.columns;
    m_grid = std::move(grid);
    m_picked.clear();
    m_lit.clear();
    sameSize ? update() : resetView();
}

void GridView::mark(std::vector<Cell> picked, std::vector<Cell> lit) {
    m_picked = std::move(picked);
    m_lit = std::move(lit);
    if (!m_picked.empty() || !m_lit.empty()) {
        reveal({cornerOf(m_picked.empty() ? m_lit.front() : m_picked.front()), QSizeF(1, 1)});
    }
    update();
}

QPoint GridView::centerOf(Cell cell) const {
    return view().toSurface(cornerOf(cell) + QPointF(0.5, 0.5)).toPoint();
}

QSizeF GridView::sceneSize() const {
    return {static_cast<double>(m_grid.columns), static_cast<double>(m_grid.rows)};
}

QMargins GridView::margins() const {
    const int longestRowName = m_grid.rows > 0 ? columnsIn(m_grid.nameOfRow(m_grid.rows - 1)) : 0;
    return {qCeil(longestRowName * m_text.advance()) + 14, titleHeight + rulerHeight, 10, 6};
}

double GridView::naturalScale() const {
    return std::max(27.0, std::ceil(m_grid.labelLength * m_text.advance()) + 4);
}

double GridView::initialScale(QSizeF room) const {
    switch (m_start) {
        case Start::Labelled: return naturalScale();
        case Start::Whole: return Canvas::initialScale(room);
        default: return Canvas::initialScale({room.width(), std::numeric_limits<double>::max()});
    }
}

void GridView::draw(QPainter& painter, const View& view) {
    const Cell first = cellAt(view.visible().topLeft());
    const Cell last = cellAt(view.visible().bottomRight());
    const Range range{{std::max<std::int64_t>(first.row, 0), std::max<std::int64_t>(first.column, 0)},
                      {std::min(last.row + 1, m_grid.rows), std::min(last.column + 1, m_grid.columns)}};
    painter.setFont(font());
    painter.setPen(theme().text);
    painter.drawText(QRectF(10, 0, view.area.right(), titleHeight), Qt::AlignVCenter, qs(m_grid.title));
    drawRulers(painter, view, range);

    painter.setClipRect(view.area.adjusted(-1, -1, 1, 1));
    drawCells(painter, view, range);
    drawLit(painter, view);
    drawLines(painter, view, range, {1, 1}, withAlpha(theme().base, 110));
    drawLines(painter, view, range, m_grid.borderEvery,
              theme().dark ? QColor(0, 0, 0, 170) : withAlpha(theme().text, 130));
    if (m_grid.label && view.scale >= naturalScale() * 0.94) {
        drawLabels(painter, view, range);
    }
    painter.setClipRect(view.area.adjusted(-4, -4, 4, 4));
    for (const Cell cell : m_picked) {
        const QRectF box(view.toSurface(cornerOf(cell)), QSizeF(view.scale, view.scale));
        painter.setPen(QPen(theme().base, 4));
        painter.drawRect(box.adjusted(-1, -1, 1, 1));
        painter.setPen(QPen(theme().text, 2));
        painter.drawRect(box.adjusted(-1, -1, 1, 1));
    }
}

/// One pixel for each cell, or for each square of cells too small to see, scaled up in one go.
void GridView::drawCells(QPainter& painter, const View& view, const Range& range) const {
    const std::int64_t span = cellsIn(smallestSample, view.scale);
    const Cell first{range.first.row / span * span, range.first.column / span * span};
    QImage image(static_cast<int>((range.end.column - first.column + span - 1) / span),
                 static_cast<int>((range.end.row - first.row + span - 1) / span), QImage::Format_ARGB32);
    for (int y = 0; y < image.height(); ++y) {
        auto* pixels = reinterpret_cast<QRgb*>(image.scanLine(y));
        for (int x = 0; x < image.width(); ++x) {
            const Cell cell{first.row + (y * span), first.column + (x * span)};
            pixels[x] = m_grid.contains(cell) ? m_grid.color(cell, span) : 0;
        }
    }
    // A long, thin tensor is widened, so that it does not vanish when all of it is in view.
    const QSizeF size = QSizeF(image.size()) * view.scale * static_cast<double>(span);
    const QRectF target(view.toSurface(cornerOf(first)),
                        span > 1 ? size.expandedTo({narrowestPicture, narrowestPicture}) : size);
    painter.setOpacity(theme().dark ? 0.85 : 1);
    painter.drawImage(target, image);
    painter.setOpacity(1);
}

void GridView::drawLit(QPainter& painter, const View& view) const {
    if (m_lit.empty()) {
        return;
    }
    painter.fillRect(view.area, withAlpha(theme().base, 150));
    const double side = std::max(view.scale, 2.0);
    for (const Cell cell : m_lit) {
        const QRectF box(view.toSurface(cornerOf(cell)), QSizeF(side, side));
        if (box.intersects(view.area)) {
            const QColor color = QColor::fromRgba(m_grid.color(cell, 1));
            painter.fillRect(box, view.scale < smallestLinedCell && !theme().dark ? color.darker(130) : color);
        }
    }
}

void GridView::drawLines(QPainter& painter, const View& view, const Range& range, Cell every, QColor color) const {
    const QRect cells = QRectF(view.toSurface(cornerOf(range.first)), view.toSurface(cornerOf(range.end))).toRect();
    const auto forEachLine = [&](std::int64_t first, std::int64_t end, std::int64_t step, const auto& drawLine) {
        const bool roomy = static_cast<double>(step) * view.scale >= smallestLinedCell;
        for (std::int64_t at = step > 0 && roomy ? first / step * step : end + 1; at <= end; at += step) {
            drawLine(view.toSurface(cornerOf({at, at})).toPoint());
        }
    };
    forEachLine(range.first.row, range.end.row, every.row,
                [&](QPoint at) { painter.fillRect(cells.left(), at.y(), cells.width(), 1, color); });
    forEachLine(range.first.column, range.end.column, every.column,
                [&](QPoint at) { painter.fillRect(at.x(), cells.top(), 1, cells.height(), color); });
}

void GridView::drawLabels(QPainter& painter, const View& view, const Range& range) {
    constexpr double lineStep = 11;
    const bool dimmed = theme().dark && !m_lit.empty();
    for (Cell cell = range.first; cell.row < range.end.row; ++cell.row) {
        for (cell.column = range.first.column; cell.column < range.end.column && m_grid.contains(cell); ++cell.column) {
            const Color background = m_grid.color(cell, 1);
            const bool showsThrough = qAlpha(background) < 128 || (dimmed && std::ranges::count(m_lit, cell) == 0);
            const QColor ink = showsThrough ? theme().text : isDark(background) ? Qt::white : QColor(0x1f2430);
            const std::string label = m_grid.label(cell);
            const std::size_t split = label.find('\n');
            const QPointF center = view.toSurface(cornerOf(cell) + QPointF(0.5, 0.5));
            const auto addLine = [&](std::string_view line, double below) {
                const QPointF half(columnsIn(line) * m_text.advance() / 2, (m_text.lineHeight() / 2.0) - below);
                m_text.add(painter, center - half, line, ink);
            };
            if (split == std::string::npos) {
                addLine(label, 0);
            } else {
                addLine(std::string_view(label).substr(0, split), -lineStep / 2);
                addLine(std::string_view(label).substr(split + 1), lineStep / 2);
            }
        }
    }
    m_text.flush(painter);
}

void GridView::drawRulers(QPainter& painter, const View& view, const Range& range) {
    const std::int64_t rowStep = cellsIn(m_text.lineHeight() + 6, view.scale);
    for (std::int64_t row = range.first.row / rowStep * rowStep; row < range.end.row; row += rowStep) {
        const std::string name = m_grid.nameOfRow(row);
        const double middle = view.toSurface(cornerOf({row, 0})).y() + (view.scale / 2);
        if (middle >= view.area.top() && middle <= view.area.bottom()) {
            m_text.add(
                painter,
                {view.area.left() - 5 - (columnsIn(name) * m_text.advance()), middle - (m_text.lineHeight() / 2.0)},
                name, theme().faint);
        }
    }
    const double widestName = (columnsIn(m_grid.nameOfColumn(m_grid.columns - 1)) + 1) * m_text.advance();
    const std::int64_t step = cellsIn(std::max(widestName, 26.0), view.scale);
    for (std::int64_t column = range.first.column / step * step; column < range.end.column; column += step) {
        const std::string name = m_grid.nameOfColumn(column);
        const double middle = view.toSurface(cornerOf({0, column})).x() + (view.scale / 2);
        if (middle >= view.area.left() && middle <= view.area.right()) {
            m_text.add(painter, {middle - (columnsIn(name) * m_text.advance() / 2), view.area.top() - rulerHeight},
                       name, theme().faint);
        }
    }
    m_text.flush(painter);
}

void GridView::pick(QPointF scene) {
    if (m_grid.contains(cellAt(scene))) {
        emit picked(cellAt(scene));
    }
}

QString GridView::tipAt(QPointF scene) const {
    return m_grid.describe && m_grid.contains(cellAt(scene)) ? qs(m_grid.describe(cellAt(scene))) : QString();
}

QByteArray GridView::svg() {
    return QByteArray::fromStdString(toSvg(m_grid));
}

void GridView::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    const QPointF step((key == Qt::Key_Right) - (key == Qt::Key_Left), (key == Qt::Key_Down) - (key == Qt::Key_Up));
    if (step.isNull()) {
        Canvas::keyPressEvent(event);
    } else {
        pick(m_picked.empty() ? QPointF() : cornerOf(m_picked.front()) + step);
    }
}

}  // namespace tilescope::gui
