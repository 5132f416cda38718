#include "app/cli/verifying.h"

#include "app/cli/reports/verdict.h"
#include "app/cli/saving.h"

namespace tilescope {
namespace {

Compiled withEditedSnapshot(const Compiled& compiled, const std::string& file, const Settings& settings) {
    const std::string text = sourceTextOf(file);
    const Module edited = parseModule(text, file);
    const std::vector<Snapshot>& snapshots = compiled.lowering.snapshots;
    const auto replaced = std::ranges::find_if(snapshots, [&](const Snapshot& snapshot) {
        return snapshot.module.nextPass == edited.nextPass && snapshot.module.arch == edited.arch;
    });
    if (replaced == snapshots.end()) {
        throw UsageError(fmt::format("no snapshot of this kernel has the arch and the next_pass of {}", file));
    }
    return compileEdited(compiled, replaced - snapshots.begin(), text, file,
                         {.disabledPasses = settings.disabledPasses});
}

ChosenKernel withCuda(ChosenKernel kernel, const std::optional<std::string>& cuda) {
    if (cuda && kernel.compiled.cuda) {
        kernel.compiled.cuda->listing = listingOf(*cuda);
    }
    return kernel;
}

}  // namespace

int verifyFile(const CommonOptions& options, VerifyOptions own, const std::string& editedSnapshot) {
    own.settings = options.request.settings;
    if (own.cuda) {
        chooseDevice(Device::Gpu, own.settings.arch);
    }
    CommonOptions loading = options;
    loading.request.at = own.at;
    own.editedSnapshot = !editedSnapshot.empty();
    ChosenKernels chosen = loadChosenKernels(loading, {.execute = true, .onlyFirst = own.isEdited()});
    if (own.isEdited()) {
        ChosenKernel& kernel = chosen.kernels.front();
        if (!editedSnapshot.empty()) {
            kernel.compiled = withEditedSnapshot(kernel.compiled, editedSnapshot, own.settings);
        }
        if (options.saving != nullptr) {
            options.saving->keepKernel(withCuda(kernel, own.cuda), own.cuda ? "edited CUDA" : "edited snapshot");
        }
    }
    int status = chosen.status;
    OrderedJson kernels = OrderedJson::array();
    for (const ChosenKernel& kernel : chosen.kernels) {
        const Verdict verdict = verifyKernel(kernel.compiled, kernel.evidence, own, terminalJob());
        clearProgress();
        for (const Diagnostic& diagnostic : verdict.diagnostics) {
            printDiagnostic(stderr, diagnostic, options);
        }
        if (options.json) {
            kernels.push_back(jsonOfVerdict(kernel.compiled, verdict));
        } else {
            fmt::print("{}\n", titleOf(kernel));
            printVerdict(verdict);
        }
        status = verdict.passed ? status : exitFailure;
        keepResults(options, kernel, {.verdict = shared(verdict)});
    }
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return status;
}

}  // namespace tilescope
