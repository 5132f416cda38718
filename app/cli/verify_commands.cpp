// `verify` and `bench`.

#include "app/cli/verify_commands.h"

#include "app/cli/reports.h"
#include "app/cli/saving.h"
#include "app/cli/sweep.h"
#include "app/cli/verdict_printing.h"
#include "core/system/lists.h"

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

CommandAction setUpVerify(CLI::App& app) {
    const auto own = std::make_shared<VerifyOptions>();
    addAtOption(app, own->at);
    app.add_option("--reference", own->referenceFunction, "Takes the kernel's inputs and returns what it should write")
        ->type_name("FILE:FUNCTION");
    addAssignmentOption(app, "--input", "A .npy file for a tensor, or a number for a scalar or a size",
                        [own](const std::string& name, const std::string& value) { own->inputFiles[name] = value; });
    addAssignmentOption(app, "--expect", "A .npy file of what a tensor should hold afterwards",
                        [own](const std::string& name, const std::string& value) { own->expectedFiles[name] = value; });
    const auto takeCuda = [own](const std::string& file) {
        own->cuda = sourceTextOf(file);
        own->cudaFileName = file;
    };
    app.add_option_function<std::string>("--cuda", takeCuda, "Runs this edited output of `emit` on the GPU")
        ->type_name("FILE");
    const auto addBound = [&](const std::string& name, double Tolerance::* field, const std::string& description) {
        const auto take = [own, field](double value) {
            own->tolerance = own->tolerance.value_or(Tolerance{.reason = "as given"});
            (*own->tolerance).*field = value;
        };
        app.add_option_function<double>(name, take, description)->check(CLI::NonNegativeNumber.description(""));
    };
    addBound("--rtol", &Tolerance::relative, "A relative tolerance, in place of the derived one");
    addBound("--atol", &Tolerance::absolute, "An absolute tolerance, in place of the derived one");
    app.add_flag_callback(
        "--quick", [own] { own->timed = own->findCulprit = false; },
        "Neither times nor looks for the first wrong pass");
    const auto snapshot = std::make_shared<std::string>();
    app.add_option("--snapshot", *snapshot, "Carries on from this edited output of `passes --dump`")->type_name("FILE");
    addExamples(app, {{"tilescope verify samples/gemm.py",
                       "Compares every element with the simulated source and the file's own reference"},
                      {"tilescope verify samples/softmax.py --device sim --arch sm_80 --json",
                       "Another GPU's code, on the simulator, for a script to read"}});
    return withSaveOption(
        app, [own, snapshot](const CommonOptions& options) { return verifyFile(options, *own, *snapshot); });
}

int bench(const CommonOptions& options) {
    const Settings& settings = options.request.settings;
    if (settings.device == Device::Sim) {
        throw UsageError("the simulator's times say nothing about a GPU's, so `bench` needs a GPU");
    }
    chooseDevice(Device::Gpu, settings.arch);
    const ChosenKernels chosen = loadChosenKernels(options, {.execute = true});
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
        kernels.push_back(jsonOfBenchmark(kernel, result));
        keepResults(options, kernel, {.benchmark = shared(result)});
    }
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return status;
}

CommandAction setUpBench(CLI::App& app) {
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

const RegisterCommand verifyCommand("verify", "Runs each kernel and compares it with the reference", setUpVerify);
const RegisterCommand benchCommand("bench", "Times each kernel on the GPU", setUpBench);

}  // namespace

void printVerdict(const Verdict& verdict) {
    fmt::print("  {}\n", verdict.summary);
    printResults(verdict, "  ");
    fmt::print("  own check: {}{}\n", nameOf(verdict.ownCheck),
               verdict.ownCheckDetail.empty() ? "" : " (" + verdict.ownCheckDetail + ")");
    if (verdict.repeatable) {
        fmt::print("  repeated runs: {}\n", *verdict.repeatable ? "the same bits" : "different bits");
    }
    if (verdict.timing) {
        fmt::print("  measured: {}\n", describe(*verdict.timing));
    }
    for (const std::string& note : verdict.notes) {
        fmt::print("  {}\n", note);
    }
    if (verdict.offerCheck) {
        fmt::print("  `tilescope check` on this file looks for the cause on the simulator.\n");
    }
}

OrderedJson jsonOfVerdict(const ChosenKernel& kernel, const Verdict& verdict) {
    constexpr std::array culprits{"none", "pass", "source", "gpu", "unknown"};
    std::vector<std::string> references;
    for (const ReferenceResult& result : verdict.results) {
        addOnce(references, result.reference);
    }
    OrderedJson diagnostics = OrderedJson::array();
    std::ranges::transform(verdict.diagnostics, std::back_inserter(diagnostics), jsonOf);
    return {
        {"name", verdict.kernel},
        {"arch", targetOf(verdict.arch).name},
        {"device", nameOf(verdict.device)},
        {"passed", verdict.passed},
        {"mismatches", verdict.mismatches},
        {"complete", verdict.complete},
        {"reference", references.empty() ? "none" : CLI::detail::join(references, " and ")},
        {"own_check", nameOf(verdict.ownCheck)},
        {"first_wrong_pass", verdict.culprit == Culprit::Pass ? OrderedJson(verdict.firstWrongPass) : OrderedJson()},
        {"summary", verdict.summary},
        {"device_name", verdict.deviceName},
        {"lowered", !kernel.compiled.lowering.error},
        {"assembled", verdict.assembled},
        {"own_check_detail", verdict.ownCheckDetail},
        {"culprit", culprits[static_cast<int>(verdict.culprit)]},
        {"compared", verdict.compared},
        {"ties", verdict.ties},
        {"largest_error", verdict.largestError},
        {"repeatable", verdict.repeatable ? OrderedJson(*verdict.repeatable) : OrderedJson()},
        {"timing", jsonOfTiming(verdict.timing)},
        {"seconds", verdict.seconds},
        {"notes", verdict.notes},
        {"diagnostics", diagnostics},
        {"tensors", jsonOfResults(verdict)}};
}

void printBenchmark(const Benchmark& benchmark) {
    if (const auto& timing = benchmark.timing) {
        fmt::print("  {} on {}\n  {:.2f} to {:.2f} µs; {}; {}\n", describe(*timing), benchmark.deviceName,
                   timing->fastest, timing->slowest, timing->method, benchmark.inputs);
    }
}

OrderedJson jsonOfBenchmark(const ChosenKernel& kernel, const Benchmark& benchmark) {
    return {{"name", kernel.compiled.source().name},
            {"arch", targetOf(kernel.compiled.source().arch).name},
            {"device_name", benchmark.deviceName},
            {"inputs", benchmark.inputs},
            {"timing", jsonOfTiming(benchmark.timing)}};
}

void addAtOption(CLI::App& app, std::string& at) {
    const auto checkName = [](const std::string& name) {
        const bool known = name == "source" || name == "last" || name == "all" || findPass(name);
        return known ? "" : name + " is not source, last, all or a pass that `tilescope passes FILE` lists";
    };
    app.add_option("--at", at, "The snapshots that the simulator runs")->type_name("source|PASS|all")->check(checkName);
}

int verifyFile(const CommonOptions& options, VerifyOptions own, const std::string& editedSnapshot) {
    own.settings = options.request.settings;
    if (own.cuda) {
        chooseDevice(Device::Gpu, own.settings.arch);
    }
    CommonOptions loading = options;
    loading.request.at = own.at;
    const bool isEdited = own.cuda || !editedSnapshot.empty();
    ChosenKernels chosen = loadChosenKernels(loading, {.execute = true, .onlyFirst = isEdited});
    if (isEdited) {
        // The script ran the kernel as it was, so its opinion is not about this one.
        ChosenKernel& kernel = chosen.kernels.front();
        kernel.evidence = {.calls = kernel.evidence.calls,
                           .ownCheckDetail = "the script ran the kernel without the edit"};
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
            kernels.push_back(jsonOfVerdict(kernel, verdict));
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
