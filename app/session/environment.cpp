#include "app/session/environment.h"

#include <dlfcn.h>

#include "app/session/process/python.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/driver.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

fs::path checkoutFolder() {
    return fs::weakly_canonical(libraryFile().parent_path() / TILESCOPE_CHECKOUT_FROM_LIBRARY);
}

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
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
            components.back().advice = fmt::format("{}: {} -m pip install {}", purpose, python, package);
        }
    };
    addPackage("NumPy", "numpy", "scripts without torch need it");
    addPackage("torch", "torch", "kernels load and verify without it, but most scripts' own checks need it");
    addPackage("pytest", "pytest", "test suites need it");
    return components;
}

Component examineNvrtc() {
    if (const auto nvrtc = findNvrtc()) {
        return {"NVRTC", true, fmt::format("{}.{} at {}", nvrtc->major, nvrtc->minor, nvrtc->path)};
    }
    return {"NVRTC", false, "", std::string(nvrtcAdvice())};
}

Component examineDriver() {
    int version = 0;
    if (findDriver() && driver().driverGetVersion(&version) == Driver::success) {
        return {"driver", true, fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10)};
    }
    return {"driver", false, "", "to use a GPU, install NVIDIA's driver (libcuda.so.1) for CUDA 12.8 or later"};
}

Component examineGpu() {
    const Gpu* gpu = findGpu();
    if (!gpu) {
        return {"GPU", false, "",
                fmt::format("{}kernels run on the simulator, and only `bench` needs a GPU",
                            findDriver() ? "check nvidia-smi and CUDA_VISIBLE_DEVICES; meanwhile " : "")};
    }
    if (!gpu->bestArch()) {
        return {"GPU", false, gpu->name, "it is older than sm_80, so kernels run on the simulator"};
    }
    return {"GPU", true,
            fmt::format("{}, {}, {} SMs, {} GiB", gpu->name, targetOf(*gpu->bestArch()).name, gpu->smCount,
                        gpu->memoryBytes >> 30)};
}

}  // namespace

std::string_view version() {
    return TILESCOPE_VERSION;
}

fs::path libraryFile() {
    static const fs::path file = [] {
        Dl_info info{};
        dladdr(reinterpret_cast<void*>(&variable), &info);
        return fs::canonical(info.dli_fname);
    }();
    return file;
}

fs::path programFolder() {
    return libraryFile().parent_path().parent_path() / "bin";
}

fs::path samplesFolder() {
    return checkoutFolder() / "samples";
}

fs::path standInFolder() {
    return checkoutFolder() / "resources" / "python";
}

std::string findPython(const std::string& wanted) {
    for (const std::string& named : {wanted, variable("TILESCOPE_PYTHON")}) {
        if (!named.empty()) {
            return named;
        }
    }
    for (const fs::path& folder :
         std::array<fs::path, 3>{variable("VIRTUAL_ENV"), variable("CONDA_PREFIX"), checkoutFolder() / ".venv"}) {
        if (std::error_code ignored; !folder.empty() && fs::exists(folder / "bin" / "python", ignored)) {
            return folder / "bin" / "python";
        }
    }
    return "python3";
}

std::vector<Component> examineEnvironment(const Settings& settings) {
    std::vector<Component> components = examinePython(settings);
    components.insert(components.end(), {examineNvrtc(), examineDriver(), examineGpu()});
    return components;
}

}  // namespace tilescope
