#include "app/gui/widgets/prose.h"

#include <QtWidgets>

#include "app/gui/widgets/theme.h"

namespace tilescope::gui {

Prose::Prose(int tallest) : m_tallest(tallest) {
    setOpenLinks(false);
    document()->setDocumentMargin(8);
    connect(this, &QTextBrowser::anchorClicked, this, [this](const QUrl& url) {
        const std::function<void()> follow = m_links.at(url.path().toUInt());  // it may replace the content
        follow();
    });
}

QString Prose::link(const QString& richText, std::function<void()> follow) {
    m_nextLinks.push_back(std::move(follow));
    return QString("<a href='link:%1' style='text-decoration:none; color:%2'>%3</a>")
        .arg(QString::number(m_nextLinks.size() - 1), theme().accent.name(), richText);
}

void Prose::setContent(const QString& richText) {
    m_links = std::exchange(m_nextLinks, {});
    setHtml(richText);
    fitHeight();
}

void Prose::fitHeight() {
    if (m_tallest > 0) {
        setFixedHeight(std::min(m_tallest, qCeil(document()->size().height())));
    }
}

void Prose::resizeEvent(QResizeEvent* event) {
    QTextBrowser::resizeEvent(event);
    fitHeight();
}

}  // namespace tilescope::gui
