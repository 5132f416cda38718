#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/reports/sweep.h"
#include "app/cli/reports/timing.h"
#include "app/cli/saving.h"
#include "app/cli/script_job.h"

namespace tilescope {
namespace {

int bench(const CommonOptions& options) {
    const Settings& settings = options.request.settings;
    if (settings.device == Device::Sim) {
        throw UsageError("the simulator's times say nothing about a GPU's, so `bench` needs a GPU");
    }
    chooseDevice(Device::Gpu, settings.arch);
    const ChosenKernels chosen = loadChosenKernels(options, {.execute = settings.inputs.empty()});
    int status = chosen.status;
    OrderedJson kernels = OrderedJson::array();
    for (const ChosenKernel& kernel : chosen.kernels) {
        const Benchmark result = benchKernel(kernel.compiled, kernel.evidence, settings, terminalJob());
        for (const Diagnostic& diagnostic : result.diagnostics) {
            printDiagnostic(stderr, diagnostic, options);
            status = exitFailure;
        }
        clearProgress();
        if (result.timing && !options.json) {
            fmt::print("{}\n", titleOf(kernel));
            printBenchmark(result);
        }
        kernels.push_back(jsonOfBenchmark(kernel.compiled, result));
        keepResults(options, kernel, {.benchmark = shared(result)});
    }
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return status;
}

int sweepFile(const CommonOptions& options, const std::vector<std::string>& ranges) {
    std::vector<SweepRange> parsed(ranges.size());
    std::ranges::transform(ranges, parsed.begin(), parseSweepRange);
    chooseDevice(options.request.settings.device, options.request.settings.arch);
    const LoadedFile file = loadFile(options.request, {.onOutput = [](std::string_view) {}}, ScriptJob(options));
    for (const Diagnostic& diagnostic : file.factories.empty() ? file.diagnostics : std::vector<Diagnostic>()) {
        printDiagnostic(stderr, diagnostic, options);
    }
    const Sweep sweep = sweepKernel(options.request, file.factories, parsed, terminalJob());
    clearProgress();
    options.json ? printJson(jsonOfSweep(sweep)) : printSweep(sweep);
    return std::ranges::any_of(sweep.candidates, &Candidate::verified) ? exitSuccess : exitFailure;
}

CommandAction setUp(CLI::App& app) {
    const auto ranges = std::make_shared<std::vector<std::string>>();
    app.add_option("--sweep", *ranges, "Tries these values of a factory's argument; may be repeated")
        ->type_name("NAME=A,B|NAME=A..B")
        ->allow_extra_args(false);
    addExamples(app, {{"tilescope bench samples/gemm.py --kernel gemm --arg M=4096 --arg N=4096 --arg K=4096",
                       "Times one size"},
                      {"tilescope bench samples/gemm.py --sweep block_K=32,64 --sweep stages=2..4",
                       "Verifies and times six configurations"}});
    return withSaveOption(app, [ranges](const CommonOptions& options) {
        if (!ranges->empty() && options.saving != nullptr) {
            throw UsageError("a capture does not hold a sweep; save the winner, with its values as --arg");
        }
        return ranges->empty() ? bench(options) : sweepFile(options, *ranges);
    });
}

const RegisterCommand registration("bench", "Times each kernel on the GPU", setUp);

}  // namespace
}  // namespace tilescope
