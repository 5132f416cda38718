#include "app/gui/panels/code_pane.h"

#include <QtWidgets>

#include "app/gui/widgets/parts.h"

namespace tilescope::gui {

CodePane::CodePane(const QString& name, Syntax syntax) : m_editor(new Editor(syntax)), m_hint(makeLabel()) {
    m_view->setObjectName(name);
    m_editor->setObjectName(name + " editor");
    m_stack->addWidget(m_view);
    m_stack->addWidget(m_editor);
    m_findBar = new FindBar(this, m_stack, [this](const QString& text, int direction) {
        return isEditing() ? m_editor->find(text, direction) : m_view->find(text, direction);
    });
    const auto apply = [this] { m_apply(m_editor->text().toStdString()); };
    m_restore = makeButton("Restore last edit", "Bring back the text as you last left it here", [this] {
        m_editor->replaceText(m_lastEdit);
        m_restore->hide();
    });
    m_editBar = makeRow({m_hint, m_restore, makeButton("Apply", "Use this text (Ctrl+Enter)", apply),
                         makeButton("Cancel", "Leave the code as it was", [this] { stopEditing(); })});
    m_editBar->setProperty("banner", true);
    m_editBar->hide();
    addShortcut(m_editor, QKeySequence("Ctrl+Return"), apply);
    makeColumn({m_editBar, m_stack, m_findBar}, m_stack, this);
    m_stack->setFocusProxy(m_view);
    setFocusProxy(m_stack);
}

void CodePane::edit(const QString& text, const QString& hint, std::function<void(std::string)> apply) {
    if (isEditing()) {
        return;
    }
    m_apply = std::move(apply);
    m_hint->setText(hint);
    m_offered = text;
    m_restore->setVisible(!m_lastEdit.isEmpty() && m_lastEdit != text);
    m_editor->startText(text);
    m_editor->setMarks({});
    m_stack->setCurrentWidget(m_editor);
    m_stack->setFocusProxy(m_editor);
    m_editBar->show();
    m_editor->setFocus();
}

void CodePane::reject(const Diagnostic& error) {
    m_hint->setText((error.span.line > 0 ? qformat("Line {}: ", error.span.line) : "") + qs(error.message));
    m_editor->setMarks({{error.span.line, {true, qs(error.message)}}});
    m_editor->revealLine(error.span.line);
}

void CodePane::stopEditing() {
    if (m_editor->text() != m_offered) {
        m_lastEdit = m_editor->text();
    }
    m_stack->setCurrentWidget(m_view);
    m_stack->setFocusProxy(m_view);
    m_editBar->hide();
}

Focus focusOn(const Build& build, const Listing& listing, int line, const std::string& word) {
    const Origin& origin = listing.origins[line];
    return {.span = origin.span, .statement = origin.id, .buffer = build.bufferNames.contains(word) ? word : ""};
}

void lightSelection(CodeView& view, const Selection& selection, bool reveal) {
    const std::string& buffer = selection.focus().buffer;
    view.light([&](const Listing& listing, int line) { return selection.lights(listing.origins[line]); },
               buffer.substr(0, buffer.find('#')));
    if (reveal) {
        view.revealLit();
    }
}

}  // namespace tilescope::gui
