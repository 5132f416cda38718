// The modelled main loop against the measured one, and what the probes cost, as a table. Needs an H100.
// The cost table was set from the "fitted" configurations alone. An argument keeps the rows whose names contain it.

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "app/session/timeline/clocks.h"
#include "app/session/timeline/profile.h"
#include "app/session/verify/inputs.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/gpu.h"
#include "tests/support/kernels.h"

namespace tilescope::profile {
namespace {

struct Configuration {
    std::string name;
    Module module;
};

std::vector<Configuration> configurations;

/// All that needs no GPU.
struct Prepared {
    std::string name;
    Compiled compiled;
    Evidence evidence;
    double modelled = 0;
};

Prepared prepare(const Configuration& configuration, bool forGpu) {
    Prepared prepared{configuration.name, compile(configuration.module)};
    prepared.modelled = modelKernel(prepared.compiled, {}, {}).timeline.value().mainLoop.value().cyclesPerIteration();
    if (forGpu) {
        const Compiled probed = withClocks(prepared.compiled);
        compileCuda(probed.last(), *probed.cuda);
        prepared.evidence.calls = {trialCalls(configuration.module, {}, {}).front().call};
    }
    return prepared;
}

std::string measure(const Prepared& prepared) {
    const Measurement measurement = measureKernel(prepared.compiled, prepared.evidence, {.judged = false});
    if (!measurement.timelines) {
        return toString(measurement.diagnostics.at(0));
    }
    const double measured = measurement.timelines->block.mainLoop.value().cyclesPerIteration();
    const Overhead& overhead = measurement.overhead;
    return fmt::format("{:.0f} | {:+.0f}% | {:.1f} | {:+.1f}% ({:+.1f} to {:+.1f}) | {:+.0f}%", measured,
                       100 * (prepared.modelled / measured - 1), measurement.microseconds, 100 * overhead.median,
                       100 * overhead.lowerQuartile, 100 * overhead.upperQuartile,
                       100 * measurement.timelines->slowdown.value_or(0));
}

void add(const std::string& name, const std::string& kernel, const std::map<std::string, int>& numbers,
         bool wgmma = true) {
    std::map<std::string, std::string> values{{"ARCH", "sm_90a"}};
    for (const auto& [key, number] : numbers) {
        values[key] = std::to_string(number);
    }
    Module module = loadTestKernel(kernel, values);
    module.options = module.options.withFlag("disable_wgmma", !wgmma).withFlag("disable_tma", !wgmma);
    configurations.push_back({name, module});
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

void addAll() {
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
    addGemm("held_out", 2560, {128, 160, 32}, 256, 5);
    addAttention("held_out", 64, 128, 128, 256);
}

void printTable(std::string_view filter) {
    const bool hasGpu = findGpu() != nullptr && findGpu()->canRun(Arch::Sm90a);
    addAll();
    std::vector<std::future<Prepared>> rows;
    for (const Configuration& configuration : configurations) {
        if (configuration.name.find(filter) != std::string::npos) {
            rows.push_back(std::async(std::launch::async, prepare, configuration, hasGpu));
        }
    }
    std::ranges::for_each(rows, &std::future<Prepared>::wait);
    fmt::print("| Kernel | Modelled | Measured | Error | Call, µs | Probes (quartiles) | Traced block |\n");
    for (std::future<Prepared>& row : rows) {
        std::fflush(stdout);
        const Prepared prepared = row.get();
        fmt::print("| {} | {:.0f} | {} |\n", prepared.name, prepared.modelled,
                   hasGpu ? measure(prepared) : "there is no GPU for sm_90a");
    }
}

}  // namespace
}  // namespace tilescope::profile

int main(int argc, char** argv) {
    tilescope::profile::printTable(argc > 1 ? argv[1] : "");
}
