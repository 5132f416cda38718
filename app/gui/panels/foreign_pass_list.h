#pragma once

#include <QTreeWidget>

#include "app/gui/model/selection.h"

namespace tilescope::gui {

/// TileLang's passes, in the place and the manner of the list of ours. Its current row is the selection's foreign step.
class ForeignPassList : public QTreeWidget {
public:
    explicit ForeignPassList(Selection& selection);

    /// Follows the selection. Returns how many passes changed nothing.
    int showSteps(bool withIdle);

private:
    void fill();

    Selection& m_selection;
    ForeignStepsRef m_listed;
};

}  // namespace tilescope::gui
