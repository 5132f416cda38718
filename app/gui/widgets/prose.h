#pragma once

#include <QTextBrowser>
#include <functional>

namespace tilescope::gui {

/// Rich text whose links run functions.
class Prose : public QTextBrowser {
public:
    /// With `tallest`, it is as tall as its text, up to that many pixels.
    explicit Prose(int tallest = 0);

    /// The markup of a link, for the next call of `setContent`.
    QString link(const QString& richText, std::function<void()> follow);
    void setContent(const QString& richText);

private:
    void fitHeight();
    void resizeEvent(QResizeEvent* event) override;

    int m_tallest;
    std::vector<std::function<void()>> m_links;
    std::vector<std::function<void()>> m_nextLinks;
};

}  // namespace tilescope::gui
