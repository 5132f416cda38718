// The progress of a run, its verdict and findings, and a map of each output's errors.

#include <QtWidgets>

#include "app/gui/model/debugging.h"
#include "app/gui/model/runs.h"
#include "app/gui/panels/panels.h"
#include "app/gui/widgets/grid_view.h"
#include "app/session/analysis/error_map.h"
#include "app/session/analysis/tile_maps.h"

namespace tilescope::gui {
namespace {

constexpr auto introduction =
    "<p><b>Verify</b> runs the kernel and compares every element that it writes with the simulated source, and with "
    "the file's own reference if it has one.</p><p><b>Check</b> simulates it with all checkers on: races, accesses out "
    "of bounds, uninitialised values and deadlocks.</p>";

QString factRow(const QString& name, const QString& value) {
    return "<tr><td style='padding-right:14px; white-space:nowrap'>" + colored(name, theme().faint) + "</td><td>" +
           value + "</td></tr>";
}

QString describeTiming(const Timing& timing) {
    const std::string flops = timing.flops > 0 ? fmt::format("{:.1f} TFLOP/s, ", timing.teraflopsPerSecond()) : "";
    return qformat("<b>{:.1f} µs</b>, {}{:.0f} GB/s ", timing.microseconds, flops, timing.gigabytesPerSecond()) +
           colored(html(timing.method), theme().faint);
}

QString describeTolerance(const Tolerance& tolerance) {
    if (tolerance.relative + tolerance.ofTypical + tolerance.absolute == 0) {
        return qformat("Must be exact: {}.", tolerance.reason);
    }
    return qformat("Tolerance: {:.2g} of the value plus {:.2g} of its neighbours' size{}; {}.", tolerance.relative,
                   tolerance.ofTypical, tolerance.absolute > 0 ? fmt::format(" plus {:.2g}", tolerance.absolute) : "",
                   tolerance.reason);
}

QString factsOf(const Verdict& verdict) {
    QString rows = factRow("Device", html(fmt::format("{}, for {}, in {:.1f} s", verdict.deviceName,
                                                      targetOf(verdict.arch).name, verdict.seconds)));
    if (verdict.compared > 0) {
        rows += factRow("Largest error",
                        qformat("{:.3g}; {} of {} elements are wrong{}", verdict.largestError, verdict.mismatches,
                                verdict.compared, verdict.ties > 0 ? fmt::format(", {} tied", verdict.ties) : ""));
    }
    if (const auto& timing = verdict.timing) {
        rows += factRow("Time", describeTiming(*timing));
    }
    if (verdict.repeatable) {
        rows += factRow("Repeated runs", *verdict.repeatable ? "give the same bits" : "give different results");
    }
    rows += factRow(
        "The file's own check",
        html(nameOf(verdict.ownCheck)) + (verdict.ownCheckDetail.empty() ? "" : ": " + html(verdict.ownCheckDetail)));
    return "<table cellspacing='0' cellpadding='1' style='margin-bottom:4px'>" + rows + "</table>";
}

class VerifyPanel : public Panel {
public:
    VerifyPanel(Workspace& workspace, Runs& runs, Debugging& debugging)
        : Panel(workspace), m_runs(runs), m_debugging(debugging) {
        m_verdict->setObjectName("verdict");
        m_errors->setObjectName("errors");
        m_readout->setObjectName("element");
        m_progress->setObjectName("progress");
        m_errors->setStart(GridView::Start::Whole);
        m_outputs->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
        m_progress->setTextVisible(false);
        m_progress->setFixedSize(220, 10);

        auto* references = new QLineEdit;
        references->setObjectName("references");
        references->setPlaceholderText("optional: FILE:FUNCTION, or NAME=FILE.npy");
        m_progressRow = makeRow(
            {m_stage, m_progress, makeButton("Cancel", "Stop the run (Shift+F5)", [this] { m_runs.cancel(); })});
        m_progressRow->setProperty("banner", true);
        m_history = makeButton("History", "Walk back from this element to the inputs that it was made from",
                               [this] { traceElement(); });
        QSplitter* sides = makeSplitter(Qt::Horizontal, {{m_errors, 3}, {m_worst, 2}});
        m_results = makeColumn(
            {makeRow({m_outputs}), makeRow({m_tolerance}), sides, m_legend, makeRow({m_readout, m_history})}, sides);
        m_filler->setAutoFillBackground(true);
        m_filler->setBackgroundRole(QPalette::Base);
        m_lower->addWidget(m_filler);
        m_lower->addWidget(m_results);
        makeColumn({makeRow({makeLabel("Also compare with", true), references}), m_progressRow, m_verdict, m_lower},
                   m_lower, this);
        setFocusProxy(m_errors);

        connect(references, &QLineEdit::textChanged, &m_runs, &Runs::setReferences);
        connect(&m_runs, &Runs::changed, this, &VerifyPanel::refresh);
        connect(&m_runs, &Runs::progressed, this, &VerifyPanel::showProgress);
        connect(&m_workspace, &Workspace::problemsChanged, this, [this] {
            if (m_showsStale != m_workspace.isStale()) {
                refresh();
            }
        });
        connect(m_outputs, &QComboBox::activated, this, &VerifyPanel::showOutput);
        connect(m_errors, &GridView::picked, this, [this](Cell cell) { pick(indexOf(m_shown->actual.shape, cell)); });
        onRowPicked(m_worst, [this](int row) { pick(m_shown->actual.indexOf(m_shown->worst[row].position)); });
    }

private:
    void showProgress() {
        const Progress& progress = m_runs.progress();
        m_progressRow->setVisible(m_runs.isRunning());
        m_stage->setText(qs(progress.stage) + "…");
        m_progress->setRange(0, progress.fraction < 0 ? 0 : 1000);
        m_progress->setValue(static_cast<int>(progress.fraction * 1000));
    }

    void showBuild() override {
        const Runs::Outcome& outcome = m_runs.outcome();
        showProgress();
        m_showsStale = m_workspace.isStale();
        QString text = outcome.verdict ? describeVerdict(*outcome.verdict) : "";
        if (const auto& check = outcome.check) {
            text += headlineUnlessStale(check->findings.empty(), check->summary);
            text += m_workspace.editedCuda()
                        ? paragraph("The checkers run snapshots, and so do not see the edited CUDA.")
                        : "";
        }
        if (m_showsStale && !text.isEmpty()) {
            text.prepend(paragraph(
                colored("▲ The file has an error now. This is about the last version that loaded.", theme().warning)));
        }
        text += describeStored(outcome);
        if (outcome.cancelled) {
            text += headline(std::nullopt, "Cancelled.");
        }
        for (const Diagnostic& diagnostic : outcome.diagnostics) {
            text += describe(*m_verdict, diagnostic);
        }
        text += outcome.verdict ? nextSteps(*outcome.verdict) : "";
        m_verdict->setContent(text.isEmpty() && !m_runs.isRunning() ? introduction : text);

        m_outputs->clear();
        for (const Runs::Output& output : outcome.outputs) {
            m_outputs->addItem(qs(output.title));
        }
        const auto wrong = std::ranges::find_if(outcome.outputs,
                                                [](const Runs::Output& one) { return one.comparison->mismatches > 0; });
        m_outputs->setCurrentIndex(wrong == outcome.outputs.end() ? 0
                                                                  : static_cast<int>(wrong - outcome.outputs.begin()));
        showOutput();
    }

    QString headlineUnlessStale(bool good, std::string_view sentence) const {
        return headline(m_showsStale ? std::nullopt : std::optional(good), sentence);
    }

    /// What only a capture brings.
    QString describeStored(const Runs::Outcome& outcome) const {
        QString text;
        if (const auto& benchmark = m_workspace.results().benchmark; benchmark && benchmark->timing) {
            text += "<p>Timed on " + html(benchmark->deviceName) + ": " + describeTiming(*benchmark->timing) + "</p>";
        }
        QStringList stored;
        if (outcome.verdict && outcome.verdictIsStored) {
            stored += "the verdict";
        }
        if (outcome.check && outcome.checkIsStored) {
            stored += "the check";
        }
        QString note = stored.isEmpty() ? "" : "From the capture: " + stored.join(" and ") + ".";
        for (const std::string& name : outcome.unmapped) {
            note += " The elements of " + html(name) + " were too many to keep.";
        }
        return note.isEmpty() ? text : text + paragraph(colored(note, theme().faint));
    }

    QString describeVerdict(const Verdict& verdict) const {
        QString text = headlineUnlessStale(verdict.passed, verdict.summary) + factsOf(verdict);
        for (const std::string& note : verdict.notes) {
            text += paragraph(html(note));
        }
        return text;
    }

    QString nextSteps(const Verdict& verdict) {
        QString text;
        if (const int snapshot = build()->snapshotNamed(verdict.firstWrongPass); snapshot >= 0) {
            text +=
                paragraph(m_verdict->link("Show what " + html(verdict.firstWrongPass) + " changed", [this, snapshot] {
                    m_selection.setSnapshot(snapshot);
                    emit m_workspace.viewWanted("passes");
                }));
        }
        if (std::ranges::count(verdict.diagnostics, "deadlock", &Diagnostic::kind) > 0) {
            text += paragraph(m_verdict->link("Run to the deadlock in the debugger", [this] {
                debugFaultySnapshot();
                m_debugging.run(DebugCommand::Continue);
            }));
        }
        if (!verdict.passed && !m_runs.outcome().check && m_runs.canStart()) {
            text += paragraph(m_verdict->link(
                verdict.offerCheck ? "<b>Find the cause on the simulator</b>" : "Look for races and bad accesses",
                [this] { m_runs.check(); }));
        }
        return text;
    }

    void showOutput() {
        const auto& outputs = m_runs.outcome().outputs;
        const Runs::Output* output = outputs.empty() ? nullptr : &outputs[m_outputs->currentIndex()];
        m_lower->setCurrentWidget(output ? m_results : m_filler);
        m_shown = output ? output->comparison : nullptr;
        m_errors->setGrid(output ? output->errors : Grid{});
        if (!output) {
            return;
        }
        m_legend->setEntries(output->errors.legend);
        m_tolerance->setText(describeTolerance(m_shown->tolerance));
        m_worst->clear();
        m_worst->setVisible(!m_shown->worst.empty());
        for (const Element& element : m_shown->worst) {
            const bool unwritten = element.state == ElementState::NeverWritten;
            new QTreeWidgetItem(m_worst, {qformat("[{}]", indexText(m_shown->actual.indexOf(element.position))),
                                          unwritten ? qs(nameOf(element.state)) : qformat("{:.5g}", element.actual),
                                          qformat("{:.5g}", element.expected)});
        }
        showFocus(false);
    }

    void showFocus(bool /*reveal*/) override {
        const auto& element = focus().element;
        const bool picked = m_shown && focus().picksElementOf(m_shown->name, m_shown->actual.shape);
        m_history->setEnabled(picked);
        if (!picked) {
            m_errors->mark({});
            m_readout->setText(
                "Click an element for its values. Zoomed in, each shows its value above the expected one.");
            return;
        }
        const Cell cell = cellOf(m_shown->actual.shape, *element);
        m_errors->mark({cell});
        m_readout->setText(qs(m_errors->grid().describe(cell)));
    }

    void pick(const Shape& index) { select({.buffer = m_shown->name, .element = index}); }

    /// Goes on to a snapshot that has the mistake, if a pass is to blame.
    void debugFaultySnapshot() {
        m_selection.setSnapshot(
            std::max(m_selection.snapshot(), build()->snapshotNamed(m_runs.outcome().verdict->firstWrongPass)));
        emit m_workspace.viewWanted("debug");
    }

    void traceElement() {
        debugFaultySnapshot();
        m_debugging.traceSelection();
    }

    Runs& m_runs;
    Debugging& m_debugging;
    QToolButton* m_history = nullptr;
    QLabel* m_stage = makeLabel();
    QProgressBar* m_progress = new QProgressBar;
    QWidget* m_progressRow = nullptr;
    Prose* m_verdict = new Prose(330);
    QStackedWidget* m_lower = new QStackedWidget;
    QWidget* m_filler = new QWidget;
    QWidget* m_results = nullptr;
    QComboBox* m_outputs = new QComboBox;
    QLabel* m_tolerance = makeLabel({}, true);
    GridView* m_errors = new GridView;
    QTreeWidget* m_worst = makeTable("worst", {"Worst elements", "Got", "Expected"});
    Legend* m_legend = new Legend;
    QLabel* m_readout = makeLabel();
    std::shared_ptr<const Comparison> m_shown;
    bool m_showsStale = false;
};

}  // namespace

Panel* makeVerifyPanel(Workspace& workspace, Runs& runs, Debugging& debugging) {
    return new VerifyPanel(workspace, runs, debugging);
}

}  // namespace tilescope::gui
