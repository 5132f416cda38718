// Where each element of a tile lives, what each thread or address holds, and why.

#include <QtWidgets>

#include "app/gui/panels/panels.h"
#include "app/gui/widgets/grid_view.h"
#include "app/session/analysis/tile_maps.h"

namespace tilescope::gui {
namespace {

struct Pictured {
    TileMaps maps;
    std::optional<std::array<std::int64_t, 2>> instructionTile;
    std::string description;
};

bool hasThreads(const Tile& tile) {
    return tile.kind == TileKind::Fragment || tile.kind == TileKind::Loop;
}

QString titleOf(const Tile& tile) {
    if (tile.kind == TileKind::Loop) {
        return qformat("Loop on line {}, {}", tile.origin.span.line, toString(tile.shape));
    }
    return qformat("{}: {} {} {}", tile.name, nameOf(tile.kind), nameOf(tile.buffer->type), toString(tile.shape));
}

class LayoutPanel : public Panel {
public:
    explicit LayoutPanel(Workspace& workspace) : Panel(workspace) {
        m_tiles->setObjectName("tile");
        m_coloring->setObjectName("coloring");
        m_logical->setObjectName("logical");
        m_physical->setObjectName("physical");
        m_readout->setObjectName("readout");
        m_why->setObjectName("why");
        m_tiles->setSizeAdjustPolicy(QComboBox::AdjustToContents);
        m_tiles->setMaxVisibleItems(30);
        m_coloring->setSizeAdjustPolicy(QComboBox::AdjustToContents);
        QSplitter* pictures = makeSplitter(Qt::Horizontal, {{m_logical, 1}, {m_physical, 1}});
        makeColumn({makeRow({m_tiles, m_summary, makeLabel("Colour by", true), m_coloring}), pictures, m_legend,
                    makeRow({m_readout}), m_why},
                   pictures, this);
        setFocusProxy(m_logical);

        connect(m_tiles, &QComboBox::activated, this, [this](int index) {
            const Tile& tile = build()->tiles[index];
            select({.span = tile.origin.span, .buffer = tile.name, .thread = focus().thread});
        });
        connect(m_coloring, &QComboBox::activated, this, &LayoutPanel::showPictures);
        connect(m_logical, &GridView::picked, this, [this](Cell cell) { pick(indexOf(tile().shape, cell), {}); });
        connect(m_physical, &GridView::picked, this,
                [this](Cell cell) { pick(m_shown->maps.elementAt(cell), cell.row); });
    }

private:
    const Tile& tile() const { return m_shown->maps.tile(); }

    void showBuild() override {
        m_tiles->clear();
        for (std::size_t i = 0; build() && i < build()->tiles.size(); ++i) {
            m_tiles->addItem(titleOf(build()->tiles[i]));
        }
        const std::string name = m_wanted;
        m_wanted.clear();
        if (m_tiles->count() == 0) {
            m_workspace.jobs().cancel("layout");
            m_shown.reset();
            m_logical->setPlaceholder(build() ? "This kernel has no tile with a layout." : "");
            showPictures();
            return;
        }
        const auto firstFragment = std::ranges::find(build()->tiles, TileKind::Fragment, &Tile::kind);
        const Tile* kept = build()->tileNamed(name);
        showTile(kept ? *kept : firstFragment != build()->tiles.end() ? *firstFragment : build()->tiles.front());
    }

    const Tile* tileInFocus() const {
        if (!build() || !focus().buffer.empty()) {
            return build() ? build()->tileNamed(focus().buffer) : nullptr;
        }
        const auto lit =
            std::ranges::find_if(build()->tiles, [&](const Tile& tile) { return m_selection.lights(tile.origin); });
        return lit == build()->tiles.end() ? nullptr : &*lit;
    }

    void showFocus(bool /*reveal*/) override {
        if (const Tile* wanted = tileInFocus()) {
            showTile(*wanted);
        }
        showMarks();
    }

    void showTile(const Tile& wanted) {
        if (std::exchange(m_wanted, wanted.name) == wanted.name) {
            return;
        }
        m_tiles->setCurrentIndex(static_cast<int>(&wanted - build()->tiles.data()));
        m_workspace.jobs().restart(
            "layout",
            [build = build(), wanted](const JobContext&) {
                return Pictured{TileMaps(wanted, build->baseOf(wanted)), instructionTileOf(build->lowering(), wanted),
                                describeLayout(wanted)};
            },
            [this](Pictured pictured) {
                const bool sameKind = m_shown && tile().kind == pictured.maps.tile().kind;
                m_shown = std::move(pictured);
                if (!sameKind) {
                    listColorings();
                }
                showPictures();
            });
    }

    void listColorings() {
        m_coloring->clear();
        for (const ColorBy coloring : coloringsFor(tile().kind)) {
            m_coloring->addItem(qs(nameOf(coloring, tile().kind)));
        }
    }

    void showPictures() {
        Grid logical;
        Grid physical;
        QString summary;
        if (m_shown) {
            const ColorBy coloring = coloringsFor(tile().kind)[m_coloring->currentIndex()];
            logical = m_shown->maps.logical(coloring);
            physical = m_shown->maps.physical(coloring);
            summary = qs(m_shown->description) +
                      (tile().stages > 1 ? qformat("; the first of {} stages", tile().stages) : "");
            if (const auto& border = m_shown->instructionTile) {
                logical.borderEvery = {(*border)[0], (*border)[1]};
                logical.title += fmt::format(", in {}×{} instruction tiles", (*border)[0], (*border)[1]);
            }
            m_physical->setStart(tile().kind == TileKind::Shared ? GridView::Start::FullWidth
                                                                 : GridView::Start::Labelled);
        }
        m_summary->setText(summary);
        m_legend->setEntries(logical.legend);
        m_logical->setGrid(std::move(logical));
        m_physical->setGrid(std::move(physical));
        showReasons();
        showMarks();
    }

    void showReasons() {
        m_why->setVisible(m_shown && tile().kind != TileKind::Loop);
        if (m_shown && build()) {
            const Decisions reasons = reasonsFor(build()->lowering(), tile().buffer ? tile().buffer->name : "");
            m_why->setContent(paragraph("<b>Why this layout</b>") +
                              (reasons.empty() ? "It is as the source declares it: no pass had a reason to change it."
                                               : describe(*m_why, reasons)));
        }
    }

    void showMarks() {
        if (!m_shown) {
            m_readout->clear();
            return;
        }
        std::vector<Cell> pickedElement;
        std::vector<Cell> pickedPlaces;
        std::vector<Cell> threadElements;
        QString readout = "Click a cell to follow it. Scroll to zoom, drag to pan, double-click for the numbers.";
        if (focus().thread && hasThreads(tile())) {
            for (const Shape& index : elementsOf(tile(), *focus().thread)) {
                threadElements.push_back(cellOf(tile().shape, index));
            }
            readout = qformat("Thread {} has {} of them.", *focus().thread, threadElements.size());
        }
        const auto& element = focus().element;
        if (focus().picksElementOf(tile().name, tile().shape)) {
            pickedElement = {cellOf(tile().shape, *element)};
            pickedPlaces = m_shown->maps.physicalCellsOf(*element);
            std::ranges::stable_partition(pickedPlaces, [&](Cell cell) { return cell.row == focus().thread; });
            readout = qs(m_shown->maps.describe(*element)) + '.' +
                      (threadElements.empty()
                           ? ""
                           : qformat(" All {} of thread {} are lit.", threadElements.size(), *focus().thread));
        }
        m_logical->mark(std::move(pickedElement), std::move(threadElements));
        m_physical->mark(std::move(pickedPlaces));
        m_readout->setText(readout);
    }

    void pick(const std::optional<Shape>& element, std::optional<std::int64_t> thread) {
        if (element && !thread) {
            thread = placesOf(tile(), *element).front().thread;
        }
        select({.span = tile().origin.span,
                .buffer = tile().name,
                .element = element,
                .thread = hasThreads(tile()) ? thread : std::nullopt});
    }

    QComboBox* m_tiles = new QComboBox;
    QComboBox* m_coloring = new QComboBox;
    QLabel* m_summary = makeLabel();
    GridView* m_logical = new GridView;
    GridView* m_physical = new GridView;
    Legend* m_legend = new Legend;
    QLabel* m_readout = makeLabel();
    Prose* m_why = new Prose(140);
    std::string m_wanted;  // the tile that is shown, or will be when its job ends
    std::optional<Pictured> m_shown;
};

}  // namespace

Panel* makeLayoutPanel(Workspace& workspace) {
    return new LayoutPanel(workspace);
}

}  // namespace tilescope::gui
