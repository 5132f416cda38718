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
        m_text->setPlaceholderText("What the script prints appears here.");
        makeColumn({m_text}, m_text, this);
        m_text->setObjectName("output");
        m_pause.setSingleShot(true);
        m_pause.setInterval(100);
        connect(&m_pause, &QTimer::timeout, this, &OutputPanel::refresh);
        connect(&m_workspace, &Workspace::opened, this, &OutputPanel::clear);
        connect(&m_workspace.document(), &Document::settled, this, &OutputPanel::clear);
        connect(&m_workspace, &Workspace::scriptPrinted, this, &OutputPanel::take);
    }

private:
    static constexpr int keptCharacters = 1 << 17;
    static constexpr int mostLines = 5000;
    static constexpr int longestLine = 2000;  // Qt lays a line out as a whole

    /// A script can print far faster than text is laid out, so this only keeps the end, and a timer shows it.
    void take(const QString& text) {
        m_tail += text;
        if (m_tail.size() > keptCharacters) {
            m_tail = "…" + m_tail.right(keptCharacters);
        }
        if (!m_pause.isActive()) {
            m_pause.start();
        }
    }

    void clear() {
        m_tail.clear();
        refresh();
    }

    void showBuild() override {
        if (m_tail == m_shown) {
            return;
        }
        m_shown = m_tail;
        QStringList lines = m_shown.split('\n');
        for (QString& line : lines) {
            line = line.size() > longestLine ? line.left(longestLine) + "…" : line;
        }
        QScrollBar* bar = m_text->verticalScrollBar();
        const int place = bar->value() == bar->maximum() ? std::numeric_limits<int>::max() : bar->value();
        m_text->setPlainText(lines.sliced(std::max<qsizetype>(lines.size() - mostLines, 0)).join('\n'));
        bar->setValue(place);
    }

    QPlainTextEdit* m_text = new QPlainTextEdit;
    QString m_tail;
    QString m_shown;
    QTimer m_pause;
};

}  // namespace

Panel* makeProblemsPanel(Workspace& workspace) {
    return new ProblemsPanel(workspace);
}

Panel* makeOutputPanel(Workspace& workspace) {
    return new OutputPanel(workspace);
}

}  // namespace tilescope::gui
