#pragma once

#include <gmock/gmock.h>

#include <QTemporaryDir>
#include <QTest>

#include "app/gui/shell/main_window.h"
#include "app/gui/widgets/code_view.h"
#include "app/gui/widgets/editor.h"
#include "app/gui/widgets/grid_view.h"
#include "app/gui/widgets/parts.h"

namespace tilescope::gui {

using testing::HasSubstr;
using testing::Not;

/// A window on the offscreen platform, driven by mouse and key events. Each helper waits for the jobs that it starts.
class WindowTest : public testing::Test {
protected:
    WindowTest();

    /// Lines 11 to 16 are the fill, the loop, the two loads, the gemm and the store.
    static QString gemm();

    /// Line 9 writes rows of a shared tile, and line 11 reads its columns.
    static QString transpose();

    QString write(const QString& name, const QString& text) const;
    void open(const QString& text, const QString& name = "kernel.tile");
    void openFile(const QString& path, Device device = Device::Sim);
    void drop(const QString& path);
    void show(const QString& view);
    void settle();

    template <typename Widget = QWidget>
    Widget* find(const QString& name) const {
        // Of several with one name, the one in sight.
        const auto found = m_window->findChildren<Widget*>(name);
        const auto inSight =
            std::ranges::find_if(found, [](QWidget* widget) { return !widget->visibleRegion().isEmpty(); });
        ensure(!found.isEmpty(), "there is a widget named " + name.toStdString());
        return inSight == found.end() ? found.front() : *inSight;
    }

    /// What a label or a block of prose says.
    std::string textOf(const QString& name) const;

    void click(const QString& name);
    void click(QWidget* widget, QPoint point);
    void clickSourceLine(int line, int column = 0);
    void clickCode(const QString& view, std::string_view text);
    void clickCell(const QString& view, Cell cell);
    void clickRow(const QString& table, const QString& text);
    void clickLink(const QString& prose, const QString& text);
    void choose(const QString& comboBox, const QString& text);
    void press(const QString& name, Qt::Key key, Qt::KeyboardModifiers modifiers = {});

    /// Selects `old` in an editor and types over it.
    void retype(const QString& editor, const QString& old, const QString& text);

    Workspace& workspace() const { return m_window->workspace(); }
    const Focus& focus() const { return workspace().selection().focus(); }
    std::string currentPass() const;

    QTemporaryDir m_folder;
    std::unique_ptr<MainWindow> m_window;
};

}  // namespace tilescope::gui
