#include "app/gui/shell/gallery.h"

#include <QtWidgets>

#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"
#include "app/session/process/environment.h"

namespace tilescope::gui {
namespace {

constexpr int recentFileLimit = 8;
constexpr int recentCardLimit = 4;
constexpr QSize cardSize(330, 92);
constexpr int pathRole = Qt::UserRole;
constexpr int summaryRole = Qt::UserRole + 1;

/// The first paragraph of the file's docstring, or else its folder.
QString summaryOf(const QString& path) {
    static const QRegularExpression docstring(R"(^\s*"""(.+?)(\n\n|"""))",
                                              QRegularExpression::DotMatchesEverythingOption);
    QFile file(path);
    const QRegularExpressionMatch match = docstring.match(file.open(QIODevice::ReadOnly) ? file.read(2000) : "");
    return match.hasMatch() ? match.captured(1).simplified() : QFileInfo(path).path();
}

QStringList pythonFilesIn(const QDir& folder) {
    QStringList paths;
    for (const QFileInfo& file : folder.entryInfoList({"[a-z]*.py"}, QDir::Files, QDir::Name)) {
        paths += file.filePath();
    }
    return paths;
}

/// An item with no path is a heading, and takes a row to itself.
class CardPainter : public QStyledItemDelegate {
public:
    explicit CardPainter(QListWidget* list) : QStyledItemDelegate(list), m_list(list) {}

    QSize sizeHint(const QStyleOptionViewItem& /*option*/, const QModelIndex& index) const override {
        return index.data(pathRole).isValid() ? cardSize : QSize(m_list->viewport()->width() - 20, 38);
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QFont bold = option.font;
        bold.setBold(true);
        painter->setFont(bold);
        if (!index.data(pathRole).isValid()) {
            painter->setPen(theme().faint);
            painter->drawText(option.rect.adjusted(8, 0, 0, -2), Qt::AlignBottom, index.data().toString());
            return;
        }
        const QRect card = option.rect.adjusted(6, 6, -6, -6);
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setPen(option.state & (QStyle::State_MouseOver | QStyle::State_HasFocus) ? theme().accent
                                                                                          : theme().border);
        painter->setBrush(theme().window);
        painter->drawRoundedRect(QRectF(card).translated(0.5, 0.5), 6, 6);
        painter->setPen(theme().text);
        painter->drawText(card.adjusted(12, 8, -12, 0), Qt::AlignTop, index.data().toString());
        painter->setFont(option.font);
        painter->setPen(theme().faint);
        const int lineHeight = option.fontMetrics.lineSpacing();
        const QRect text(card.left() + 12, card.top() + lineHeight + 12, card.width() - 24, 3 * lineHeight);
        painter->drawText(
            text, Qt::TextWordWrap,
            option.fontMetrics.elidedText(index.data(summaryRole).toString(), Qt::ElideRight, text.width() * 13 / 5));
    }

private:
    QListWidget* m_list;
};

}  // namespace

QStringList recentFiles() {
    QStringList paths = QSettings().value("recent").toStringList();
    paths.removeIf([](const QString& path) { return !QFileInfo::exists(path); });
    return paths;
}

void rememberFile(const QString& path) {
    QStringList paths = recentFiles();
    paths.removeAll(path);
    paths.prepend(path);
    QSettings().setValue("recent", paths.mid(0, recentFileLimit));
}

Gallery::Gallery(const std::function<void(const QString&)>& open, const std::function<void()>& browse) {
    m_cards->setObjectName("gallery");
    m_cards->setFlow(QListView::LeftToRight);
    m_cards->setWrapping(true);
    m_cards->setResizeMode(QListView::Adjust);
    m_cards->setMouseTracking(true);
    m_cards->setVerticalScrollMode(QListView::ScrollPerPixel);
    m_cards->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    m_cards->setItemDelegate(new CardPainter(m_cards));
    const auto openCard = [this, open](const QListWidgetItem* card) {
        if (isVisible() && card->data(pathRole).isValid()) {
            open(card->data(pathRole).toString());
        }
    };
    connect(m_cards, &QListWidget::itemClicked, this, openCard);
    connect(m_cards, &QListWidget::itemActivated, this, openCard);

    auto* logo = new QLabel;
    logo->setPixmap(QApplication::windowIcon().pixmap(48));
    auto* title = new QLabel(
        "<span style='font-size:xx-large'><b>Tilescope</b></span><br>"
        "Pick a sample, or open or drop a TileLang or Hidet Script file.");
    auto* button = new QPushButton("Open a file…");
    button->setProperty("primary", true);
    connect(button, &QPushButton::clicked, this, browse);
    makeColumn({makeRow({logo, title, nullptr, button}), m_cards}, m_cards, this);
    layout()->setContentsMargins(44, 28, 44, 0);
    setAutoFillBackground(true);
    setBackgroundRole(QPalette::Base);
}

void Gallery::showEvent(QShowEvent* /*event*/) {
    const QDir samples(qs(samplesFolder().native()));
    m_cards->clear();
    addSection("Recent", recentFiles().mid(0, recentCardLimit));
    addSection("Samples", pythonFilesIn(samples));
    addSection("Bugs to find", pythonFilesIn(samples.filePath("bugs")));
}

void Gallery::addSection(const QString& title, const QStringList& paths) {
    if (!paths.isEmpty()) {
        (new QListWidgetItem(title, m_cards))->setFlags(Qt::NoItemFlags);
    }
    for (const QString& path : paths) {
        auto* card = new QListWidgetItem(QFileInfo(path).fileName(), m_cards);
        card->setData(pathRole, path);
        card->setData(summaryRole, summaryOf(path));
        card->setToolTip(Qt::convertFromPlainText(path, Qt::WhiteSpacePre));
    }
}

}  // namespace tilescope::gui
