// Both compilers' standings and times, their CUDA side by side, and a map of each wrong output.

#include <QtWidgets>

#include "app/gui/model/comparing.h"
#include "app/gui/panels/code_pane.h"
#include "app/gui/panels/panels.h"
#include "app/gui/widgets/grid_view.h"

namespace tilescope::gui {
namespace {

constexpr auto introduction =
    "<p><b>Compare</b> has the TileLang that your Python has installed compile this kernel too. Both kernels run on "
    "the same inputs, and each result is held against the simulated source.</p><p>With no GPU you still get both CUDA "
    "files, and TileLang's passes to step through.</p>";

QString cell(const QString& content) {
    return "<td style='padding-right:18px'>" + content + "</td>";
}

QString rowOf(const Opinion& side) {
    const QColor color = side.standing == Standing::Agrees   ? theme().success
                         : side.standing == Standing::NotRun ? theme().faint
                                                             : theme().error;
    QString row = cell("<b>" + html(side.compiler) + "</b>") +
                  cell(colored(html(nameOf(side.standing)).replace('-', ' '), color));
    if (const auto& verdict = side.verdict) {
        row += cell(
            html(fmt::format("{} of {} elements wrong{}, on {}", verdict->mismatches, verdict->compared,
                             verdict->ties > 0 ? fmt::format(", {} tied", verdict->ties) : "", verdict->deviceName)));
        if (const auto& timing = verdict->timing) {
            row += cell(qformat("<b>{:.1f} µs</b>", timing->microseconds) +
                        (timing->flops > 0 ? qformat(", {:.1f} TFLOP/s", timing->teraflopsPerSecond())
                                           : qformat(", {:.0f} GB/s", timing->gigabytesPerSecond())));
        }
    }
    return "<tr>" + row + "</tr>";
}

/// From the first kernel on, since both files begin with helpers.
void showKernel(CodeView& view, const Code& cuda) {
    view.setCode(cuda);
    if (cuda.after) {
        view.scrollToTop(std::max(view.rows().find("__launch_bounds__", -1, 1), 0));
    }
}

class ComparePanel : public Panel {
public:
    ComparePanel(Workspace& workspace, Comparing& comparing) : Panel(workspace), m_comparing(comparing) {
        m_opinion->setObjectName("opinion");
        m_shown->setObjectName("compared");
        m_errors->setObjectName("compared errors");
        m_errors->setStart(GridView::Start::Whole);
        m_ours->view().setPlaceholder("Tilescope made no CUDA.");
        m_theirs->view().setPlaceholder("TileLang made no CUDA.");
        m_progressRow =
            makeRow({m_stage, makeButton("Cancel", "Stop comparing (Shift+F5)", [this] { m_comparing.cancel(); })});
        m_progressRow->setProperty("banner", true);
        m_cuda = makeSplitter(Qt::Horizontal, {{titled("Tilescope", m_ours), 1}, {titled("TileLang", m_theirs), 1}});
        m_map = makeColumn({m_errors, m_legend, makeRow({m_readout})}, m_errors);
        m_filler->setAutoFillBackground(true);
        m_filler->setBackgroundRole(QPalette::Base);
        for (QWidget* page : {m_filler, m_cuda, m_map}) {
            m_lower->addWidget(page);
        }
        m_shownRow = makeRow({makeLabel("Show", true), m_shown, nullptr});
        makeColumn({m_progressRow, m_opinion, m_shownRow, m_lower}, m_lower, this);

        connect(&m_comparing, &Comparing::changed, this, &ComparePanel::refresh);
        connect(&m_comparing, &Comparing::progressed, this, &ComparePanel::showProgress);
        connect(m_shown, &QComboBox::activated, this, &ComparePanel::showChosen);
        connect(m_errors, &GridView::picked, this, [this](Cell picked) {
            m_errors->mark({picked});
            m_readout->setText(qs(m_errors->grid().describe(picked)));
        });
    }

private:
    static QWidget* titled(const QString& title, CodePane* pane) {
        return makeColumn(
            {makeRow({makeLabel(title, true), makeButton("Find", "Ctrl+F", [pane] { pane->openFindBar(); })}), pane},
            pane);
    }

    void showProgress() {
        m_progressRow->setVisible(m_comparing.isRunning());
        m_stage->setText(qs(m_comparing.stage()) + "…");
    }

    void showBuild() override {
        const Comparing::Outcome& outcome = m_comparing.outcome();
        showProgress();
        m_opinion->setContent(outcome.opinion ? describeOpinion(*outcome.opinion)
                              : outcome.error
                                  ? headline(false, "Nothing was compared.") + paragraph(html(outcome.error->message))
                              : outcome.cancelled ? headline(std::nullopt, "Cancelled.")
                                                  : introduction);
        showKernel(m_ours->view(), outcome.ourCuda);
        showKernel(m_theirs->view(), outcome.theirCuda);
        m_shown->clear();
        for (const Runs::Output& output : outcome.outputs) {
            m_shown->addItem(qs("the errors in " + output.title));
        }
        m_shown->addItem("both CUDA files");
        m_shownRow->setVisible(!outcome.outputs.empty());
        showChosen();
    }

    void showChosen() {
        const Comparing::Outcome& outcome = m_comparing.outcome();
        const bool isMap = m_shown->currentIndex() < std::ssize(outcome.outputs);
        m_lower->setCurrentWidget(isMap ? m_map : outcome.opinion ? m_cuda : m_filler);
        m_errors->setGrid(isMap ? outcome.outputs[m_shown->currentIndex()].errors : Grid{});
        m_errors->mark({});
        m_legend->setEntries(m_errors->grid().legend);
        m_readout->setText("Click an element for its values.");
    }

    QString describeOpinion(const SecondOpinion& opinion) {
        const bool ran = opinion.tilescope.verdict || opinion.tilelang.verdict;
        QString text =
            headline(opinion.isWell() && !ran ? std::nullopt : std::optional(opinion.isWell()), opinion.summary) +
            "<table cellspacing='0' cellpadding='1'>" + rowOf(opinion.tilescope) + rowOf(opinion.tilelang) + "</table>";
        if (const ForeignStepsRef& steps = m_comparing.outcome().steps) {
            const int last = static_cast<int>(steps->steps.size()) - 1;
            const bool failed = !steps->failedPass.empty();
            text += paragraph(m_opinion->link(failed ? "Show the IR that " + html(steps->failedPass) + " was given"
                                                     : qformat("Step through TileLang's {} passes", last),
                                              [this, step = failed ? last : 0] {
                                                  m_selection.setForeignStep(step);
                                                  emit m_workspace.viewWanted("pipeline");
                                                  emit m_workspace.viewWanted("passes");
                                              }));
        }
        std::vector<std::string> notes = opinion.notes;
        for (const Opinion* side : {&opinion.tilescope, &opinion.tilelang}) {
            for (const Diagnostic& diagnostic : side->diagnostics()) {
                text += describe(*m_opinion, diagnostic);
            }
            for (const std::string& note : side->verdict ? side->verdict->notes : std::vector<std::string>{}) {
                notes.push_back(fmt::format("{}: {}", side->compiler, note));
            }
        }
        for (const std::string& note : notes) {
            text += paragraph(html(note));
        }
        return text;
    }

    Comparing& m_comparing;
    QLabel* m_stage = makeLabel();
    QWidget* m_progressRow = nullptr;
    Prose* m_opinion = new Prose(300);
    QComboBox* m_shown = new QComboBox;
    QWidget* m_shownRow = nullptr;
    QStackedWidget* m_lower = new QStackedWidget;
    QWidget* m_filler = new QWidget;
    QWidget* m_cuda = nullptr;
    CodePane* m_ours = new CodePane("our cuda", Syntax::Cuda);
    CodePane* m_theirs = new CodePane("their cuda", Syntax::Cuda);
    QWidget* m_map = nullptr;
    GridView* m_errors = new GridView;
    Legend* m_legend = new Legend;
    QLabel* m_readout = makeLabel();
};

}  // namespace

Panel* makeComparePanel(Workspace& workspace, Comparing& comparing) {
    return new ComparePanel(workspace, comparing);
}

}  // namespace tilescope::gui
