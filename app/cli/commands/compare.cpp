#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/reports/opinion.h"
#include "app/cli/saving.h"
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
            fmt::print("{}\n", titleOf(kernel));
            printOpinion(opinion, own.passes);
            if (own.dump.empty()) {
                fmt::print("  --dump DIR writes the CUDA of both, and TileLang's IR after each pass.\n");
            }
        }
        status = opinion.isWell() ? status : exitFailure;
    }
    if (options.json) {
        printKernelsJson(kernels, chosen.diagnostics);
    }
    return status;
}

CommandAction setUp(CLI::App& app) {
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

const RegisterCommand registration("compare", "Runs each kernel under the installed TileLang too, and judges both",
                                   setUp);

}  // namespace
}  // namespace tilescope
