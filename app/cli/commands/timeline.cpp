#include "app/cli/reports/timeline.h"

#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/cli/script_job.h"
#include "app/session/timeline/chrome_trace.h"
#include "app/session/timeline/planned.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

using namespace profile;

struct TimelineOptions {
    std::string trace;
    std::string instrumented;
    std::size_t launch = 0;
};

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
    const bool needsCalls = needsRealInputs(source) && options.request.settings.inputs.empty();
    const Evidence evidence =
        needsCalls ? gatherEvidence(options.request, source, {.onOutput = outputAboveProgress()}, ScriptJob(options))
                   : Evidence{};
    return profileLaunch(kernel.compiled, evidence, {options.request.settings, launch}, terminalJob());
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

CommandAction setUp(CLI::App& app) {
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
                                   setUp);

}  // namespace
}  // namespace tilescope
