#pragma once

#include <QListWidget>
#include <functional>

namespace tilescope::gui {

/// The files opened last, newest first, that still exist.
QStringList recentFiles();
void rememberFile(const QString& path);

/// What the window shows with no file: a card for each recent file and each sample.
class Gallery : public QWidget {
public:
    Gallery(const std::function<void(const QString& path)>& open, const std::function<void()>& browse);

private:
    void showEvent(QShowEvent* event) override;
    void addSection(const QString& title, const QStringList& paths);

    QListWidget* m_cards = new QListWidget;
};

}  // namespace tilescope::gui
