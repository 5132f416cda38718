#pragma once

// Small pieces that the panels are put together from.

#include <fmt/core.h>

#include <QBoxLayout>
#include <QLabel>
#include <QSplitter>
#include <QToolButton>
#include <QTreeWidget>
#include <functional>

#include "app/session/analysis/grid.h"

namespace tilescope::gui {

inline QString qs(std::string_view text) {
    return QString::fromUtf8(text);
}

template <typename... Args>
QString qformat(fmt::format_string<Args...> format, Args&&... args) {
    return qs(fmt::format(format, std::forward<Args>(args)...));
}

/// A user's words, made safe to put into rich text.
QString html(std::string_view text);
QString colored(const QString& richText, QColor color);

/// With a little room below it.
QString paragraph(const QString& richText);

/// A large sentence with a tick or a cross, or else in grey.
QString headline(std::optional<bool> good, std::string_view sentence);

/// Plain text that wraps and can be copied.
QLabel* makeLabel(const QString& text = {}, bool faint = false);

QToolButton* makeButton(const QString& text, const QString& tip, const std::function<void()>& clicked);
QToolButton* makeToggle(const QString& text, const QString& tip, bool on, const std::function<void(bool)>& toggled);

/// Runs `action` when the keys are pressed within `scope`.
void addShortcut(QWidget* scope, const QKeySequence& keys, const std::function<void()>& action);

/// Asks where to save, starting at `name`, and calls `write` with the answer. Shows a std::system_error that it throws.
void askToWrite(QWidget* parent, const QString& title, const QString& name, const QString& filter,
                const std::function<void(const QString& path)>& write);

/// A flat list. Column `stretched` takes the spare width, and the others fit their contents.
void configureTable(QTreeView& table, int stretched);
QTreeWidget* makeTable(const QString& name, const QStringList& headers, int stretched = 0);

/// Calls `picked` when the user goes to a row, and not when setCurrentRow does.
void onRowPicked(QTreeWidget* table, const std::function<void(int)>& picked);
int currentRow(const QTreeWidget& table);
void setCurrentRow(QTreeWidget& table, int row);

/// Side by side, with margins. A null entry takes up the spare room.
QWidget* makeRow(std::initializer_list<QWidget*> widgets);

/// One above the other, with no margins, in `parent` if one is given. `stretched` takes the spare height.
QWidget* makeColumn(std::initializer_list<QWidget*> widgets, QWidget* stretched, QWidget* parent = nullptr);

QSplitter* makeSplitter(Qt::Orientation orientation, std::initializer_list<std::pair<QWidget*, int>> shares);

class Legend : public QWidget {
public:
    Legend();
    void setEntries(std::vector<LegendEntry> entries);

private:
    void paintEvent(QPaintEvent* event) override;

    std::vector<LegendEntry> m_entries;
};

}  // namespace tilescope::gui
