#pragma once

// Launching and timing in the worker. These throw a CompileError for a fault, a hang or CUDA that does not compile.

#include "app/session/process/channel.h"
#include "app/session/verify/bench.h"
#include "core/launch/gpu.h"

namespace tilescope {

/// A last snapshot with its machine code.
struct GpuProgram {
    Module module;
    std::vector<std::string> kernelNames;
    std::string cubin;
    std::string ptx;
};

void to_json(Json& json, const GpuProgram& program);
void from_json(const Json& json, GpuProgram& program);

/// In the worker, where a GPU that cannot be opened is a "gpu-error".
const Gpu& theGpu();

GpuProgram assemble(const Module& last, const CudaSource& cuda, const Job& job);

/// Runs one kernel of the program in place on `arguments`. Returns whether further runs from the same start gave the
/// same bits; nothing if its results are too large to be worth that.
std::optional<bool> launchInWorker(const GpuProgram& program, std::size_t kernel, const HostArguments& arguments,
                                   const Settings& settings, const Job& job);

struct TimeSamples {
    std::vector<double> microseconds;  // of one call
    int callsPerSample = 1;
};

/// In the process that has the GPU: times the call that `enqueue` puts on `stream`, which is not the default one.
TimeSamples sampleTimes(Stream stream, double timeoutSeconds, const std::function<void()>& enqueue);

/// The flops and bytes are those of `source`.
Timing timingOf(TimeSamples samples, const Module& source, const HostArguments& arguments);

/// Times the whole launch plan, and leaves `arguments` as they are.
Timing timeKernel(const Module& source, const GpuProgram& program, const HostArguments& arguments,
                  const Settings& settings, const Job& job);

}  // namespace tilescope
