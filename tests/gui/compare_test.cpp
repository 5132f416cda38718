// Compare, on the mock of TileLang that the Python tests use.

#include <QtWidgets>

#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

constexpr auto script = R"(import tilelang.language as T

def by_hand(x, y):
    y[:] = x * 2
    y[3, 5] = 7

@T.prim_func
def double(X: T.Tensor((8, 32), "float32"), Y: T.Tensor((8, 32), "float32")):
    with T.Kernel(8, threads=32) as row:
        for i in T.Parallel(32):
            Y[row, i] = X[row, i] * 2
)";

class Compare : public WindowTest {
protected:
    ~Compare() override {
        std::ranges::for_each(std::array{"PYTHONPATH", "TILELANG_DEFAULT_TARGET", "MOCK_FAULT"}, qunsetenv);
    }

    void openWithMock(const char* fault = "") {
        QDir(m_folder.path()).mkpath("site/tilelang");
        QFile::copy(TILESCOPE_SOURCE_DIR "/tests/python/mock_tilelang.py",
                    m_folder.filePath("site/tilelang/__init__.py"));
        qputenv("PYTHONPATH", m_folder.filePath("site").toUtf8());
        qputenv("TILELANG_DEFAULT_TARGET", "c");
        qputenv("MOCK_FAULT", fault);
        open(script, "kernel.py");
    }

    std::string shownCode() const { return find<CodeView>("diff")->rows().code().after->text(); }
};

TEST_F(Compare, ShowsWhoseResultIsWrongAndStepsThroughTileLangsPasses) {
    openWithMock();
    click("Compare");
    EXPECT_THAT(textOf("opinion"),
                testing::AllOf(HasSubstr("TileLang's result differs"), HasSubstr("1 of 256 elements wrong")));
    clickCell("compared errors", {3, 5});
    EXPECT_THAT(find<GridView>("compared errors")->grid().describe({3, 5}), HasSubstr("Y[3, 5] is wrong"));
    choose("compared", "both CUDA files");
    EXPECT_THAT(find<CodeView>("our cuda")->rows().code().after->text(), HasSubstr("__global__"));

    clickLink("opinion", "Step through TileLang's 3 passes");
    press("diff", Qt::Key_Right);  // over the pass that changed nothing
    EXPECT_THAT(textOf("pass"), HasSubstr("tl.Lower"));
    EXPECT_EQ(find<CodeView>("diff")->rows().code().diff->added, 1);
    clickRow("foreign passes", "tl.Finish");
    EXPECT_THAT(shownCode(), HasSubstr("tl.Finish()"));
    choose("compiler", "Tilescope");
    EXPECT_THAT(shownCode(), HasSubstr("@kernel"));

    choose("compiler", "TileLang 0.0.mock");
    retype("source", "X[row, i] * 2", "X[row, i] * 3");
    workspace().reload();
    settle();
    EXPECT_THAT(shownCode(), HasSubstr("* 3.0"));
    EXPECT_FALSE(m_window->comparing().outcome().opinion);
}

TEST_F(Compare, ACrashLeavesThePassesBeforeIt) {
    openWithMock("crash:tl.Finish");
    click("Compare");
    EXPECT_THAT(textOf("opinion"), HasSubstr("crashed while in the pass tl.Finish"));
    clickLink("opinion", "Show the IR that tl.Finish was given");
    EXPECT_THAT(shownCode(), HasSubstr("tl.Lower()"));
}

TEST_F(Compare, AHangCanBeCancelled) {
    openWithMock("hang:tl.Lower");
    Comparing& comparing = m_window->comparing();
    comparing.start();
    EXPECT_FALSE(m_window->runs().canStart());
    ASSERT_TRUE(QTest::qWaitFor([&] { return comparing.stage().ends_with("tl.Lower"); }, 120'000));
    comparing.cancel();
    show("compare");
    EXPECT_THAT(textOf("opinion"), HasSubstr("Cancelled"));
    EXPECT_TRUE(m_window->runs().canStart());
}

}  // namespace
}  // namespace tilescope::gui
