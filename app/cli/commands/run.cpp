#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/cli/verifying.h"
#include "app/session/process/python.h"
#include "app/session/runtime/hang_watch.h"

namespace tilescope {
namespace {

struct RunOptions {
    std::string module;
    std::string at = "last";
    bool wait = false;
};

int run(const CommonOptions& options, const RunOptions& own) {
    const LoadRequest& request = options.request;
    if (request.file.empty() == own.module.empty()) {
        throw UsageError("`run` takes either a FILE or -m MODULE");
    }
    if (request.settings.device == Device::Gpu) {
        if (own.at != "last") {
            throw UsageError("only the simulator runs snapshots, so --at does not go with --device gpu");
        }
        chooseDevice(Device::Gpu, request.settings.arch);
    }
    // A snapshot, a capture, or a factory with arguments, has no script to call it.
    const bool canLookAhead = !std::filesystem::is_fifo(request.file);  // a pipe is read only once
    if (own.module.empty() &&
        ((canLookAhead && (isCapture(request.file) || isModuleText(sourceTextOf(request.file)))) ||
         !request.arguments.empty())) {
        return verifyFile(options, {.at = own.at});
    }
    if (!request.settings.inputs.empty()) {
        throw UsageError("under `run` the script makes its own inputs; `verify` and `check` take --input");
    }
    Command command = hostCommand({{"task", "run"}, {"is_module", !own.module.empty()}}, request.settings, own.at);
    command.words.push_back(own.module.empty() ? request.file.string() : own.module);
    command.words.insert(command.words.end(), request.scriptArguments.begin(), request.scriptArguments.end());
    if (own.wait) {
        command.variables.insert({{waitVariable, "1"}, {"CUDA_LAUNCH_BLOCKING", "0"}});
    }
    replaceProcess(command);
}

CommandAction setUp(CLI::App& app) {
    const auto own = std::make_shared<RunOptions>();
    app.get_option("FILE")->required(false);
    app.add_option("-m", own->module, "Runs a module, such as pytest, with the arguments after it")
        ->type_name("MODULE");
    addAtOption(app, own->at);
    app.add_flag("--wait", own->wait, "Waits for every call on the GPU, so that a fault or a hang stops at its line");
    addExamples(app, {{"tilescope run samples/gemm.py", "Runs it on the GPU, or else on the simulator"},
                      {"tilescope run samples/gemm.py --device sim --at source",
                       "Runs its kernels as written, before any pass"},
                      {"tilescope run -m pytest tests -q", "Runs a test suite with Tilescope's compiler"}});
    return [own](const CommonOptions& options) { return run(options, *own); };
}

const RegisterCommand registration("run", "Runs the script as Python would, with Tilescope's compiler", setUp);

}  // namespace
}  // namespace tilescope
