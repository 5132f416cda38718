#pragma once

#include <QLineEdit>
#include <functional>

namespace tilescope::gui {

/// Opens on Ctrl+F within `scope`. Enter and F3 go on, with Shift back, and Escape closes it.
class FindBar : public QWidget {
public:
    /// The direction is 0 while the text is being typed. Returns whether it was found.
    using Search = std::function<bool(const QString& text, int direction)>;

    FindBar(QWidget* scope, QWidget* searched, Search search);
    void open();

private:
    void keyPressEvent(QKeyEvent* event) override;
    void find(int direction);

    QWidget* m_searched;
    Search m_search;
    QLineEdit* m_field;
    QWidget* m_notFound;
};

}  // namespace tilescope::gui
