#pragma once

#include <QPlainTextEdit>
#include <map>
#include <set>

#include "app/session/analysis/words.h"

class QSyntaxHighlighter;

namespace tilescope::gui {

/// Editable code, with line numbers and marks in a gutter. Lines count from 1.
class Editor : public QPlainTextEdit {
    Q_OBJECT

public:
    struct Mark {
        bool error = false;
        QString tip;
    };

    explicit Editor(Syntax syntax);

    /// Shows another text, with no history to undo.
    void startText(const QString& text);

    /// Replaces the text as one step that can be undone, keeping the cursor and the scroll position.
    void replaceText(const QString& text);

    /// Unlike toPlainText, keeps no-break spaces.
    QString text() const;

    /// Lights a line (0 for none) and every visible use of the name `word`.
    void light(int line, const QString& word);
    int litLine() const { return m_litLine; }
    void revealLine(int line);

    void setMarks(std::map<int, Mark> marks);
    const std::map<int, Mark>& marks() const { return m_marks; }
    void setBreakpoints(std::set<int> lines);

    /// A point of the viewport on that line, which is scrolled into view.
    QPoint pointOn(int line, int column = 0);

    /// As FindBar::Search.
    bool find(const QString& text, int direction);

signals:
    void edited();  // by the user

    /// The user moved the cursor. `word` is set if that was by a click on a name.
    void picked(int line, const QString& word);
    void markClicked(int line);
    void numberClicked(int line);

private:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void changeEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;

    void placeGutter();
    void paintGutter();
    void updateHighlights();

    QWidget* m_gutter;
    QSyntaxHighlighter* m_highlighter;
    bool m_dark;
    bool m_byUser = true;
    std::map<int, Mark> m_marks;
    std::set<int> m_breakpoints;
    int m_litLine = 0;
    QString m_word;
};

}  // namespace tilescope::gui
