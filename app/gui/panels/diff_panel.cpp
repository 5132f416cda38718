// The current snapshot: what its pass does, what it decided here, and the difference from another snapshot or build.

#include <QtWidgets>

#include "app/gui/panels/code_pane.h"
#include "app/gui/panels/panels.h"
#include "app/session/timeline/clocks.h"

namespace tilescope::gui {
namespace {

/// What the snapshot is compared with. Other values of the list are snapshots.
enum Baseline : std::int8_t { PreviousPass = -1, Nothing = -2, PinnedBuild = -3, SavedBuild = -4 };

/// Laying out more would cost a step its frame.
constexpr std::size_t decisionsAtFirst = 16;

QString titled(std::string_view pass, const QString& summary) {
    return paragraph("<b>" + html(pass) + "</b> &nbsp;" + summary);
}

class DiffPanel : public Panel {
public:
    explicit DiffPanel(Workspace& workspace) : Panel(workspace) {
        CodeView& view = m_code->view();
        m_about->setObjectName("pass");
        m_baseline->setObjectName("baseline");
        m_baseline->setSizeAdjustPolicy(QComboBox::AdjustToContents);
        m_edit = makeButton("Edit", "Change this snapshot, and run the later passes on the result", [this] { edit(); });
        m_undo = makeButton("Undo edit", "Compile from the source again", [this] { m_workspace.dropEdits(); });
        QWidget* tools = makeRow(
            {makeLabel("Compare with", true), m_baseline,
             makeButton("Pin build",
                        "Keep this build, to compare with after changing the target, an argument or the code",
                        [this] { m_workspace.pinBuild(); }),
             nullptr, makeButton("↑", "Previous change (Shift+F7)", [&view] { view.goToChange(-1); }),
             makeButton("↓", "Next change (F7)", [&view] { view.goToChange(1); }),
             makeToggle("Unified", "One column in place of two", false, [&view](bool on) { view.setUnified(on); }),
             makeToggle("All lines", "Unfold what did not change", false, [&view](bool on) { view.setFolding(!on); }),
             makeButton("Find", "Ctrl+F", [this] { m_code->openFindBar(); }), m_edit, m_undo});
        makeColumn({m_about, tools, m_code}, m_code, this);
        setFocusProxy(m_code);

        addShortcut(this, Qt::Key_F7, [&view] { view.goToChange(1); });
        addShortcut(this, QKeySequence("Shift+F7"), [&view] { view.goToChange(-1); });
        connect(m_baseline, &QComboBox::activated, this, [this] {
            showCode(false);
            showFocus(true);
        });
        connect(&view, &CodeView::picked, this, &DiffPanel::pick);
        connect(&m_workspace, &Workspace::baselinesChanged, this, &DiffPanel::refresh);
        connect(&m_workspace, &Workspace::kernelsChanged, this, &DiffPanel::explainEmptiness);
    }

private:
    void showBuild() override {
        m_undo->setVisible(m_workspace.editedSnapshot() >= 0);
        listBaselines();
        explainEmptiness();
    }

    void explainEmptiness() {
        const bool waiting = !m_workspace.jobs().isIdle();
        m_code->view().setPlaceholder(
            waiting ? "Loading…"
            : m_workspace.factories().empty()
                ? "This file made no kernel."
                : "This file made no kernel by itself. Give a factory its arguments under Parameters.");
    }

    void listBaselines() {
        const QString chosen = m_baseline->count() > 0 ? m_baseline->currentText() : "the previous pass";
        const bool wasPinned = m_baseline->currentData() == PinnedBuild;
        m_baseline->clear();
        m_baseline->addItem("the previous pass", PreviousPass);
        m_baseline->addItem("nothing", Nothing);
        if (const BuildRef& pinned = m_workspace.pinnedBuild()) {
            const Module& module = pinned->compiled.source();
            m_baseline->addItem(qformat("the pinned build ({}, {})", module.name, targetOf(module.arch).name),
                                PinnedBuild);
        }
        if (m_workspace.savedBuild()) {
            m_baseline->addItem("the last save", SavedBuild);
        }
        m_baseline->insertSeparator(m_baseline->count());
        for (int i = 0; build() && i < std::ssize(build()->steps); ++i) {
            if (i == 0 || build()->snapshots()[i].changed) {
                m_baseline->addItem(qs(build()->snapshots()[i].pass), i);
            }
        }
        m_baseline->setCurrentIndex(
            std::max(0, wasPinned ? m_baseline->findData(PinnedBuild) : m_baseline->findText(chosen)));
    }

    /// It is only text, so it is tied to no source line, and can be neither edited nor held against another build.
    void showForeignStep(const ForeignSteps& foreign, int step) {
        m_workspace.jobs().cancel("diff");
        m_shownPass.clear();
        m_code->view().setCode(foreign.steps[step].code);
        const std::string_view remark = step == 0              ? "The kernel as it was traced."
                                        : foreign.isIdle(step) ? "It changed nothing in this kernel."
                                                               : "";
        m_about->setContent(titled(foreign.steps[step].pass, html(fmt::format("In {}. {}", foreign.compiler, remark))));
    }

    void showSnapshot() override {
        const bool isOurs = m_selection.foreignStep() < 0;
        m_baseline->setEnabled(isOurs);
        m_edit->setEnabled(isOurs);
        if (!isOurs) {
            showForeignStep(*m_selection.foreignSteps(), m_selection.foreignStep());
            return;
        }
        const std::string pass = build() ? build()->snapshots()[m_selection.snapshot()].pass : "";
        showCode(std::exchange(m_shownPass, pass) == pass);
        m_about->setContent(build() ? describePass(decisionsAtFirst) : "");
    }

    QString describePass(std::size_t mostDecisions) {
        const Snapshot& snapshot = build()->snapshots()[m_selection.snapshot()];
        const Pass* pass = profile::findAnyPass(snapshot.pass);
        QString summary =
            pass ? html(pass->summary) : "The kernel as it was written. The arrow keys step through the passes.";
        if (pass && !snapshot.changed) {
            summary += snapshot.disabled ? " <i>It is turned off.</i>" : " <i>It changed nothing in this kernel.</i>";
        }
        const QString title = titled(snapshot.pass, summary);
        const Decisions& all = snapshot.decisions;
        if (all.size() <= mostDecisions) {
            return all.empty() ? title : title + describe(*m_about, all);
        }
        const auto showAll = [this, count = all.size()] {
            const int position = m_about->verticalScrollBar()->value();
            m_about->setContent(describePass(count));
            m_about->verticalScrollBar()->setValue(position);
        };
        return title + describe(*m_about, Decisions(all.begin(), all.begin() + mostDecisions)) +
               m_about->link(qformat("Show all {} decisions", all.size()), showAll);
    }

    ListingRef baselineListing(int baseline) const {
        if (baseline >= 0) {
            return build()->steps[baseline].after;
        }
        const BuildRef& other = baseline == PinnedBuild ? m_workspace.pinnedBuild() : m_workspace.savedBuild();
        const int same = other->snapshotNamed(build()->snapshots()[m_selection.snapshot()].pass);
        return (same >= 0 ? other->steps[same] : other->steps.back()).after;
    }

    void showCode(bool keepPosition) {
        const Code step = build() ? build()->steps[m_selection.snapshot()] : Code{};
        const int baseline = m_baseline->currentData().toInt();
        m_workspace.jobs().cancel("diff");
        if (!build() || baseline == PreviousPass || baseline == Nothing) {
            m_code->view().setCode(baseline == Nothing ? Code{.after = step.after} : step, keepPosition);
            return;
        }
        m_workspace.jobs().restart(
            "diff",
            [before = baselineListing(baseline), after = step.after](const JobContext&) {
                return compare(before, after, Syntax::Python);
            },
            [this, keepPosition](Code code) {
                m_code->view().setCode(std::move(code), keepPosition);
                showFocus(!keepPosition);
            });
    }

    /// Another build numbers its statements in its own way, so its lines are matched by source line alone.
    bool isForeign(const Listing* listing) const {
        return m_baseline->currentData().toInt() <= PinnedBuild && listing != m_code->view().rows().code().after.get();
    }

    void showFocus(bool reveal) override { lightSelection(m_code->view(), m_selection, reveal); }

    void pick(const Listing* listing, int line, const std::string& word) {
        Focus picked = focusOn(*build(), *listing, line, word);
        picked.statement = isForeign(listing) ? 0 : picked.statement;
        select(std::move(picked));
    }

    void edit() {
        if (!build()) {
            return;
        }
        const Snapshot& edited = build()->snapshots()[m_selection.snapshot()];
        m_code->edit(qs(printModule(edited.module)),
                     qformat("Editing the result of {}. The comments tie each line to the source.", edited.pass),
                     [this, pass = edited.pass](std::string text) { apply(pass, std::move(text)); });
    }

    void apply(const std::string& pass, std::string text) {
        const int snapshot = build() ? build()->snapshotNamed(pass) : -1;
        if (snapshot < 0) {
            return m_code->reject({.message = "The kernel no longer compiles as far as this snapshot."});
        }
        m_workspace.editSnapshot(
            snapshot, std::move(text), [this] { m_code->stopEditing(); },
            [this](const Diagnostic& error) { m_code->reject(error); });
    }

    void keyPressEvent(QKeyEvent* event) override {
        if (event->key() == Qt::Key_Left || event->key() == Qt::Key_Right) {
            m_selection.step(event->key() == Qt::Key_Left ? -1 : 1);
        } else {
            Panel::keyPressEvent(event);
        }
    }

    Prose* m_about = new Prose(150);
    QComboBox* m_baseline = new QComboBox;
    QToolButton* m_edit = nullptr;
    QToolButton* m_undo = nullptr;
    CodePane* m_code = new CodePane("diff", Syntax::Python);
    std::string m_shownPass;
};

}  // namespace

Panel* makeDiffPanel(Workspace& workspace) {
    return new DiffPanel(workspace);
}

}  // namespace tilescope::gui
