// The planned, modelled and measured timelines of the build, with the bottleneck and the totals of a range.

#include <QtWidgets>

#include "app/gui/timeline/panels.h"
#include "app/gui/timeline/plot.h"
#include "app/gui/timeline/timeline_view.h"
#include "app/session/timeline/chrome_trace.h"
#include "app/session/timeline/clocks.h"
#include "app/session/timeline/planned.h"
#include "app/session/timeline/profile.h"
#include "core/system/files.h"

namespace tilescope::gui {
namespace {

const std::string modelTag = "model timeline";
const std::string measureTag = "measure timeline";
constexpr std::size_t mostTotals = 300;
constexpr double leastShare = 0.005;  // of the range, for a row of totals

enum Page : std::uint8_t { OneBlock, Schedule, AllBlocks };

struct Modelled {
    std::shared_ptr<const profile::Modelling> modelling;  // null for a capture that has none
    std::vector<TimelineRef> plans;
    TimelineRef block;
    std::vector<Diagnostic> diagnostics;
};

struct Measured {
    std::shared_ptr<const profile::Measurement> measurement;
    TimelineRef block;
    TimelineRef grid;
    std::vector<Diagnostic> diagnostics;
};

Modelled modelledOf(const Compiled& compiled, const std::shared_ptr<const profile::Modelling>& modelling) {
    Modelled modelled{modelling};
    for (profile::Timeline& plan : profile::plannedTimelines(compiled.lowering)) {
        modelled.plans.push_back(std::make_shared<const profile::Timeline>(std::move(plan)));
    }
    if (modelling) {
        modelled.diagnostics = modelling->diagnostics;
        modelled.block = modelling->timeline ? TimelineRef(modelling, &*modelling->timeline) : nullptr;
    }
    return modelled;
}

Measured measuredOf(const std::shared_ptr<const profile::Measurement>& measurement) {
    Measured measured{.measurement = measurement, .diagnostics = measurement->diagnostics};
    if (measurement->timelines) {
        measured.block = {measurement, &measurement->timelines->block};
        measured.grid = {measurement, &measurement->timelines->grid};
    }
    return measured;
}

/// Turning record-clocks on or off changes no timeline.
bool differOnlyInClocks(const BuildRef& a, const BuildRef& b) {
    if (!a || !b || profile::recordsClocks(a->compiled) == profile::recordsClocks(b->compiled)) {
        return a == b;
    }
    const std::size_t last = std::min(a->steps.size(), b->steps.size()) - 1;
    return printModule(a->snapshots()[last].module) == printModule(b->snapshots()[last].module);
}

LogPlot::Content rooflinePlot(const profile::Roofline& roofline) {
    const double ridge = roofline.ridgeFlopsPerByte();
    const double peak = roofline.peaks.teraflopsPerSecond;
    const double left = std::min(ridge, roofline.flopsPerByte()) / 8;
    return {"FLOP a byte",
            "TFLOP/s",
            {{left, peak * left / ridge}, {ridge, peak}, {std::max(ridge, roofline.flopsPerByte()) * 4, peak}},
            {{roofline.flopsPerByte(), roofline.timing.teraflopsPerSecond()}},
            0};
}

class TimelinePanel : public Panel {
public:
    explicit TimelinePanel(Workspace& workspace) : Panel(workspace) {
        for (const char* title : {"One block", "Schedule", "All blocks"}) {
            m_pages->addTab(title);
        }
        m_pages->setDrawBase(false);
        m_pages->setObjectName("timelinePages");
        m_view->setObjectName("timeline");
        m_summary->setObjectName("bottleneck");
        m_measure->setObjectName("measure");
        QToolButton* save = makeButton("Export…", "Save a trace that Perfetto opens", [this] { exportTrace(); });
        QSplitter* parts = makeSplitter(
            Qt::Vertical, {{m_view, 3}, {makeSplitter(Qt::Horizontal, {{m_totals, 3}, {m_roofline, 1}}), 2}});
        makeColumn({makeRow({m_pages, m_launches, nullptr, m_measure, save}), m_summary, parts}, parts, this);
        setFocusProxy(m_view);

        m_view->onPicked = [this](const Origin& origin) { pick(origin); };
        m_view->onRangeSelected = [this] { showTotals(); };
        onRowPicked(m_totals, [this](int row) { pick(m_totalOrigins.at(row)); });
        connect(m_pages, &QTabBar::currentChanged, this, [this] { showResults(); });
        connect(m_launches, &QComboBox::activated, this, &TimelinePanel::refresh);
    }

private:
    profile::ProfileOptions options() const {
        return {m_workspace.request().settings, static_cast<std::size_t>(std::max(m_launches->currentIndex(), 0))};
    }

    void showBuild() override {
        listLaunches(*m_launches);
        const bool sameLaunch = std::exchange(m_shownLaunch, options().launch) == options().launch;
        if (!differOnlyInClocks(std::exchange(m_shownBuild, build()), build()) || !sameLaunch) {
            m_workspace.jobs().cancel(measureTag);
            m_modelled = {};
            const auto measurement = partFor(m_workspace.results().measurements, options().launch);
            m_measured = measurement ? measuredOf(measurement) : Measured{};
            build() ? model(!m_workspace.showsCapture()) : m_workspace.jobs().cancel(modelTag);
        }
        showResults();
    }

    void model(bool maySimulate) {
        m_workspace.jobs().restart(
            modelTag,
            [build = build(), request = m_workspace.request(), options = options(), maySimulate,
             known = partFor(m_workspace.results().modellings, options().launch)](const JobContext& job) {
                const Compiled& compiled = build->compiled;
                if (known || !maySimulate) {
                    return modelledOf(compiled, known);
                }
                const Evidence evidence =
                    profile::needsRealInputs(compiled.source())
                        ? gatherEvidence(request, compiled.source(), {.onOutput = [](std::string_view) {}}, {job.stop})
                        : Evidence{};
                return modelledOf(compiled, shared(profile::modelKernel(compiled, evidence, options, {job.stop})));
            },
            [this](Modelled modelled) {
                m_modelled = std::move(modelled);
                showResults();
            },
            [this](const Diagnostic& error) {
                m_modelled.diagnostics = {error};
                showResults();
            });
    }

    void toggleMeasuring() {
        m_measured = {};
        if (m_workspace.jobs().isRunning(measureTag)) {
            m_workspace.jobs().cancel(measureTag);
            return showResults();
        }
        m_workspace.jobs().restart(
            measureTag,
            [&workspace = m_workspace, build = build(), request = m_workspace.request(),
             options = options()](const JobContext& job) {
                const Compiled& compiled = build->compiled;
                chooseDevice(Device::Gpu, compiled.source().arch);
                const Evidence evidence =
                    gatherEvidence(request, compiled.source(), workspace.eventsFor(job), {job.stop});
                return measuredOf(shared(profile::measureKernel(compiled, evidence, options, {job.stop})));
            },
            [this](Measured measured) {
                m_measured = std::move(measured);
                showResults();
            },
            [this](const Diagnostic& error) {
                m_measured.diagnostics = {error};
                showResults();
            });
        showResults();
    }

    std::vector<TimelineRef> timelinesOf(int page) const {
        std::vector<TimelineRef> timelines = page == Schedule    ? m_modelled.plans
                                             : page == AllBlocks ? std::vector{m_measured.grid}
                                                                 : std::vector{m_measured.block, m_modelled.block};
        std::erase(timelines, nullptr);
        return timelines;
    }

    QString placeholderOf(int page) const {
        if (page == AllBlocks) {
            return "Measure the kernel on a GPU to see its blocks across the SMs.";
        }
        if (m_workspace.jobs().isRunning(modelTag)) {
            return "Simulating one block…";
        }
        return page == Schedule && build() ? "No loop of this kernel has staged loads." : "";
    }

    /// For a capture. Out of sight, the panel may still have those of an earlier build.
    void keepResults() {
        if (m_shownBuild == build() && !m_workspace.editedCuda()) {
            m_workspace.results().update({.modellings = {{m_shownLaunch, m_modelled.modelling}},
                                          .measurements = {{m_shownLaunch, m_measured.measurement}}});
        }
    }

    void showResults() {
        keepResults();
        const int page = m_pages->currentIndex();
        const bool measuring = m_workspace.jobs().isRunning(measureTag);
        m_measure->setText(measuring ? "Cancel" : "Measure on the GPU");
        m_measure->setEnabled(build() && build()->compiled.cuda);
        m_view->setPlaceholder(placeholderOf(page));
        m_view->setTimelines(timelinesOf(page));

        const auto* roofline =
            m_measured.measurement && m_measured.measurement->roofline ? &*m_measured.measurement->roofline : nullptr;
        m_roofline->setVisible(roofline != nullptr && roofline->timing.flops > 0);
        m_roofline->setContent(m_roofline->isHidden() ? LogPlot::Content{} : rooflinePlot(*roofline));
        showSummary(measuring ? "Measuring…" : "", roofline != nullptr ? roofline->describe() : "");
        showFocus(false);
    }

    void showSummary(const std::string& status, const std::string& roofline) {
        QString text;
        std::string notes = status;
        for (const TimelineRef& timeline : m_view->timelines()) {
            const QString sentence = html(timeline->summary);
            text += paragraph(colored(html(nameOf(timeline->basis)) + ": ", theme().faint) + "<b>" +
                              (timeline->deadlocked ? colored(sentence, theme().error) : sentence) + "</b>");
            for (const std::string& note : timeline->notes) {
                notes += " " + note;
            }
        }
        if (m_workspace.editedCuda()) {
            notes += " Timelines are of the emitted CUDA, without your edit.";
        }
        QString probes;
        if (m_measured.block) {
            notes += " " + m_measured.measurement->describeProbes() + " " + roofline + " ";
        }
        if (!m_workspace.showsCapture() && m_measured.block) {
            probes = m_summary->link("Show the probes", [this] {
                m_workspace.showClocks();
                emit m_workspace.viewWanted("passes");
            });
        } else if (m_workspace.showsCapture() && build() && !m_modelled.modelling &&
                   !m_workspace.jobs().isRunning(modelTag)) {
            notes += " The capture has no modelled timeline. ";
            probes = m_summary->link("Simulate one block here", [this] {
                model(true);
                showResults();
            });
        }
        text += notes.empty() ? QString() : paragraph(colored(html(notes), theme().faint) + probes);
        for (const auto* diagnostics : {&m_measured.diagnostics, &m_modelled.diagnostics}) {
            text += diagnostics->empty() ? QString() : describe(*m_summary, diagnostics->front());
        }
        m_summary->setContent(text);
    }

    void showTotals() {
        const TimelineView::Range range = m_view->selectedRange();
        m_totals->clear();
        m_totalOrigins.clear();
        for (const TimelineRef& timeline : m_view->timelines()) {
            m_totals->headerItem()->setText(1, "Within " + qs(timeline->describeLength(range.length())));
            for (const profile::LabelTotal& total : profile::totalsBetween(*timeline, range.begin, range.end)) {
                if (m_totalOrigins.size() == mostTotals) {
                    return;
                }
                if (total.length < leastShare * range.length()) {
                    continue;
                }
                const profile::SpanLabel& label = timeline->labels[total.label];
                const int line = label.origin.span.line;
                auto* row = new QTreeWidgetItem(
                    m_totals,
                    {qformat("{} ({})", timeline->lanes[total.lane].name, nameOf(timeline->basis)), qs(label.text),
                     line > 0 ? QString::number(line) : "", qformat("{:.1f}%", 100 * total.length / range.length()),
                     QString::number(total.count), qs(timeline->describeLength(total.length / total.count))});
                row->setData(1, Qt::DecorationRole, colorOf(label.kind));
                m_totalOrigins.push_back(label.origin);
            }
        }
    }

    void pick(const Origin& origin) { select({.span = origin.span, .statement = origin.id}); }

    void showFocus(bool /*reveal*/) override {
        m_view->light([this](const Origin& origin) { return m_selection.lights(origin); });
    }

    void exportTrace() {
        std::vector<profile::Timeline> timelines;
        for (const Page page : {OneBlock, AllBlocks, Schedule}) {
            for (const TimelineRef& timeline : timelinesOf(page)) {
                timelines.push_back(*timeline);
            }
        }
        askToWrite(this, "Export trace", "timeline.json", "Chrome trace (*.json)",
                   [&](const QString& path) { writeFile(path.toStdString(), profile::toChromeTrace(timelines)); });
    }

    QTabBar* m_pages = new QTabBar;
    QComboBox* m_launches = new QComboBox;
    QToolButton* m_measure =
        makeButton("", "Run the kernel with clock probes, and verify it", [this] { toggleMeasuring(); });
    Prose* m_summary = new Prose(130);
    TimelineView* m_view = new TimelineView;
    QTreeWidget* m_totals = makeTable("totals", {"Lane", "Span", "Line", "Share", "Count", "Mean"}, 5);
    LogPlot* m_roofline = new LogPlot;

    BuildRef m_shownBuild;
    std::size_t m_shownLaunch = 0;
    Modelled m_modelled;
    Measured m_measured;
    std::vector<Origin> m_totalOrigins;
};

}  // namespace

Panel* makeTimelinePanel(Workspace& workspace) {
    return new TimelinePanel(workspace);
}

}  // namespace tilescope::gui
