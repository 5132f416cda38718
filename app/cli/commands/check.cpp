#include "app/cli/command.h"
#include "app/cli/reports/findings.h"
#include "app/cli/saving.h"

namespace tilescope {
namespace {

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
    const ChosenKernels chosen = loadChosenKernels(
        options, {.execute = own.settings.inputs.empty(), .syntaxErrorsAreFindings = true, .onCall = onCall});
    int status = chosen.status;
    OrderedJson kernels = OrderedJson::array();
    for (const ChosenKernel& kernel : chosen.kernels) {
        checkMore(kernel, {.callError = kernel.evidence.callError});
        const CheckReport& report = reports[kernel.index];
        keepResults(options, kernel, {.check = shared(report)});
        kernels.push_back(jsonOfReport(kernel.compiled, report));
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

CommandAction setUp(CLI::App& app) {
    const auto at = std::make_shared<std::string>();
    addAtOption(app, *at);
    addExamples(app, {{"tilescope check samples/bugs/race.py", "Finds the missing barrier"},
                      {"tilescope check samples/transpose.py --at all", "Checks the kernel after every pass"}});
    return withSaveOption(app, [at](const CommonOptions& options) { return check(options, *at); });
}

const RegisterCommand registration("check", "Simulates with all checkers on, and prints the findings", setUp);

}  // namespace
}  // namespace tilescope
