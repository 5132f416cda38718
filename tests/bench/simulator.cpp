#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "tests/support/kernels.h"
#include "tests/support/simulate.h"

namespace tilescope {
namespace {

using enum Instrumentation;

Module lowered(const Module& source) {
    return lower(source).snapshots.back().module;
}

Module gemm(const std::string& arch) {
    return moduleOf(TestGemm{.m = 1024, .n = 1024, .k = 1024, .arch = arch});
}

Module attention() {
    return loadTestKernel("attention", {{"ARCH", "sm_90a"},
                                        {"HEADS", "2"},
                                        {"LENGTH", "1024"},
                                        {"DIM", "64"},
                                        {"BM", "128"},
                                        {"BN", "128"},
                                        {"KEYS", "8"},
                                        {"THREADS", "256"},
                                        {"STAGES", "2"}});
}

/// A 1024³ product with one thread for each result: 2³¹ reads of shared memory.
Module threadMatmul(const std::string& secondBarrier = "sync_threads()") {
    return loadTestKernel("thread_matmul", {{"SIZE", "1024"}, {"BARRIER", secondBarrier}});
}

void compile(benchmark::State& state, const Module& module, Instrumentation instrumentation) {
    for ([[maybe_unused]] auto iteration : state) {
        const Simulator simulator(module, instrumentation);
    }
}

void run(benchmark::State& state, const Module& module, Instrumentation instrumentation) {
    const Simulator simulator(module, instrumentation);
    const HostArguments arguments = makeInputs(module);
    for ([[maybe_unused]] auto iteration : state) {
        const SimulationResult result = simulator.run(refsOf(arguments));
        if (!result.complete || !result.findings.empty()) {
            state.SkipWithError("the kernel has a finding");
        }
    }
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

/// From the IR to the first finding, JIT included.
void findFirstRace(benchmark::State& state) {
    const Module module = threadMatmul("pass");
    const HostArguments arguments = makeInputs(module);
    for ([[maybe_unused]] auto iteration : state) {
        std::stop_source stop;
        const SimulationOptions options{.stop = stop.get_token(),
                                        .onFinding = [&](const Diagnostic&) { stop.request_stop(); }};
        if (Simulator(module, Checks).run(refsOf(arguments), options).findings.empty()) {
            state.SkipWithError("the race was not found");
        }
    }
}

void inMilliseconds(benchmark::internal::Benchmark* benchmark) {
    benchmark->Unit(benchmark::kMillisecond)->UseRealTime()->MeasureProcessCPUTime();
}

BENCHMARK_CAPTURE(compile, gemm_source, gemm("sm_90a"), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(compile, gemm_wgmma, lowered(gemm("sm_90a")), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(compile, gemm_mma, lowered(gemm("sm_80")), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(compile, attention, lowered(attention()), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(compile, attention_checked, lowered(attention()), Checks)->Apply(inMilliseconds);

BENCHMARK_CAPTURE(run, gemm_source, gemm("sm_90a"), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, gemm_wgmma, lowered(gemm("sm_90a")), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, gemm_wgmma_checked, lowered(gemm("sm_90a")), Checks)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, gemm_mma, lowered(gemm("sm_80")), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, attention_source, attention(), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, attention_lowered, lowered(attention()), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, attention_checked, lowered(attention()), Checks)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, thread_matmul, threadMatmul(), None)->Apply(inMilliseconds);
BENCHMARK_CAPTURE(run, thread_matmul_checked, threadMatmul(), Checks)->Apply(inMilliseconds);
BENCHMARK(findFirstRace)->Apply(inMilliseconds);

}  // namespace
}  // namespace tilescope
