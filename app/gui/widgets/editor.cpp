#include "app/gui/widgets/editor.h"

#include <QtWidgets>

#include "app/gui/widgets/theme.h"

namespace tilescope::gui {
namespace {

constexpr int markWidth = 16;
constexpr int indentWidth = 4;

class Highlighter : public QSyntaxHighlighter {
public:
    Highlighter(QTextDocument* document, Syntax syntax) : QSyntaxHighlighter(document), m_syntax(syntax) {}

private:
    void highlightBlock(const QString& text) override {
        // One byte for each UTF-16 unit keeps the positions equal.
        std::string line;
        for (const QChar c : text) {
            line += c.unicode() < 0x80 ? c.toLatin1() : '_';
        }
        const std::vector<Word> words = splitWords(line, m_syntax);
        for (std::size_t i = 0; i < words.size(); ++i) {
            setFormat(static_cast<int>(words[i].text.data() - line.data()), static_cast<int>(words[i].text.size()),
                      colorOf(words, i, m_syntax));
        }
        if (m_syntax == Syntax::Python) {
            highlightLongStrings(text);
        }
    }

    void highlightLongStrings(const QString& text) {
        const QString quotes = R"(""")";
        bool inside = previousBlockState() == 1;
        qsizetype start = 0;
        for (auto at = text.indexOf(quotes); at >= 0; at = text.indexOf(quotes, at + quotes.size())) {
            if (inside) {
                setFormat(static_cast<int>(start), static_cast<int>(at + quotes.size() - start), theme().string);
            }
            start = at;
            inside = !inside;
        }
        if (inside) {
            setFormat(static_cast<int>(start), static_cast<int>(text.size() - start), theme().string);
        }
        setCurrentBlockState(inside ? 1 : 0);
    }

    Syntax m_syntax;
};

/// Indents the lines that `selection` touches by one step, or takes one away.
void shiftLines(QTextCursor selection, bool deeper) {
    static const QRegularExpression oneStep(QString("^(\t| {1,%1})").arg(indentWidth));
    const QTextDocument& text = *selection.document();
    const QTextBlock end = text.findBlock(std::max(selection.selectionStart(), selection.selectionEnd() - 1)).next();
    selection.beginEditBlock();
    for (QTextBlock line = text.findBlock(selection.selectionStart()); line != end; line = line.next()) {
        QTextCursor start(line);
        if (!deeper) {
            start.movePosition(QTextCursor::Right, QTextCursor::KeepAnchor,
                               static_cast<int>(oneStep.match(line.text()).capturedLength()));
            start.removeSelectedText();
        } else if (!line.text().isEmpty()) {
            start.insertText(line.text().startsWith('\t') ? "\t" : QString(indentWidth, ' '));
        }
    }
    selection.endEditBlock();
}

}  // namespace

Editor::Editor(Syntax syntax)
    : m_gutter(new QWidget(this)), m_highlighter(new Highlighter(document(), syntax)), m_dark(theme().dark) {
    setFont(monoFont());
    setLineWrapMode(QPlainTextEdit::NoWrap);
    setAcceptDrops(false);  // a dropped file is for the window to open
    setTabStopDistance(indentWidth * QFontMetricsF(font()).horizontalAdvance(' '));
    m_gutter->setObjectName("gutter");
    m_gutter->installEventFilter(this);
    connect(this, &QPlainTextEdit::blockCountChanged, this, &Editor::placeGutter);
    connect(this, &QPlainTextEdit::updateRequest, m_gutter, qOverload<>(&QWidget::update));
    connect(verticalScrollBar(), &QScrollBar::valueChanged, this, &Editor::updateHighlights);
    connect(document(), &QTextDocument::contentsChange, this, [this] {
        if (m_byUser) {
            emit edited();
        }
    });
    placeGutter();
}

QString Editor::text() const {
    return document()->toRawText().replace(QChar::ParagraphSeparator, '\n');
}

void Editor::startText(const QString& text) {
    const QScopedValueRollback byProgram(m_byUser, false);
    setPlainText(text);
}

void Editor::replaceText(const QString& text) {
    const QScopedValueRollback byProgram(m_byUser, false);
    const int position = textCursor().position();
    const QPoint scrolled(horizontalScrollBar()->value(), verticalScrollBar()->value());
    QTextCursor cursor(document());
    cursor.select(QTextCursor::Document);
    cursor.insertText(text);
    cursor.setPosition(std::min(position, document()->characterCount() - 1));
    setTextCursor(cursor);
    horizontalScrollBar()->setValue(scrolled.x());
    verticalScrollBar()->setValue(scrolled.y());
}

bool Editor::find(const QString& text, int direction) {
    const auto flags = direction < 0 ? QTextDocument::FindBackward : QTextDocument::FindFlags();
    QTextCursor from = textCursor();
    if (direction == 0) {
        from.setPosition(from.selectionStart());
    }
    QTextCursor found = document()->find(text, from, flags);
    if (found.isNull()) {
        found = document()->find(text, direction < 0 ? document()->characterCount() - 1 : 0, flags);
    }
    setTextCursor(found.isNull() ? from : found);
    return !found.isNull();
}

void Editor::light(int line, const QString& word) {
    m_litLine = line;
    m_word = word;
    updateHighlights();
}

void Editor::revealLine(int line) {
    const int first = firstVisibleBlock().blockNumber() + 1;
    const int shown = viewport()->height() / fontMetrics().height();
    if (line > 0 && (line < first || line >= first + shown)) {
        verticalScrollBar()->setValue(line - (shown / 3));
    }
}

QPoint Editor::pointOn(int line, int column) {
    revealLine(line);
    QTextCursor cursor(document()->findBlockByNumber(line - 1));
    cursor.movePosition(QTextCursor::Right, QTextCursor::MoveAnchor, column);
    return cursorRect(cursor).center();
}

void Editor::setMarks(std::map<int, Mark> marks) {
    m_marks = std::move(marks);
    updateHighlights();
}

void Editor::setBreakpoints(std::set<int> lines) {
    m_breakpoints = std::move(lines);
    m_gutter->update();
}

void Editor::updateHighlights() {
    QList<QTextEdit::ExtraSelection> highlights;
    const auto shade = [&](const QTextCursor& cursor, QColor color) {
        QTextCharFormat format;
        format.setBackground(color);
        format.setProperty(QTextFormat::FullWidthSelection, !cursor.hasSelection());
        highlights.append({cursor, format});
    };
    const QRegularExpression word("\\b" + QRegularExpression::escape(m_word) + "\\b",
                                  QRegularExpression::UseUnicodePropertiesOption);
    QTextBlock block = firstVisibleBlock();
    for (int left = (viewport()->height() / fontMetrics().height()) + 1; left >= 0 && block.isValid(); --left) {
        const int line = block.blockNumber() + 1;
        if (m_marks.contains(line) && m_marks.at(line).error) {
            shade(QTextCursor(block), withAlpha(theme().error, 36));
        }
        if (line == m_litLine) {
            shade(QTextCursor(block), withAlpha(theme().lit, 70));
        }
        for (auto matches = word.globalMatch(m_word.isEmpty() ? QString() : block.text()); matches.hasNext();) {
            QTextCursor cursor(block);
            cursor.setPosition(block.position() + static_cast<int>(matches.next().capturedStart()));
            cursor.setPosition(cursor.position() + static_cast<int>(m_word.size()), QTextCursor::KeepAnchor);
            shade(cursor, withAlpha(theme().lit, 130));
        }
        block = block.next();
    }
    setExtraSelections(highlights);
    m_gutter->update();
}

void Editor::placeGutter() {
    const int width = markWidth + fontMetrics().horizontalAdvance(QString::number(std::max(blockCount(), 10))) + 6;
    setViewportMargins(width, 0, 0, 0);
    m_gutter->setGeometry(contentsRect().left(), contentsRect().top(), width, contentsRect().height());
}

void Editor::paintGutter() {
    QPainter painter(m_gutter);
    painter.fillRect(m_gutter->rect(), theme().base);
    painter.setFont(font());
    for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
        const QRectF text = blockBoundingGeometry(block).translated(contentOffset());
        const QRectF box(2, text.top(), m_gutter->width() - 6, fontMetrics().height());
        const int line = block.blockNumber() + 1;
        if (box.top() > viewport()->height()) {
            break;
        }
        if (m_breakpoints.contains(line)) {
            painter.fillRect(box.adjusted(markWidth - 4, 0, 2, 0), theme().error);
        }
        painter.setPen(m_breakpoints.contains(line) ? theme().base : line == m_litLine ? theme().text : theme().faint);
        painter.drawText(box, Qt::AlignRight, QString::number(line));
        if (const auto mark = m_marks.find(line); mark != m_marks.end()) {
            painter.setPen(mark->second.error ? theme().error : theme().warning);
            painter.drawText(box, Qt::AlignLeft, mark->second.error ? "✖" : "▲");
        }
    }
}

bool Editor::eventFilter(QObject* watched, QEvent* event) {
    const auto lineAt = [&](int y) { return cursorForPosition({0, y}).blockNumber() + 1; };
    if (watched != m_gutter) {
        return QPlainTextEdit::eventFilter(watched, event);
    }
    if (event->type() == QEvent::Paint) {
        paintGutter();
    } else if (event->type() == QEvent::MouseButtonPress) {
        const QPoint point = static_cast<QMouseEvent*>(event)->pos();
        const int line = lineAt(point.y());
        const bool onMark = m_marks.contains(line) && point.x() < markWidth;
        onMark ? emit markClicked(line) : emit numberClicked(line);
    } else if (event->type() == QEvent::ToolTip) {
        const auto* help = static_cast<QHelpEvent*>(event);
        const auto mark = m_marks.find(lineAt(help->y()));
        QToolTip::showText(help->globalPos(), mark == m_marks.end()
                                                  ? QString()
                                                  : Qt::convertFromPlainText(mark->second.tip, Qt::WhiteSpaceNormal));
    } else {
        return false;
    }
    return true;
}

void Editor::resizeEvent(QResizeEvent* event) {
    QPlainTextEdit::resizeEvent(event);
    placeGutter();
    updateHighlights();
}

void Editor::changeEvent(QEvent* event) {
    QPlainTextEdit::changeEvent(event);
    if (event->type() == QEvent::PaletteChange && std::exchange(m_dark, theme().dark) != theme().dark) {
        m_highlighter->rehighlight();
        updateHighlights();
    }
}

void Editor::keyPressEvent(QKeyEvent* event) {
    const QTextCursor before = textCursor();
    const int lineBefore = before.blockNumber();
    const QString head = before.block().text().left(before.positionInBlock());
    static const QRegularExpression leadingBlanks("^[ \t]*");
    if (!isReadOnly() && (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter)) {
        insertPlainText('\n' + leadingBlanks.match(head).captured());  // with Shift, Qt would insert U+2028
        ensureCursorVisible();
    } else if (!isReadOnly() &&
               (event->key() == Qt::Key_Backtab || (event->key() == Qt::Key_Tab && before.hasSelection()))) {
        shiftLines(before, event->key() == Qt::Key_Tab);
    } else if (!isReadOnly() && event->key() == Qt::Key_Tab) {
        insertPlainText(head.startsWith('\t') ? "\t" : QString(indentWidth - (head.size() % indentWidth), ' '));
    } else {
        QPlainTextEdit::keyPressEvent(event);
    }
    if (textCursor().blockNumber() != lineBefore) {
        emit picked(textCursor().blockNumber() + 1, {});
    }
}

void Editor::mouseReleaseEvent(QMouseEvent* event) {
    QPlainTextEdit::mouseReleaseEvent(event);
    QTextCursor word = textCursor();
    word.select(QTextCursor::WordUnderCursor);
    emit picked(textCursor().blockNumber() + 1, word.selectedText());
}

}  // namespace tilescope::gui
