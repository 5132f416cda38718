#pragma once

#include <QFont>
#include <QPainter>
#include <QRawFont>
#include <array>
#include <map>
#include <string_view>

namespace tilescope::gui {

/// Draws many short pieces of monospaced text. QPainter::drawText shapes each piece anew, which takes longer than a
/// frame for a screenful, so ASCII is collected into one run of glyphs for each colour.
class MonoText {
public:
    explicit MonoText(int pixels);

    double advance() const { return m_advance; }
    int lineHeight() const { return m_lineHeight; }

    /// `corner` is the top left of the line.
    void add(QPainter& painter, QPointF corner, std::string_view text, QColor color);
    void flush(QPainter& painter);

private:
    struct Run {
        QList<quint32> glyphs;
        QList<QPointF> positions;
    };

    QFont m_font;
    QRawFont m_rawFont;
    std::array<quint32, 128> m_glyphs{};
    double m_advance = 0;
    int m_lineHeight = 0;
    int m_baseline = 0;
    std::map<QRgb, Run> m_runs;
};

/// The characters in UTF-8 text.
int columnsIn(std::string_view text);

}  // namespace tilescope::gui
