// `capture`, which finds out everything about a file and saves it, and `show`, which prints what was saved.

#include "app/cli/reports.h"
#include "app/cli/saving.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

/// Prints all that is known of the kernels, and keeps the status that the commands behind it would have given.
class Summary {
public:
    explicit Summary(const CommonOptions& options) : m_options(options) {}

    void add(const ChosenKernel& kernel, const std::string& variant, const Results& results) {
        m_json.push_back({{"name", kernel.compiled.source().name},
                          {"arch", targetOf(kernel.compiled.source().arch).name},
                          {"variant", variant},
                          {"lowered", !kernel.compiled.lowering.error},
                          {"verify", results.verdict ? jsonOfVerdict(kernel, *results.verdict) : OrderedJson()},
                          {"check", results.check ? jsonOfReport(kernel, *results.check) : OrderedJson()},
                          {"bench", results.benchmark ? jsonOfBenchmark(kernel, *results.benchmark) : OrderedJson()},
                          {"compare", results.secondOpinion ? jsonOfOpinion(*results.secondOpinion) : OrderedJson()},
                          {"timelines", OrderedJson::array()}});
        say(fmt::format("{}{}", titleOf(kernel), variant.empty() ? "" : ", " + variant));
        m_printed.clear();
        if (const auto& error = kernel.compiled.lowering.error) {
            addProblems({*error});
        }
        if (results.verdict) {
            addVerdict(*results.verdict);
        }
        if (results.check) {
            addCheck(*results.check);
        }
        if (results.benchmark && !m_options.json) {
            printBenchmark(*results.benchmark);
        }
        if (results.secondOpinion) {
            say("  second opinion: " + results.secondOpinion->summary);
            m_allWell = m_allWell && results.secondOpinion->isWell();
        }
        addTimelines(results);
    }

    int finish(const ChosenKernels& chosen) const {
        if (m_options.json) {
            printKernelsJson(m_json, chosen.diagnostics);
        }
        return m_allWell ? chosen.status : exitFailure;
    }

private:
    void say(const std::string& line) const {
        if (!m_options.json) {
            fmt::print("{}\n", line);
        }
    }

    /// Verifying, checking and modelling may each meet the same one.
    void addProblems(const std::vector<Diagnostic>& problems) {
        for (const Diagnostic& problem : problems) {
            m_allWell = m_allWell && problem.severity != Severity::Error;
            if (m_printed.insert(toString(problem)).second) {
                printDiagnostic(m_options.json ? stderr : stdout, problem, m_options);
            }
        }
    }

    void addVerdict(const Verdict& verdict) {
        addProblems(verdict.diagnostics);
        if (!m_options.json) {
            printVerdict(verdict);
        }
        m_allWell = m_allWell && verdict.passed;
    }

    void addCheck(const CheckReport& report) {
        for (const Finding& finding : report.findings) {
            addProblems({finding.diagnostic});
        }
        say("  " + report.summary);
    }

    void addTimelines(const Results& results) {
        const auto addTimeline = [&](std::size_t launch, const profile::Timeline& timeline) {
            say(fmt::format("  {} timeline of launch {}: {}", nameOf(timeline.basis), launch, timeline.summary));
            m_json.back()["timelines"].push_back(
                {{"launch", launch}, {"basis", nameOf(timeline.basis)}, {"summary", timeline.summary}});
        };
        for (const auto& [launch, modelling] : results.modellings) {
            addProblems(modelling->diagnostics);
            if (modelling->timeline) {
                addTimeline(launch, *modelling->timeline);
            }
        }
        for (const auto& [launch, measurement] : results.measurements) {
            addProblems(measurement->diagnostics);
            if (measurement->timelines) {
                addTimeline(launch, measurement->timelines->block);
                say("  " + measurement->describeProbes());
                m_allWell = m_allWell && measurement->verdict.passed;
            }
        }
    }

    const CommonOptions& m_options;
    OrderedJson m_json = OrderedJson::array();
    std::set<std::string> m_printed;
    bool m_allWell = true;
};

Results examine(const ChosenKernel& kernel, const CommonOptions& options) {
    const Settings& settings = options.request.settings;
    Results results;
    const auto keep = [&](const Results& more) {
        results.update(more);
        keepResults(options, kernel, more);  // at once, in case the next step throws
    };
    if (kernel.compiled.lowering.error) {
        return results;
    }
    keep({.verdict = shared(verifyKernel(kernel.compiled, kernel.evidence, {settings}, terminalJob()))});
    keep({.check = shared(checkKernel(kernel.compiled, kernel.evidence, {settings}, terminalJob()))});
    for (std::size_t launch = 0; launch < kernel.compiled.last().kernels.size(); ++launch) {
        keep(profileLaunch(kernel.compiled, kernel.evidence, {settings, launch}));
    }
    return results;
}

int capture(const CommonOptions& options) {
    const ChosenKernels chosen = loadChosenKernels(options, {.execute = true});
    Summary summary(options);
    for (const ChosenKernel& kernel : chosen.kernels) {
        summary.add(kernel, variantOf(options.request), examine(kernel, options));
    }
    return summary.finish(chosen);
}

CommandAction setUpCapture(CLI::App& app) {
    const auto target = std::make_shared<fs::path>();
    app.add_option("--save", *target, "The capture to write or add to; by default FILE's name, in this folder")
        ->type_name("OUT.tilescope");
    addExamples(app, {{"tilescope capture samples/softmax.py",
                       "Writes softmax.tilescope, which the window opens with no GPU or Python"}});
    return [target](const CommonOptions& options) {
        const fs::path named = options.request.file.filename().replace_extension(captureExtension);
        return Saving(target->empty() ? named : *target).run(capture, options);
    };
}

/// Under their bare names, and over no other file: the paths in a capture are not ours to trust.
void extractSources(const Capture& capture, const fs::path& folder) {
    fs::create_directories(folder);
    std::set<std::string> taken;
    for (const auto& [path, text] : capture.sources) {
        // A notebook is kept as the code of its cells.
        const std::string bare = fs::path(path).filename().string() + (path.ends_with(".ipynb") ? ".py" : "");
        const std::string name = taken.insert(bare).second ? bare : fmt::format("{}-{}", taken.size(), bare);
        taken.insert(name);
        const fs::path file = folder / name.c_str();
        if (fs::is_symlink(file) || (fs::exists(file) && readFile(file) != text)) {
            throw UsageError(fmt::format("{} is there already, with other content", file.string()));
        }
        writeFile(file, text);
    }
}

int show(const CommonOptions& options, const fs::path& sourceFolder) {
    if (!isCapture(options.request.file)) {
        throw UsageError(
            fmt::format("{} is not a capture; `tilescope capture` makes one", options.request.file.string()));
    }
    const ChosenKernels chosen = loadChosenKernels(options);
    if (!options.json) {
        fmt::print("A capture of {}\n", chosen.capture->describe());
        for (const auto& [path, text] : chosen.capture->sources) {
            fmt::print("  holds {}\n", path);
        }
    }
    if (!sourceFolder.empty()) {
        extractSources(*chosen.capture, sourceFolder);
    }
    Summary summary(options);
    for (const ChosenKernel& kernel : chosen.kernels) {
        summary.add(kernel, kernel.stored->variant, kernel.stored->results);
    }
    return summary.finish(chosen);
}

CommandAction setUpShow(CLI::App& app) {
    for (const char* unused : {"--device", "--gpu", "--arch", "--python", "--disable-pass", "--seed", "--timeout",
                               "--budget", "--arg", "--script-limit"}) {
        app.remove_option(app.get_option(unused));
    }
    app.get_option("FILE")->description("A capture");
    const auto folder = std::make_shared<fs::path>();
    app.add_option("--extract", *folder, "Writes the source files there")->type_name("DIR");
    addExamples(app, {{"tilescope capture samples/transpose.py; tilescope show transpose.tilescope",
                       "Prints the verdict and the findings again, and runs nothing"}});
    return [folder](const CommonOptions& options) { return show(options, *folder); };
}

const RegisterCommand captureCommand("capture",
                                     "Verifies, checks and profiles each kernel, and saves it all in one file",
                                     setUpCapture);
const RegisterCommand showCommand("show", "Prints what a capture holds, and runs nothing", setUpShow);

}  // namespace
}  // namespace tilescope
