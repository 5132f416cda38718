// Stepping and element history.

#include <QtWidgets>

#include "app/session/process/environment.h"
#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

class Debug : public WindowTest {
protected:
    void toggleBreakpoint(int line) {
        QWidget* gutter = find("source")->findChild<QWidget*>("gutter");
        click(gutter, {gutter->width() - 8, find<Editor>("source")->pointOn(line).y()});
    }

    void showTab(int index) {
        QTabBar* tabs = find<QTabWidget>("debug tabs")->tabBar();
        click(tabs, tabs->tabRect(index).center());
    }
};

TEST_F(Debug, StopsWhereAConditionHoldsAndStepsBothWays) {
    open(gemm());
    show("debug");
    toggleBreakpoint(15);
    showTab(2);
    QTest::keyClicks(find("condition"), "k = 2 block=1, 0 or so");
    click("Continue");
    EXPECT_THAT(textOf("stop"), HasSubstr("is not of the form"));
    for (int i = 0; i < 6; ++i) {
        press("condition", Qt::Key_Backspace);
    }
    click("Continue");
    EXPECT_THAT(textOf("stop"), testing::AllOf(HasSubstr("Breakpoint"), HasSubstr("line 15")));
    EXPECT_THAT(textOf("state"), testing::ContainsRegex("\nk\n2"));
    EXPECT_EQ(find<QLineEdit>("block")->text(), "1, 0, 0");
    EXPECT_THAT(find<CodeView>("debugged")->litText().toStdString(), HasSubstr("gemm("));

    press("debugged", Qt::Key_F10, Qt::ShiftModifier);
    EXPECT_EQ(focus().span.line, 14);
    press("debugged", Qt::Key_F10);
    EXPECT_EQ(focus().span.line, 15);
}

TEST_F(Debug, ShowsABuffersValuesInBothOrders) {
    open(transpose()
             .replace("= A[i * 2 + tid // 32, tid % 32]", "= float32(i * 64 + tid)")
             .replace("[offset(32, 32)], [offset(32, 1)]", "[offset(32, 1)], [offset(32, 32)]"));
    show("debug");
    auto* code = find<CodeView>("debugged");
    click(code->viewport(), {12, code->pointOn(10).y()});
    click("Continue");
    EXPECT_EQ(focus().span.line, 11);
    choose("buffer", "S:");
    clickCell("values", {2, 5});
    EXPECT_EQ(textOf("value"), "S[2, 5] = 69");
    click("Physical order");
    EXPECT_THAT(find<GridView>("values")->pickedCells(), testing::ElementsAre(Cell{5, 2}));
}

TEST_F(Debug, ContinueEndsInADeadlockWithWhoWaitsForWhat) {
    openFile(qs((samplesFolder() / "bugs/hang.py").native()));
    click("Verify");
    clickLink("verdict", "Run to the deadlock");
    EXPECT_THAT(textOf("stop"), HasSubstr("Failure"));
    EXPECT_THAT(textOf("state"),
                testing::AllOf(HasSubstr("warps 4, 5, 6, 7"), HasSubstr("waits"), HasSubstr("arrivals")));
}

TEST_F(Debug, AnOutputElementLeadsBackToItsInput) {
    open(transpose());
    click("Verify");
    clickCell("errors", {3, 7});
    click("History");
    clickRow("history", "A[7, 3]");
    EXPECT_EQ(focus().buffer, "A");
    clickRow("history", "S[7, 3]");
    EXPECT_EQ(focus().span.line, 9);
    press("history", Qt::Key_Return);
    EXPECT_THAT(textOf("stop"), HasSubstr("Warp 1 is at line 9"));
}

}  // namespace
}  // namespace tilescope::gui
