#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/cli/summary.h"
#include "app/session/timeline/profile.h"
#include "app/session/verify/check.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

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
        keep(profile::profileLaunch(kernel.compiled, kernel.evidence, {settings, launch}, terminalJob()));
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

CommandAction setUp(CLI::App& app) {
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

const RegisterCommand registration("capture", "Verifies, checks and profiles each kernel, and saves it all in one file",
                                   setUp);

}  // namespace
}  // namespace tilescope
