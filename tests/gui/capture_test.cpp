#include <sys/resource.h>
#include <sys/wait.h>

#include <QtWidgets>

#include "app/gui/timeline/timeline_view.h"
#include "core/system/files.h"
#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

const QString fixtures = TILESCOPE_SOURCE_DIR "/tests/formats/capture-1/";

/// Python, the simulator's JIT and every launch are in child processes.
bool everHadAChild() {
    rusage ended{};
    getrusage(RUSAGE_CHILDREN, &ended);
    siginfo_t running{};
    return ended.ru_maxrss > 0 || waitid(P_ALL, 0, &running, WEXITED | WNOHANG | WNOWAIT) == 0;
}

class Captures : public WindowTest {
protected:
    std::string saveTo(const QString& path) {
        std::string outcome;
        workspace().saveCapture(
            path, [&](const std::string& words) { outcome = words; },
            [&](const Diagnostic& error) { outcome = error.message; });
        settle();
        return outcome;
    }

    void lookAtEverything() {
        for (const QDockWidget* dock : m_window->findChildren<QDockWidget*>()) {
            show(dock->objectName().section(' ', 0, 0));
            for (const int snapshot : {0, static_cast<int>(workspace().build()->snapshots().size()) - 1}) {
                workspace().selection().setSnapshot(snapshot);
                settle();
            }
        }
    }

    void runNothingUntilAsked() {
        for (const QFileInfo& file : QDir(fixtures).entryInfoList({"*.tilescope"})) {
            openFile(file.filePath());
            for (int kernel = 0; kernel < std::ssize(workspace().kernels()); ++kernel) {
                workspace().chooseKernel(kernel);
                settle();
                lookAtEverything();
                m_window->comparing().start();
                settle();
            }
            workspace().reload();
            settle();
        }
        EXPECT_THAT(saveTo(m_folder.filePath("copy.tilescope")), HasSubstr("Saved"));
        EXPECT_FALSE(everHadAChild());
        EXPECT_THAT(readFile("/proc/self/maps"), Not(HasSubstr("nvrtc")));

        openFile(fixtures + "wrong.tilescope");
        click("Check");
        EXPECT_TRUE(everHadAChild());
    }
};

TEST_F(Captures, RunNoCodeUntilTheUserAsks) {
    // In a new process, since other tests leave workers that could be used again unseen.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(
        {
            runNothingUntilAsked();
            m_folder.remove();
            const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
            for (int part = 0; part < result.total_part_count(); ++part) {
                std::cerr << result.GetTestPartResult(part);
            }
            std::_Exit(HasFailure() ? 1 : 0);
        },
        testing::ExitedWithCode(0), "");
}

TEST_F(Captures, ShowWhatAGpuMeasured) {
    openFile(fixtures + "measured.tilescope");
    EXPECT_THAT(textOf("capture"), HasSubstr("Nothing runs until you ask"));
    show("verify");
    EXPECT_THAT(textOf("verdict"), HasSubstr("NVIDIA H100"));
    EXPECT_THAT(textOf("verdict"), HasSubstr("From the capture"));
    show("timeline");
    EXPECT_EQ(find<TimelineView>("timeline")->timelines().size(), 2U);
    EXPECT_THAT(textOf("bottleneck"), HasSubstr("measured: "));
    show("cuda");
    EXPECT_THAT(find<CodeView>("assembly")->rows().code().after->text(), HasSubstr("wgmma"));
    EXPECT_TRUE(find<Editor>("source")->isReadOnly());
}

TEST_F(Captures, ShowTheSecondOpinion) {
    openFile(fixtures + "wrong.tilescope");
    ASSERT_TRUE(m_window->comparing().outcome().opinion);
    EXPECT_THAT(m_window->comparing().outcome().theirCuda.after->text(), HasSubstr("__global__"));
    EXPECT_TRUE(m_window->comparing().outcome().steps);
}

TEST_F(Captures, ShowTheStoredSnapshotsAndSource) {
    open(transpose());
    click("Verify");
    click("Check");
    show("timeline");
    const QString path = m_folder.filePath("k.tilescope");
    QTimer::singleShot(0, [&] {
        auto* dialog = m_window->findChild<QFileDialog*>();
        dialog->findChild<QLineEdit*>("fileNameEdit")->setText(m_folder.filePath("k"));
        static_cast<QDialog*>(dialog)->accept();
    });
    QTest::keyClick(m_window.get(), Qt::Key_S, Qt::ControlModifier | Qt::ShiftModifier);
    settle();
    EXPECT_EQ(m_window->statusBar()->currentMessage(), "Saved " + path);

    // As an older release might have compiled it.
    Capture capture = readCapture(path.toStdString());
    capture.kernels[0].compiled.lowering.snapshots[1].pass = "a-pass-that-has-gone";
    capture.kernels[0].compiled.cuda->listing.add("// as it was");
    QFile::remove(path);
    saveCapture(path.toStdString(), capture);
    write("kernel.tile", "something else by now");

    openFile(path);
    EXPECT_EQ(workspace().build()->snapshots()[1].pass, "a-pass-that-has-gone");
    EXPECT_EQ(workspace().build()->cuda->lines.back(), "// as it was");
    EXPECT_EQ(find<Editor>("source")->text(), transpose());
    clickSourceLine(11);
    EXPECT_THAT(workspace().sourceLine(focus().span).toStdString(), HasSubstr("S[tid % 32"));
    show("verify");
    EXPECT_TRUE(m_window->runs().outcome().verdict->passed);
    EXPECT_TRUE(m_window->runs().outcome().check->complete);
    clickCell("errors", {1, 2});
    EXPECT_THAT(textOf("element"), HasSubstr("B[1, 2] is right: "));
    show("timeline");
    EXPECT_EQ(find<TimelineView>("timeline")->timelines().size(), 1U);

    open(transpose());
    EXPECT_FALSE(m_window->runs().outcome().verdict);
    EXPECT_FALSE(find<Editor>("source")->isReadOnly());
}

TEST_F(Captures, ThatAreDamagedSaySo) {
    open("Tilescope capture 1\n", "k.tilescope");
    EXPECT_FALSE(workspace().build());
    EXPECT_THAT(workspace().problems().at(0).message, HasSubstr("k.tilescope is cut short"));
}

}  // namespace
}  // namespace tilescope::gui
