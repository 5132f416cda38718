#include "codegen/cuda/nvrtc_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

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

/// The library is built in PROJECT/build/lib.
fs::path projectFolder() {
    Dl_info self{};
    dladdr(reinterpret_cast<const void*>(&projectFolder), &self);
    return fs::weakly_canonical(self.dli_fname).parent_path().parent_path().parent_path();
}

std::vector<std::string> candidatePatterns(std::vector<std::string> sitePackages) {
    if (const char* chosen = std::getenv("TILESCOPE_NVRTC")) {
        return {chosen};
    }
    std::vector<std::string> patterns;
    for (const char* toolkit : std::initializer_list<const char*>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                                                  "/usr/local/cuda", "/opt/cuda"}) {
        if (toolkit != nullptr) {
            patterns.push_back(fmt::format("{}/lib*/libnvrtc.so.??", toolkit));
        }
    }
    patterns.emplace_back("/usr/lib/*-linux-gnu/libnvrtc.so.??");
    sitePackages.insert(sitePackages.begin(), projectFolder() / ".venv/lib/python*/site-packages");
    for (const std::string& folder : sitePackages) {
        patterns.push_back(folder + "/nvidia/*/lib/libnvrtc.so.??");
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

std::optional<Library> findLibrary() {
    Search& state = search();
    const std::scoped_lock lock(state.mutex);
    if (state.found) {
        return state.found;
    }
    for (const std::string& pattern : candidatePatterns(state.sitePackages)) {
        for (const std::string& path : matching(pattern)) {
            state.found = openLibrary(path);
            if (state.found) {
                return state.found;
            }
        }
    }
    return std::nullopt;
}

Library requireLibrary() {
    const auto library = findLibrary();
    if (!library) {
        fail("nvrtc-missing", {}, "NVRTC 12.8 or later was not found. {}", nvrtcAdvice());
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

std::string_view nvrtcAdvice() {
    return "Install the CUDA toolkit, or run `pip install nvidia-cuda-nvrtc`, or set TILESCOPE_NVRTC to a libnvrtc.so.";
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
