#include <QtWidgets>

#include "app/gui/timeline/timeline_view.h"
#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"

namespace tilescope::gui {
namespace {

using profile::Span;

constexpr std::size_t mostArrows = 120;  // more would only hide the spans
constexpr int pixelsPerTick = 90;
constexpr double narrowestText = 22;
constexpr double narrowestOutline = 5;
constexpr float dimmedOpacity = 0.22F;

/// 1, 2 or 5 times a power of ten.
double roundStep(double atLeast) {
    const double power = std::pow(10, std::floor(std::log10(atLeast)));
    return power * (atLeast <= power ? 1 : atLeast <= 2 * power ? 2 : atLeast <= 5 * power ? 5 : 10);
}

/// One row of pixels, in which each takes the colours of its spans by how much of it they cover.
class PixelRow {
public:
    using Premultiplied = std::array<float, 4>;

    explicit PixelRow(int width) : m_pixels(width) {}

    void cover(double left, double right, const Premultiplied& color) {
        left = std::max(left, 0.0);
        right = std::min(right, static_cast<double>(m_pixels.size()));
        for (auto x = static_cast<int>(left); x < right; ++x) {
            const auto share = static_cast<float>(std::min<double>(right, x + 1) - std::max<double>(left, x));
            float* pixel = m_pixels[x].data();
            for (int channel = 0; channel < 4; ++channel) {
                pixel[channel] += share * color[channel];
            }
        }
    }

    QImage image() const {
        QImage image(static_cast<int>(m_pixels.size()), 1, QImage::Format_ARGB32_Premultiplied);
        std::ranges::transform(m_pixels, reinterpret_cast<QRgb*>(image.bits()), [](const Premultiplied& pixel) {
            return qRgba(static_cast<int>(pixel[0]), static_cast<int>(pixel[1]), static_cast<int>(pixel[2]),
                         static_cast<int>(pixel[3]));
        });
        return image;
    }

private:
    std::vector<Premultiplied> m_pixels;
};

}  // namespace

QColor colorOf(profile::SpanKind kind) {
    // In the order of SpanKind. Dark text is readable on all, and waits differ from work in lightness too.
    constexpr QRgb colors[] = {0x6fb1e8, 0xb49be8, 0xf3c98b, 0xf0716b, 0x63c7b2, 0x8ccf6e,
                               0x63c7b2, 0xe9e08c, 0x6fb1e8, 0xc9ced6, 0x6fb1e8};
    return QColor::fromRgb(colors[static_cast<int>(kind)]);
}

void TimelineView::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(viewport());
    painter.fillRect(viewport()->rect(), theme().base);
    if (m_timelines.empty()) {
        painter.setPen(theme().faint);
        painter.drawText(viewport()->rect().adjusted(40, 0, -40, 0), Qt::AlignCenter | Qt::TextWordWrap, m_placeholder);
        return;
    }
    paintRuler(painter);
    painter.setClipRect(0, rulerHeight, viewport()->width(), chart().height());
    for (const Row& row : m_rows) {
        if (boxOf(row).intersects(chart())) {
            row.lane < 0 ? paintHeading(painter, row) : paintLane(painter, row);
        }
    }
    painter.setClipRect(chart());
    for (std::size_t timeline = 0; timeline < m_timelines.size(); ++timeline) {
        paintArrows(painter, timeline);
    }
    if (m_selected) {
        const QRectF range(QPointF(xOf(m_selected->begin), -1), QPointF(xOf(m_selected->end), viewport()->height()));
        painter.setPen(theme().accent);
        painter.setBrush(withAlpha(theme().accent, 36));
        painter.drawRect(range & QRectF(viewport()->rect()).adjusted(-2, -2, 2, 2));
    }
}

void TimelineView::paintRuler(QPainter& painter) const {
    const double step = roundStep(std::max(m_visible.length() * pixelsPerTick / chart().width(), 1.0));
    painter.setPen(theme().faint);
    painter.drawText(QRect(0, 0, m_nameWidth - 10, rulerHeight), Qt::AlignRight | Qt::AlignVCenter,
                     m_timelines.front()->basis == profile::Basis::Planned ? "step" : "cycles");
    for (auto tick = std::llround(std::ceil(m_visible.begin / step)); static_cast<double>(tick) * step <= m_visible.end;
         ++tick) {
        const double time = static_cast<double>(tick) * step;
        const auto x = static_cast<int>(xOf(time));
        painter.fillRect(x, 4, 1, viewport()->height(), withAlpha(theme().border, 150));
        const QString label = QLocale(QLocale::English).toString(std::llround(time));
        if (x + 4 + fontMetrics().horizontalAdvance(label) <= viewport()->width()) {
            painter.drawText(QRect(x + 4, 0, pixelsPerTick, rulerHeight), Qt::AlignVCenter, label);
        }
    }
}

void TimelineView::paintHeading(QPainter& painter, const Row& row) const {
    const profile::Timeline& timeline = *m_timelines[row.timeline];
    const QRect box(0, boxOf(row).top() + 2, viewport()->width(), row.height - 4);
    const QString basis = qs(nameOf(timeline.basis)).toUpper();
    painter.fillRect(box, theme().window);
    QFont bold = font();
    bold.setBold(true);
    painter.setFont(bold);
    painter.setPen(theme().text);
    painter.drawText(box.adjusted(8, 0, 0, 0), Qt::AlignVCenter, basis);
    const int basisWidth = painter.fontMetrics().horizontalAdvance(basis);
    painter.setFont(font());
    painter.setPen(theme().faint);
    painter.drawText(box.adjusted(basisWidth + 18, 0, 0, 0), Qt::AlignVCenter, qs(timeline.title));
}

void TimelineView::paintLane(QPainter& painter, const Row& row) const {
    const profile::Timeline& timeline = *m_timelines[row.timeline];
    const profile::Lane& lane = timeline.lanes[row.lane];
    const int textHeight = fontMetrics().height();
    const bool thin = row.height < textHeight;
    const QRect box = boxOf(row).adjusted(0, thin ? 0 : 1, 0, -1);
    if (!thin || row.lane % 8 == 0) {
        painter.setPen(theme().text);
        painter.drawText(QRect(0, box.top(), m_nameWidth - 10, std::max(box.height(), textHeight)),
                         Qt::AlignRight | Qt::AlignVCenter,
                         fontMetrics().elidedText(qs(lane.name), Qt::ElideMiddle, m_nameWidth - 14));
    }

    std::vector<PixelRow::Premultiplied> colors;
    for (std::size_t label = 0; label < timeline.labels.size(); ++label) {
        const profile::SpanKind kind = timeline.labels[label].kind;
        const QColor color = colorOf(kind);
        const float alpha = 255 * (m_lit[row.timeline][label] && kind != profile::SpanKind::Free ? 1 : dimmedOpacity);
        colors.push_back({color.redF() * alpha, color.greenF() * alpha, color.blueF() * alpha, alpha});
    }
    const auto spans = lane.between(m_visible.begin, m_visible.end);
    const double scale = box.width() / m_visible.length();
    PixelRow pixels(box.width());
    for (const Span& span : spans) {
        const double left = (span.begin - m_visible.begin) * scale;
        const double right = (span.end - m_visible.begin) * scale;
        pixels.cover(left, right - left >= narrowestOutline ? right - 1 : right, colors[span.label]);
    }
    painter.drawImage(box, pixels.image());
    if (!thin) {
        paintSpanTexts(painter, row, spans);
    }
}

void TimelineView::paintSpanTexts(QPainter& painter, const Row& row, std::span<const Span> spans) const {
    const profile::Timeline& timeline = *m_timelines[row.timeline];
    const QRectF box = boxOf(row);
    const QFontMetrics metrics = fontMetrics();
    const double shortest = narrowestText * m_visible.length() / box.width();
    for (const Span& span : spans) {
        if (span.end - span.begin < shortest) {
            continue;
        }
        const QRectF room = (QRectF(QPointF(xOf(span.begin), box.top()), QPointF(xOf(span.end), box.bottom())) & box)
                                .adjusted(4, 0, -3, 0);
        const profile::SpanLabel& label = timeline.labels[span.label];
        QString text = qs(timeline.describe(span));
        if (metrics.horizontalAdvance(text) > room.width()) {
            // In a plan the lane already names the statement, and the iteration is what differs.
            const bool numbered = span.ordinal >= 0 &&
                                  (timeline.basis == profile::Basis::Planned || label.kind == profile::SpanKind::Block);
            text = numbered ? QString::number(span.ordinal)
                   : room.width() < 2 * narrowestText
                       ? QString()
                       : metrics.elidedText(qs(label.text), Qt::ElideRight, static_cast<int>(room.width()));
        }
        const bool solid = m_lit[row.timeline][span.label] && label.kind != profile::SpanKind::Free;
        painter.setPen(solid ? QColor(0x1f2430) : theme().faint);
        painter.drawText(room, Qt::AlignCenter, text);
    }
}

void TimelineView::paintArrows(QPainter& painter, std::size_t timeline) const {
    const std::vector<profile::Arrow>& arrows = m_timelines[timeline]->arrows;
    const auto first = std::ranges::lower_bound(arrows, m_visible.begin, {}, &profile::Arrow::to);
    const std::span shown(first, std::ranges::upper_bound(arrows, m_visible.end, {}, &profile::Arrow::to));
    if (shown.size() > mostArrows) {
        return;
    }
    painter.save();
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(withAlpha(theme().text, 190));
    painter.setBrush(theme().text);
    for (const profile::Arrow& arrow : shown) {
        const double down = arrow.toLane > arrow.fromLane ? 1 : -1;
        const QPointF from(xOf(arrow.from), boxOf(rowOf(timeline, arrow.fromLane)).center().y() + 5 * down);
        const QPointF to(xOf(arrow.to), boxOf(rowOf(timeline, arrow.toLane)).center().y() - 3 * down);
        painter.drawLine(from, to);
        painter.drawPolygon(QPolygonF({to, to + QPointF(-2.5, -5 * down), to + QPointF(2.5, -5 * down)}));
    }
    painter.restore();
}

}  // namespace tilescope::gui
