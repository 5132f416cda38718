#include "app/gui/widgets/parts.h"

#include <QtWidgets>

#include "app/gui/widgets/theme.h"

namespace tilescope::gui {

QString html(std::string_view text) {
    return qs(text).toHtmlEscaped();
}

QString colored(const QString& richText, QColor color) {
    return QString("<span style='color:%1'>%2</span>").arg(color.name(), richText);
}

QString paragraph(const QString& richText) {
    return "<p style='margin:0 0 3px 0'>" + richText + "</p>";
}

QString headline(std::optional<bool> good, std::string_view sentence) {
    const QColor color = !good ? theme().faint : *good ? theme().success : theme().error;
    const QString sign = !good ? "" : *good ? "✔ " : "✖ ";
    return "<p style='margin:2px 0 6px 0; font-size:large'><b>" + colored(sign + html(sentence), color) + "</b></p>";
}

QLabel* makeLabel(const QString& text, bool faint) {
    auto* label = new QLabel(text);
    label->setTextFormat(Qt::PlainText);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::LinksAccessibleByMouse);
    label->setWordWrap(text.isEmpty());  // one that starts with its text is a caption
    label->setProperty("faint", faint);
    return label;
}

QToolButton* makeButton(const QString& text, const QString& tip, const std::function<void()>& clicked) {
    auto* button = new QToolButton;
    button->setText(text);
    button->setObjectName(text);
    button->setToolTip(tip);
    button->setAutoRaise(true);
    QObject::connect(button, &QToolButton::clicked, button, clicked);
    return button;
}

QToolButton* makeToggle(const QString& text, const QString& tip, bool on, const std::function<void(bool)>& toggled) {
    QToolButton* button = makeButton(text, tip, [] {});
    button->setCheckable(true);
    button->setChecked(on);
    QObject::connect(button, &QToolButton::toggled, button, toggled);
    return button;
}

void addShortcut(QWidget* scope, const QKeySequence& keys, const std::function<void()>& action) {
    new QShortcut(keys, scope, scope, action, Qt::WidgetWithChildrenShortcut);
}

void askToWrite(QWidget* parent, const QString& title, const QString& name, const QString& filter,
                const std::function<void(const QString&)>& write) {
    const QString path = QFileDialog::getSaveFileName(parent, title, name, filter);
    try {
        if (!path.isEmpty()) {
            write(path);
        }
    } catch (const std::system_error& error) {
        QMessageBox::warning(parent, title, paragraph(html(error.what())));
    }
}

void configureTable(QTreeView& table, int stretched) {
    table.setRootIsDecorated(false);
    table.setUniformRowHeights(true);
    table.setAllColumnsShowFocus(true);
    table.header()->setStretchLastSection(false);
    table.header()->setMinimumSectionSize(24);
    table.header()->setSectionResizeMode(QHeaderView::ResizeToContents);
    table.header()->setSectionResizeMode(stretched, QHeaderView::Stretch);
}

QTreeWidget* makeTable(const QString& name, const QStringList& headers, int stretched) {
    auto* table = new QTreeWidget;
    table->setObjectName(name);
    table->setHeaderLabels(headers);
    configureTable(*table, stretched);
    return table;
}

void onRowPicked(QTreeWidget* table, const std::function<void(int)>& picked) {
    QObject::connect(table, &QTreeWidget::itemSelectionChanged, table, [table, picked] {
        if (currentRow(*table) >= 0 && !table->selectedItems().isEmpty()) {
            picked(currentRow(*table));
        }
    });
}

int currentRow(const QTreeWidget& table) {
    return table.currentIndex().row();
}

void setCurrentRow(QTreeWidget& table, int row) {
    const QSignalBlocker blocker(table);
    table.setCurrentItem(table.topLevelItem(row));
}

QWidget* makeRow(std::initializer_list<QWidget*> widgets) {
    auto* row = new QWidget;
    auto* layout = new QHBoxLayout(row);
    layout->setContentsMargins(8, 4, 8, 4);
    layout->setSpacing(6);
    for (QWidget* widget : widgets) {
        const auto* label = qobject_cast<QLabel*>(widget);
        if (widget) {
            layout->addWidget(widget, (label && label->wordWrap()) || widgets.size() == 1 ? 1 : 0);
        } else {
            layout->addStretch(1);
        }
    }
    return row;
}

QWidget* makeColumn(std::initializer_list<QWidget*> widgets, QWidget* stretched, QWidget* parent) {
    QWidget* column = parent ? parent : new QWidget;
    auto* layout = new QVBoxLayout(column);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    for (QWidget* widget : widgets) {
        layout->addWidget(widget, widget == stretched ? 1 : 0);
    }
    return column;
}

QSplitter* makeSplitter(Qt::Orientation orientation, std::initializer_list<std::pair<QWidget*, int>> shares) {
    auto* splitter = new QSplitter(orientation);
    splitter->setHandleWidth(1);
    QList<int> sizes;
    for (const auto& [widget, share] : shares) {
        splitter->addWidget(widget);
        sizes.append(share * 1000);  // more than there is room for, so that they are scaled in proportion
    }
    splitter->setSizes(sizes);
    return splitter;
}

Legend::Legend() {
    setFixedHeight(fontMetrics().height() + 10);
}

void Legend::setEntries(std::vector<LegendEntry> entries) {
    m_entries = std::move(entries);
    update();
}

void Legend::paintEvent(QPaintEvent* /*event*/) {
    constexpr int swatch = 11;
    QPainter painter(this);
    painter.fillRect(rect(), theme().base);
    painter.setPen(theme().faint);
    int x = 10;
    for (const LegendEntry& entry : m_entries) {
        painter.fillRect(x, rect().center().y() - (swatch / 2), swatch, swatch, QColor::fromRgba(entry.color));
        x += swatch + 5;
        painter.drawText(rect().translated(x, 0), Qt::AlignVCenter, qs(entry.text));
        x += fontMetrics().horizontalAdvance(qs(entry.text)) + 12;
    }
}

}  // namespace tilescope::gui
