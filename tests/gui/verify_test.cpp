// Verify and Check.

#include <QtWidgets>

#include "app/session/process/environment.h"
#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

class Verify : public WindowTest {
protected:
    static QString sample() { return qs((samplesFolder() / "gemm.py").native()); }

    static bool hasGpu() { return chooseDevice(Device::Auto, std::nullopt) == Device::Gpu; }
};

TEST_F(Verify, AClickGetsAPassFromTheSimulator) {
    open(gemm());
    click("Verify");
    EXPECT_THAT(textOf("verdict"),
                testing::AllOf(HasSubstr("Passed"), HasSubstr("the simulator"), HasSubstr("0 of 16384 elements")));
    clickCell("errors", {70, 3});
    EXPECT_THAT(textOf("element"), HasSubstr("C[70, 3] is right"));
}

/// $TILESCOPE_TEST_KERNEL names another file to try.
TEST_F(Verify, AClickGetsAPassFromTheGpu) {
    if (!hasGpu()) {
        GTEST_SKIP() << "there is no GPU";
    }
    openFile(qEnvironmentVariable("TILESCOPE_TEST_KERNEL", sample()), Device::Gpu);
    click("Verify");
    fmt::print("{}\n", textOf("verdict"));
    EXPECT_THAT(textOf("verdict"),
                testing::AllOf(HasSubstr("Passed"), Not(HasSubstr("Passed on the simulator")), HasSubstr("µs")));
    EXPECT_EQ(m_window->runs().outcome().verdict->device, Device::Gpu);
}

TEST_F(Verify, AGpuFaultInEditedCudaOffersTheSimulatorAndTheNextRunWorks) {
    if (!hasGpu()) {
        GTEST_SKIP() << "there is no GPU";
    }
    openFile(write("kernel.tile", transpose()), Device::Gpu);
    show("cuda");
    click("Edit");
    retype("cuda editor", "= A[", "= A[(1ll << 40) + ");
    click("Apply");
    click("Verify");
    EXPECT_THAT(textOf("verdict"), HasSubstr("gpu-fault"));
    clickLink("verdict", "Find the cause on the simulator");
    EXPECT_THAT(textOf("verdict"), HasSubstr("✔")) << "the fault is in the edit alone";

    show("cuda");
    click("Undo edit");
    click("Verify");
    EXPECT_THAT(textOf("verdict"), HasSubstr("Passed"));
}

TEST_F(Verify, ARunShowsProgressAndCanBeCancelled) {
    open(transpose().replace("range(16)", "range(2000000000)").replace("i * 2", "i % 16 * 2"));
    QTest::mouseClick(find("Verify"), Qt::LeftButton);
    ASSERT_TRUE(QTest::qWaitFor([&] { return m_window->runs().progress().stage != "Starting"; }, 30000));
    EXPECT_TRUE(find("progress")->isVisible());
    click("Cancel");
    EXPECT_THAT(textOf("verdict"), HasSubstr("Cancelled"));
    EXPECT_TRUE(find("Verify")->isEnabled());
}

TEST_F(Verify, AFaultEditedIntoASnapshotIsMappedAndBlamedOnItsPass) {
    open(gemm());
    clickRow("passes", "infer-layouts");
    click("Edit");
    retype("diff editor", "fill(C_local, 0.0)", "fill(C_locl, 1.0)");
    click("Apply");
    EXPECT_EQ(find<Editor>("diff editor")->marks().size(), 1);
    retype("diff editor", "C_locl", "C_local");
    click("Apply");

    clickRow("passes", "source");
    click("Verify");
    EXPECT_THAT(textOf("verdict"), HasSubstr("Failed"));
    clickRow("worst", "[");
    EXPECT_THAT(textOf("element"), HasSubstr("is wrong"));
    clickLink("verdict", "Show what infer-layouts changed");
    EXPECT_EQ(currentPass(), "infer-layouts");

    click("Undo edit");
    click("Verify");
    EXPECT_THAT(textOf("verdict"), HasSubstr("Passed"));
}

TEST_F(Verify, RightAfterTypingItJudgesTheNewText) {
    open(transpose());
    retype("source", "B = tensor(float32, (32, 32))", "B = tensor(float32, (33, 32))");
    press("source", Qt::Key_F5);
    EXPECT_THAT(textOf("verdict"), HasSubstr("no value to 32 of the 1056 elements"));
}

TEST_F(Verify, AVerdictIsNotShownAsCurrentOnceTheTextHasAnError) {
    open(transpose());
    click("Verify");
    retype("source", "range(16)", "range(16,,)");
    press("source", Qt::Key_F5);
    EXPECT_THAT(textOf("verdict"), testing::AllOf(HasSubstr("last version that loaded"), Not(HasSubstr("✔"))));
    workspace().setPassEnabled("vectorize", false);
    settle();
    EXPECT_FALSE(find("Verify")->isEnabled());
}

TEST_F(Verify, NoReferenceIsPassedOver) {
    open(transpose());
    show("verify");
    QTest::keyClicks(find("references"), "a.py:f, b.py:g");
    click("Verify");
    EXPECT_THAT(textOf("verdict"), HasSubstr("cannot also compare with 'b.py:g'"));
}

TEST_F(Verify, CheckMarksBothSidesOfARace) {
    open(transpose().replace(", implicit_ordering=1", ""));
    click("Check");
    EXPECT_THAT(textOf("verdict"), HasSubstr("race"));
    EXPECT_THAT(find<Editor>("source")->marks(), testing::IsSupersetOf({testing::Key(9), testing::Key(11)}));
    clickLink("verdict", "line 9");
    EXPECT_EQ(focus().span.line, 9);
}

}  // namespace
}  // namespace tilescope::gui
