#include "app/cli/reports/timeline.h"

#include <fmt/format.h>

namespace tilescope {
namespace {

using namespace profile;

constexpr int totalsPerLane = 4;

bool showsThreads(const Timeline& timeline, const LabelTotal& total) {
    return timeline.basis != Basis::Planned && timeline.labels[total.label].kind <= SpanKind::Stuck;
}

}  // namespace

void printTimeline(const Timeline& timeline) {
    fmt::print("\n{}: {}\n  {}\n", nameOf(timeline.basis), timeline.title, timeline.summary);
    for (const std::string& note : timeline.notes) {
        fmt::print("  {}\n", note);
    }
    if (const auto& loop = timeline.mainLoop) {
        fmt::print("  The block takes {}, and {} takes {:.0f} cycles for each of {} iterations.\n",
                   timeline.describeLength(timeline.duration), loop->name, loop->cyclesPerIteration(),
                   loop->iterations);
    }
    std::map<int, int> printed;
    for (const LabelTotal& total : totalsBetween(timeline, 0, timeline.duration)) {
        const SpanLabel& label = timeline.labels[total.label];
        if (showsThreads(timeline, total) && ++printed[total.lane] <= totalsPerLane) {
            fmt::print("    {:<16}{:5.1f}%  line {:<4} {}\n",
                       printed[total.lane] == 1 ? timeline.lanes[total.lane].name : "",
                       100 * total.length / timeline.duration, label.origin.span.line, label.text);
        }
    }
}

OrderedJson jsonOfTimeline(const Timeline& timeline) {
    OrderedJson json{{"basis", nameOf(timeline.basis)}, {"title", timeline.title}, {"duration", timeline.duration},
                     {"summary", timeline.summary},     {"notes", timeline.notes}, {"main_loop", nullptr},
                     {"totals", OrderedJson::array()}};
    if (const auto& loop = timeline.mainLoop) {
        json["main_loop"] = {{"line", loop->origin.span.line},
                             {"iterations", loop->iterations},
                             {"cycles", loop->cycles},
                             {"tensor_share", loop->tensorShare}};
    }
    for (const LabelTotal& total : totalsBetween(timeline, 0, timeline.duration)) {
        if (const SpanLabel& label = timeline.labels[total.label]; showsThreads(timeline, total)) {
            json["totals"].push_back({{"lane", timeline.lanes[total.lane].name},
                                      {"span", label.text},
                                      {"line", label.origin.span.line},
                                      {"cycles", total.length},
                                      {"count", total.count}});
        }
    }
    return json;
}

OrderedJson jsonOfMeasurement(const Measurement& measurement) {
    const Overhead& overhead = measurement.overhead;
    OrderedJson json{{"microseconds", measurement.microseconds},
                     {"instrumented_microseconds", measurement.microseconds * (1 + overhead.median)},
                     {"overhead",
                      {{"median", overhead.median},
                       {"quartiles", {overhead.lowerQuartile, overhead.upperQuartile}},
                       {"pairs", overhead.pairs}}},
                     {"verified", measurement.verdict.passed}};
    if (const auto& roofline = measurement.roofline) {
        json["roofline"] = {{"flops", roofline->timing.flops},
                            {"bytes", roofline->timing.bytes},
                            {"peak_teraflops", roofline->peaks.teraflopsPerSecond},
                            {"peak_gigabytes_per_second", roofline->peaks.gigabytesPerSecond}};
    }
    return json;
}

}  // namespace tilescope
