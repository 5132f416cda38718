// The time to write and to read a capture of 1 and of 100 GEMM kernels, beside the time to compile them.

#include <benchmark/benchmark.h>

#include "app/session/capture/format.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

Capture captureOf(std::int64_t kernels) {
    Capture capture{.file = "gemm", .sources = {{"gemm", ""}}};
    for (std::int64_t index = 0; index < kernels; ++index) {
        const TestGemm gemm{.m = 4096, .n = 4096, .k = static_cast<int>(1024 + 64 * index), .tile = {128, 128, 64}};
        capture.kernels.push_back({.compiled = compile(moduleOf(gemm))});
    }
    return capture;
}

void compiling(benchmark::State& state) {
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(captureOf(state.range()));
    }
}

void writing(benchmark::State& state) {
    const Capture capture = captureOf(state.range());
    while (state.KeepRunning()) {
        state.counters["bytes"] = static_cast<double>(pack(encodeCapture(capture)).size());
    }
}

void reading(benchmark::State& state) {
    const std::string bytes = pack(encodeCapture(captureOf(state.range())));
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(decodeCapture(unpack(bytes)));
    }
}

BENCHMARK(compiling)->Arg(1)->Arg(100)->Unit(benchmark::kMillisecond);
BENCHMARK(writing)->Arg(1)->Arg(100)->Unit(benchmark::kMillisecond);
BENCHMARK(reading)->Arg(1)->Arg(100)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tilescope
