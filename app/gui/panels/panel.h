#pragma once

#include <QComboBox>

#include "app/gui/model/workspace.h"
#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/prose.h"
#include "app/gui/widgets/theme.h"

namespace tilescope::gui {

/// One dock's content. Panels know the workspace and its selection, and never each other.
/// A panel that is out of sight does no work, and catches up when it comes to the front.
class Panel : public QWidget {
public:
    void setInSight(bool inSight);

protected:
    explicit Panel(Workspace& workspace);

    virtual void showBuild() = 0;
    virtual void showSnapshot() {}

    /// Follows the two above as well. `reveal` is false when the user picked it here.
    virtual void showFocus(bool /*reveal*/) {}

    /// Has showBuild called, now or once the panel is in sight.
    void refresh();

    const BuildRef& build() const { return m_workspace.build(); }
    const Focus& focus() const { return m_selection.focus(); }
    void select(Focus focus) { m_selection.select(std::move(focus), this); }

    /// "line 12", or "helper.py:12" in another file, which selects it. Empty if there is no place.
    QString linkTo(Prose& prose, const Origin& origin);
    QString describe(Prose& prose, const Diagnostic& diagnostic);
    QString describe(Prose& prose, const Decisions& decisions);

    /// Lists the launches of the build, and hides itself if there is only one.
    void listLaunches(QComboBox& launches) const;

    Workspace& m_workspace;
    Selection& m_selection;

private:
    enum class Behind : std::uint8_t { Nothing, Focus, Snapshot, Build };

    void fallBehind(Behind behind);
    void changeEvent(QEvent* event) override;

    bool m_inSight = false;
    bool m_dark;
    Behind m_behind = Behind::Build;
};

}  // namespace tilescope::gui
