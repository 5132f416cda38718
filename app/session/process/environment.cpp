#include "app/session/process/environment.h"

#include <boost/algorithm/string/replace.hpp>

#include "app/session/process/python.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/driver.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

constexpr const char* systemPython = "python3";

/// As a shell reads it back.
std::string shellWord(const std::string& word) {
    const bool plain = std::ranges::all_of(word, [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("/._-").find(static_cast<char>(letter)) != std::string::npos;
    });
    return plain ? word : "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

/// Distributions forbid pip in the system's Python, so that gets an environment on top, which we then find.
std::string installCommand(const std::string& python, const std::string& requirement) {
    const fs::path environment = personalEnvironment();
    if (python != systemPython || environment.empty()) {
        return fmt::format("{} -m pip install {}", shellWord(python), shellWord(requirement));
    }
    return fmt::format("{} -m venv --system-site-packages {} && {}", python, shellWord(environment),
                       installCommand(environment / "bin" / "python", requirement));
}

Component examineWindow() {
    const std::optional<std::string> problem = windowProblem();
    return {"window", !problem, problem ? "" : (programFolder() / "tilescope-gui").string(), problem.value_or("")};
}

std::vector<Component> examinePython(const Settings& settings) {
    const std::string python = findPython(settings.python);
    const std::string advice = "install Python 3.10 or later, or name one with --python";
    std::optional<Message> answer;
    try {
        answer = Child(hostCommand({{"task", "describe"}}, settings)).receive();
    } catch (const UsageError& error) {
        return {{"Python", false, error.what(), advice}};
    }
    if (!answer) {
        return {{"Python", false, fmt::format("{} cannot run Tilescope's packages", python), advice}};
    }
    for (const Json& folder : answer->body.at("site_packages")) {
        addNvrtcSearchPath(folder);
    }
    std::vector<Component> components{{"Python", true, answer->body.at("python")}};
    const auto addPackage = [&](const std::string& name, const std::string& package, std::string_view purpose) {
        const std::string version = answer->body.at(package);
        components.push_back({name, !version.empty(), version});
        if (version.empty()) {
            components.back().advice = fmt::format("{}:\n{}", purpose, installCommand(python, package));
        }
    };
    addPackage("NumPy", "numpy", "the samples need it, as do all scripts without torch");
    addPackage("torch", "torch", "kernels load and verify without it, but most scripts' own checks need it");
    addPackage("pytest", "pytest", "test suites need it");
    return components;
}

Component examineNvrtc(const Settings& settings) {
    const std::optional<NvrtcInfo> nvrtc = findNvrtc();
    const std::string detail = nvrtc ? fmt::format("{}.{} at {}", nvrtc->major, nvrtc->minor, nvrtc->path) : "";
    // A driver runs only the code of its own major version of CUDA or an earlier one.
    const bool cuda12 = driverVersion() / 1000 == 12;
    const std::string command = installCommand(findPython(settings.python),
                                               cuda12 ? "nvidia-cuda-nvrtc-cu12>=12.8" : "nvidia-cuda-nvrtc==13.0.*");
    if (!nvrtc) {
        return {"NVRTC", false, "",
                "a GPU needs version 12.8 or later, and the simulator none; install the CUDA toolkit, or just this:\n" +
                    command};
    }
    if (findDriver() && nvrtc->major > driverVersion() / 1000) {
        return {"NVRTC", false, detail, "the driver cannot load its code; update the driver, or add this:\n" + command};
    }
    return {"NVRTC", true, detail};
}

Component examineDriver() {
    const int version = driverVersion();
    return {"driver", findDriver() != nullptr,
            version == 0 ? "" : fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10),
            findDriver() ? "" : "to use a GPU, install NVIDIA's driver (libcuda.so.1) for CUDA 12.8 or later"};
}

Component examineGpu(const Gpu& gpu) {
    const std::string name = allGpus().size() > 1 ? fmt::format("GPU {}", gpu.ordinal) : "GPU";
    if (!gpu.bestArch()) {
        return {name, false, gpu.name, "it is older than sm_80, so it runs none of Tilescope's kernels"};
    }
    return {name, true,
            fmt::format("{}, {}, {} SMs, {} GiB", gpu.name, targetOf(*gpu.bestArch()).name, gpu.smCount,
                        gpu.memoryBytes >> 30)};
}

}  // namespace

std::string_view version() {
    return TILESCOPE_VERSION;
}

std::string findPython(const std::string& wanted) {
    if (!wanted.empty()) {
        return wanted;
    }
    if (const char* named = std::getenv("TILESCOPE_PYTHON"); named && *named != '\0') {
        return named;
    }
    const std::vector<fs::path> environments = pythonEnvironments();
    return environments.empty() ? systemPython : environments.front() / "bin" / "python";
}

std::optional<std::string> windowProblem() {
    const fs::path program = programFolder() / "tilescope-gui";
    if (!fs::exists(program)) {
        return "this installation has only the command line; the package tilescope-gui adds the window";
    }
    // With this variable the loader lists the program's libraries instead of starting it.
    std::string libraries;
    Child({{program}, {{"LD_TRACE_LOADED_OBJECTS", "1"}}}, [&](std::string_view text) { libraries += text; }).receive();
    if (libraries.find("not found") == std::string::npos) {
        return std::nullopt;
    }
    return "the window needs Qt 6.4 or later and Graphviz; on Debian:\n"
           "sudo apt install libqt6widgets6 libqt6svg6 qt6-qpa-plugins libgvc6 fonts-dejavu-core";
}

std::vector<Component> examineEnvironment(const Settings& settings) {
    const std::string installation = fmt::format("{} in {}", version(), programFolder().parent_path().string());
    std::vector<Component> components{{"Tilescope", true, installation}, examineWindow()};
    std::ranges::move(examinePython(settings), std::back_inserter(components));
    components.insert(components.end(), {examineNvrtc(settings), examineDriver()});
    std::ranges::transform(allGpus(), std::back_inserter(components), examineGpu);
    if (allGpus().empty()) {
        const std::string cause = findDriver() ? whyNoGpu() + "\n" : "";
        components.push_back({"GPU", false, "", cause + "kernels run on the simulator, and only `bench` needs a GPU"});
    }
    return components;
}

}  // namespace tilescope
