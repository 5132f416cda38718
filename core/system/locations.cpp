#include "core/system/locations.h"

#include <dlfcn.h>

#include <cstdlib>

namespace tilescope {
namespace {

namespace fs = std::filesystem;

fs::path folderIn(const char* variable) {
    const char* value = std::getenv(variable);
    return value ? value : "";
}

fs::path prefix() {
    return libraryFile().parent_path().parent_path();
}

/// In the build folder these are links into the checkout.
fs::path sharedFolder(const char* name) {
    return fs::weakly_canonical(prefix() / "share" / "tilescope" / name);
}

}  // namespace

fs::path libraryFile() {
    static const fs::path file = [] {
        Dl_info info{};
        dladdr(reinterpret_cast<void*>(&prefix), &info);
        return fs::canonical(info.dli_fname);
    }();
    return file;
}

fs::path programFolder() {
    return prefix() / "bin";
}

fs::path samplesFolder() {
    return sharedFolder("samples");
}

fs::path standInFolder() {
    return sharedFolder("python");
}

fs::path personalEnvironment() {
    if (const fs::path data = folderIn("XDG_DATA_HOME"); !data.empty()) {
        return data / "tilescope/venv";
    }
    const fs::path home = folderIn("HOME");
    return home.empty() ? home : home / ".local/share/tilescope/venv";
}

std::vector<fs::path> pythonEnvironments() {
    std::vector<fs::path> folders{folderIn("VIRTUAL_ENV"), folderIn("CONDA_PREFIX"), sharedFolder("venv"),
                                  personalEnvironment()};
    std::erase_if(folders, [](const fs::path& folder) {
        std::error_code ignored;
        return folder.empty() || !fs::exists(folder / "bin" / "python", ignored);
    });
    return folders;
}

}  // namespace tilescope
