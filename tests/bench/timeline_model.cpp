// The modelled main loop against the measured one, and what the probes cost. Needs an H100.
// The cost table was set from the "fitted" configurations alone.

#include <benchmark/benchmark.h>

#include "app/session/timeline/profile.h"
#include "app/session/verify/inputs.h"
#include "core/launch/gpu.h"
#include "tests/support/kernels.h"

namespace tilescope::profile {
namespace {

void compareWithTheGpu(benchmark::State& state, const Module& module) {
    const Compiled compiled = compile(module);
    for ([[maybe_unused]] const auto iteration : state) {
        const double modelled = modelKernel(compiled, {}, {}).timeline.value().mainLoop->cyclesPerIteration();
        if (findGpu() == nullptr || !findGpu()->canRun(module.arch)) {
            return state.SkipWithError(
                fmt::format("modelled {:.0f}, but there is no GPU for sm_90a", modelled).c_str());
        }
        const Measurement measurement = measureKernel(compiled, {}, {.judged = false});
        if (!measurement.timelines) {
            return state.SkipWithError(toString(measurement.diagnostics.at(0)).c_str());
        }
        const double measured = measurement.timelines->block.mainLoop->cyclesPerIteration();
        state.SetIterationTime(measurement.microseconds * 1e-6);
        state.SetLabel(
            fmt::format("cycles an iteration: modelled {:.0f}, measured {:.0f} ({:+.0f}%); probes {:+.1f}%; {:.0f} MHz",
                        modelled, measured, 100 * (modelled / measured - 1), 100 * measurement.overhead(),
                        measurement.timelines->block.cyclesPerMicrosecond));
    }
}

void add(const std::string& name, const std::string& kernel, const std::map<std::string, int>& numbers,
         bool wgmma = true) {
    std::map<std::string, std::string> values{{"ARCH", "sm_90a"}};
    for (const auto& [key, number] : numbers) {
        values[key] = std::to_string(number);
    }
    Module module = loadTestKernel(kernel, values);
    module.options = module.options.withFlag("disable_wgmma", !wgmma).withFlag("disable_tma", !wgmma);
    benchmark::RegisterBenchmark(name.c_str(), compareWithTheGpu, module)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
}

void addGemm(std::string_view set, int size, std::array<int, 3> tile, int threads, int stages, bool wgmma = true) {
    add(fmt::format("{}/gemm{}_{}/{}x{}x{}/threads:{}/stages:{}", set, wgmma ? "" : "_mma", size, tile[0], tile[1],
                    tile[2], threads, stages),
        "gemm",
        {{"M", size},
         {"N", size},
         {"K", size},
         {"BM", tile[0]},
         {"BN", tile[1]},
         {"BK", tile[2]},
         {"THREADS", threads},
         {"STAGES", stages}},
        wgmma);
}

void addAttention(std::string_view set, int dim, int queries, int keys, int threads) {
    constexpr int length = 4096;
    add(fmt::format("{}/attention_{}/{}x{}/threads:{}", set, dim, queries, keys, threads), "attention",
        {{"HEADS", 16},
         {"LENGTH", length},
         {"DIM", dim},
         {"BM", queries},
         {"BN", keys},
         {"THREADS", threads},
         {"STAGES", 2},
         {"KEYS", length / keys}});
}

bool addAll() {
    addGemm("fitted", 4096, {128, 128, 32}, 128, 3);
    addGemm("fitted", 4096, {128, 256, 64}, 256, 3);
    addGemm("fitted", 4096, {128, 256, 64}, 256, 1);
    addGemm("fitted", 4096, {128, 256, 64}, 256, 2);
    addGemm("fitted", 4096, {64, 64, 64}, 128, 4);
    addGemm("fitted", 1024, {128, 128, 32}, 128, 1);
    addGemm("fitted", 1024, {128, 128, 32}, 128, 2);
    addGemm("fitted", 1024, {128, 128, 32}, 128, 6);
    addGemm("fitted", 4096, {128, 128, 32}, 128, 3, false);
    addAttention("fitted", 128, 128, 128, 256);
    addAttention("fitted", 64, 64, 64, 128);

    for (const int stages : {1, 2, 4}) {
        addGemm("held_out", 2048, {128, 128, 64}, 256, stages);
    }
    addGemm("held_out", 4096, {256, 128, 32}, 256, 4);
    addGemm("held_out", 3072, {64, 128, 32}, 128, 3);
    addGemm("held_out", 1536, {192, 96, 64}, 384, 2);
    addGemm("held_out", 2048, {128, 256, 32}, 256, 4, false);
    addAttention("held_out", 128, 128, 64, 256);
    return true;
}

const bool added = addAll();

}  // namespace
}  // namespace tilescope::profile
