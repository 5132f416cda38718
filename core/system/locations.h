#pragma once

// Where Tilescope's own files are. All are found from the library's place, so an installation can be moved.
// The build folder has the same layout as an installation: bin, lib and share/tilescope.

#include <filesystem>
#include <vector>

namespace tilescope {

std::filesystem::path libraryFile();
std::filesystem::path programFolder();  // holds tilescope and tilescope-gui
std::filesystem::path samplesFolder();
std::filesystem::path standInFolder();  // the Python packages

/// The virtual environment that a user can make for Tilescope alone. Empty if the user has no home.
std::filesystem::path personalEnvironment();

/// The Python environments that exist, best first: the active virtual or conda one, the installation's (a checkout's
/// .venv), and the personal one.
std::vector<std::filesystem::path> pythonEnvironments();

}  // namespace tilescope
