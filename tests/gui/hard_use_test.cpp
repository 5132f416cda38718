// Files that come and go, scripts that misbehave, and text that looks like markup.

#include <sys/resource.h>

#include <QtWidgets>
#include <csignal>

#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

class HardUse : public WindowTest {
protected:
    Document& document() const { return workspace().document(); }

    static QString contentOf(const QString& path) {
        QFile file(path);
        return file.open(QIODevice::ReadOnly) ? file.readAll() : "";
    }

    static bool eventually(const std::function<bool()>& condition) { return QTest::qWaitFor(condition, 60000); }

    /// Does `act`, and gives that answer if the window asks.
    static void answering(QMessageBox::StandardButton answer, const std::function<void()>& act) {
        QTimer timer;
        QObject::connect(&timer, &QTimer::timeout, [answer] {
            if (auto* box = qobject_cast<QMessageBox*>(QApplication::activeModalWidget())) {
                box->button(answer)->click();
            }
        });
        timer.start(0);
        act();
    }

    bool close(QMessageBox::StandardButton answer) const {
        bool closed = false;
        answering(answer, [&] { closed = m_window->close(); });
        return closed;
    }
};

TEST_F(HardUse, ADeletedFileStaysOpenAndSaveMakesItAgain) {
    QDir(m_folder.path()).mkdir("mes noyaux");
    open(transpose(), "mes noyaux/é & ü.tile");
    QDir(m_folder.filePath("mes noyaux")).removeRecursively();
    ASSERT_TRUE(eventually([&] { return document().isMissing(); }));
    workspace().reload();
    settle();
    EXPECT_TRUE(workspace().problems().empty());
    EXPECT_FALSE(close(QMessageBox::Cancel));
    answering(QMessageBox::Cancel, [&] { drop(write("other.tile", gemm())); });
    click("Save");
    EXPECT_EQ(contentOf(document().path()), transpose());
    EXPECT_FALSE(document().isModified());
}

TEST_F(HardUse, AFileIsFollowedThroughEveryWayOfSaving) {
    open(transpose());
    const QString path = document().path();
    const auto named = [](const QString& name) { return transpose().replace("transpose", name); };
    const auto shows = [&](const QString& name) {
        return eventually([&] { return document().text() == named(name); });
    };
    for (const QString name : {"renamed", "again"}) {
        write("kernel.tile", named(name));
        EXPECT_TRUE(shows(name));
    }
    QFile file(path);
    ASSERT_TRUE(file.open(QIODevice::WriteOnly) && file.write(named("in_place").toUtf8()) > 0);
    file.close();
    EXPECT_TRUE(shows("in_place"));

    QDir(m_folder.path()).removeRecursively();
    ASSERT_TRUE(eventually([&] { return document().isMissing(); }));
    QDir().mkpath(m_folder.path());
    write("kernel.tile", named("back"));
    EXPECT_TRUE(shows("back"));
    EXPECT_FALSE(document().isModified());
}

TEST_F(HardUse, SaveDoesNotReplaceAChangeThatItHasNotHeardOf) {
    open(transpose());
    document().edit("# mine\n");
    const QString path = write("kernel.tile", "# theirs\n");
    EXPECT_THAT(document().save().toStdString(), HasSubstr("changed on disk"));
    EXPECT_EQ(contentOf(path), "# theirs\n");
    EXPECT_EQ(document().save(), "");
    EXPECT_EQ(contentOf(path), "# mine\n");
}

TEST_F(HardUse, OnAFullDiskTheFileStaysWholeAndClosingAsks) {
    open(transpose());
    document().edit(transpose() + "# mine\n");
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit full{100, usual.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &full);
    const bool closed = close(QMessageBox::Save);
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_FALSE(closed);
    EXPECT_EQ(contentOf(document().path()), transpose());
    EXPECT_TRUE(close(QMessageBox::Save));
}

TEST_F(HardUse, AnotherWindowOnTheSameFileLeavesTheDraft) {
    open(transpose());
    const QString path = document().path();
    {
        Document onlooker;
        onlooker.open(path);
        document().edit("# mine\n");
        m_window.reset();
    }
    Document later;
    later.open(path);
    EXPECT_EQ(later.text(), "# mine\n");
}

TEST_F(HardUse, BinaryAndEmptyFilesOpenAndAreNeverWritten) {
    QFile file(m_folder.filePath("weights.py"));
    ASSERT_TRUE(file.open(QIODevice::WriteOnly) && file.write("\x80\x02\xff\0\x01", 5) == 5);
    file.close();
    openFile(file.fileName());
    EXPECT_THAT(textOf("problems"), HasSubstr("UTF-8"));
    EXPECT_TRUE(find<Editor>("source")->isReadOnly());
    open("", "empty.py");
    EXPECT_FALSE(find("Verify")->isEnabled());
    EXPECT_THROW(openFile(m_folder.filePath("missing.py")), UsageError);
    EXPECT_TRUE(document().path().endsWith("empty.py"));
}

TEST_F(HardUse, MegabytesOfOutputLeaveTheirEndWithEveryCharacterWhole) {
    open("print('é' * 2_000_000)\nfor n in range(30_000):\n    print('größe', n)\n", "loud.py");
    show("output");
    const auto* output = find<QPlainTextEdit>("output");
    ASSERT_TRUE(eventually([&] { return output->toPlainText().endsWith("größe 29999\n"); }));
    EXPECT_LE(output->blockCount(), 5000);
    EXPECT_FALSE(output->toPlainText().contains(QChar::ReplacementCharacter));
}

TEST_F(HardUse, HundredsOfKernelsAreAllOffered) {
    open(R"(import tilelang, tilelang.language as T
for n in range(1, 301):
    @T.prim_func
    def main(Y: T.Tensor((n,), "int32")):
        with T.Kernel(1):
            T.clear(Y)
)",
         "many.py");
    choose("kernel", "main (299)");
    EXPECT_EQ(shapeOf(workspace().build()->compiled.source().params[0].buffer), Shape{300});
}

TEST_F(HardUse, AnEditEndsAScriptThatLoopsAndSoDoesClosing) {
    const QString record = m_folder.filePath("pid");
    const QString script = "import os, time, tilelang\nopen('" + record + "', 'w').write(str(os.getpid()))\n" +
                           "while True:\n    time.sleep(1)\n";
    const auto takeProcess = [&] {
        EXPECT_TRUE(eventually([&] { return !contentOf(record).isEmpty(); }));
        const QString process = contentOf(record);
        QFile::remove(record);
        return process;
    };
    const auto ends = [](const QString& process) {
        return eventually([&] { return contentOf("/proc/" + process + "/cmdline").isEmpty(); });
    };
    m_window->open({.file = write("loop.py", script).toStdString()});
    const QString first = takeProcess();
    write("loop.py", script + "# edited\n");
    const QString second = takeProcess();
    EXPECT_TRUE(ends(first));
    EXPECT_TRUE(close(QMessageBox::Cancel));
    m_window.reset();
    EXPECT_TRUE(ends(second));
}

/// The driver is opened once in a process, so this runs again in one that finds the mock.
TEST_F(HardUse, AmongSeveralGpusTheChosenOneRunsTheKernel) {
    const QString log = qEnvironmentVariable("MOCK_LOG");
    if (log.isEmpty()) {
        const QString mock =
            QApplication::applicationDirPath() + "/../mock/driver/lib:" + qEnvironmentVariable("LD_LIBRARY_PATH");
        const QString test = testing::UnitTest::GetInstance()->current_test_info()->name();
        EXPECT_EQ(QProcess::execute("env", {"-u", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH=" + mock, "MOCK_GPUS=90,90",
                                            "MOCK_LOG=" + m_folder.filePath("launches"),
                                            QApplication::applicationFilePath(), "--gtest_filter=*." + test}),
                  0);
        EXPECT_TRUE(QFile::exists(m_folder.filePath("launches")));
        return;
    }
    openFile(write("kernel.tile", transpose()), Device::Gpu);
    for (const QString gpu : {"0", "1"}) {
        QFile::remove(log);
        choose("gpu", gpu + ": Mock GPU");
        click("Verify");
        EXPECT_THAT(textOf("verdict"), HasSubstr("Mock GPU " + gpu.toStdString()));
        EXPECT_EQ(contentOf(log).left(5), "GPU " + gpu);
    }
}

TEST_F(HardUse, TheUsersTextIsNeverMarkup) {
    const QString markup = "<h1>&lt;</h1>";
    open(transpose().replace("transpose", markup) + "    device_assert(tid < 0, message=\"" + markup + "\")\n",
         "<h1>&.tile");
    click("Check");
    EXPECT_THAT(textOf("verdict"), HasSubstr(markup.toStdString()));
    EXPECT_EQ(find<QTabWidget>("files")->tabText(0), "<h1>&&.tile");
    for (const char* view : {"problems", "passes", "cuda", "layout", "banks", "memory", "graph", "debug", "timeline"}) {
        show(view);
    }
    for (const QTextEdit* prose : m_window->findChildren<QTextEdit*>()) {
        EXPECT_FALSE(prose->toHtml().contains("<h1")) << prose->toPlainText().toStdString();
    }
    for (const QLabel* label : m_window->findChildren<QLabel*>()) {
        EXPECT_TRUE(label->textFormat() == Qt::PlainText || !label->text().contains("<h1"));
    }
    auto* editor = find<Editor>("source");
    const QPoint mark(4, editor->pointOn(12, 0).y());
    QHelpEvent hover(QEvent::ToolTip, mark, editor->mapToGlobal(mark));
    for (QWidget* part : editor->findChildren<QWidget*>()) {
        QApplication::sendEvent(part, &hover);
        if (!QToolTip::text().isEmpty()) {
            break;
        }
    }
    EXPECT_TRUE(QTextDocumentFragment::fromHtml(QToolTip::text()).toPlainText().contains(markup));
}

}  // namespace
}  // namespace tilescope::gui
