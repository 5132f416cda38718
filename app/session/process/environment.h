#pragma once

// What the machine offers.

#include "app/session/settings.h"
#include "core/system/locations.h"

namespace tilescope {

std::string_view version();

/// The first of: `wanted`, $TILESCOPE_PYTHON, that of one of pythonEnvironments(), python3.
std::string findPython(const std::string& wanted);

/// Why tilescope-gui cannot start, and what to do. Nothing if it can.
std::optional<std::string> windowProblem();

struct Component {
    std::string name;  // "Tilescope", "window", "Python", "NumPy", "torch", "pytest", "NVRTC", "driver", "GPU"
    bool found = false;
    std::string detail;  // version and place
    std::string advice;  // what to do, if anything
};

/// What `tilescope doctor` prints.
std::vector<Component> examineEnvironment(const Settings& settings);

}  // namespace tilescope
