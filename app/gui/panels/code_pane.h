#pragma once

#include <QLabel>
#include <QStackedWidget>
#include <QToolButton>

#include "app/gui/model/workspace.h"
#include "app/gui/widgets/code_view.h"
#include "app/gui/widgets/editor.h"
#include "app/gui/widgets/find_bar.h"

namespace tilescope::gui {

/// A CodeView with a find bar, which can give way to an editor for the same code.
class CodePane : public QWidget {
public:
    CodePane(const QString& name, Syntax syntax);

    CodeView& view() const { return *m_view; }
    void openFindBar() { m_findBar->open(); }

    /// The editor stays until `stopEditing` or Cancel, so that a new build never takes an edit away.
    /// The next time it offers the text that it last had, since a new build does take an applied edit away.
    void edit(const QString& text, const QString& hint, std::function<void(std::string)> apply);
    void reject(const Diagnostic& error);
    void stopEditing();
    bool isEditing() const { return m_stack->currentWidget() == m_editor; }

private:
    CodeView* m_view = new CodeView;
    Editor* m_editor;
    QStackedWidget* m_stack = new QStackedWidget;
    FindBar* m_findBar;
    QLabel* m_hint;
    QToolButton* m_restore;
    QWidget* m_editBar;
    QString m_offered;  // the text that the editor started from
    QString m_lastEdit;
    std::function<void(std::string)> m_apply;
};

/// What a click on a line, and maybe on a name in it, selects.
Focus focusOn(const Build& build, const Listing& listing, int line, const std::string& word);

/// Lights the lines that the selection lights, and its buffer's name.
void lightSelection(CodeView& view, const Selection& selection, bool reveal);

}  // namespace tilescope::gui
