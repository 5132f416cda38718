// Tries ranges of a factory's arguments, and shows the chosen candidate against the current kernel.

#include <fmt/format.h>

#include <QtWidgets>

#include "app/gui/timeline/panels.h"
#include "app/gui/timeline/plot.h"
#include "app/gui/widgets/code_view.h"
#include "app/session/verify/sweep.h"

namespace tilescope::gui {
namespace {

const std::string sweepTag = "sweep";

class SweepPanel : public Panel {
public:
    explicit SweepPanel(Workspace& workspace) : Panel(workspace) {
        m_ranges->setObjectName("sweepRanges");
        m_status->setObjectName("sweepStatus");
        m_diff->setObjectName("sweepDiff");
        m_apply->setObjectName("sweepApply");
        m_outdated->setObjectName("sweepOutdated");
        m_outdated->setProperty("banner", true);
        m_diff->setPlaceholder("The chosen candidate is compared with the current kernel here.");
        QSplitter* parts =
            makeSplitter(Qt::Vertical, {{makeSplitter(Qt::Horizontal, {{m_table, 3}, {m_plot, 2}}), 1}, {m_diff, 1}});
        makeColumn({makeRow({m_ranges, m_start, m_apply}), makeRow({m_status}), m_outdated, parts}, parts, this);
        setFocusProxy(m_ranges);
        connect(m_ranges, &QLineEdit::returnPressed, this, [this] { toggle(); });
        connect(&m_workspace, &Workspace::kernelsChanged, this, &SweepPanel::refresh);
        connect(&m_workspace, &Workspace::opened, this, [this] {
            m_workspace.jobs().cancel(sweepTag);
            showSweep({}, "");
        });
        onRowPicked(m_table, [this](int row) { choose(row); });
        m_plot->onPicked = [this](int point) { choose(m_plotted.at(point)); };
    }

private:
    void showBuild() override {
        QStringList names;
        for (const Factory& factory : m_workspace.factories()) {
            for (const Factory::Parameter& parameter : factory.parameters) {
                names += qs(parameter.name);
            }
        }
        names.removeDuplicates();
        m_ranges->setPlaceholderText(names.empty() ? "This file has no kernel factory to sweep"
                                                   : "NAME=64,128 NAME=1..4, of: " + names.join(", "));
        showWhetherOutdated();
        choose(currentRow(*m_table));
    }

    void showWhetherOutdated() {
        const bool changed =
            m_sweptText != m_workspace.document().text() || m_sweptArch != m_workspace.request().settings.arch;
        m_outdated->setVisible(changed && !m_sweep.candidates.empty());
    }

    void toggle() {
        if (m_workspace.jobs().isRunning(sweepTag)) {
            m_workspace.jobs().cancel(sweepTag);
            return showSweep({}, "Cancelled.");
        }
        LoadRequest request = m_workspace.request();
        m_sweptText = m_workspace.document().text();
        m_sweptArch = request.settings.arch;
        request.text = m_sweptText.toStdString();
        m_workspace.jobs().restart(
            sweepTag,
            [this, request, factories = m_workspace.factories(),
             words = m_ranges->text().split(' ', Qt::SkipEmptyParts)](const JobContext& job) {
                std::vector<SweepRange> ranges;
                for (const QString& word : words) {
                    ranges.push_back(parseSweepRange(word.toStdString()));
                }
                return sweepKernel(request, factories, ranges, job.reportingTo([this](const Progress& progress) {
                    m_status->setText(qs(progress.stage) +
                                      (progress.fraction < 0 ? "" : qformat(": {:.0f}%", 100 * progress.fraction)));
                }));
            },
            [this](Sweep sweep) {
                const std::string summary = sweep.summary();
                showSweep(std::move(sweep), summary);
            },
            [this](const Diagnostic& error) { showSweep({}, error.message); });
        showSweep({}, "Starting");
    }

    void showSweep(Sweep sweep, const std::string& status) {
        m_sweep = std::move(sweep);
        m_status->setText(qs(status));
        m_start->setText(m_workspace.jobs().isRunning(sweepTag) ? "Cancel" : "Sweep");
        m_table->clear();
        m_plotted.clear();
        for (const Candidate& candidate : m_sweep.candidates) {
            const auto& timing = candidate.timing;
            if (timing) {
                m_plotted.push_back(m_table->topLevelItemCount());
            }
            auto* row = new QTreeWidgetItem(
                m_table,
                {qs(m_sweep.describe(candidate)), timing ? qformat("{:.1f}", timing->microseconds) : "",
                 timing && timing->flops > 0 ? qformat("{:.0f}", timing->teraflopsPerSecond()) : "",
                 candidate.registers > 0 ? QString::number(candidate.registers) : "",
                 candidate.registers > 0 ? qs(describeBytes(candidate.sharedBytes)) : "", qs(candidate.outcome())});
            row->setToolTip(5, Qt::convertFromPlainText(qs(candidate.outcome()), Qt::WhiteSpaceNormal));
            row->setForeground(5, candidate.verified ? theme().success : theme().warning);
        }
        m_plot->setVisible(!m_plotted.empty());
        showWhetherOutdated();
        choose(m_sweep.winner ? static_cast<int>(*m_sweep.winner) : -1);
    }

    void choose(int row) {
        setCurrentRow(*m_table, row);
        const auto* candidate = row < 0 ? nullptr : &m_sweep.candidates.at(row);
        const bool comparable = candidate != nullptr && candidate->compiled && build();
        const auto listed = [](const Compiled& kernel) {
            return std::make_shared<const Listing>(listModule(kernel.source()));
        };
        m_diff->setCode(comparable ? compare(listed(build()->compiled), listed(*candidate->compiled), Syntax::Python)
                                   : Code{});
        m_apply->setEnabled(comparable);

        LogPlot::Content plot{.xTitle = "KB of shared memory", .yTitle = "µs"};
        for (const int index : m_plotted) {
            plot.marked = index == row ? static_cast<int>(plot.points.size()) : plot.marked;
            const Candidate& timed = m_sweep.candidates[index];
            plot.points +=
                QPointF(std::max(static_cast<double>(timed.sharedBytes) / 1024, 1.0), timed.timing->microseconds);
        }
        m_plot->setContent(plot);
    }

    void apply() {
        m_workspace.setFactory(m_sweep.factory, m_sweep.argumentsOf(m_sweep.candidates.at(currentRow(*m_table))));
    }

    QLineEdit* m_ranges = new QLineEdit;
    QToolButton* m_start = makeButton("Sweep", "Compile, verify and time every combination", [this] { toggle(); });
    QToolButton* m_apply = makeButton("Open", "Make the chosen candidate the current kernel", [this] { apply(); });
    QLabel* m_status = makeLabel();
    QWidget* m_outdated = makeRow({makeLabel("The file or the target has changed since this sweep.")});
    QTreeWidget* m_table = makeTable("candidates", {"Arguments", "µs", "TFLOP/s", "Registers", "Shared", "Outcome"}, 5);
    LogPlot* m_plot = new LogPlot;
    CodeView* m_diff = new CodeView;

    Sweep m_sweep;
    QString m_sweptText;
    std::optional<Arch> m_sweptArch;
    std::vector<int> m_plotted;  // the candidate of each point
};

}  // namespace

Panel* makeSweepPanel(Workspace& workspace) {
    return new SweepPanel(workspace);
}

}  // namespace tilescope::gui
