#include "app/gui/timeline/plot.h"

#include <QtWidgets>

#include "app/gui/widgets/theme.h"

namespace tilescope::gui {
namespace {

QPointF logarithmOf(QPointF value) {
    return {std::log10(value.x()), std::log10(value.y())};
}

/// Round values between two logarithms: more of each decade the fewer decades there are.
std::vector<double> ticksBetween(double low, double high) {
    const std::vector<double> multiples = high - low > 2.5   ? std::vector{1.0}
                                          : high - low > 0.8 ? std::vector{1.0, 2.0, 5.0}
                                                             : std::vector{1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0};
    std::vector<double> ticks;
    for (auto decade = static_cast<int>(std::floor(low)); decade <= high; ++decade) {
        for (const double multiple : multiples) {
            if (const double place = decade + std::log10(multiple); place >= low && place <= high) {
                ticks.push_back(multiple * std::pow(10, decade));
            }
        }
    }
    return ticks;
}

}  // namespace

LogPlot::LogPlot() {
    setMinimumSize(200, 110);
}

void LogPlot::setContent(Content content) {
    m_content = std::move(content);
    QPolygonF logarithms;
    for (const QPointF value : m_content.line + m_content.points) {
        logarithms += logarithmOf(value);
    }
    m_logRange = logarithms.boundingRect().adjusted(-0.15, -0.15, 0.15, 0.15);
    update();
}

QRectF LogPlot::frame() const {
    return QRectF(rect()).adjusted(48, 20, -12, -34);
}

QPointF LogPlot::toWidget(QPointF value) const {
    const QPointF offset = logarithmOf(value) - m_logRange.topLeft();
    return frame().bottomLeft() + QPointF(offset.x() / m_logRange.width() * frame().width(),
                                          -offset.y() / m_logRange.height() * frame().height());
}

void LogPlot::paintAxes(QPainter& painter) const {
    for (const double x : ticksBetween(m_logRange.left(), m_logRange.right())) {
        const double at = toWidget({x, 1}).x();
        painter.fillRect(QRectF(at, frame().top(), 1, frame().height()), theme().border);
        painter.drawText(QRectF(at - 30, frame().bottom(), 60, 16), Qt::AlignCenter, QString::number(x));
    }
    for (const double y : ticksBetween(m_logRange.top(), m_logRange.bottom())) {
        const double at = toWidget({1, y}).y();
        painter.fillRect(QRectF(frame().left(), at, frame().width(), 1), theme().border);
        painter.drawText(QRectF(0, at - 8, frame().left() - 4, 16), Qt::AlignRight | Qt::AlignVCenter,
                         QString::number(y));
    }
    painter.drawText(rect().adjusted(6, 2, -12, -2), Qt::AlignLeft | Qt::AlignTop, m_content.yTitle);
    painter.drawText(rect().adjusted(6, 2, -12, -2), Qt::AlignRight | Qt::AlignBottom, m_content.xTitle);
}

void LogPlot::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(rect(), theme().base);
    if (m_content.points.empty()) {
        return;
    }
    painter.setPen(theme().faint);
    paintAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(theme().text, 1.5));
    for (int i = 1; i < m_content.line.size(); ++i) {
        painter.drawLine(toWidget(m_content.line[i - 1]), toWidget(m_content.line[i]));
    }
    for (int i = 0; i < m_content.points.size(); ++i) {
        const bool marked = i == m_content.marked;
        painter.setPen(marked ? QPen(theme().text, 1.5) : QPen(Qt::NoPen));
        painter.setBrush(withAlpha(theme().accent, marked ? 255 : 170));
        painter.drawEllipse(toWidget(m_content.points[i]), marked ? 5.5 : 4, marked ? 5.5 : 4);
    }
}

void LogPlot::mousePressEvent(QMouseEvent* event) {
    const auto distance = [&](QPointF value) { return QLineF(toWidget(value), event->position()).length(); };
    const auto nearest = std::ranges::min_element(m_content.points, {}, distance);
    if (onPicked && nearest != m_content.points.end() && distance(*nearest) < 12) {
        onPicked(static_cast<int>(nearest - m_content.points.begin()));
    }
}

}  // namespace tilescope::gui
