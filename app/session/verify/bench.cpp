#include "app/session/verify/bench.h"

#include "app/session/process/worker.h"
#include "app/session/verify/gpu_run.h"
#include "app/session/verify/inputs.h"
#include "core/launch/gpu.h"

namespace tilescope {

Benchmark benchKernel(const Compiled& compiled, const Evidence& evidence, const Settings& settings, const Job& job) {
    if (settings.device == Device::Sim) {
        throw UsageError("the simulator's times say nothing about a GPU's, so timing needs a GPU");
    }
    const Module& source = compiled.source();
    chooseDevice(Device::Gpu, source.arch);
    Benchmark benchmark{.deviceName = findGpu()->name};
    try {
        if (compiled.lowering.error) {
            throw CompileError(*compiled.lowering.error);
        }
        const TrialCall call = trialCalls(source, evidence, settings).front();
        benchmark.inputs = call.description;
        benchmark.timing =
            timeKernel(source, assemble(compiled.last(), *compiled.cuda, job), call.call.arguments, settings, job);
    } catch (const Cancelled&) {
        benchmark.timing.reset();
    } catch (const CompileError& error) {
        const SourceSpan place = source.kernels.empty() ? SourceSpan{} : source.kernels.front().origin.span;
        benchmark.diagnostics.push_back(error.placedAt(place).diagnostic());
    }
    return benchmark;
}

}  // namespace tilescope
