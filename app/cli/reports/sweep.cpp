#include "app/cli/reports/sweep.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/system/integers.h"

namespace tilescope {

void printSweep(const Sweep& sweep) {
    std::size_t width = 0;
    for (const Candidate& candidate : sweep.candidates) {
        width = std::max(width, sweep.describe(candidate).size());
    }
    fmt::print("{:<{}}  {:>9}  {:>7}  {:>9}  {:>9}\n", sweep.factory, width, "µs", "TFLOP/s", "registers", "shared KB");
    for (const Candidate& candidate : sweep.candidates) {
        const auto& timing = candidate.timing;
        const bool assembled = candidate.registers > 0;
        fmt::print("{:<{}}  {:>9}  {:>7}  {:>9}  {:>9}  {}\n", sweep.describe(candidate), width,
                   timing ? fmt::format("{:.1f}", timing->microseconds) : "-",
                   timing && timing->flops > 0 ? fmt::format("{:.0f}", timing->teraflopsPerSecond()) : "-",
                   assembled ? std::to_string(candidate.registers) : "-",
                   assembled ? std::to_string(divideUp(candidate.sharedBytes, 1024)) : "-", candidate.outcome());
    }
    fmt::print("{}\n", sweep.summary());
}

OrderedJson jsonOfSweep(const Sweep& sweep) {
    OrderedJson candidates = OrderedJson::array();
    for (const Candidate& candidate : sweep.candidates) {
        OrderedJson arguments = OrderedJson::object();
        for (const auto& [name, value] : sweep.argumentsOf(candidate)) {
            arguments[name] = value;
        }
        candidates.push_back(
            {{"arguments", arguments},
             {"verified", candidate.verified},
             {"microseconds", candidate.timing ? OrderedJson(candidate.timing->microseconds) : nullptr},
             {"registers", candidate.registers},
             {"shared_bytes", candidate.sharedBytes},
             {"remark", candidate.remark}});
    }
    return {{"factory", sweep.factory},
            {"device_name", sweep.deviceName},
            {"candidates", candidates},
            {"winner", sweep.winner ? OrderedJson(*sweep.winner) : nullptr}};
}

}  // namespace tilescope
