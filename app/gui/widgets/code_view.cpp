#include "app/gui/widgets/code_view.h"

#include <QtWidgets>

#include "app/gui/widgets/parts.h"

namespace tilescope::gui {
namespace {

constexpr int overviewWidth = 8;
constexpr int hangingIndent = 4;
constexpr int rowsAboveRevealed = 3;

/// After `earliest` and at most `latest`: at a blank, or else after a bracket, or else between two characters.
std::size_t breakPoint(std::string_view line, std::size_t earliest, std::size_t latest) {
    for (const std::string_view separators : {" ", "([."}) {
        if (const std::size_t end = line.find_last_of(separators, latest - 1) + 1; end > earliest) {
            return end;
        }
    }
    while (latest > 1 && columnsIn(line.substr(latest, 1)) == 0) {
        --latest;
    }
    return latest;
}

}  // namespace

CodeView::CodeView() {
    setFrameShape(QFrame::NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);  // its coming and going would change the wrapping
    viewport()->setAttribute(Qt::WA_OpaquePaintEvent);
}

void CodeView::setCode(Code code, bool keepPosition) {
    const int top = topSource();
    m_rows.setCode(std::move(code));
    m_lit.clear();
    m_litAfter.assign(m_rows.sourceCount(), false);
    m_litBefore = m_litAfter;
    m_current = m_anchor = -1;
    rowsChanged(keepPosition ? top : 0);
    if (const int change = m_rows.nextChange(-1, 1); !keepPosition && change >= 0) {
        scrollTo(m_rows.rowOf(change));
    }
}

void CodeView::setPlaceholder(const QString& text) {
    m_placeholder = text;
    viewport()->update();
}

void CodeView::setUnified(bool unified) {
    const int top = topSource();
    m_rows.setUnified(unified);
    rowsChanged(top);
}

void CodeView::setFolding(bool folding) {
    const int top = topSource();
    m_rows.setFolding(folding);
    rowsChanged(top);
}

void CodeView::setBreakpoints(LineTest test) {
    m_hasBreakpoint = std::move(test);
    viewport()->update();
}

void CodeView::light(const LineTest& test, std::string word) {
    const Code& code = m_rows.code();
    m_word = std::move(word);
    m_lit.clear();
    for (int source = 0; source < m_rows.sourceCount(); ++source) {
        const DiffRow lines = m_rows.sourceRow(source);
        const bool standsAlone = lines.after < 0 || lines.change == Change::Replaced;
        m_litAfter[source] = lines.after >= 0 && test(*code.after, lines.after);
        m_litBefore[source] = standsAlone ? test(*code.before, lines.before) : m_litAfter[source];
        if (m_litAfter[source] || m_litBefore[source]) {
            m_lit.push_back(source);
        }
    }
    m_overview = {};
    viewport()->update();
}

void CodeView::revealLit() {
    if (m_lit.empty()) {
        return;
    }
    const int top = topSource();
    m_rows.unfold(m_lit);
    rowsChanged(top);
    const auto changed =
        std::ranges::find_if(m_lit, [&](int at) { return m_rows.sourceRow(at).change != Change::Same; });
    const auto below = std::ranges::lower_bound(m_lit, top);
    if (changed != m_lit.end() || below == m_lit.end() || !isInView(m_rows.rowOf(*below))) {
        scrollTo(m_rows.rowOf(changed == m_lit.end() ? m_lit.front() : *changed));
    }
}

QString CodeView::litText() const {
    QString text;
    for (const int source : m_lit) {
        if (const int line = m_rows.sourceRow(source).after; m_litAfter[source]) {
            text += qs(m_rows.code().after->lines[line]) + '\n';
        }
    }
    return text;
}

void CodeView::scrollToTop(int row) {
    verticalScrollBar()->setValue(row);
}

void CodeView::goToChange(int direction) {
    goTo(m_rows.nextChange(m_current, direction));
}

bool CodeView::find(const QString& text, int direction) {
    m_searched = text.toStdString();
    // Without a direction the text is still being typed, so the current row may stay.
    const int found = m_rows.find(m_searched, direction == 0 ? std::max(m_current, 0) - 1 : m_current, direction | 1);
    goTo(found);
    viewport()->update();
    return found >= 0;
}

void CodeView::goTo(int source) {
    if (source >= 0) {
        const int top = topSource();
        m_current = m_anchor = source;
        m_rows.unfold({source});
        rowsChanged(top);
        scrollTo(m_rows.rowOf(source));
    }
}

std::vector<CodeView::Pane> CodeView::panes() const {
    const int width = viewport()->width() - overviewWidth;
    if (m_rows.sideBySide()) {
        return {{false, 0, width / 2}, {true, width / 2, width - (width / 2)}};
    }
    return {{true, 0, width}};
}

int CodeView::gutterWidth() const {
    const auto digits = std::max<qsizetype>(QString::number(m_rows.sourceCount()).size(), 2);
    return qCeil((static_cast<double>(digits) + 3.5) * m_text.advance());
}

CodeView::PaneLine CodeView::lineIn(const Pane& pane, int row) const {
    const DiffRow& lines = m_rows[row].lines;
    if (pane.newer && (lines.after >= 0 || m_rows.sideBySide())) {
        return {m_rows.code().after.get(), lines.after};
    }
    return {m_rows.code().before.get(), lines.before};
}

std::vector<CodeView::Piece> CodeView::wrap(std::string_view line, const Pane& pane) const {
    const int columns = std::max(16, static_cast<int>((pane.width - gutterWidth() - 4) / m_text.advance()));
    const int leadingBlanks = static_cast<int>(std::min(line.find_first_not_of(' '), line.size()));
    std::vector<Piece> pieces;
    int indent = 0;
    while (std::ssize(line) > columns - indent) {
        const std::size_t room = columns - indent;
        const std::size_t earliest = std::max<std::size_t>(room / 2, pieces.empty() ? leadingBlanks : 0);
        const std::size_t end = breakPoint(line, earliest, room);
        pieces.push_back({line.substr(0, end), indent});
        line.remove_prefix(end);
        indent = std::min(leadingBlanks + hangingIndent, columns / 2);
    }
    pieces.push_back({line, indent});
    return pieces;
}

int CodeView::heightOf(int row) const {
    std::size_t lines = 1;
    for (const Pane& pane : panes()) {
        if (const auto [listing, line] = lineIn(pane, row); line >= 0) {
            lines = std::max(lines, wrap(listing->lines[line], pane).size());
        }
    }
    return static_cast<int>(lines) * m_text.lineHeight();
}

/// Stops counting at the bottom of the viewport.
int CodeView::topOf(int row) const {
    int y = 0;
    for (int above = verticalScrollBar()->value(); above < row && y <= viewport()->height(); ++above) {
        y += heightOf(above);
    }
    return y;
}

int CodeView::rowAt(int y) const {
    for (int row = verticalScrollBar()->value(); row < m_rows.size(); ++row) {
        if (y -= heightOf(row); y < 0) {
            return row;
        }
    }
    return -1;
}

bool CodeView::isInView(int row) const {
    return row >= verticalScrollBar()->value() && topOf(row + 1) <= viewport()->height();
}

QPoint CodeView::pointOn(int row, int column) {
    scrollTo(row);
    return {panes().back().left + gutterWidth() + qRound((column + 0.5) * m_text.advance()), topOf(row) + 4};
}

std::string CodeView::wordAt(const Pane& pane, int row, QPoint point) const {
    const auto [listing, line] = lineIn(pane, row);
    if (line < 0) {
        return {};
    }
    const std::vector<Piece> pieces = wrap(listing->lines[line], pane);
    const Piece& piece =
        pieces[std::min<std::size_t>((point.y() - topOf(row)) / m_text.lineHeight(), pieces.size() - 1)];
    const int column = qFloor((point.x() - pane.left - gutterWidth()) / m_text.advance()) - piece.indent;
    for (const Word& word : splitWords(piece.text, m_rows.code().syntax)) {
        const int start = columnsIn({piece.text.begin(), word.text.begin()});
        if (word.kind == WordKind::Name && column >= start && column < start + columnsIn(word.text)) {
            return std::string(word.text);
        }
    }
    return {};
}

int CodeView::topSource() const {
    return m_rows.size() == 0 ? 0 : m_rows[std::min(verticalScrollBar()->value(), m_rows.size() - 1)].source;
}

void CodeView::rowsChanged(int topSource) {
    int lastTop = m_rows.size();
    for (int room = viewport()->height(); lastTop > 0 && (room -= heightOf(lastTop - 1)) >= 0;) {
        --lastTop;
    }
    verticalScrollBar()->setRange(0, std::max(0, std::min(lastTop, m_rows.size() - 1)));
    verticalScrollBar()->setPageStep(std::max(1, m_rows.size() - lastTop));
    verticalScrollBar()->setValue(m_rows.rowOf(topSource));
    m_overview = {};
    viewport()->update();
}

void CodeView::scrollTo(int row) {
    if (!isInView(row)) {
        verticalScrollBar()->setValue(row - rowsAboveRevealed);
    }
    if (!isInView(row)) {
        verticalScrollBar()->setValue(row);
    }
}

void CodeView::resizeEvent(QResizeEvent* /*event*/) {
    rowsChanged(topSource());
}

void CodeView::pickRow(int row, const Pane& pane, const std::string& word) {
    m_current = m_anchor = m_rows[row].source;
    PaneLine picks = lineIn(pane, row);
    if (picks.line < 0) {
        picks = lineIn({.newer = !pane.newer}, row);
    }
    viewport()->update();
    if (picks.line >= 0) {
        emit picked(picks.listing, picks.line, word);
    }
}

void CodeView::mousePressEvent(QMouseEvent* event) {
    const QPoint point = event->position().toPoint();
    const int row = rowAt(point.y());
    const Pane pane = point.x() < panes().back().left ? panes().front() : panes().back();
    if (event->button() != Qt::LeftButton) {
        return;
    }
    if (point.x() >= pane.left + pane.width) {
        verticalScrollBar()->setValue((point.y() * m_rows.size() / viewport()->height()) - rowsAboveRevealed);
    } else if (row < 0) {
        return;
    } else if (m_rows[row].folded > 0) {
        std::vector<int> sources(m_rows[row].folded);
        std::iota(sources.begin(), sources.end(), m_rows[row].source);
        const int top = topSource();
        m_rows.unfold(sources);
        rowsChanged(top);
    } else if (event->modifiers() & Qt::ShiftModifier) {
        mouseMoveEvent(event);
    } else if (const auto [listing, line] = lineIn(pane, row);
               m_hasBreakpoint && line >= 0 && point.x() < pane.left + gutterWidth()) {
        emit gutterClicked(listing, line);
    } else {
        pickRow(row, pane, wordAt(pane, row, point));
    }
}

void CodeView::mouseMoveEvent(QMouseEvent* event) {
    if (const int row = rowAt(qRound(event->position().y())); row >= 0 && m_anchor >= 0) {
        m_current = m_rows[row].source;
        viewport()->update();
    }
}

void CodeView::keyPressEvent(QKeyEvent* event) {
    const int step = (event->key() == Qt::Key_Down) - (event->key() == Qt::Key_Up);
    if (event->matches(QKeySequence::Copy)) {
        copy();
    } else if (event->matches(QKeySequence::SelectAll)) {
        m_anchor = 0;
        m_current = m_rows.sourceCount() - 1;
        viewport()->update();
    } else if (step != 0 && m_rows.size() > 0) {
        goTo(std::clamp(m_current < 0 ? topSource() : m_current + step, 0, m_rows.sourceCount() - 1));
        pickRow(m_rows.rowOf(m_current), panes().back());
    } else if (event->key() == Qt::Key_Left || event->key() == Qt::Key_Right) {
        event->ignore();  // the panel steps through the passes
    } else {
        QAbstractScrollArea::keyPressEvent(event);
    }
}

void CodeView::copy() const {
    const Code& code = m_rows.code();
    const auto [first, last] = std::minmax(m_anchor, m_current);
    std::string text;
    for (int source = std::max(first, 0); source <= last; ++source) {
        const DiffRow lines = m_rows.sourceRow(source);
        if (lines.after >= 0 || first == last) {
            text += (lines.after >= 0 ? code.after->lines[lines.after] : code.before->lines[lines.before]) + '\n';
        }
    }
    QApplication::clipboard()->setText(qs(text));
}

void CodeView::contextMenuEvent(QContextMenuEvent* event) {
    QMenu menu;
    menu.addAction("Copy", this, &CodeView::copy)->setEnabled(m_current >= 0);
    menu.addAction("Copy lit lines", this, [this] { QApplication::clipboard()->setText(litText()); })
        ->setEnabled(!m_lit.empty());
    menu.addAction("Copy all", this, [this] { QApplication::clipboard()->setText(qs(m_rows.code().after->text())); })
        ->setEnabled(m_rows.size() > 0);
    menu.exec(event->globalPos());
}

}  // namespace tilescope::gui
