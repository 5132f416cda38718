// The file's text, with errors and costly accesses marked in the gutter.

#include <QtWidgets>

#include "app/gui/panels/panels.h"
#include "app/gui/widgets/editor.h"
#include "app/gui/widgets/find_bar.h"

namespace tilescope::gui {
namespace {

class SourcePanel : public Panel {
public:
    explicit SourcePanel(Workspace& workspace) : Panel(workspace), m_document(workspace.document()) {
        m_editor->setObjectName("source");
        m_banner = makeRow({m_state, makeButton("Save", "Write the file (Ctrl+S)", [this] { save(); }),
                            makeButton("Discard", "Go back to the file on disk; Undo brings the edits back",
                                       [this] { m_document.revert(); })});
        m_banner->hide();
        auto* findBar =
            new FindBar(this, m_editor, [this](const QString& text, int way) { return m_editor->find(text, way); });
        makeColumn({m_editor, findBar, m_banner}, m_editor, this);

        connect(m_editor, &Editor::edited, this, [this] { m_document.edit(m_editor->text()); });
        connect(m_editor, &Editor::picked, this, &SourcePanel::pick);
        connect(m_editor, &Editor::gutterClicked, this, &SourcePanel::followMark);
        connect(&m_document, &Document::replaced, this, &SourcePanel::showText);
        connect(&m_document, &Document::stateChanged, this, &SourcePanel::showState);
        connect(&m_workspace, &Workspace::problemsChanged, this, &SourcePanel::refresh);
    }

private:
    void showText() {
        const QString text = m_document.text();
        if (std::exchange(m_path, m_document.path()) == m_document.path()) {
            m_editor->replaceText(text);
        } else {
            m_editor->startText(text);
            m_atKernel = false;
        }
        m_editor->setReadOnly(!m_document.isEditable());
    }

    void showState() {
        m_banner->setVisible(m_document.isModified());
        m_state->setText(m_document.isInConflict() ? "The file changed on disk too. Save replaces it with this text."
                                                   : "Edited; not saved");
        m_state->setStyleSheet(m_document.isInConflict() ? "color: " + theme().error.name() : "");
    }

    void save() {
        if (const QString error = m_document.save(); !error.isEmpty()) {
            m_state->setText("Cannot save: " + error);
        }
    }

    void showBuild() override {
        std::map<int, Editor::Mark> marks;
        const auto mark = [&](const SourceSpan& span, bool error, const QString& tip) {
            if (span.file == m_workspace.spanAt(0).file && !marks[span.line].tip.contains(tip)) {
                marks[span.line].error |= error;
                marks[span.line].tip += (marks[span.line].tip.isEmpty() ? "" : "\n") + tip;
            }
        };
        for (const Diagnostic& problem : m_workspace.problems()) {
            mark(problem.span, problem.severity == Severity::Error, qs(problem.message));
            for (const Note& note : problem.notes) {
                mark(note.span, false, qs(note.message));
            }
        }
        for (std::size_t i = 0; build() && !m_workspace.isStale() && i < build()->accesses.size(); ++i) {
            const auto& [site, worst, cost] = build()->accesses[i];
            if (site.buffer->scope == Scope::Shared && cost.excess() > 0) {
                mark(site.origin.span, false,
                     qformat("Bank conflict: the {} of {} takes {} wavefronts where {} would do", instructionOf(site),
                             site.buffer->name, cost.actual, cost.ideal));
            }
        }
        m_editor->setMarks(std::move(marks));
        scrollToKernel();
    }

    /// Once for each file: to the first error, or past the imports to the kernel.
    void scrollToKernel() {
        const auto error = std::ranges::find_if(m_editor->marks(), [](const auto& mark) { return mark.second.error; });
        if (m_atKernel || m_document.isModified()) {
            return;
        }
        if (build() && !build()->compiled.source().kernels.empty()) {
            m_atKernel = true;
            const SourceSpan& span = build()->compiled.source().kernels.front().origin.span;
            m_editor->verticalScrollBar()->setValue(span.file == m_workspace.spanAt(0).file ? span.line - 4 : 0);
        }
        if (error != m_editor->marks().end()) {
            m_editor->revealLine(error->first);
        }
    }

    void showFocus(bool reveal) override {
        const int line = focus().span.file == m_workspace.spanAt(0).file ? focus().span.line : 0;
        m_editor->light(line, qs(focus().buffer).section('#', 0, 0));
        if (reveal && m_selection.picker() != this) {
            m_editor->revealLine(line);
        }
    }

    void pick(int line, const QString& word) {
        const bool isBuffer = build() && build()->bufferNames.contains(word.toStdString());
        select({.span = m_workspace.spanAt(line), .buffer = isBuffer ? word.toStdString() : ""});
    }

    void followMark(int line) {
        pick(line, {});
        if (const auto mark = m_editor->marks().find(line); mark != m_editor->marks().end()) {
            emit m_workspace.viewWanted(mark->second.tip.startsWith("Bank conflict") ? "banks" : "problems");
        }
    }

    Document& m_document;
    Editor* m_editor = new Editor(Syntax::Python);
    QLabel* m_state = makeLabel();
    QWidget* m_banner = nullptr;
    QString m_path;
    bool m_atKernel = false;
};

}  // namespace

Panel* makeSourcePanel(Workspace& workspace) {
    return new SourcePanel(workspace);
}

}  // namespace tilescope::gui
