#include "app/cli/reports/timing.h"

#include <fmt/format.h>

namespace tilescope {

std::string describe(const Timing& timing) {
    const std::string rate = timing.flops > 0 ? fmt::format("{:.1f} TFLOP/s, ", timing.teraflopsPerSecond()) : "";
    return fmt::format("{:.2f} µs, {}{:.0f} GB/s", timing.microseconds, rate, timing.gigabytesPerSecond());
}

OrderedJson jsonOfTiming(const std::optional<Timing>& timing) {
    if (!timing) {
        return nullptr;
    }
    return {{"us", timing->microseconds},
            {"fastest_us", timing->fastest},
            {"slowest_us", timing->slowest},
            {"tflops", timing->flops > 0 ? OrderedJson(timing->teraflopsPerSecond()) : OrderedJson()},
            {"gb_per_s", timing->gigabytesPerSecond()},
            {"method", timing->method}};
}

void printBenchmark(const Benchmark& benchmark) {
    if (const auto& timing = benchmark.timing) {
        fmt::print("  {} on {}\n  {:.2f} to {:.2f} µs; {}; {}\n", describe(*timing), benchmark.deviceName,
                   timing->fastest, timing->slowest, timing->method, benchmark.inputs);
    }
}

OrderedJson jsonOfBenchmark(const Compiled& compiled, const Benchmark& benchmark) {
    return {{"name", compiled.source().name},
            {"arch", targetOf(compiled.source().arch).name},
            {"device_name", benchmark.deviceName},
            {"inputs", benchmark.inputs},
            {"timing", jsonOfTiming(benchmark.timing)}};
}

}  // namespace tilescope
