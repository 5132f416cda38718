#pragma once

#include "app/gui/panels/panel.h"

namespace tilescope::gui {

Panel* makeTimelinePanel(Workspace& workspace);
Panel* makeSweepPanel(Workspace& workspace);

}  // namespace tilescope::gui
