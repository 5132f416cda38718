#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/help.h"
#include "app/cli/reports.h"
#include "app/cli/saving.h"
#include "app/session/timeline/planned.h"
#include "app/session/timeline/profile.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

using namespace profile;

constexpr int totalsPerLane = 4;

struct TimelineOptions {
    std::string trace;
    std::string instrumented;
    std::size_t launch = 0;
};

bool showsThreads(const Timeline& timeline, const LabelTotal& total) {
    return timeline.basis != Basis::Planned && timeline.labels[total.label].kind <= SpanKind::Stuck;
}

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

struct Report {
    std::vector<Timeline> timelines;
    std::optional<Measurement> measurement;  // only if it has timelines
    std::vector<Diagnostic> diagnostics;
};

/// A capture is not run again.
Results resultsOf(const CommonOptions& options, const ChosenKernel& kernel, std::size_t launch) {
    if (kernel.stored) {
        return kernel.stored->results;
    }
    const Module& source = kernel.compiled.source();
    const Evidence evidence = needsRealInputs(source) ? gatherEvidence(options.request, source) : Evidence{};
    return profileLaunch(kernel.compiled, evidence, {options.request.settings, launch});
}

Report makeReport(const CommonOptions& options, const ChosenKernel& kernel, std::size_t launch) {
    const Results results = resultsOf(options, kernel, launch);
    keepResults(options, kernel, results);
    Report report{.timelines = plannedTimelines(kernel.compiled.lowering)};
    if (const auto modelling = partFor(results.modellings, launch)) {
        report.diagnostics = modelling->diagnostics;
        if (modelling->timeline) {
            report.timelines.push_back(*modelling->timeline);
        }
    }
    if (const auto measurement = partFor(results.measurements, launch)) {
        std::ranges::copy(measurement->diagnostics, std::back_inserter(report.diagnostics));
        if (measurement->timelines) {
            report.timelines.push_back(measurement->timelines->block);
            report.timelines.push_back(measurement->timelines->grid);
            report.measurement = *measurement;
        }
    }
    return report;
}

void printReport(const ChosenKernel& kernel, const Report& report) {
    fmt::print("{}\n", titleOf(kernel));
    std::ranges::for_each(report.timelines, printTimeline);
    if (const auto& measurement = report.measurement) {
        fmt::print("\n{}\n", measurement->describeProbes());
        if (measurement->roofline) {
            fmt::print("{}\n", measurement->roofline->describe());
        }
    } else {
        fmt::print("\nNothing was measured on a GPU.\n");
    }
}

int showTimelines(const CommonOptions& options, const TimelineOptions& own) {
    const ChosenKernels chosen = loadChosenKernels(options, {.onlyFirst = true});
    const ChosenKernel& kernel = chosen.kernels.front();
    const Report report = makeReport(options, kernel, own.launch);
    if (!own.trace.empty()) {
        writeFile(own.trace, toChromeTrace(report.timelines));
    }
    if (!own.instrumented.empty() && !kernel.compiled.lowering.error) {
        writeFile(own.instrumented, printModule(ClockRecording(kernel.compiled.last(), own.launch).module()));
    }
    for (const Diagnostic& diagnostic : report.diagnostics) {
        printDiagnostic(stderr, diagnostic, options);
    }
    if (options.json) {
        OrderedJson json{{"name", kernel.compiled.source().name},
                         {"timelines", OrderedJson::array()},
                         {"measurement", report.measurement ? jsonOfMeasurement(*report.measurement) : nullptr}};
        for (const Timeline& timeline : report.timelines) {
            json["timelines"].push_back(jsonOfTimeline(timeline));
        }
        printKernelsJson(OrderedJson::array({json}), chosen.diagnostics);
    } else {
        printReport(kernel, report);
    }
    const bool wrong = report.measurement && !report.measurement->verdict.passed;
    return wrong || !report.diagnostics.empty() ? exitFailure : chosen.status;
}

CommandAction setUpTimeline(CLI::App& app) {
    const auto own = std::make_shared<TimelineOptions>();
    app.add_option("--trace", own->trace, "Writes a Chrome trace, which Perfetto opens")->type_name("OUT.json");
    app.add_option("--instrumented", own->instrumented, "Writes the snapshot that the record-clocks pass makes")
        ->type_name("OUT.tile");
    app.add_option("--launch", own->launch, "Which of the function's launches, from 0");
    addExamples(app, {{"tilescope timeline samples/gemm.py --trace gemm.json",
                       "Prints what each role waits for, and writes a trace that Perfetto opens"}});
    return withSaveOption(app, [own](const CommonOptions& options) { return showTimelines(options, *own); });
}

const RegisterCommand registration("timeline", "Shows where a kernel's time goes: planned, modelled and measured",
                                   setUpTimeline);

}  // namespace

Results profileLaunch(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options) {
    const bool measures = chooseDevice(options.settings.device, compiled.source().arch) == Device::Gpu;
    const auto modelling = shared(modelKernel(compiled, evidence, options, terminalJob()));
    Results results{.modellings = {{options.launch, modelling}}};
    if (measures && !compiled.lowering.error && !(modelling->timeline && modelling->timeline->deadlocked)) {
        results.measurements[options.launch] = shared(measureKernel(compiled, evidence, options, terminalJob()));
    }
    return results;
}

}  // namespace tilescope
