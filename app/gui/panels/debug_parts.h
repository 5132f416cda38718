#pragma once

// The tabs of the debug panel. Each follows the Debugging and the selection by itself.

#include <QWidget>

#include "app/gui/model/debugging.h"

namespace tilescope::gui {

QWidget* makeBuffersTab(Debugging& debugging, Selection& selection);
QWidget* makeHistoryTab(Debugging& debugging, Selection& selection);
QWidget* makeBreakpointsTab(Debugging& debugging);

}  // namespace tilescope::gui
