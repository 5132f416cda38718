// `run`, `check` and `doctor`.

#include "app/cli/reports.h"
#include "app/cli/saving.h"
#include "app/cli/verify_commands.h"
#include "app/session/check.h"
#include "app/session/environment.h"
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
    Command command = hostCommand({{"task", "run"}, {"is_module", !own.module.empty()}}, request.settings, own.at);
    command.words.push_back(own.module.empty() ? request.file.string() : own.module);
    command.words.insert(command.words.end(), request.scriptArguments.begin(), request.scriptArguments.end());
    if (own.wait) {
        command.variables.insert({{waitVariable, "1"}, {"CUDA_LAUNCH_BLOCKING", "0"}});
    }
    replaceProcess(command);
}

CommandAction setUpRun(CLI::App& app) {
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

/// Each call is checked as the script makes it, so the first finding does not wait for the script's end.
int check(const CommonOptions& options, const std::string& at) {
    CheckOptions own{options.request.settings, at};
    own.onFinding = [&](const Finding& finding) {
        Diagnostic diagnostic = finding.diagnostic;
        if (finding.snapshot != "source" && findPass(finding.snapshot) && diagnostic.kind != "shared-memory-limit") {
            diagnostic.notes.push_back({diagnostic.span, "found at the pass " + finding.snapshot});
        }
        printDiagnostic(options.json ? stderr : stdout, diagnostic, options);
    };
    std::map<std::size_t, CheckReport> reports;
    const auto checkMore = [&](const ChosenKernel& kernel, const Evidence& evidence) {
        reports[kernel.index] = checkKernel(kernel.compiled, evidence, own, terminalJob(), reports[kernel.index]);
        clearProgress();
    };
    const auto onCall = [&](const ChosenKernel& kernel, const RecordedCall& call) { checkMore(kernel, {{call}}); };
    const ChosenKernels chosen =
        loadChosenKernels(options, {.execute = true, .syntaxErrorsAreFindings = true, .onCall = onCall});
    int status = chosen.status;
    OrderedJson kernels = OrderedJson::array();
    for (const ChosenKernel& kernel : chosen.kernels) {
        checkMore(kernel, {.callError = kernel.evidence.callError});
        const CheckReport& report = reports[kernel.index];
        keepResults(options, kernel, {.check = shared(report)});
        kernels.push_back(jsonOfReport(kernel, report));
        if (!options.json) {
            fmt::print("{}\n  {}\n", titleOf(kernel), report.summary);
        }
        status = report.findings.empty() ? status : exitFailure;
    }
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return status;
}

CommandAction setUpCheck(CLI::App& app) {
    const auto at = std::make_shared<std::string>();
    addAtOption(app, *at);
    addExamples(app, {{"tilescope check samples/bugs/race.py", "Finds the missing barrier"},
                      {"tilescope check samples/transpose.py --at all", "Checks the kernel after every pass"}});
    return withSaveOption(app, [at](const CommonOptions& options) { return check(options, *at); });
}

int doctor(const CommonOptions& options) {
    OrderedJson components = OrderedJson::array();
    for (const auto& [name, found, detail, advice] : examineEnvironment(options.request.settings)) {
        components.push_back({{"name", name}, {"found", found}, {"detail", detail}, {"advice", advice}});
        if (!options.json) {
            const std::string state = found ? detail : detail.empty() ? "not found" : "not usable: " + detail;
            fmt::print("{:<10} {}\n", name, state);
            for (const std::string& line :
                 advice.empty() ? std::vector<std::string>() : CLI::detail::split(advice, '\n')) {
                fmt::print("{:<10} {}\n", "", line);
            }
        }
    }
    if (options.json) {
        printJson({{"version", version()}, {"components", components}});
    }
    return exitSuccess;
}

CommandAction setUpDoctor(CLI::App& app) {
    app.remove_option(app.get_option("FILE"));
    for (CLI::Option* option : app.get_options()) {
        const std::string name = option->get_name();
        if (name != "--help" && name != "--python" && name != "--json") {
            option->group("");  // taken, but of no effect here
        }
    }
    addExamples(app, {{"tilescope doctor", "Also says what to install, and how"},
                      {"tilescope doctor --python python3", "Looks at that Python's packages"}});
    return doctor;
}

const RegisterCommand runCommand("run", "Runs the script as Python would, with Tilescope's compiler", setUpRun);
const RegisterCommand checkCommand("check", "Simulates with all checkers on, and prints the findings", setUpCheck);
const RegisterCommand doctorCommand("doctor", "Says which Python, NVRTC and GPU were found, and what to install",
                                    setUpDoctor);

}  // namespace

OrderedJson jsonOfReport(const ChosenKernel& kernel, const CheckReport& report) {
    OrderedJson findings = OrderedJson::array();
    for (const Finding& finding : report.findings) {
        findings.push_back(jsonOf(finding.diagnostic));
        findings.back()["snapshot"] = finding.snapshot;
    }
    return {{"name", kernel.compiled.source().name},
            {"complete", report.complete},
            {"findings", findings},
            {"arch", targetOf(kernel.compiled.source().arch).name},
            {"snapshots", report.snapshots},
            {"summary", report.summary}};
}

}  // namespace tilescope
