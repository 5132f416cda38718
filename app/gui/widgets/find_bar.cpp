#include "app/gui/widgets/find_bar.h"

#include <QtWidgets>

#include "app/gui/widgets/parts.h"

namespace tilescope::gui {

FindBar::FindBar(QWidget* scope, QWidget* searched, Search search)
    : m_searched(searched),
      m_search(std::move(search)),
      m_field(new QLineEdit),
      m_notFound(makeLabel("Not found", true)) {
    m_field->setPlaceholderText("Find");
    makeColumn({makeRow({m_field, m_notFound, makeButton("↑", "Previous (Shift+F3)", [this] { find(-1); }),
                         makeButton("↓", "Next (F3)", [this] { find(1); })})},
               nullptr, this);
    m_notFound->hide();
    hide();
    connect(m_field, &QLineEdit::textEdited, this, [this] { find(0); });
    addShortcut(scope, QKeySequence::Find, [this] { open(); });
    addShortcut(scope, Qt::Key_F3, [this] { find(1); });
    addShortcut(scope, QKeySequence("Shift+F3"), [this] { find(-1); });
}

void FindBar::open() {
    show();
    m_field->setFocus();
    m_field->selectAll();
}

void FindBar::find(int direction) {
    m_notFound->setVisible(!m_search(m_field->text(), direction) && !m_field->text().isEmpty());
}

void FindBar::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter) {
        find(event->modifiers() & Qt::ShiftModifier ? -1 : 1);
    } else if (event->key() == Qt::Key_Escape) {
        m_search({}, 0);
        hide();
        m_searched->setFocus();
    }
}

}  // namespace tilescope::gui
