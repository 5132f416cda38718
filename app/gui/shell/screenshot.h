#pragma once

#include <QTemporaryDir>

#include "app/gui/shell/main_window.h"

namespace tilescope::gui {

struct Screenshot {
    std::string view = "passes";
    std::string pass;  // by default, the one that reports most decisions
    std::string buffer;
    int line = 0;
    std::string out;
};

/// Made before the application, it has the window drawn with no display, and without the user's settings and drafts.
class Offscreen {
public:
    Offscreen();

private:
    QTemporaryDir m_settings;
};

/// Handles events until the workspace has no job left.
void waitForJobs(Workspace& workspace);

/// Sets up the view, which for "verify" runs the kernel, and saves the window as a PNG.
/// Returns the exit status, or throws a UsageError.
int takeScreenshot(MainWindow& window, const Screenshot& screenshot);

}  // namespace tilescope::gui
