#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/session/timeline/clocks.h"
#include "codegen/cuda/nvrtc.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

struct PassesOptions {
    std::filesystem::path dump;
    bool assemble = false;
    bool decisions = false;
    bool recordClocks = false;
};

void dumpSnapshots(const Lowering& lowering, const std::filesystem::path& folder) {
    std::filesystem::create_directories(folder);
    for (std::size_t index = 0; index < lowering.snapshots.size(); ++index) {
        const Snapshot& snapshot = lowering.snapshots[index];
        const std::filesystem::path file = folder / fmt::format("{:02}-{}.tile", index, snapshot.pass);
        writeFile(file, printModule(snapshot.module), Durability::Unsynced);
    }
}

void printPasses(const ChosenKernel& kernel, bool withDecisions) {
    fmt::print("{}\n", titleOf(kernel));
    for (const Snapshot& snapshot : std::span(kernel.compiled.lowering.snapshots).subspan(1)) {
        const std::string_view state = snapshot.disabled ? "disabled" : snapshot.changed ? "changed" : "-";
        fmt::print("  {:<22} {:<8} {:7.2f} ms\n", snapshot.pass, state, snapshot.milliseconds);
        for (const Decision& decision : withDecisions ? snapshot.decisions : Decisions{}) {
            fmt::print("      {}\n", describe(decision));
        }
    }
    if (!kernel.compiled.lowering.failedPass.empty()) {
        fmt::print("  {:<22} failed\n", kernel.compiled.lowering.failedPass);
    } else if (!profile::recordsClocks(kernel.compiled)) {
        fmt::print("  {:<22} off\n", profile::recordClocksPass.name);
    }
}

OrderedJson jsonOfPasses(const Lowering& lowering) {
    OrderedJson passes = OrderedJson::array();
    for (const Snapshot& snapshot : std::span(lowering.snapshots).subspan(1)) {
        OrderedJson decisions = OrderedJson::array();
        for (const Decision& decision : snapshot.decisions) {
            decisions.push_back({{"line", decision.origin.span.line},
                                 {"subject", decision.subject},
                                 {"choice", decision.choice},
                                 {"reason", decision.reason}});
        }
        passes.push_back({{"name", snapshot.pass},
                          {"changed", snapshot.changed},
                          {"ms", snapshot.milliseconds},
                          {"disabled", snapshot.disabled},
                          {"decisions", decisions}});
    }
    return passes;
}

/// Returns the error, if there is one.
std::optional<Diagnostic> assemble(const Compiled& compiled, const CommonOptions& options) {
    try {
        const CudaBinary binary = compileCuda(compiled.last(), *compiled.cuda);
        for (const Diagnostic& warning : binary.warnings) {
            printDiagnostic(stderr, warning, options);
        }
        for (const KernelResources& kernel : options.json ? std::vector<KernelResources>{} : binary.kernels) {
            fmt::print("  assembled {}: {} registers, {} bytes spilled\n", kernel.name, kernel.registers,
                       kernel.spillStoreBytes);
        }
        return std::nullopt;
    } catch (const CompileError& error) {
        return error.diagnostic();
    }
}

int listPasses(const CommonOptions& options, const PassesOptions& own) {
    OrderedJson kernels = OrderedJson::array();
    int status = exitSuccess;
    const auto onKernel = [&](ChosenKernel kernel) {
        if (own.recordClocks) {
            kernel.compiled = profile::withClocks(std::move(kernel.compiled));
        }
        const Lowering& lowering = kernel.compiled.lowering;
        if (!options.json) {
            printPasses(kernel, own.decisions);
        }
        if (!own.dump.empty()) {
            dumpSnapshots(lowering, kernels.empty() ? own.dump : own.dump / fmt::format("kernel-{}", kernel.index));
        }
        const std::optional<Diagnostic> error =
            lowering.error || !own.assemble ? lowering.error : assemble(kernel.compiled, options);
        if (error) {
            printDiagnostic(stderr, *error, options);
            status = exitFailure;
        }
        kernels.push_back({{"name", kernel.compiled.source().name},
                           {"arch", targetOf(kernel.compiled.source().arch).name},
                           {"lowered", !lowering.error},
                           {"assembled", own.assemble && !error},
                           {"error", error ? jsonOf(*error) : OrderedJson()},
                           {"passes", jsonOfPasses(lowering)}});
    };
    const ChosenKernels chosen = loadChosenKernels(options, {.onKernel = onKernel});
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return std::max(status, chosen.status);
}

CommandAction setUp(CLI::App& app) {
    const auto own = std::make_shared<PassesOptions>();
    app.add_option("--dump", own->dump, "Writes each snapshot there as a .tile file")->type_name("DIR");
    app.add_flag("--decisions", own->decisions, "Shows what each pass chose, and why");
    app.add_flag("--assemble", own->assemble, "Also compiles the CUDA with NVRTC");
    addClocksFlag(app, own->recordClocks);
    addExamples(app, {{"tilescope passes samples/gemm.py --decisions", "Why this instruction, layout and pipeline"},
                      {"tilescope passes samples/gemm.py --arch sm_80 --dump snapshots",
                       "Writes snapshots/00-source.tile and so on; each is a valid FILE"}});
    return withSaveOption(app, [own](const CommonOptions& options) { return listPasses(options, *own); });
}

const RegisterCommand registration("passes", "Lists the passes, and dumps their snapshots", setUp);

}  // namespace
}  // namespace tilescope
