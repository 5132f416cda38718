#include "app/gui/widgets/canvas.h"

#include <QSvgGenerator>
#include <QtWidgets>

#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"
#include "core/system/files.h"

namespace tilescope::gui {
namespace {

constexpr double zoomStep = 1.25;
constexpr double largestExport = 4096;  // pixels along either side

}  // namespace

Canvas::Canvas() {
    setFocusPolicy(Qt::StrongFocus);
    setAttribute(Qt::WA_OpaquePaintEvent);
    setMinimumSize(120, 80);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
}

void Canvas::setPlaceholder(const QString& text) {
    m_placeholder = text;
    update();
}

double Canvas::fittingScale(QSizeF room) const {
    const QSizeF scene = sceneSize().expandedTo({1, 1});
    return std::max(1e-9, std::min({naturalScale(), room.width() / scene.width(), room.height() / scene.height()}));
}

double Canvas::initialScale(QSizeF room) const {
    return fittingScale(room);
}

void Canvas::resetView() {
    m_movedByUser = false;
    m_view.area = rect().marginsRemoved(margins());
    m_view.scale = initialScale(m_view.area.size());
    m_view.origin = m_view.area.topLeft();
    keepInSight();
}

void Canvas::fit() {
    zoom(fittingScale(m_view.area.size()) / m_view.scale, {});
}

void Canvas::zoom(double factor, QPointF around) {
    const QPointF anchor = m_view.toScene(around);
    m_view.scale = std::clamp(m_view.scale * factor, fittingScale(m_view.area.size()), 3 * naturalScale());
    pan(around - m_view.toSurface(anchor));
}

void Canvas::pan(QPointF pixels) {
    m_movedByUser = true;
    m_view.origin += pixels;
    keepInSight();
}

void Canvas::reveal(const QRectF& scene) {
    if (!m_view.visible().contains(scene)) {
        pan(m_view.area.center() - m_view.toSurface(scene.center()));
    }
}

void Canvas::keepInSight() {
    const QSizeF spare = m_view.area.size() - (sceneSize() * m_view.scale);
    const auto place = [&](double origin, double start, double room) {
        return room >= 0 ? start + (centered() ? std::floor(room / 2) : 0) : std::clamp(origin, start + room, start);
    };
    m_view.origin = {place(m_view.origin.x(), m_view.area.left(), spare.width()),
                     place(m_view.origin.y(), m_view.area.top(), spare.height())};
    update();
}

Canvas::View Canvas::wholeView() const {
    const double scale = fittingScale({largestExport, largestExport});
    const QPointF corner(margins().left(), margins().top());
    return {{corner, sceneSize() * scale}, corner, scale};
}

QSize Canvas::sizeOf(const View& whole) const {
    return whole.area.toAlignedRect().marginsAdded(margins()).size();
}

QByteArray Canvas::svg() {
    const View whole = wholeView();
    QBuffer buffer;
    QSvgGenerator generator;
    generator.setOutputDevice(&buffer);
    generator.setResolution(logicalDpiY());
    generator.setViewBox(QRect({}, sizeOf(whole)));
    QPainter painter(&generator);
    painter.fillRect(generator.viewBox(), theme().base);
    draw(painter, whole);
    painter.end();
    return buffer.data();
}

QByteArray pngOf(const QImage& image) {
    QBuffer buffer;
    image.save(&buffer, "PNG");
    return buffer.data();
}

QByteArray Canvas::png() {
    const View whole = wholeView();
    QImage image(sizeOf(whole), QImage::Format_RGB32);
    image.fill(theme().base);
    QPainter painter(&image);
    draw(painter, whole);
    painter.end();
    return pngOf(image);
}

void Canvas::save(const QString& path) {
    writeFile(path.toStdString(), (path.endsWith(".svg", Qt::CaseInsensitive) ? svg() : png()).toStdString());
}

void Canvas::askToSave() {
    askToWrite(this, "Export picture", "picture.svg", "SVG or PNG (*.svg *.png)",
               [this](const QString& path) { save(path); });
}

bool Canvas::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) {
        return QWidget::event(event);
    }
    const auto* help = static_cast<QHelpEvent*>(event);
    const QString tip = m_view.area.contains(help->pos()) ? tipAt(m_view.toScene(help->pos())) : QString();
    QToolTip::showText(help->globalPos(), tip.isEmpty() ? tip : Qt::convertFromPlainText(tip, Qt::WhiteSpacePre), this);
    return true;
}

void Canvas::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), theme().base);
    if (sceneSize().isEmpty()) {
        painter.setPen(theme().faint);
        painter.drawText(rect().adjusted(40, 0, -40, 0), Qt::AlignCenter | Qt::TextWordWrap, m_placeholder);
    } else {
        painter.save();
        draw(painter, m_view);
        painter.restore();
        drawPosition(painter);
    }
}

/// Thin bars along the edges tell that there is more, and where.
void Canvas::drawPosition(QPainter& painter) const {
    const QRectF visible = m_view.visible();
    const QRectF& area = m_view.area;
    const QSizeF scene = sceneSize();
    const QColor color = withAlpha(theme().faint, 130);
    if (visible.width() < scene.width() * 0.999) {
        painter.fillRect(QRectF(area.left() + (area.width() * visible.left() / scene.width()), height() - 4,
                                std::max(8.0, area.width() * visible.width() / scene.width()), 3),
                         color);
    }
    if (visible.height() < scene.height() * 0.999) {
        painter.fillRect(QRectF(width() - 5, area.top() + (area.height() * visible.top() / scene.height()), 3,
                                std::max(8.0, area.height() * visible.height() / scene.height())),
                         color);
    }
}

void Canvas::resizeEvent(QResizeEvent* /*event*/) {
    m_view.area = rect().marginsRemoved(margins());
    m_movedByUser ? keepInSight() : resetView();
}

void Canvas::wheelEvent(QWheelEvent* event) {
    if (event->modifiers() & Qt::ShiftModifier || event->angleDelta().x() != 0) {
        pan(event->angleDelta());
    } else {
        zoom(std::pow(zoomStep, event->angleDelta().y() / 120.0), event->position());
    }
}

void Canvas::mousePressEvent(QMouseEvent* event) {
    m_lastMouse = event->position();
    m_dragging = false;
}

void Canvas::mouseMoveEvent(QMouseEvent* event) {
    const QPointF moved = event->position() - m_lastMouse;
    m_dragging = m_dragging || moved.manhattanLength() > 4;
    if (m_dragging) {
        m_lastMouse = event->position();
        pan(moved);
    }
}

void Canvas::mouseReleaseEvent(QMouseEvent* event) {
    if (!m_dragging && event->button() == Qt::LeftButton && !sceneSize().isEmpty()) {
        pick(m_view.toScene(event->position()));
    }
}

void Canvas::mouseDoubleClickEvent(QMouseEvent* event) {
    m_view.scale < naturalScale() * 0.99 ? zoom(naturalScale() / m_view.scale, event->position()) : fit();
}

void Canvas::keyPressEvent(QKeyEvent* event) {
    switch (event->key()) {
        case Qt::Key_Plus:
        case Qt::Key_Equal: zoom(zoomStep, m_view.area.center()); break;
        case Qt::Key_Minus: zoom(1 / zoomStep, m_view.area.center()); break;
        case Qt::Key_0: fit(); break;
        default: QWidget::keyPressEvent(event);
    }
}

void Canvas::contextMenuEvent(QContextMenuEvent* event) {
    QMenu menu;
    menu.addAction("Fit", this, &Canvas::fit);
    menu.addAction("Export picture…", this, &Canvas::askToSave);
    menu.setEnabled(!sceneSize().isEmpty());
    menu.exec(event->globalPos());
}

}  // namespace tilescope::gui
