// The painting half of CodeView.

#include <QtWidgets>

#include "app/gui/widgets/code_view.h"
#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"

namespace tilescope::gui {
namespace {

QColor tintOf(Change change, bool newer) {
    if (change == Change::MovedAway || change == Change::MovedHere) {
        return theme().moved;
    }
    return newer ? theme().added : theme().removed;
}

std::string_view signOf(const DiffRow& lines, bool newer) {
    switch (lines.change) {
        case Change::Same: return "";
        case Change::MovedAway: return "↱";
        case Change::MovedHere: return "↳";
        default: return newer ? "+" : "-";
    }
}

}  // namespace

void CodeView::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(viewport());
    painter.fillRect(viewport()->rect(), theme().base);
    if (m_rows.size() == 0) {
        painter.setPen(theme().faint);
        painter.drawText(viewport()->rect().adjusted(40, 0, -40, 0), Qt::AlignCenter | Qt::TextWordWrap, m_placeholder);
        return;
    }
    if (m_rows.sideBySide()) {
        painter.fillRect(panes().back().left, 0, 1, viewport()->height(), theme().border);
    }
    for (int row = verticalScrollBar()->value(), top = 0; row < m_rows.size() && top < viewport()->height(); ++row) {
        const int height = heightOf(row);
        if (m_rows[row].folded > 0) {
            paintFold(painter, row, top);
        } else {
            for (const Pane& pane : panes()) {
                paintLine(painter, pane, row, QRect(pane.left + 1, top, pane.width - 1, height));
            }
        }
        top += height;
    }
    m_text.flush(painter);
    paintOverview(painter);
}

void CodeView::paintFold(QPainter& painter, int row, int top) {
    const int source = m_rows[row].source;
    const int folded = m_rows[row].folded;
    const auto lit = std::ranges::lower_bound(m_lit, source + folded) - std::ranges::lower_bound(m_lit, source);
    painter.fillRect(0, top, panes().back().left + panes().back().width, m_text.lineHeight(), theme().window);
    const std::string text =
        fmt::format("... {} unchanged lines{}", folded, lit > 0 ? fmt::format(", {} lit", lit) : "");
    m_text.add(painter, QPointF(gutterWidth(), top), text, theme().faint);
}

void CodeView::paintGutter(QPainter& painter, const Pane& pane, int row, const QRect& box) {
    const auto [listing, line] = lineIn(pane, row);
    const bool newer = listing == m_rows.code().after.get() && line == m_rows[row].lines.after;
    const int source = m_rows[row].source;
    const QRect gutter(box.left(), box.top(), gutterWidth() - qRound(2 * m_text.advance()), box.height());
    const bool lit = (newer ? m_litAfter : m_litBefore)[source];
    if (lit) {
        // A diff has colours of its own, so there the gutter alone is lit.
        painter.fillRect(m_rows.code().diff ? gutter : box, withAlpha(theme().lit, theme().dark ? 30 : 50));
        painter.fillRect(gutter, withAlpha(theme().lit, theme().dark ? 70 : 130));
    }
    if (m_anchor >= 0 && source >= std::min(m_anchor, m_current) && source <= std::max(m_anchor, m_current)) {
        painter.fillRect(box, withAlpha(theme().accent, m_anchor == m_current ? 0 : 40));
        painter.fillRect(box.left(), box.top(), 3, box.height(), theme().accent);
    }
    const bool breaks = m_hasBreakpoint && m_hasBreakpoint(*listing, line);
    if (breaks) {
        painter.fillRect(gutter.left() + 4, gutter.top() + 1, gutter.width() - 4, m_text.lineHeight() - 2,
                         theme().error);
    }
    const std::string number = std::to_string(line + 1);
    m_text.add(painter, QPointF(gutter.right() - 2 - (columnsIn(number) * m_text.advance()), box.top()), number,
               breaks ? theme().base
               : lit  ? theme().text
                      : theme().faint);
    m_text.add(painter, QPointF(gutter.right() + 4, box.top()), signOf(m_rows[row].lines, newer),
               tintOf(m_rows[row].lines.change, newer));
}

void CodeView::paintLine(QPainter& painter, const Pane& pane, int row, const QRect& box) {
    const Code& code = m_rows.code();
    const DiffRow& lines = m_rows[row].lines;
    const auto [listing, line] = lineIn(pane, row);
    if (line < 0) {
        painter.fillRect(box, withAlpha(theme().window, 150));
        return;
    }
    const bool newer = pane.newer && lines.after >= 0;
    const QColor tint = tintOf(lines.change, newer);
    if (lines.change != Change::Same) {
        painter.fillRect(box, withAlpha(tint, 26));
    }
    paintGutter(painter, pane, row, box);

    // Calls `draw` with each wrapped part of a range of the line, and the box that it takes up.
    const std::string_view text = listing->lines[line];
    const std::vector<Piece> pieces = wrap(text, pane);
    const int textLeft = pane.left + gutterWidth();
    const auto forEachPart = [&](std::string_view range, const auto& draw) {
        for (int i = 0; i < std::ssize(pieces); ++i) {
            const char* begin = std::max(range.begin(), pieces[i].text.begin());
            const char* end = std::min(range.end(), pieces[i].text.end());
            if (begin < end) {
                const int column = pieces[i].indent + columnsIn({pieces[i].text.begin(), begin});
                draw(std::string_view(begin, end),
                     QRectF(textLeft + (column * m_text.advance()), box.top() + (i * m_text.lineHeight()),
                            columnsIn({begin, end}) * m_text.advance(), m_text.lineHeight()));
            }
        }
    };
    const auto shade = [&](std::string_view range, QColor color) {
        forEachPart(range, [&](std::string_view, const QRectF& area) { painter.fillRect(area, color); });
    };

    if (lines.change == Change::Edited) {
        const LineEdits edits =
            editsBetween(code.before->lines[lines.before >= 0 ? lines.before : lines.partner],
                         code.after->lines[lines.after >= 0 ? lines.after : lines.partner], code.syntax);
        for (const std::string_view edit : newer ? edits.added : edits.removed) {
            shade(edit, withAlpha(tint, 60));
        }
    }
    for (auto at = findInLine(text, m_searched); at != std::string_view::npos;
         at = findInLine(text, m_searched, at + 1)) {
        shade(text.substr(at, m_searched.size()), withAlpha(theme().accent, 90));
    }
    const std::vector<Word> words = splitWords(text, code.syntax);
    for (std::size_t i = 0; i < words.size(); ++i) {
        if (words[i].text == m_word) {
            shade(words[i].text, withAlpha(theme().lit, 130));
        }
        const QColor color = colorOf(words, i, code.syntax);
        forEachPart(words[i].text, [&](std::string_view part, const QRectF& area) {
            m_text.add(painter, area.topLeft(), part, color);
        });
    }
}

/// The strip beside the scroll bar: changes on its left, lit lines on its right.
void CodeView::paintOverview(QPainter& painter) {
    const int left = panes().back().left + panes().back().width;
    const int height = std::min(viewport()->height(), m_rows.size() * m_text.lineHeight());
    if (m_overview.isNull() && height > 0) {
        m_overview = QImage(2, std::min(m_rows.size(), (height + 1) / 2), QImage::Format_ARGB32);
        m_overview.fill(Qt::transparent);
        const auto yOf = [&](int row) {
            return static_cast<int>(std::int64_t{row} * m_overview.height() / m_rows.size());
        };
        for (int row = 0; row < m_rows.size(); ++row) {
            if (const DiffRow& lines = m_rows[row].lines; lines.change != Change::Same) {
                m_overview.setPixel(0, yOf(row), withAlpha(tintOf(lines.change, lines.after >= 0), 150).rgba());
            }
        }
        for (const int source : m_lit) {
            m_overview.setPixel(1, yOf(m_rows.rowOf(source)), theme().lit.rgba());
        }
    }
    if (verticalScrollBar()->maximum() > 0) {
        painter.drawImage(QRect(left + 2, 0, viewport()->width() - left - 2, viewport()->height()), m_overview);
    }
}

}  // namespace tilescope::gui
