// The layout, bank, memory and data-flow views.

#include <QtWidgets>

#include "app/session/process/environment.h"
#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

using Pictures = WindowTest;
using testing::ElementsAre;

TEST_F(Pictures, AnElementLeadsToItsThreadAndARegisterToItsElement) {
    open(gemm());
    show("layout");
    clickCell("logical", {25, 11});
    EXPECT_THAT(textOf("readout"), HasSubstr("C_local[25, 11] is in register 7 of thread 37"));
    EXPECT_THAT(find<GridView>("physical")->pickedCells(), ElementsAre(Cell{37, 7}));
    EXPECT_EQ(find<GridView>("logical")->litCells().size(), 64 * 64 / 128);
    EXPECT_EQ(find<Editor>("source")->litLine(), 10);
    EXPECT_THAT(textOf("why"), HasSubstr("wgmma"));

    press("physical", Qt::Key_Down);
    EXPECT_EQ(focus().element, (Shape{25, 13}));
    EXPECT_EQ(focus().thread, 38);
}

TEST_F(Pictures, ABufferClickedInTheSourceOpensItsMap) {
    open(gemm());
    show("layout");
    clickSourceLine(15, 16);
    EXPECT_EQ(focus().buffer, "A_shared");
    clickCell("logical", {2, 0});
    EXPECT_THAT(textOf("readout"), HasSubstr("A_shared[2, 0] is at byte 144, in bank 4"));

    const Color byBank = find<GridView>("logical")->grid().color({2, 0}, 1);
    choose("coloring", "column");
    EXPECT_NE(find<GridView>("logical")->grid().color({2, 0}, 1), byBank);
}

TEST_F(Pictures, AHidetTaskMappingIsShownAsALoop) {
    open(R"(import hidet
from hidet.lang import attrs, f32
from hidet.lang.cuda import threadIdx
from hidet.lang.mapping import repeat, spatial

with hidet.script_module() as module:
    @hidet.script
    def ones(out: f32[8, 8]):
        attrs.cuda.grid_dim = 1
        attrs.cuda.block_dim = 32
        for i, j in (repeat(2, 1) * spatial(4, 8)).on(threadIdx.x):
            out[i, j] = 1.0
module.build()
)",
         "mapping.py");
    show("layout");
    clickCell("logical", {5, 3});
    EXPECT_THAT(textOf("readout"), HasSubstr("Iteration (5, 3) is step 1 of thread 11"));
}

TEST_F(Pictures, ZoomKeepsThePointUnderTheCursorAndDraggingPans) {
    open(gemm());
    show("layout");
    auto* map = find<GridView>("logical");
    const QPoint point = map->centerOf({20, 20});
    const double scale = map->scale();
    QWheelEvent wheel(point, {}, {}, {0, 600}, Qt::NoButton, {}, Qt::NoScrollPhase, false);
    QApplication::sendEvent(map, &wheel);
    EXPECT_GT(map->scale(), 3 * scale);
    EXPECT_LE((map->centerOf({20, 20}) - point).manhattanLength(), 4);

    const QPoint before = map->centerOf({20, 20});
    QTest::mousePress(map, Qt::LeftButton, {}, point);
    QTest::mouseMove(map, point + QPoint(40, 30));
    QTest::mouseRelease(map, Qt::LeftButton, {}, point + QPoint(40, 30));
    EXPECT_EQ(map->centerOf({20, 20}) - before, QPoint(40, 30));
    EXPECT_FALSE(focus().element) << "a drag is not a click";
    press("logical", Qt::Key_0);
    EXPECT_DOUBLE_EQ(map->scale(), scale);
}

TEST_F(Pictures, AConflictLeadsFromTheGutterToALayoutThatEndsIt) {
    open(transpose());
    auto* source = find<Editor>("source");
    ASSERT_THAT(source->marks(), ElementsAre(testing::Key(11)));
    click(source->findChild<QWidget*>("gutter"), {8, source->pointOn(11).y()});
    EXPECT_THAT(textOf("cost"), HasSubstr("32 wavefronts where 1 would do"));
    EXPECT_EQ(find<GridView>("banks")->grid().rows, 32);

    clickCell("banks", {3, 0});
    EXPECT_EQ(focus().thread, 3);
    EXPECT_EQ(focus().element, (Shape{3, 0}));
    press("iteration", Qt::Key_Up);
    EXPECT_EQ(find<GridView>("banks")->grid().label({0, 2}), "0");

    clickRow("trials", "padded by 4 bytes");
    EXPECT_THAT(textOf("cost"), HasSubstr("no conflict"));
    click("Copy");
    EXPECT_EQ(QApplication::clipboard()->text(), "T.annotate_layout({S: T.Layout((32, 32), lambda i, j: i * 33 + j)})");

    clickRow("accesses", "global");
    EXPECT_THAT(textOf("cost"), HasSubstr("4 sectors, none wasted"));
}

TEST_F(Pictures, TheMemoryMapSelectsBuffersAndNamesTheLimit) {
    open(gemm());
    show("memory");
    EXPECT_THAT(textOf("occupancy"), HasSubstr("on each SM, limited by"));
    clickRow("allocations", "B_shared");
    EXPECT_EQ(find<Editor>("source")->litLine(), 9);
    for (int y = 100; y < 400 && focus().buffer != "A_shared"; y += 19) {
        for (int x = 330; x < 900 && focus().buffer != "A_shared"; x += 90) {
            click(find("memory"), {x, y});
        }
    }
    EXPECT_EQ(find<QTreeWidget>("allocations")->currentItem()->text(0), "A_shared");
}

TEST_F(Pictures, EveryNodeOfTheGraphCanBeClicked) {
    open(transpose());
    show("graph");
    QWidget* graph = find("graph");
    std::vector<std::string> picked;
    for (int y = 0; y < graph->height(); y += 10) {
        QTest::mouseClick(graph, Qt::LeftButton, {}, {graph->width() / 2, y});
        const std::string name = focus().buffer.empty() ? std::to_string(focus().span.line) : focus().buffer;
        if (name != "0" && (picked.empty() || picked.back() != name)) {
            picked.push_back(name);
        }
    }
    EXPECT_THAT(picked, ElementsAre("A", "9", "S", "11", "B"));
}

TEST_F(Pictures, TensorMemoryIsShownAsLanesByColumns) {
    openFile(qs((samplesFolder() / "int8_tcgen05_gemm.py").native()));
    choose("target", "sm_100a");  // by default, an older GPU in this machine would be the target
    show("layout");
    const auto& tiles = workspace().build()->tiles;
    choose("tile",
           qs(tiles.at(std::ranges::find(tiles, TileKind::TensorMemory, &Tile::kind) - tiles.begin()).name) + ":");
    clickCell("physical", {5, 3});
    EXPECT_THAT(textOf("readout"), HasSubstr("[5, 3] is in lane 5, column 3"));
}

TEST_F(Pictures, ExportAsSvgAndPng) {
    open(transpose());
    for (const auto& [view, name, words] : {std::tuple{"layout", "physical", "banks across"},
                                            {"banks", "banks", "wavefront 32"},
                                            {"memory", "memory", "4 KB"},
                                            {"graph", "graph", "compute"}}) {
        show(view);
        auto* picture = dynamic_cast<Canvas*>(find(name));
        picture->save(m_folder.filePath("p.svg"));
        picture->save(m_folder.filePath("p.png"));
        QFile svg(m_folder.filePath("p.svg"));
        ASSERT_TRUE(svg.open(QIODevice::ReadOnly));
        EXPECT_THAT(svg.readAll().toStdString(), HasSubstr(words));
        for (const char* file : {"p.svg", "p.png"}) {
            const QImage image(m_folder.filePath(file));
            EXPECT_FALSE(image.isNull() || image.allGray()) << view << " as " << file;
        }
    }
}

TEST_F(Pictures, TheCommandLineTakesScreenshotsAndPrintsLayouts) {
    const QString file = write("kernel.tile", transpose());
    const auto run = [&](const QStringList& arguments, int status) {
        QProcess process;
        process.start(qs((programFolder() / "tilescope").native()), arguments);
        process.waitForFinished();
        EXPECT_EQ(process.exitCode(), status) << process.readAllStandardError().toStdString();
        return process.readAllStandardOutput();
    };
    run({"screenshot", file, "--view", "banks", "--out", m_folder.filePath("s.png")}, 0);
    EXPECT_EQ(QImage(m_folder.filePath("s.png")).size(), QSize(1440, 900));
    run({"screenshot", file + "x", "--out", m_folder.filePath("s.png")}, 2);

    const QJsonDocument layout = QJsonDocument::fromJson(run({"layout", file, "--buffer", "S", "--json"}, 0));
    EXPECT_EQ(layout["scope"], "shared");
    EXPECT_EQ(layout["elements"][33]["offset"], 132);
    EXPECT_EQ(layout["accesses"][1]["line"], 11);
    EXPECT_EQ(layout["accesses"][1]["wavefronts"], 32);
    EXPECT_EQ(layout["accesses"][1]["ideal_wavefronts"], 1);
    run({"layout", file, "--buffer", "missing"}, 2);
}

}  // namespace
}  // namespace tilescope::gui
