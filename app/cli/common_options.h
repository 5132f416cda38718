#pragma once

// The options that all commands share, and the window too.

#include <CLI/CLI.hpp>

#include "app/cli/help.h"
#include "app/session/load/script.h"
#include "passes/pipeline.h"

namespace tilescope {

class Saving;

struct CommonOptions {
    LoadRequest request;
    std::string kernel;  // a name or an index; empty if none was chosen
    bool json = false;
    double scriptSeconds = 0;  // 0 for no limit
    Saving* saving = nullptr;  // under --save
};

/// An option that takes NAME=VALUE, and may be repeated.
inline void addAssignmentOption(CLI::App& app, const std::string& option, const std::string& description,
                                const std::function<void(std::string name, std::string value)>& take) {
    const auto takeAll = [take](const std::vector<std::string>& assignments) {
        for (const std::string& text : assignments) {
            take(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
        }
    };
    const auto checkForm = [](const std::string& text) {
        return text.find('=') == std::string::npos || text.starts_with('=') ? text + " is not NAME=VALUE" : "";
    };
    app.add_option_function<std::vector<std::string>>(option, takeAll, description)
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false)
        ->check(checkForm);
}

inline void addSettingsOptions(CLI::App& app, Settings& settings) {
    const std::map<std::string, Device> devices{{"auto", Device::Auto}, {"gpu", Device::Gpu}, {"sim", Device::Sim}};
    std::vector<std::string> archs;
    for (const Target& target : allTargets()) {
        archs.emplace_back(target.name);
    }
    const auto checkPass = [](const std::string& name) {
        return findPass(name) ? "" : "there is no pass named " + name + "; `tilescope passes FILE` lists them";
    };
    app.add_option_function<std::string>(
           "--device", [&settings, devices](const std::string& name) { settings.device = devices.at(name); },
           "Where kernels run; auto takes a GPU if there is one")
        ->check(CLI::IsMember(devices));
    app.add_option_function<int>("--gpu", useGpu, "Which GPU, from 0, among those that CUDA_VISIBLE_DEVICES shows")
        ->type_name("N");
    app.add_option_function<std::string>(
           "--arch", [&settings](const std::string& name) { settings.arch = archNamed(name); },
           "The target; by default the GPU's, or sm_90a")
        ->check(CLI::IsMember(archs));
    app.add_option("--python", settings.python, "The Python that runs the file; by default the active environment's")
        ->type_name("PATH");
    app.add_option("--disable-pass", settings.disabledPasses, "Leaves a pass out; may be repeated")
        ->type_name("NAME")
        ->allow_extra_args(false)
        ->check(checkPass);
    app.add_option("--seed", settings.seed, "For random inputs and the simulator's order of warps")->type_name("N");
    addAssignmentOption(
        app, "--input", "A .npy file for a tensor, or a number for a scalar or a size",
        [&settings](const std::string& name, const std::string& value) { settings.inputs[name] = value; });
    app.add_option("--timeout", settings.timeoutSeconds, "After so many seconds a kernel on the GPU counts as hung")
        ->type_name("SECONDS")
        ->check(CLI::Range(1e-3, 1e6).description(""))
        ->capture_default_str();
    app.add_option("--budget", settings.budgetSeconds, "A simulation of more seconds runs on sampled blocks")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.0, 1e6).description(""))
        ->capture_default_str();
}

/// For the commands that simulate.
inline void addAtOption(CLI::App& app, std::string& at) {
    const auto checkName = [](const std::string& name) {
        const bool known = name == "source" || name == "last" || name == "all" || findPass(name);
        return known ? "" : name + " is not source, last, all or a pass that `tilescope passes FILE` lists";
    };
    app.add_option("--at", at, "The snapshots that the simulator runs")->type_name("source|PASS|all")->check(checkName);
}

inline void addClocksFlag(CLI::App& app, bool& flag) {
    app.add_flag("--record-clocks", flag, "Also runs record-clocks, the pass that `timeline` measures with");
}

/// All but FILE.
inline void addCommonOptions(CLI::App& app, CommonOptions& options) {
    app.formatter(std::make_shared<HelpFormatter>());
    app.get_help_ptr()->description("Prints this help")->group(HelpFormatter::commonGroup);
    app.option_defaults()->group(HelpFormatter::commonGroup);
    addSettingsOptions(app, options.request.settings);
    app.add_option_function<std::string>(
           "--kernel", [&options](const std::string& name) { options.kernel = options.request.factory = name; },
           "A kernel or the function that makes it, or its position from 0")
        ->type_name("NAME|INDEX");
    addAssignmentOption(app, "--arg", "An argument for the function that makes the kernel",
                        [&options](std::string name, std::string value) {
                            options.request.arguments.emplace_back(std::move(name), std::move(value));
                        });
    app.add_option("--script-limit", options.scriptSeconds, "Ends the script after so many seconds, and goes on")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.0, 1e6).description(""));
    app.add_flag("--json", options.json, "Prints JSON");
    app.option_defaults()->group("Options");
}

}  // namespace tilescope
