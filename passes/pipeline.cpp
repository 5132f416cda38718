#include "passes/pipeline.h"

#include <algorithm>
#include <chrono>

#include "core/ir/limits.h"
#include "core/ir/verify.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr std::array allPasses{
    &simplifyPass,        &splitBranchesPass,   &addWarpsPass,           &moveAccumulatorsPass, &findCopiesPass,
    &mergeBlocksPass,     &stageOutputsPass,    &chooseInstructionsPass, &inferLayoutsPass,     &pipelinePass,
    &specializeWarpsPass, &prefetchPass,        &overlapGemmsPass,       &delayWaitsPass,       &scheduleBlocksPass,
    &overlapStoresPass,   &overlapLaunchesPass, &lowerCopiesPass,        &lowerGemmsPass,       &lowerReductionsPass,
    &expandCopiesPass,    &partitionLoopsPass,  &vectorizePass,          &guardAccessesPass,    &planSharedMemoryPass,
    &insertBarriersPass,  &lowerBarriersPass,   &multicastLoadsPass,     &applyLayoutsPass,     &cleanUpPass,
};

constexpr std::string_view finished = "done";

bool sameKernel(const Kernel& a, const Kernel& b) {
    return a.body == b.body && a.grid == b.grid && a.threads == b.threads && a.attrs == b.attrs &&
           a.implicitOrdering == b.implicitOrdering && a.implicitGuards == b.implicitGuards;
}

/// Whatever a pass gets wrong without naming a place is reported at the first kernel.
Diagnostic failureOf(const Pass& pass, const Module& input, const CompileError& error) {
    const SourceSpan span = input.kernels.empty() ? SourceSpan{} : input.kernels.front().origin.span;
    Diagnostic diagnostic = error.placedAt(span).diagnostic();
    if (diagnostic.kind == "internal") {
        diagnostic.message = fmt::format("in pass {}: {}", pass.name, diagnostic.message);
    }
    return diagnostic;
}

Snapshot runPass(const Pass& pass, const Module& input, const LowerOptions& options) {
    const auto start = std::chrono::steady_clock::now();
    Snapshot snapshot{.pass = std::string(pass.name)};
    snapshot.disabled = std::ranges::find(options.disabledPasses, pass.name) != options.disabledPasses.end();
    Module output = snapshot.disabled ? input : pass.run(input, snapshot.decisions);
    if (snapshot.disabled && &pass == &insertBarriersPass) {
        for (Kernel& kernel : output.kernels) {
            kernel.implicitOrdering = false;  // nothing will provide it, and the simulator should show that
        }
    }
    if (options.afterPass) {
        options.afterPass(pass, output);
    }
    snapshot.changed = !std::ranges::equal(input.kernels, output.kernels, sameKernel);
    if (&pass == allPasses.back()) {
        checkLimits(output);  // the passes unroll too
    }
    if (snapshot.changed) {
        verify(output);
        output = numberStatements(std::move(output), input);
    }
    snapshot.module = std::move(output);
    snapshot.milliseconds = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    return snapshot;
}

}  // namespace

std::span<const Pass* const> pipeline() {
    return allPasses;
}

const Pass* findPass(std::string_view name) {
    const auto found = std::ranges::find(allPasses, name, &Pass::name);
    return found == allPasses.end() ? nullptr : *found;
}

Lowering lower(const Module& module, const LowerOptions& options) {
    Lowering lowering{.snapshots = {Snapshot{.pass = "source", .module = module}}};
    auto next =
        module.nextPass.empty() ? allPasses.begin() : std::ranges::find(allPasses, module.nextPass, &Pass::name);
    if (next == allPasses.end() && module.nextPass != finished) {
        lowering.error = Diagnostic{"syntax", {}, fmt::format("there is no pass named '{}'", module.nextPass)};
    }
    while (next != allPasses.end()) {
        const Pass& pass = **next++;
        const Module& input = lowering.snapshots.back().module;
        try {
            Snapshot snapshot = runPass(pass, input, options);
            snapshot.module.nextPass = next == allPasses.end() ? finished : (*next)->name;
            lowering.snapshots.push_back(std::move(snapshot));
            continue;
        } catch (const CompileError& error) {
            lowering.error = failureOf(pass, input, error);
        } catch (const std::exception& error) {
            lowering.error = failureOf(pass, input, CompileError({"internal", {}, error.what()}));
        }
        lowering.failedPass = pass.name;
        break;
    }
    return lowering;
}

}  // namespace tilescope
