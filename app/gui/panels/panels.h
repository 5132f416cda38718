#pragma once

// Each panel is private to the file of its name.

#include "app/gui/panels/panel.h"

namespace tilescope::gui {

class Comparing;
class Debugging;
class Runs;

Panel* makeSourcePanel(Workspace& workspace, Debugging& debugging);
Panel* makePassListPanel(Workspace& workspace);
Panel* makeParametersPanel(Workspace& workspace);
Panel* makeProblemsPanel(Workspace& workspace);
Panel* makeOutputPanel(Workspace& workspace);
Panel* makeDiffPanel(Workspace& workspace);
Panel* makeCudaPanel(Workspace& workspace);
Panel* makeLayoutPanel(Workspace& workspace);
Panel* makeBanksPanel(Workspace& workspace);
Panel* makeMemoryPanel(Workspace& workspace);
Panel* makeGraphPanel(Workspace& workspace);
Panel* makeVerifyPanel(Workspace& workspace, Runs& runs, Debugging& debugging);
Panel* makeComparePanel(Workspace& workspace, Comparing& comparing);
Panel* makeDebugPanel(Workspace& workspace, Debugging& debugging);

}  // namespace tilescope::gui
