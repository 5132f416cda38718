#include "tests/gui/window_test.h"

#include <QtWidgets>

#include "app/gui/shell/screenshot.h"

namespace tilescope::gui {

WindowTest::WindowTest() {
    QSettings().clear();
    m_window = std::make_unique<MainWindow>();
    m_window->show();
    EXPECT_TRUE(QTest::qWaitForWindowActive(m_window.get()));
}

QString WindowTest::gemm() {
    QFile file(TILESCOPE_SOURCE_DIR "/tests/kernels/gemm.tile");
    QString text = file.open(QIODevice::ReadOnly) ? file.readAll() : "";
    for (const auto& [key, value] : {std::pair{"$M", "128"},
                                     {"$N", "128"},
                                     {"$K", "128"},
                                     {"$BM", "64"},
                                     {"$BN", "64"},
                                     {"$BK", "32"},
                                     {"$THREADS", "128"},
                                     {"$STAGES", "2"}}) {
        text.replace(key, value);
    }
    return text.replace("$ARCH", "sm_90a");
}

QString WindowTest::transpose() {
    return R"(module(name="transpose", arch="sm_90a", outputs=[1])
A = tensor(float32, (32, 32))
B = tensor(float32, (32, 32))

@kernel(grid=(1, 1, 1), threads=64, implicit_ordering=1)
def main(bx, by, bz, tid):
    S = shared(float32, (32, 32), layout=([offset(32, 32)], [offset(32, 1)]))
    for i in range(16):
        S[i * 2 + tid // 32, tid % 32] = A[i * 2 + tid // 32, tid % 32]
    for i in range(16):
        B[i * 2 + tid // 32, tid % 32] = S[tid % 32, i * 2 + tid // 32]
)";
}

QString WindowTest::write(const QString& name, const QString& text) const {
    QSaveFile file(m_folder.filePath(name));
    EXPECT_TRUE(file.open(QIODevice::WriteOnly) && file.write(text.toUtf8()) >= 0 && file.commit());
    return file.fileName();
}

void WindowTest::open(const QString& text, const QString& name) {
    openFile(write(name, text));
}

void WindowTest::openFile(const QString& path, Device device) {
    m_window->open({.file = path.toStdString(), .settings = {.device = device}});
    settle();
}

void WindowTest::drop(const QString& path) {
    QMimeData data;
    data.setUrls({QUrl::fromLocalFile(path)});
    QDragEnterEvent enter({}, Qt::CopyAction, &data, {}, {});
    QDropEvent drop({}, Qt::CopyAction, &data, {}, {});
    QApplication::sendEvent(m_window.get(), &enter);
    QApplication::sendEvent(m_window.get(), &drop);
    settle();
}

void WindowTest::show(const QString& view) {
    m_window->showView(view);
    settle();
}

void WindowTest::settle() {
    waitForJobs(workspace());
}

std::string WindowTest::textOf(const QString& name) const {
    QWidget* widget = find(name);
    const auto* label = qobject_cast<QLabel*>(widget);
    return (label ? label->text() : qobject_cast<QTextEdit*>(widget)->toPlainText()).toStdString();
}

void WindowTest::click(const QString& name) {
    click(find(name), find(name)->rect().center());
}

void WindowTest::click(QWidget* widget, QPoint point) {
    EXPECT_TRUE(widget->visibleRegion().contains(point)) << "a user could not click there";
    QTest::mouseClick(widget, Qt::LeftButton, {}, point);
    settle();
}

void WindowTest::clickSourceLine(int line, int column) {
    auto* editor = find<Editor>("source");
    click(editor->viewport(), editor->pointOn(line, column));
}

void WindowTest::clickCode(const QString& view, std::string_view text) {
    auto* code = find<CodeView>(view);
    for (int row = 0; row < code->rows().size(); ++row) {
        const int line = code->rows()[row].lines.after;
        if (line >= 0 && code->rows().code().after->lines[line].find(text) != std::string::npos) {
            click(code->viewport(), code->pointOn(row));
            return;
        }
    }
    ADD_FAILURE() << "no row shows " << text;
}

void WindowTest::clickCell(const QString& view, Cell cell) {
    click(find(view), find<GridView>(view)->centerOf(cell));
}

void WindowTest::clickRow(const QString& table, const QString& text) {
    auto* view = find<QTreeView>(table);
    for (int column = 0; column < view->model()->columnCount(); ++column) {
        const QModelIndexList found = view->model()->match(view->model()->index(0, column), Qt::DisplayRole, text, 1,
                                                           Qt::MatchContains | Qt::MatchRecursive);
        if (!found.isEmpty()) {
            view->scrollTo(found.front());
            click(view->viewport(), view->visualRect(found.front()).center());
            return;
        }
    }
    ADD_FAILURE() << "no row shows " << text.toStdString();
}

void WindowTest::clickLink(const QString& prose, const QString& text) {
    auto* browser = find<QTextBrowser>(prose);
    QTextCursor cursor = browser->document()->find(text);
    ASSERT_FALSE(cursor.isNull()) << text.toStdString() << " is not in " << textOf(prose);
    cursor.setPosition(cursor.selectionStart() + 1);
    click(browser->viewport(), browser->cursorRect(cursor).center());
}

void WindowTest::choose(const QString& comboBox, const QString& text) {
    auto* box = find<QComboBox>(comboBox);
    const int wanted = box->findText(text, Qt::MatchStartsWith);
    ASSERT_GE(wanted, 0) << "there is no choice " << text.toStdString();
    box->showPopup();
    box->view()->setCurrentIndex(box->model()->index(wanted, 0));
    QTest::keyClick(box->view(), Qt::Key_Return);
    settle();
}

void WindowTest::press(const QString& name, Qt::Key key, Qt::KeyboardModifiers modifiers) {
    find(name)->setFocus();
    QTest::keyClick(find(name), key, modifiers);
    settle();
}

void WindowTest::retype(const QString& editor, const QString& old, const QString& text) {
    auto* edited = find<Editor>(editor);
    ASSERT_TRUE(edited->find(old, 0)) << old.toStdString() << " is not in the editor";
    QTest::keyClicks(edited, text);
}

std::string WindowTest::currentPass() const {
    return workspace().build()->snapshots()[workspace().selection().snapshot()].pass;
}

}  // namespace tilescope::gui

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    const tilescope::gui::Offscreen offscreen;
    const QApplication application(argc, argv);

    tilescope::gui::setUpApplication();
    return RUN_ALL_TESTS();
}
