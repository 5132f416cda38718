// Stepping through the current snapshot: the code, where every warp stands, and what the block holds.

#include <QtWidgets>

#include "app/gui/panels/code_pane.h"
#include "app/gui/panels/debug_parts.h"
#include "app/gui/panels/panels.h"

namespace tilescope::gui {
namespace {

constexpr int mostWarpsInRow = 4;

QString section(const QString& title, const QString& rows) {
    return rows.isEmpty() ? rows
                          : paragraph("<b>" + title + "</b>") +
                                "<table cellspacing='0' cellpadding='1' style='margin-bottom:8px'>" + rows + "</table>";
}

QString row(const QString& name, const QString& text) {
    return "<tr><td style='padding-right:10px; white-space:nowrap'>" + name + "</td><td>" + text + "</td></tr>";
}

QString describeBarriers(const BlockState& state) {
    QString rows;
    for (const BarrierState& barrier : state.barriers) {
        rows += row(html(barrier.name),
                    qformat("phase {}: {} of {} arrivals", barrier.phase, barrier.arrivals, barrier.expectedArrivals) +
                        (barrier.bytes + barrier.expectedBytes > 0
                             ? qformat(", {} of {} bytes", barrier.bytes, barrier.expectedBytes)
                             : ""));
    }
    return section("Barriers", rows);
}

/// The selected thread's lane is lit.
QString describeScalars(const BlockState& state, int warp, std::optional<std::int64_t> thread) {
    QString rows;
    for (const ScalarState& scalar : state.scalars) {
        QStringList lanes;
        for (const std::string& value : scalar.lanes) {
            const bool lit = scalar.lanes.size() > 1 && thread == (warp * warpSize) + lanes.size();
            const QString text = value.empty() ? colored("–", theme().faint) : html(value);
            lanes += lit ? "<b><u>" + text + "</u></b>" : text;
        }
        rows += row(html(scalar.name), lanes.join(" &nbsp;"));
    }
    return section(qformat("Scalars of warp {}, by lane where they differ", warp), rows);
}

class DebugPanel : public Panel {
public:
    DebugPanel(Workspace& workspace, Debugging& debugging) : Panel(workspace), m_debugging(debugging) {
        m_status->setObjectName("stop");
        m_state->setObjectName("state");
        m_block->setObjectName("block");
        m_tabs->setObjectName("debug tabs");
        m_block->setFixedWidth(90);
        m_block->setToolTip("Start again in this block: x, y, z");
        m_cancel = makeButton("Cancel", "Stop searching", [this] { m_debugging.cancel(); });
        QWidget* commands =
            makeRow({command("Step", "F10", DebugCommand::Step, "To this warp's next statement"),
                     command("Step back", "Shift+F10", DebugCommand::StepBack, "To its previous one"),
                     command("Continue", "F8", DebugCommand::Continue, "To the next breakpoint, fault or deadlock"),
                     command("Continue back", "Shift+F8", DebugCommand::ContinueBack, "To the previous breakpoint"),
                     command("Run to NaN", "Ctrl+F8", DebugCommand::RunToNonFinite,
                             "To where a NaN or infinity is next written"),
                     makeButton("Restart", "Back to the block's first statement", [this] { restart(); }), m_cancel,
                     nullptr, m_launches, makeLabel("Block", true), m_block});
        m_tabs->setDocumentMode(true);
        m_tabs->addTab(makeBuffersTab(debugging, m_selection), "Buffers");
        const int historyTab = m_tabs->addTab(makeHistoryTab(debugging, m_selection), "History");
        m_tabs->addTab(makeBreakpointsTab(debugging), "Breakpoints");
        QSplitter* parts =
            makeSplitter(Qt::Vertical, {{makeSplitter(Qt::Horizontal, {{m_code, 11}, {m_state, 9}}), 1}, {m_tabs, 1}});
        makeColumn({commands, m_status, parts}, parts, this);
        setFocusProxy(m_code);

        connect(&m_debugging, &Debugging::changed, this, &DebugPanel::showStop);
        connect(&m_debugging, &Debugging::breaksChanged, this, &DebugPanel::showBreaks);
        connect(&m_debugging, &Debugging::historyChanged, this, [this, historyTab] {
            if (!m_debugging.history().empty()) {
                m_tabs->setCurrentIndex(historyTab);
            }
        });
        connect(m_block, &QLineEdit::returnPressed, this, &DebugPanel::restart);
        connect(m_launches, &QComboBox::activated, this, &DebugPanel::restart);
        connect(&m_code->view(), &CodeView::picked, this,
                [this](const Listing* listing, int line, const std::string& word) {
                    select(focusOn(*build(), *listing, line, word));
                });
        connect(&m_code->view(), &CodeView::gutterClicked, this,
                [this](const Listing* listing, int line) { m_debugging.toggleBreak(listing->origins[line]); });
    }

private:
    QToolButton* command(const QString& text, const QString& keys, DebugCommand what, const QString& tip) {
        const auto run = [this, what] {
            emit m_workspace.viewWanted("debug");
            m_debugging.run(what);
        };
        new QShortcut(QKeySequence(keys), this, this, run);
        return makeButton(text, tip + " (" + keys + ")", run);
    }

    void restart() {
        const std::optional<Breakpoint> parsed = parseCondition("block=" + m_block->text());
        if (parsed && parsed->block) {
            m_debugging.goTo(
                {.kernel = static_cast<std::size_t>(std::max(0, m_launches->currentIndex())), .block = *parsed->block});
        } else {
            showStop();
        }
    }

    void showBuild() override { listLaunches(*m_launches); }

    void showSnapshot() override {
        m_code->view().setCode({.after = build() ? build()->steps[m_selection.snapshot()].after : nullptr}, true);
        showBreaks();
        showStop();
    }

    void showBreaks() {
        std::set<std::uint32_t> statements;
        std::set<int> lines;
        for (const Debugging::Break& stop : m_debugging.breaks()) {
            if (stop.place.id != 0) {
                statements.insert(m_debugging.statementFor(stop));
            } else {
                lines.insert(stop.place.span.line);
            }
        }
        m_code->view().setBreakpoints([statements, lines](const Listing& listing, int line) {
            const Origin& origin = listing.origins[line];
            const bool startsRun = line == 0 || listing.origins[line - 1].span.line != origin.span.line;
            return origin.id != 0 &&
                   (statements.contains(origin.id) || (lines.contains(origin.span.line) && startsRun));
        });
    }

    void showFocus(bool reveal) override {
        lightSelection(m_code->view(), m_selection, reveal);
        showState();
    }

    void showStop() {
        const DebugPosition& position = m_debugging.position();
        const auto& stop = m_debugging.stop();
        m_cancel->setVisible(m_debugging.isRunning());
        if (!m_debugging.isRunning()) {
            m_block->setText(qformat("{}, {}, {}", position.block[0], position.block[1], position.block[2]));
            m_launches->setCurrentIndex(static_cast<int>(position.kernel));
        }
        const std::string pass = build() ? build()->snapshots()[m_selection.snapshot()].pass : "source";
        const QString snapshot = m_selection.snapshot() == 0 ? "the source" : "the result of " + html(pass);
        QString text = "Steps through " + snapshot +
                       " on the simulator. Press <b>Step</b>, or set a breakpoint and <b>Continue</b>.";
        if (stop) {
            constexpr std::array reasons{"Stopped", "Breakpoint", "NaN or infinity", "Failure", ""};
            const bool bad = stop->reason == StopReason::NonFinite || stop->reason == StopReason::Failure;
            text = "<b>" +
                   colored(reasons[static_cast<std::size_t>(stop->reason)], bad ? theme().error : theme().text) +
                   "</b>" + qformat(" &nbsp;Warp {} is at ", position.warp) + linkTo(*m_status, stop->origin) + " in " +
                   snapshot + (stop->message.empty() || stop->failure ? "." : ": " + html(stop->message));
        }
        const QString remark = m_debugging.isRunning() ? "Running…" : html(m_debugging.remark());
        text += " &nbsp;" + colored(remark, m_debugging.isRunning() ? theme().faint : theme().warning);
        m_status->setContent(paragraph(text) + (stop && stop->failure ? describe(*m_status, *stop->failure) : ""));
        showState();
    }

    void showState() {
        const auto& stop = m_debugging.stop();
        const int scrolled = m_state->verticalScrollBar()->value();
        m_state->setContent(
            stop ? describeWarps(*stop) + describeScalars(stop->state, stop->position.warp, focus().thread) +
                       describeBarriers(stop->state)
                 : colored("At a stop, every warp's position, the scalars and the barriers appear here.",
                           theme().faint));
        m_state->verticalScrollBar()->setValue(scrolled);
    }

    /// Neighbours that stand alike share a row, which leaves room for the scalars and the barriers.
    QString describeWarps(const DebugStop& stop) {
        const std::vector<WarpState>& warps = stop.state.warps;
        const auto standAlike = [](const WarpState& a, const WarpState& b) {
            return a.origin.id == b.origin.id && a.status == b.status && a.activeLanes == b.activeLanes;
        };
        QString rows;
        QStringList numbers;
        for (int warp = 0; warp < std::ssize(warps); ++warp) {
            const WarpState& state = warps[warp];
            numbers += linkToWarp(stop.position, warp);
            if (warp + 1 < std::ssize(warps) && numbers.size() < mostWarpsInRow && standAlike(state, warps[warp + 1])) {
                continue;
            }
            const bool partial = state.activeLanes != 0 && state.activeLanes != ~0U;
            const QString status = html(state.status) + (partial ? qformat(", lanes {:#010x}", state.activeLanes) : "");
            rows += row((numbers.size() == 1 ? "warp " : "warps ") + numbers.join(", "),
                        linkTo(*m_state, state.origin) + " " + colored(status, theme().faint));
            numbers.clear();
        }
        return section("Warps", rows);
    }

    QString linkToWarp(DebugPosition position, int warp) {
        if (std::exchange(position.warp, warp) == warp) {
            return qformat("<b>{}</b>", warp);
        }
        return m_state->link(QString::number(warp), [this, position] { m_debugging.goTo(position); });
    }

    Debugging& m_debugging;
    QToolButton* m_cancel = nullptr;
    QComboBox* m_launches = new QComboBox;
    QLineEdit* m_block = new QLineEdit;
    Prose* m_status = new Prose(130);
    CodePane* m_code = new CodePane("debugged", Syntax::Python);
    Prose* m_state = new Prose;
    QTabWidget* m_tabs = new QTabWidget;
};

}  // namespace

Panel* makeDebugPanel(Workspace& workspace, Debugging& debugging) {
    return new DebugPanel(workspace, debugging);
}

}  // namespace tilescope::gui
