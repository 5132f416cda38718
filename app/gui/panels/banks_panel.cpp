// Every shared and global access, the lanes of one against the banks or sectors, and other layouts to try.

#include <QtWidgets>
#include <bit>

#include "app/gui/panels/panels.h"
#include "app/gui/widgets/grid_view.h"
#include "app/session/analysis/access_map.h"
#include "app/session/analysis/tile_maps.h"

namespace tilescope::gui {
namespace {

/// Whether two accesses would make the same row of the list, as the copies of an unrolled statement do.
bool lookAlike(const AccessReport& a, const AccessReport& b) {
    return a.site.origin.span == b.site.origin.span && a.site.buffer->name == b.site.buffer->name &&
           a.site.write == b.site.write && instructionOf(a.site) == instructionOf(b.site) && a.cost == b.cost;
}

class BanksPanel : public Panel {
public:
    explicit BanksPanel(Workspace& workspace) : Panel(workspace) {
        m_banks->setObjectName("banks");
        m_elements->setObjectName("elements");
        m_cost->setObjectName("cost");
        m_warp->setObjectName("warp");
        m_iteration->setObjectName("iteration");
        m_annotation->setObjectName("annotation");
        m_warp->setPrefix("warp ");
        m_iteration->setPrefix("iteration ");
        m_annotation->setReadOnly(true);
        m_annotation->setFont(monoFont());
        m_annotation->setPlaceholderText("Pick a layout to see the line that asks for it");
        QWidget* annotationRow = makeRow({m_annotation, makeButton("Copy", "Copy the line", [this] {
                                              QApplication::clipboard()->setText(m_annotation->text());
                                          })});
        m_tilePart =
            makeSplitter(Qt::Horizontal, {{m_elements, 1}, {makeColumn({m_trialList, annotationRow}, m_trialList), 1}});
        QWidget* access = makeColumn({makeRow({m_cost, m_warp, m_iteration}), m_banks, m_legend}, m_banks);
        QSplitter* parts = makeSplitter(Qt::Vertical, {{m_list, 5}, {access, 8}, {m_tilePart, 7}});
        makeColumn({parts}, parts, this);
        setFocusProxy(m_list);

        onRowPicked(m_list, [this](int row) {
            showReport(row);
            select(focusOnSite());
        });
        onRowPicked(m_trialList, [this](int) { showAccess(); });
        connect(m_warp, &QSpinBox::valueChanged, this, &BanksPanel::showAccess);
        connect(m_iteration, &QSpinBox::valueChanged, this, &BanksPanel::showAccess);
        connect(m_banks, &GridView::picked, this, &BanksPanel::pickBank);
        connect(m_elements, &GridView::picked, this, &BanksPanel::pickElement);
    }

private:
    const AccessSite& site() const { return m_report->site; }
    Focus focusOnSite() const {
        return {.span = site().origin.span,
                .statement = site().origin.id,
                .buffer = m_tile ? m_tile->name : site().buffer->name};
    }

    Shape loopExtents() const {
        Shape extents;
        for (const LoopRange& loop : site().loops) {
            extents.push_back(loop.extent);
        }
        return extents;
    }

    void showBuild() override {
        const int kept = currentRow(*m_list);
        const std::size_t rowsBefore = m_reports.size();
        m_build = build();
        m_reports.clear();
        m_list->clear();
        for (std::size_t i = 0; m_build && i < m_build->accesses.size(); ++i) {
            const AccessReport& report = m_build->accesses[i];
            if (std::ranges::none_of(m_reports,
                                     [&](const AccessReport* listed) { return lookAlike(*listed, report); })) {
                m_reports.push_back(&report);
                addRow(report);
            }
        }
        m_banks->setPlaceholder(m_build ? "No lane of this kernel loads or stores shared or global memory. TMA and the "
                                          "tensor cores have no lanes."
                                        : "");
        m_trialsFor.reset();
        showReport(kept >= 0 && m_reports.size() == rowsBefore ? kept
                                                               : worstRow([](const AccessSite&) { return true; }));
    }

    void addRow(const AccessReport& report) {
        const AccessSite& access = report.site;
        auto* row = new QTreeWidgetItem(
            m_list, {QString::number(access.origin.span.line), qs(access.buffer->name),
                     qs(nameOf(access.buffer->scope)), qs(instructionOf(access)),
                     (report.cost.excess() > 0 ? "▲ " : "") + qs(describeCost(access, report.cost))});
        row->setForeground(4, report.cost.excess() > 0 ? theme().warning : theme().faint);
    }

    /// Of the rows that pass `test`, the one that wastes most, shared memory first; -1 if there is none.
    int worstRow(const std::function<bool(const AccessSite&)>& test) const {
        const auto rank = [&](int row) {
            return std::pair(m_reports[row]->site.buffer->scope == Scope::Shared, m_reports[row]->cost.excess());
        };
        int worst = -1;
        for (int row = 0; row < std::ssize(m_reports); ++row) {
            if (test(m_reports[row]->site) && (worst < 0 || rank(row) > rank(worst))) {
                worst = row;
            }
        }
        return worst;
    }

    void showFocus(bool reveal) override {
        const auto isLit = [&](const AccessSite& access) { return m_selection.lights(access.origin); };
        const auto isOfBuffer = [&](const AccessSite& access) { return access.buffer->name == focus().buffer; };
        if (reveal) {
            const int both = worstRow([&](const AccessSite& access) { return isLit(access) && isOfBuffer(access); });
            const int row = both >= 0 ? both : focus().buffer.empty() ? worstRow(isLit) : worstRow(isOfBuffer);
            if (row >= 0) {
                showReport(row);
            }
            if (const auto thread = focus().thread;
                thread && m_report && *thread >= site().role.begin && *thread < site().role.end) {
                m_warp->setValue(static_cast<int>(*thread / warpSize));
            }
        }
        showMarks();
    }

    void showReport(int row) {
        setCurrentRow(*m_list, row);
        m_report = row < 0 ? nullptr : m_reports[row];
        m_tile = m_report ? m_build->tileOf(site()) : nullptr;
        m_tilePart->setVisible(m_tile != nullptr);
        m_warp->setVisible(m_report != nullptr);
        m_iteration->setVisible(m_report && !site().loops.empty());
        if (m_report) {
            const QSignalBlocker warpBlocker(m_warp);
            const QSignalBlocker iterationBlocker(m_iteration);
            Shape extents = loopExtents();
            const double iterations = std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies{});
            m_warp->setRange(site().role.begin / warpSize, (site().role.end - 1) / warpSize);
            m_warp->setValue(m_report->worst.warp);
            m_iteration->setRange(0, static_cast<int>(std::min(iterations, 1e9)) - 1);
            m_iteration->setValue(
                m_report->cost.actual == 0 ? 0 : static_cast<int>(positionOf(extents, m_report->worst.iteration)));
        }
        listTrials();
        showAccess();
    }

    void listTrials() {
        if (std::exchange(m_trialsFor, m_tile) == m_tile) {
            return;
        }
        m_maps.reset();
        m_trials.clear();
        m_trialList->clear();
        m_workspace.jobs().cancel("trials");
        if (!m_tile) {
            return;
        }
        m_workspace.jobs().restart(
            "trials",
            [build = m_build, tile = m_tile](const JobContext&) { return tryLayouts(*tile, build->accesses); },
            [this](std::vector<LayoutTrial> trials) {
                m_trials = std::move(trials);
                for (const LayoutTrial& trial : m_trials) {
                    auto* row = new QTreeWidgetItem(m_trialList,
                                                    {qs(trial.name) + (trial.annotation.empty() ? " (now)" : ""),
                                                     qformat("{}, ideally {}", trial.cost.actual, trial.cost.ideal),
                                                     qs(describeBytes(trial.bytes))});
                    row->setForeground(1, trial.cost.excess() > 0 ? theme().warning : theme().success);
                    row->setToolTip(0, row->text(0));
                    row->setToolTip(1, "The worst warp's wavefronts, summed over all accesses to the tile");
                }
                setCurrentRow(*m_trialList, 0);
            });
    }

    void showAccess() {
        if (!m_report) {
            m_map = {};
            m_banks->setGrid({});
            m_legend->setEntries({});
            m_cost->clear();
            return;
        }
        const int row = currentRow(*m_trialList);
        const LayoutTrial* trial = row > 0 && row < std::ssize(m_trials) ? &m_trials[row] : nullptr;
        const Shape iteration = indexAt(loopExtents(), m_iteration->value());
        const WarpAccess access = AccessSampler(site(), trial ? trial->layout : nullptr).at(m_warp->value(), iteration);
        m_map = mapAccess(site(), access, m_tile ? m_build->baseOf(*m_tile) : 0);
        m_banks->setPlaceholder(site().dependsOnData ? "The addresses come from memory, so they cannot be predicted."
                                                     : "No lane of this warp takes part in this iteration.");
        m_banks->setGrid(m_map.grid);
        m_legend->setEntries(m_map.grid.legend);
        m_annotation->setText(trial ? qs(trial->annotation) : QString());
        m_annotation->setCursorPosition(0);

        QString text = qformat("{} of {}: {}", instructionOf(site()), site().buffer->name,
                               describeCost(site(), costOf(site(), access)));
        for (std::size_t i = 0; i < iteration.size(); ++i) {
            text += qformat("{} {} = {}", i == 0 ? ", at" : ",", site().loops[i].var->name, iteration[i]);
        }
        m_cost->setText(trial ? qformat("With “{}”, the ", trial->name) + text : text);
        showElements(access, trial);
        showMarks();
    }

    void showElements(const WarpAccess& access, const LayoutTrial* trial) {
        m_reached.clear();
        if (!m_tile) {
            return;
        }
        Tile tile = *m_tile;
        tile.layout = trial ? trial->layout : tile.layout;
        if (!m_maps || m_maps->tile().layout != tile.layout) {
            m_maps.emplace(tile, m_build->baseOf(tile));
            Grid grid = m_maps->logical(ColorBy::Bank);
            grid.title = fmt::format("{} coloured by bank; this access is lit", tile.name);
            m_elements->setGrid(std::move(grid));
        }
        m_reached = elementsReached(tile, site(), access);
    }

    void showMarks() {
        const bool inWarp = m_report && focus().thread && *focus().thread / warpSize == m_warp->value();
        const int lane = inWarp ? static_cast<int>(*focus().thread % warpSize) : -1;
        std::vector<Cell> banks;
        for (Cell cell; lane >= 0 && cell.row < m_map.grid.rows; ++cell.row) {
            for (cell.column = 0; cell.column < m_map.grid.columns; ++cell.column) {
                if ((m_map.lanesAt(cell) >> lane & 1) != 0) {
                    banks.push_back(cell);
                }
            }
        }
        m_banks->mark(std::move(banks));

        std::vector<Cell> ofLane;
        std::vector<Cell> ofWarp;
        for (const auto& [index, user] : m_reached) {
            ofWarp.push_back(cellOf(m_tile->shape, index));
            if (user == lane) {
                ofLane.push_back(ofWarp.back());
            }
        }
        m_elements->mark(std::move(ofLane), std::move(ofWarp));
    }

    void pickLane(int lane) {
        Focus picked = focusOnSite();
        picked.thread = (m_warp->value() * warpSize) + lane;
        if (const auto first = std::ranges::find(m_reached, lane, &std::pair<Shape, int>::second);
            first != m_reached.end()) {
            picked.element = first->first;
        }
        select(std::move(picked));
    }

    void pickBank(Cell cell) {
        if (const std::uint32_t lanes = m_map.lanesAt(cell)) {
            pickLane(std::countr_zero(lanes));
        }
    }

    void pickElement(Cell cell) {
        const auto reached = std::ranges::find(m_reached, indexOf(m_tile->shape, cell), &std::pair<Shape, int>::first);
        if (reached != m_reached.end()) {
            pickLane(reached->second);
        }
    }

    QTreeWidget* m_list = makeTable("accesses", {"Line", "Buffer", "Memory", "Instruction", "Worst warp"}, 4);
    QLabel* m_cost = makeLabel();
    QSpinBox* m_warp = new QSpinBox;
    QSpinBox* m_iteration = new QSpinBox;
    GridView* m_banks = new GridView;
    Legend* m_legend = new Legend;
    GridView* m_elements = new GridView;
    QTreeWidget* m_trialList = makeTable("trials", {"Try another layout", "Wavefronts", "Size"});
    QLineEdit* m_annotation = new QLineEdit;
    QWidget* m_tilePart = nullptr;

    BuildRef m_build;  // keeps the reports and tiles below alive
    std::vector<const AccessReport*> m_reports;
    const AccessReport* m_report = nullptr;
    const Tile* m_tile = nullptr;
    std::optional<const Tile*> m_trialsFor;
    std::vector<LayoutTrial> m_trials;
    AccessMap m_map;
    std::optional<TileMaps> m_maps;
    std::vector<std::pair<Shape, int>> m_reached;
};

}  // namespace

Panel* makeBanksPanel(Workspace& workspace) {
    return new BanksPanel(workspace);
}

}  // namespace tilescope::gui
