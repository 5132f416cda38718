#pragma once

// Where Tilescope's own files are, and what the machine offers.

#include <filesystem>

#include "app/session/settings.h"

namespace tilescope {

std::string_view version();

std::filesystem::path libraryFile();
std::filesystem::path programFolder();  // holds tilescope and tilescope-gui
std::filesystem::path samplesFolder();
std::filesystem::path standInFolder();  // the Python packages

/// The first of: `wanted`, $TILESCOPE_PYTHON, the active virtual or conda environment, the checkout's .venv, python3.
std::string findPython(const std::string& wanted);

struct Component {
    std::string name;  // "Python", "NumPy", "torch", "pytest", "NVRTC", "driver", "GPU"
    bool found = false;
    std::string detail;  // version and place
    std::string advice;  // what to do, if anything
};

/// What `tilescope doctor` prints. Takes seconds, since it imports torch.
std::vector<Component> examineEnvironment(const Settings& settings);

}  // namespace tilescope
