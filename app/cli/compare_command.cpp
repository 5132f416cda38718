// `compare`.

#include <algorithm>

#include "app/cli/help.h"
#include "app/cli/reports.h"
#include "app/cli/saving.h"
#include "app/cli/verdict_printing.h"
#include "app/session/second_opinion.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

struct CompareOptions {
    SecondOpinionOptions session;
    std::filesystem::path dump;
    bool passes = false;
};

std::string fileNameOf(std::size_t index, std::string pass) {
    std::ranges::replace_if(pass, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '_');
    return fmt::format("{:02}-{}.py", index, pass);
}

void dump(const SecondOpinion& opinion, const std::filesystem::path& folder) {
    const auto write = [&](const std::string& name, const std::string& text) {
        if (!text.empty()) {
            writeFile(folder / name, text, Durability::Unsynced);
        }
    };
    std::filesystem::create_directories(folder);
    write("tilescope.cu", opinion.tilescope.cuda);
    write("tilelang.cu", opinion.tilelang.cuda);
    for (std::size_t index = 0; index < opinion.passes.size(); ++index) {
        write(fileNameOf(index, opinion.passes[index].name), opinion.passes[index].text);
    }
}

void printSide(const Opinion& side) {
    const std::string lines =
        side.cuda.empty() ? "no" : fmt::format("{} lines of", std::ranges::count(side.cuda, '\n'));
    fmt::print("  {}: {}{}; {} CUDA\n", side.compiler, nameOf(side.standing),
               side.verdict ? " on " + side.verdict->deviceName : "", lines);
    if (!side.verdict) {
        return;
    }
    printResults(*side.verdict, "    ");
    if (const auto& timing = side.verdict->timing) {
        fmt::print("    measured: {}; {}\n", describe(*timing), timing->method);
    }
    for (const std::string& note : side.verdict->notes) {
        fmt::print("    {}\n", note);
    }
}

void printPasses(const SecondOpinion& opinion) {
    for (std::size_t index = 1; index < opinion.passes.size(); ++index) {
        const ForeignPass& pass = opinion.passes[index];
        fmt::print("    {:<48} {:<8} {:7.2f} ms\n", pass.name, pass.text.empty() ? "-" : "changed", pass.milliseconds);
    }
    if (!opinion.failedPass.empty()) {
        fmt::print("    {:<48} failed\n", opinion.failedPass);
    }
}

void printOpinion(const ChosenKernel& kernel, const SecondOpinion& opinion, const CompareOptions& options) {
    fmt::print("{}\n  {}\n", titleOf(kernel), opinion.summary);
    printSide(opinion.tilescope);
    printSide(opinion.tilelang);
    if (options.passes) {
        printPasses(opinion);
    }
    for (const std::string& note : opinion.notes) {
        fmt::print("  {}\n", note);
    }
    if (options.dump.empty()) {
        fmt::print("  --dump DIR writes the CUDA of both, and TileLang's IR after each pass.\n");
    }
}

OrderedJson jsonOfSide(const Opinion& side) {
    const Verdict verdict = side.verdict.value_or(Verdict{.complete = false});
    OrderedJson diagnostics = OrderedJson::array();
    std::ranges::transform(side.diagnostics(), std::back_inserter(diagnostics), jsonOf);
    return {{"compiler", side.compiler},
            {"outcome", nameOf(side.standing)},
            {"device_name", side.verdict ? OrderedJson(verdict.deviceName) : OrderedJson()},
            {"mismatches", verdict.mismatches},
            {"compared", verdict.compared},
            {"ties", verdict.ties},
            {"complete", verdict.complete},
            {"timing", jsonOfTiming(verdict.timing)},
            {"notes", verdict.notes},
            {"diagnostics", diagnostics},
            {"tensors", jsonOfResults(verdict)},
            {"cuda", side.cuda}};
}

/// Asking TileLang takes the script, which is never run for a capture.
SecondOpinion opinionOn(const ChosenKernel& kernel, const CommonOptions& options, const CompareOptions& own) {
    if (!kernel.stored) {
        return askSecondOpinion(options.request, kernel.compiled, kernel.evidence, own.session, terminalJob()).value();
    }
    if (!kernel.stored->results.secondOpinion) {
        throw UsageError(fmt::format(
            "the capture has no second opinion on kernel {}; `compare --save` on the script adds one", kernel.index));
    }
    return *kernel.stored->results.secondOpinion;
}

int compare(const CommonOptions& options, const CompareOptions& own) {
    const ChosenKernels chosen = loadChosenKernels(options, {.execute = secondOpinionRuns(options.request.settings)});
    int status = chosen.status;
    OrderedJson kernels = OrderedJson::array();
    for (const ChosenKernel& kernel : chosen.kernels) {
        const SecondOpinion opinion = opinionOn(kernel, options, own);
        keepResults(options, kernel, {.secondOpinion = shared(opinion)});
        for (const Opinion* side : {&opinion.tilescope, &opinion.tilelang}) {
            for (const Diagnostic& diagnostic : side->diagnostics()) {
                printDiagnostic(stderr, diagnostic, options);
            }
        }
        if (!own.dump.empty()) {
            const bool isFirst = &kernel == &chosen.kernels.front();
            dump(opinion, isFirst ? own.dump : own.dump / fmt::format("kernel-{}", kernel.index));
        }
        if (options.json) {
            kernels.push_back(jsonOfOpinion(opinion));
        } else {
            printOpinion(kernel, opinion, own);
        }
        status = opinion.isWell() ? status : exitFailure;
    }
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return status;
}

CommandAction setUpCompare(CLI::App& app) {
    const auto own = std::make_shared<CompareOptions>();
    app.add_option("--dump", own->dump, "Writes the CUDA of both compilers, and TileLang's IR after each pass")
        ->type_name("DIR");
    app.add_flag("--passes", own->passes, "Lists TileLang's passes");
    app.add_option("--limit", own->session.limitSeconds, "After so many seconds in one step, TileLang counts as hung")
        ->check(CLI::Range(1e-3, 1e6).description(""))
        ->capture_default_str();
    app.add_flag_callback("--quick", [own] { own->session.timed = false; }, "Times neither kernel");
    addExamples(app, {{"tilescope compare samples/gemm.py", "Both compilers' results and times"},
                      {"tilescope compare samples/softmax.py --passes --dump compared",
                       "TileLang's passes, with their IR and both CUDA files in a folder"}});
    return withSaveOption(app, [own](const CommonOptions& options) { return compare(options, *own); });
}

const RegisterCommand compareCommand("compare", "Runs each kernel under the installed TileLang too, and judges both",
                                     setUpCompare);

}  // namespace

OrderedJson jsonOfOpinion(const SecondOpinion& opinion) {
    OrderedJson tilelang = jsonOfSide(opinion.tilelang);
    OrderedJson& passes = tilelang["passes"] = OrderedJson::array();
    for (std::size_t index = 1; index < opinion.passes.size(); ++index) {
        const ForeignPass& pass = opinion.passes[index];
        passes.push_back({{"name", pass.name}, {"changed", !pass.text.empty()}, {"ms", pass.milliseconds}});
    }
    tilelang["failed_pass"] = opinion.failedPass.empty() ? OrderedJson() : OrderedJson(opinion.failedPass);
    return {{"name", opinion.kernel},     {"arch", targetOf(opinion.arch).name},
            {"summary", opinion.summary}, {"ran", opinion.tilescope.verdict || opinion.tilelang.verdict},
            {"notes", opinion.notes},     {"tilescope", jsonOfSide(opinion.tilescope)},
            {"tilelang", tilelang}};
}

}  // namespace tilescope
