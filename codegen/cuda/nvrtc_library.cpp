#include "codegen/cuda/nvrtc_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "codegen/cuda/lines.h"
#include "core/launch/driver.h"
#include "core/system/locations.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

constexpr std::pair oldestVersion{12, 8};  // the first that knows sm_100a and sm_120a

struct Library {
    NvrtcInfo info;
    void* handle = nullptr;

    /// Every function that we call returns 0 for success.
    template <typename... Args>
    int call(const char* name, Args... args) const {
        auto* const function = reinterpret_cast<int (*)(Args...)>(dlsym(handle, name));
        return function == nullptr ? -1 : function(args...);
    }
};

struct Search {
    std::mutex mutex;
    std::vector<std::string> sitePackages;
    std::optional<Library> found;
};

Search& search() {
    static Search state;
    return state;
}

/// The highest version comes first.
std::vector<std::string> matching(const std::string& pattern) {
    glob_t matches{};
    std::vector<std::string> paths;
    if (glob(pattern.c_str(), 0, nullptr, &matches) == 0) {
        paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    }
    globfree(&matches);
    std::ranges::reverse(paths);
    return paths;
}

/// A pattern that matches just that path.
std::string literally(const std::string& path) {
    std::string pattern;
    for (const char character : path) {
        pattern += cuda::contains("*?[\\", {&character, 1}) ? std::string{'\\', character} : std::string{character};
    }
    return pattern;
}

std::vector<std::string> candidatePatterns(const std::vector<std::string>& sitePackages) {
    if (const char* chosen = std::getenv("TILESCOPE_NVRTC")) {
        return {literally(chosen)};
    }
    std::vector<std::string> patterns;
    for (const char* toolkit : std::initializer_list<const char*>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                                                  "/usr/local/cuda", "/opt/cuda"}) {
        if (toolkit != nullptr) {
            patterns.push_back(fmt::format("{}/lib*/libnvrtc.so.??", literally(toolkit)));
        }
    }
    patterns.emplace_back("/usr/lib/*-linux-gnu/libnvrtc.so.??");
    for (const std::string& folder : sitePackages) {
        patterns.push_back(literally(folder) + "/nvidia/*/lib/libnvrtc.so.??");
    }
    for (const fs::path& environment : pythonEnvironments()) {
        patterns.push_back(literally(environment) + "/lib/python*/site-packages/nvidia/*/lib/libnvrtc.so.??");
    }
    return patterns;
}

std::optional<Library> openLibrary(const std::string& path) {
    Library library{{path}, dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)};
    if (library.handle == nullptr) {
        return std::nullopt;
    }
    NvrtcInfo& info = library.info;
    if (library.call("nvrtcVersion", &info.major, &info.minor) != 0 ||
        std::pair(info.major, info.minor) < oldestVersion) {
        dlclose(library.handle);
        return std::nullopt;
    }
    // NVRTC opens this one by name, and a wheel's folder is not on the loader's path.
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", info.major, info.minor);
    dlopen(fs::path(path).replace_filename(builtins).c_str(), RTLD_LAZY | RTLD_LOCAL);
    return library;
}

/// A driver cannot load code from a later major version of CUDA, which is the number that ends the file's name.
bool suitsDriver(const std::string& path) {
    return driverVersion() == 0 || cuda::numberAfter(path, "libnvrtc.so.") <= driverVersion() / 1000;
}

std::optional<Library> findLibrary() {
    Search& state = search();
    const std::scoped_lock lock(state.mutex);
    if (state.found) {
        return state.found;
    }
    std::vector<std::string> paths;
    for (const std::string& pattern : candidatePatterns(state.sitePackages)) {
        std::ranges::copy(matching(pattern), std::back_inserter(paths));
    }
    std::ranges::stable_partition(paths, suitsDriver);
    for (const std::string& path : paths) {
        state.found = openLibrary(path);
        if (state.found) {
            break;
        }
    }
    return state.found;
}

Library requireLibrary() {
    const auto library = findLibrary();
    if (!library) {
        fail("nvrtc-missing", {}, "NVRTC 12.8 or later was not found. {} The simulator needs none.", nvrtcAdvice());
    }
    return *library;
}

/// `what` is "ProgramLog", "PTX" or "CUBIN".
std::string readOutput(const Library& library, void* program, std::string_view what) {
    std::size_t size = 0;
    library.call(fmt::format("nvrtcGet{}Size", what).c_str(), program, &size);
    std::string data(size, '\0');
    if (size > 0) {
        library.call(fmt::format("nvrtcGet{}", what).c_str(), program, data.data());
        data.resize(what == "CUBIN" ? size : size - 1);
    }
    return data;
}

}  // namespace

void addNvrtcSearchPath(const std::string& sitePackages) {
    const std::scoped_lock lock(search().mutex);
    search().sitePackages.push_back(sitePackages);
}

std::optional<NvrtcInfo> findNvrtc() {
    const auto library = findLibrary();
    return library ? std::optional(library->info) : std::nullopt;
}

std::string nvrtcAdvice() {
    if (const char* chosen = std::getenv("TILESCOPE_NVRTC")) {
        return fmt::format("TILESCOPE_NVRTC is '{}': set it to a libnvrtc.so, or unset it.", chosen);
    }
    return "`tilescope doctor` says how to install it.";
}

NvrtcInfo cuda::requireNvrtc() {
    return requireLibrary().info;
}

cuda::CompilerOutput cuda::runNvrtc(const std::string& source, const std::vector<std::string>& options) {
    const Library library = requireLibrary();
    void* program = nullptr;
    ensure(library.call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) == 0,
           "NVRTC takes a program");
    std::vector<const char*> pointers(options.size());
    std::ranges::transform(options, pointers.begin(), &std::string::c_str);
    const int status = library.call("nvrtcCompileProgram", program, static_cast<int>(pointers.size()), pointers.data());
    CompilerOutput output{.log = readOutput(library, program, "ProgramLog")};
    if (status == 0) {
        output.ptx = readOutput(library, program, "PTX");
        output.cubin = readOutput(library, program, "CUBIN");
    }
    library.call("nvrtcDestroyProgram", &program);
    return output;
}

}  // namespace tilescope
