// Errors, warnings and findings; and what the script printed.

#include <QtWidgets>

#include "app/gui/panels/panels.h"

namespace tilescope::gui {
namespace {

class ProblemsPanel : public Panel {
public:
    explicit ProblemsPanel(Workspace& workspace) : Panel(workspace) {
        m_list->setObjectName("problems");
        makeColumn({m_list}, m_list, this);
        connect(&m_workspace, &Workspace::problemsChanged, this, &ProblemsPanel::refresh);
    }

private:
    void showBuild() override {
        QString text;
        for (const Diagnostic& problem : m_workspace.problems()) {
            text += describe(*m_list, problem);
        }
        if (m_workspace.isStale()) {
            text += "<p>" + colored("The views show the last version of the kernel that loaded.", theme().faint);
        } else if (build() && !build()->lowering().failedPass.empty()) {
            text += "<p>" + colored("Lowering stopped at " + html(build()->lowering().failedPass) +
                                        ". The snapshots before it are open to inspection.",
                                    theme().faint);
        }
        m_list->setContent(text.isEmpty() ? colored("No problems.", theme().faint) : text);
    }

    Prose* m_list = new Prose;
};

class OutputPanel : public Panel {
public:
    explicit OutputPanel(Workspace& workspace) : Panel(workspace) {
        m_text->setReadOnly(true);
        m_text->setFont(monoFont());
        m_text->setMaximumBlockCount(5000);
        m_text->setPlaceholderText("What the script prints appears here.");
        makeColumn({m_text}, m_text, this);
        connect(&m_workspace, &Workspace::opened, m_text, &QPlainTextEdit::clear);
        connect(&m_workspace.document(), &Document::settled, m_text, &QPlainTextEdit::clear);
        connect(&m_workspace, &Workspace::scriptPrinted, this, [this](const QString& text) {
            m_text->moveCursor(QTextCursor::End);
            m_text->insertPlainText(text);
        });
    }

private:
    void showBuild() override {}

    QPlainTextEdit* m_text = new QPlainTextEdit;
};

}  // namespace

Panel* makeProblemsPanel(Workspace& workspace) {
    return new ProblemsPanel(workspace);
}

Panel* makeOutputPanel(Workspace& workspace) {
    return new OutputPanel(workspace);
}

}  // namespace tilescope::gui
