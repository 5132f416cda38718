#include "app/gui/widgets/mono_text.h"

#include <QtWidgets>

#include "app/gui/widgets/theme.h"

namespace tilescope::gui {

MonoText::MonoText(int pixels) : m_font(monoFont(pixels)), m_rawFont(QRawFont::fromFont(m_font)) {
    const QFontMetricsF metrics(m_font);
    m_advance = metrics.horizontalAdvance('0');
    m_lineHeight = qRound(pixels * 1.42);
    m_baseline = qRound((m_lineHeight + metrics.ascent() - metrics.descent()) / 2);
    for (char c = ' '; c <= '~'; ++c) {
        m_glyphs[c] = m_rawFont.glyphIndexesForString(QString(QChar(c))).value(0);
    }
}

void MonoText::add(QPainter& painter, QPointF corner, std::string_view text, QColor color) {
    QPointF position(corner.x(), qRound(corner.y()) + m_baseline);
    const bool ascii = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
    if (!ascii || painter.paintEngine()->type() == QPaintEngine::SVG) {
        painter.setFont(m_font);
        painter.setPen(color);
        painter.drawText(position, QString::fromUtf8(text));
        return;
    }
    Run& run = m_runs[color.rgba()];
    for (const char c : text) {
        run.glyphs.append(m_glyphs[c]);
        run.positions.append(position);
        position.rx() += m_advance;
    }
}

void MonoText::flush(QPainter& painter) {
    for (const auto& [color, run] : m_runs) {
        QGlyphRun glyphs;
        glyphs.setRawFont(m_rawFont);
        glyphs.setGlyphIndexes(run.glyphs);
        glyphs.setPositions(run.positions);
        painter.setPen(QColor::fromRgba(color));
        painter.drawGlyphRun({}, glyphs);
    }
    m_runs.clear();
}

int columnsIn(std::string_view text) {
    return static_cast<int>(std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; }));
}

}  // namespace tilescope::gui
