#include "app/session/timeline/profile.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/session/process/worker.h"
#include "app/session/timeline/clocks.h"
#include "app/session/timeline/model.h"
#include "app/session/verify/gpu_run.h"
#include "app/session/verify/inputs.h"
#include "app/session/verify/work.h"
#include "codegen/cuda/nvrtc.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/launch/gpu.h"
#include "core/system/integers.h"
#include "core/target/multiprocessor.h"

namespace tilescope::profile {
namespace {

/// Runs `work`, and turns what stops it into diagnostics.
void attempt(const Compiled& compiled, std::size_t launch, std::vector<Diagnostic>& diagnostics,
             const std::function<void()>& work) {
    const std::vector<Kernel>& kernels = compiled.source().kernels;
    if (launch >= kernels.size()) {
        throw UsageError(
            fmt::format("there is no launch {}: the kernel has {}, counted from 0", launch, kernels.size()));
    }
    try {
        compiled.lowering.error ? diagnostics.push_back(*compiled.lowering.error) : work();
    } catch (const Cancelled&) {
        return;
    } catch (const CompileError& error) {
        diagnostics.push_back(error.placedAt(kernels[launch].origin.span).diagnostic());
    }
}

/// A module whose last parameter, the scratch tensor of its records, has become an argument that starts as zeros.
struct Recorded {
    Recorded(Module recording, HostArguments inputs) : module(std::move(recording)), arguments(std::move(inputs)) {
        Param& param = module.params.back();
        param.kind = ParamKind::Argument;
        records = HostTensor::allocate(param.buffer->type, shapeOf(param.buffer));
        arguments.emplace_back(records);
    }

    template <typename Word>
    std::span<const Word> words() const {
        return {reinterpret_cast<const Word*>(records.address(0)), static_cast<std::size_t>(records.size())};
    }

    Module module;
    HostArguments arguments;
    HostTensor records;
};

/// Zeros cost nothing until they are touched, and one block touches few.
HostArguments modelInputs(const Module& source, const Evidence& evidence, const Settings& settings) {
    if (needsRealInputs(source)) {
        return CallState(source, trialCalls(source, evidence, settings).front().call.arguments)
            .forkFor(source)
            .arguments();
    }
    HostArguments zeros;
    for (const Param& param : source.params) {
        if (param.kind == ParamKind::Argument) {
            zeros.emplace_back(
                HostTensor::allocate(param.buffer->type, shapeOf(param.buffer), *asShape(stridesOf(param.buffer))));
        }
    }
    return zeros;
}

KernelResources resourcesOf(const Module& last, std::size_t launch) {
    return findNvrtc() ? compileCuda(last, emitCuda(last)).kernels[launch] : KernelResources{};
}

}  // namespace

int residentBlocks(const Module& last, std::size_t launch, std::int64_t blocks) {
    const Kernel& kernel = last.kernels[launch];
    const auto withRegisters = [&](int registers) {
        const auto limits =
            occupancyLimits(targetOf(last.arch), kernel.threads, kernel.attrs.integer("shared_bytes"), registers);
        const std::int64_t perSm = divideUp(blocks, costsOf(last.arch).smCount);
        return std::max(static_cast<int>(std::min<std::int64_t>(limits.front().blocks, perSm)), 1);
    };
    // Only NVRTC knows the registers, and it takes longer than all the rest of a timeline.
    return withRegisters(0) == 1 ? 1 : withRegisters(resourcesOf(last, launch).registers);
}

ClockRecording recordingAtSameOccupancy(Module last, std::size_t launch, std::int64_t blocks) {
    ClockRecording recording(last, launch);
    const int resident = residentBlocks(last, launch, blocks);
    if (residentBlocks(recording.module(), launch, blocks) >= resident) {
        return recording;
    }
    last.kernels[launch].attrs = last.kernels[launch].attrs.with("min_blocks", resident);
    return {last, launch};
}

bool needsRealInputs(const Module& source) {
    const std::vector<ParamUse> uses = paramUses(source);
    for (std::size_t index = 0; index < uses.size(); ++index) {
        const Buffer& buffer = source.params[index].buffer;
        if (!buffer || (uses[index].read && !isFloat(buffer->type))) {
            return true;
        }
    }
    const auto decidesByValue = [](const Stmt& stmt) {
        const bool decides = stmt->kind == StmtKind::If || stmt->kind == StmtKind::While || isCall(stmt, Op::Assert);
        return decides && !roleOf(stmt) && !isPure(stmt->args[0]);
    };
    return std::ranges::any_of(source.kernels,
                               [&](const Kernel& kernel) { return anyStmt(kernel.body, decidesByValue); });
}

Modelling modelKernel(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options,
                      const Job& job) {
    Modelling result;
    attempt(compiled, options.launch, result.diagnostics, [&] {
        const Compiled bare = withoutClocks(compiled);
        const Module& last = bare.last();
        const CostTable& costs = costsOf(last.arch);
        const EventRecording recording(withSmCount(last, costs.smCount), options.launch);
        const HostArguments inputs = modelInputs(compiled.source(), evidence, options.settings);
        const BoundCall call = bindCall(last, refsOf(inputs), costs.smCount);
        const auto [width, height, depth] = call.grids[options.launch];
        LaunchFacts launch{.blocks = width * height * depth};
        if (launch.blocks == 0) {
            fail("shape", {}, "the grid has no blocks, so there is none to model");
        }
        launch.block = *asInt(shownBlock(last.kernels[options.launch], intImm(DType::Int64, launch.blocks)));
        launch.residentBlocks = residentBlocks(last, options.launch, launch.blocks);
        launch.tensorBytes =
            workOf(compiled.source(), bindCall(compiled.source(), refsOf(inputs), costs.smCount)).bytes;

        const Recorded recorded(recording.module(), inputs);
        const BlockIndex block{launch.block % width, launch.block / width % height, launch.block / width / height};
        const SimulatedRun run =
            simulateInWorker(recorded.module, recorded.arguments, {0, options.settings.budgetSeconds, {{block}}},
                             "Simulating one block", job);
        result.diagnostics = run.findings;
        const bool deadlocked = std::ranges::count(run.findings, "deadlock", &Diagnostic::kind) > 0;
        if (!run.findings.empty() && !deadlocked) {
            return;
        }
        BlockEvents events = recording.read(recorded.words<std::int32_t>());
        events.truncated = events.truncated || (!deadlocked && run.sample && run.sample->empty());
        result.timeline = modelledTimeline(last, last.kernels[options.launch], recording, events, launch, costs);
        if (result.timeline->deadlocked && !deadlocked) {
            result.timeline.reset();
            fail("unsupported", {},
                 "the block finishes on the simulator, but its threads signal each other in a way that the model "
                 "cannot follow");
        }
    });
    return result;
}

Measurement measureKernel(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options,
                          const Job& job) {
    const Module& source = compiled.source();
    Settings settings = options.settings;
    settings.device = chooseDevice(Device::Gpu, source.arch);
    Measurement result;
    attempt(compiled, options.launch, result.diagnostics, [&] {
        const Compiled bare = withoutClocks(compiled);
        const HostArguments inputs = trialCalls(source, evidence, settings).front().call.arguments;
        const auto [width, height, depth] =
            bindCall(bare.last(), refsOf(inputs), findGpu()->smCount).grids[options.launch];
        job.report("Compiling the CUDA");
        const ClockRecording recording = recordingAtSameOccupancy(bare.last(), options.launch, width * height * depth);
        const Compiled instrumented = withClocks(bare, recording);
        const GpuProgram plain = assemble(bare.last(), *bare.cuda, job);
        GpuProgram probed = assemble(recording.module(), *instrumented.cuda, job);

        const Recorded recorded(withScratchAsArguments(recording.module(), source),
                                CallState(source, inputs).forkFor(source).argumentsWithScratch());
        probed.module = recorded.module;
        const ProbedTimes times = runProbed(plain, probed, recorded.arguments, settings, job);
        result.microseconds = times.plainMicroseconds;
        result.overhead = times.overhead;
        if (options.judged) {
            result.verdict = verifyKernel(instrumented, evidence, {.settings = settings, .timed = false}, job);
            result.diagnostics = result.verdict.diagnostics;
            if (const auto peaks = measurePeaks(settings, job)) {
                const auto work = workOf(source, bindCall(source, refsOf(inputs), findGpu()->smCount));
                result.roofline = rooflineOf(
                    source, {.microseconds = result.microseconds, .flops = work.flops, .bytes = work.bytes}, *peaks);
            }
        }
        result.timelines = measuredTimelines(bare.last(), bare.last().kernels[options.launch], recording,
                                             recording.read(recorded.words<std::uint32_t>()), findGpu()->name);
        if (resourcesOf(recording.module(), options.launch).stackBytes >
            resourcesOf(bare.last(), options.launch).stackBytes) {
            result.timelines->block.notes.emplace_back("Registers are short, so the probes cause spills.");
        }
    });
    return result;
}

Results profileLaunch(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options,
                      const Job& job) {
    const bool measures = chooseDevice(options.settings.device, compiled.source().arch) == Device::Gpu;
    const auto modelling = shared(modelKernel(compiled, evidence, options, job));
    Results results{.modellings = {{options.launch, modelling}}};
    if (measures && !compiled.lowering.error && !(modelling->timeline && modelling->timeline->deadlocked)) {
        results.measurements[options.launch] = shared(measureKernel(compiled, evidence, options, job));
    }
    return results;
}

std::string Measurement::describeProbes() const {
    return fmt::format(
        "A call takes {:.1f} µs, and {:+.1f}% with the probes (quartiles {:+.1f}% and {:+.1f}% of {} pairs). With "
        "them: {}",
        microseconds, 100 * overhead.median, 100 * overhead.lowerQuartile, 100 * overhead.upperQuartile, overhead.pairs,
        verdict.summary);
}

}  // namespace tilescope::profile
