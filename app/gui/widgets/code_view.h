#pragma once

#include <QAbstractScrollArea>
#include <functional>

#include "app/gui/widgets/code_rows.h"
#include "app/gui/widgets/mono_text.h"

namespace tilescope::gui {

/// Read-only code or a diff. Long lines wrap, and only the visible rows are laid out and painted.
class CodeView : public QAbstractScrollArea {
    Q_OBJECT

public:
    using LineTest = std::function<bool(const Listing& listing, int line)>;

    CodeView();

    /// With `keepPosition`, stays at about the same line; otherwise goes to the first change.
    void setCode(Code code, bool keepPosition = false);
    void setPlaceholder(const QString& text);
    void setUnified(bool unified);
    void setFolding(bool folding);

    /// Lights the lines that pass `test`, and every use of the name `word`.
    void light(const LineTest& test, std::string word);

    /// Unfolds the lit lines and scrolls to them.
    void revealLit();

    /// Marks the numbers of these lines, and makes the gutter clickable.
    void setBreakpoints(LineTest test);

    void scrollToTop(int row);
    void goToChange(int direction);
    bool find(const QString& text, int direction);

    const CodeRows& rows() const { return m_rows; }
    QString litText() const;

    /// A point of the viewport on that row, in the pane of the newer side. The row is scrolled into view.
    QPoint pointOn(int row, int column = 0);

signals:
    void picked(const tilescope::Listing* listing, int line, const std::string& word);
    void gutterClicked(const tilescope::Listing* listing, int line);

private:
    struct Pane {
        bool newer = true;
        int left = 0;
        int width = 0;
    };
    struct Piece {  // of a wrapped line
        std::string_view text;
        int indent = 0;
    };
    struct PaneLine {
        const Listing* listing = nullptr;
        int line = -1;
    };

    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void contextMenuEvent(QContextMenuEvent* event) override;

    // Geometry.
    std::vector<Pane> panes() const;
    int gutterWidth() const;
    PaneLine lineIn(const Pane& pane, int row) const;
    std::vector<Piece> wrap(std::string_view line, const Pane& pane) const;
    int heightOf(int row) const;
    int topOf(int row) const;
    int rowAt(int y) const;
    bool isInView(int row) const;
    std::string wordAt(const Pane& pane, int row, QPoint point) const;
    void rowsChanged(int topSource);
    int topSource() const;
    void scrollTo(int row);

    void goTo(int source);
    void pickRow(int row, const Pane& pane, const std::string& word = {});
    void copy() const;

    // In code_painting.cpp.
    void paintFold(QPainter& painter, int row, int top);
    void paintLine(QPainter& painter, const Pane& pane, int row, const QRect& box);
    void paintGutter(QPainter& painter, const Pane& pane, int row, const QRect& box);
    void paintOverview(QPainter& painter);

    CodeRows m_rows;
    MonoText m_text{12};
    QString m_placeholder;
    std::vector<int> m_lit;        // source rows, in order
    std::vector<bool> m_litAfter;  // by source row; the sides differ only where one line replaced another
    std::vector<bool> m_litBefore;
    std::string m_word;
    std::string m_searched;
    LineTest m_hasBreakpoint;
    int m_current = -1;  // source rows; those from the anchor to the current one are copied
    int m_anchor = -1;
    QImage m_overview;
};

}  // namespace tilescope::gui
