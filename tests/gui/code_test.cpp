// The source, the passes, the diff and the CUDA.

#include <QAbstractItemModelTester>
#include <QtWidgets>

#include "app/gui/widgets/theme.h"
#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

class CodeViews : public WindowTest {
protected:
    std::string litIn(const QString& view) const { return find<CodeView>(view)->litText().toStdString(); }
    const Code& shownCode() const { return find<CodeView>("diff")->rows().code(); }

    void waitForRefresh() {
        const BuildRef before = workspace().build();
        const std::size_t problems = workspace().problems().size();
        ASSERT_TRUE(QTest::qWaitFor(
            [&] { return workspace().build() != before || workspace().problems().size() != problems; }, 30000));
        settle();
    }

    QString fileContent() const {
        QFile file(workspace().document().path());
        return file.open(QIODevice::ReadOnly) ? file.readAll() : "";
    }
};

TEST_F(CodeViews, ArrowKeysStepThroughThePassesThatDidSomething) {
    open(gemm());
    const QAbstractItemModelTester tester(find<QTreeView>("passes")->model(),
                                          QAbstractItemModelTester::FailureReportingMode::Fatal);
    std::vector<std::string> visited;
    for (std::size_t step = 0; step < pipeline().size(); ++step) {
        press("passes", Qt::Key_Down);
        visited.push_back(currentPass());
    }
    EXPECT_THAT(visited, testing::IsSupersetOf({"infer-layouts", "pipeline", "lower-gemms"}));
    EXPECT_THAT(visited, Not(testing::Contains("lower-reductions")));

    clickRow("passes", "pipeline");
    EXPECT_THAT(textOf("pass"), HasSubstr("A_shared: 2 stages"));
    EXPECT_GT(shownCode().diff->added, 0);
    press("diff", Qt::Key_Left);
    EXPECT_EQ(currentPass(), "infer-layouts");
}

TEST_F(CodeViews, ASourceLineLightsWhatItBecameAndTheOtherWayRound) {
    open(gemm());
    clickSourceLine(15);
    EXPECT_THAT(litIn("diff"), HasSubstr("gemm(A_shared"));
    clickRow("passes", "lower-gemms");
    EXPECT_THAT(litIn("diff"), testing::AllOf(HasSubstr("wgmma("), Not(HasSubstr("tma_load("))));

    clickRow("passes", "lower-copies");
    clickCode("diff", "tma_load(B_shared");
    EXPECT_EQ(find<Editor>("source")->litLine(), 14);
    clickRow("passes", "source");
    EXPECT_THAT(litIn("diff"), HasSubstr("copy(B["));
    show("cuda");
    EXPECT_THAT(litIn("cuda"), testing::AllOf(HasSubstr("B_shared"), Not(HasSubstr("A_shared["))));
}

TEST_F(CodeViews, ACudaLineLightsItsPtx) {
    if (!findNvrtc()) {
        GTEST_SKIP() << nvrtcAdvice();
    }
    open(transpose());
    show("cuda");
    clickCode("cuda", "= S[");
    EXPECT_EQ(focus().span.line, 11);
    EXPECT_THAT(litIn("assembly"), testing::AllOf(HasSubstr("ld.shared"), Not(HasSubstr("st.shared"))));
}

TEST_F(CodeViews, TheDiffFoldsSearchesAndCopies) {
    open(gemm());
    clickRow("passes", "plan-shared-memory");
    auto* diff = find<CodeView>("diff");
    const int folded = diff->rows().size();
    int fold = 0;
    while (fold < folded && diff->rows()[fold].folded == 0) {
        ++fold;
    }
    ASSERT_LT(fold, folded);
    click(diff->viewport(), diff->pointOn(fold));
    EXPECT_GT(diff->rows().size(), folded);

    const int sideBySide = diff->rows().size();
    click("Unified");
    EXPECT_GT(diff->rows().size(), sideBySide);

    press("diff", Qt::Key_F, Qt::ControlModifier);
    QTest::keyClicks(QApplication::focusWidget(), "WGMMA_commit");
    press("diff", Qt::Key_C, Qt::ControlModifier);
    EXPECT_EQ(QApplication::clipboard()->text().trimmed(), "wgmma_commit()");
    press("diff", Qt::Key_F7, Qt::ShiftModifier);
    press("diff", Qt::Key_C, Qt::ControlModifier);
    EXPECT_THAT(QApplication::clipboard()->text().toStdString(), HasSubstr("shared"));
}

TEST_F(CodeViews, ComparesAnyTwoSnapshotsOrTwoBuilds) {
    open(gemm());
    clickRow("passes", "lower-gemms");
    choose("baseline", "source");
    EXPECT_EQ(shownCode().before, workspace().build()->steps.front().after);

    click("Pin build");
    choose("target", "sm_80");
    choose("baseline", "the pinned build");
    EXPECT_EQ(currentPass(), "lower-gemms");
    EXPECT_THAT(shownCode().before->text(), HasSubstr("wgmma("));
    EXPECT_THAT(shownCode().after->text(), HasSubstr(" mma("));
    click("Pin build");
    EXPECT_EQ(shownCode().before, shownCode().after);
}

TEST_F(CodeViews, APassCanBeTurnedOff) {
    open(gemm());
    auto* list = find<QTreeView>("passes");
    const QModelIndex box = list->model()->index(workspace().build()->snapshotNamed("specialize-warps"), 4);
    click(list->viewport(), list->visualRect(box).center() - QPoint(4, 0));
    EXPECT_EQ(workspace().build()->compiled.last().kernels[0].threads, 128);
}

TEST_F(CodeViews, AFailedPassLeavesEarlierSnapshotsOpen) {
    open(gemm()
             .replace("(64, 32)", "(64, 4096)")
             .replace("A_shared)", "A_shared[0:+64, 0:+32])")
             .replace("gemm(A_shared", "gemm(A_shared[0:+64, 0:+32]"));
    EXPECT_THAT(textOf("problems"), HasSubstr("shared-memory-limit"));
    EXPECT_TRUE(
        std::ranges::any_of(find<Editor>("source")->marks(), [](const auto& mark) { return mark.second.error; }));
    clickRow("passes", "infer-layouts");
    EXPECT_THAT(shownCode().after->text(), HasSubstr("layout="));
}

TEST_F(CodeViews, TypingRefreshesInPlaceAndAnErrorKeepsTheLastBuild) {
    open(gemm());
    clickRow("passes", "pipeline");
    retype("source", "num_stages=2", "num_stages=3");
    waitForRefresh();
    EXPECT_EQ(currentPass(), "pipeline");
    EXPECT_THAT(textOf("pass"), HasSubstr("3 stages"));
    choose("baseline", "the last save");
    EXPECT_THAT(shownCode().before->text(), HasSubstr("(2, 64, 32)"));

    retype("source", "fill(C_local, 0.0)", "fill(C_local,, 0.0)");
    waitForRefresh();
    EXPECT_THAT(textOf("problems"), HasSubstr("syntax"));
    EXPECT_TRUE(find<Editor>("source")->marks().at(11).error);
    EXPECT_THAT(textOf("pass"), HasSubstr("3 stages"));
    EXPECT_FALSE(find("Verify")->isEnabled());
}

TEST_F(CodeViews, FollowsTheDiskButNeverLosesAnUnsavedEdit) {
    open(transpose());
    write("kernel.tile", transpose().replace("\"transpose\"", "\"outside\""));
    waitForRefresh();
    EXPECT_EQ(workspace().build()->compiled.source().name, "outside");

    retype("source", "outside", "inside");
    const QString path = write("kernel.tile", transpose().replace("\n", "\r\n"));
    ASSERT_TRUE(QTest::qWaitFor([&] { return workspace().document().isInConflict(); }));

    m_window.reset();
    m_window = std::make_unique<MainWindow>();
    m_window->show();
    openFile(path);
    EXPECT_EQ(workspace().build()->compiled.source().name, "inside");
    EXPECT_TRUE(workspace().document().isInConflict());
    click("Save");
    EXPECT_EQ(fileContent(), transpose().replace("\"transpose\"", "\"inside\"").replace("\n", "\r\n"));
}

TEST_F(CodeViews, TheSameTextArrivingOnDiskIsNoConflict) {
    open(transpose());
    workspace().document().edit("# ours\n");
    write("kernel.tile", "# ours\n");
    ASSERT_TRUE(QTest::qWaitFor([&] { return !workspace().document().isModified(); }));
    workspace().document().edit("# more\n");
    EXPECT_FALSE(workspace().document().isInConflict());
}

TEST_F(CodeViews, TabAndEnterDoNotDamageTheText) {
    open("a\n    b\nc");
    press("source", Qt::Key_A, Qt::ControlModifier);
    press("source", Qt::Key_Tab);
    EXPECT_EQ(workspace().document().text(), "    a\n        b\n    c");
    press("source", Qt::Key_Backtab, Qt::ShiftModifier);
    press("source", Qt::Key_End, Qt::ControlModifier);
    press("source", Qt::Key_Enter, Qt::ShiftModifier);
    EXPECT_EQ(workspace().document().text(), "a\n    b\nc\n");
}

TEST_F(CodeViews, AnEditThatANewBuildTookAwayCanBeRestored) {
    open(transpose());
    show("cuda");
    click("Edit");
    retype("cuda editor", "__global__", "/* mine */ __global__");
    click("Apply");
    workspace().reload();
    settle();
    EXPECT_FALSE(workspace().editedCuda());
    click("Edit");
    click("Restore last edit");
    click("Apply");
    EXPECT_THAT(workspace().editedCuda().value_or(""), HasSubstr("/* mine */"));
}

TEST_F(CodeViews, EditedCudaWithoutTheKernelLeavesEveryViewWorking) {
    open(transpose());
    workspace().editCuda("// nothing\n");
    show("memory");
    EXPECT_THAT(textOf("occupancy"), HasSubstr("on each SM"));
}

TEST_F(CodeViews, ChangingTheThemeIsNoEdit) {
    open(transpose());
    const QColor light = find("diff")->grab().toImage().pixelColor(300, 500);
    press("source", Qt::Key_D, Qt::ControlModifier | Qt::ShiftModifier);
    const QColor dark = find("diff")->grab().toImage().pixelColor(300, 500);
    applyTheme(false);
    EXPECT_GT(light.lightness(), 200);
    EXPECT_LT(dark.lightness(), 60);
    EXPECT_FALSE(workspace().document().isModified());
}

TEST_F(CodeViews, OpensFromTheGalleryAndByDropping) {
    auto* gallery = find<QListWidget>("gallery");
    click(gallery->viewport(), gallery->visualItemRect(gallery->findItems("gemm.py", Qt::MatchExactly).at(0)).center());
    ASSERT_TRUE(workspace().build());
    EXPECT_FALSE(gallery->isVisible());

    drop(write("dropped.tile", transpose()));
    EXPECT_EQ(workspace().build()->compiled.source().name, "transpose");
}

TEST_F(CodeViews, AFormGivesAFactoryItsArguments) {
    open(R"(import tilelang
import tilelang.language as T

@tilelang.jit
def make_ones(n, threads=32):
    @T.prim_func
    def ones(Out: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=threads):
            for i in T.Parallel(n):
                Out[i] = 1
    return ones
)",
         "factories.py");
    EXPECT_FALSE(workspace().build());
    EXPECT_EQ(find<QLineEdit>("threads")->text(), "32");
    click("n");
    QTest::keyClicks(find("n"), "3 * 32");
    press("n", Qt::Key_Return);
    ASSERT_TRUE(workspace().build());
    EXPECT_EQ(shapeOf(workspace().build()->compiled.source().params[0].buffer), Shape{96});
}

TEST_F(CodeViews, AKernelFromAnotherFileIsShownAndLinkedThere) {
    write("kernels.py", R"(import tilelang.language as T

@T.prim_func
def ones(Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        Out[T.get_thread_binding()] = 1
)");
    open("import tilelang\nfrom kernels import ones\ntilelang.compile(ones)\n", "main.py");
    auto* files = find<QTabWidget>("files");
    EXPECT_EQ(files->tabText(files->currentIndex()), "kernels.py");
    auto* editor = qobject_cast<Editor*>(files->currentWidget());
    click(editor->viewport(), editor->pointOn(6));
    EXPECT_THAT(litIn("diff"), HasSubstr("Out[tid] = 1.0"));
}

TEST_F(CodeViews, SavingAnImportedModuleRefreshesTheViews) {
    write("sizes.py", "THREADS = 32\n");
    open(R"(import tilelang.language as T
from sizes import THREADS

@T.prim_func
def ones(Out: T.Tensor((THREADS,), "float32")):
    with T.Kernel(1, threads=THREADS):
        Out[T.get_thread_binding()] = 1
)",
         "main.py");
    write("sizes.py", "THREADS = 64\n");
    EXPECT_TRUE(
        QTest::qWaitFor([&] { return workspace().build()->compiled.source().kernels[0].threads == 64; }, 60'000));
}

}  // namespace
}  // namespace tilescope::gui
