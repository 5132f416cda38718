#include "app/cli/command.h"
#include "app/cli/summary.h"
#include "app/session/capture/capture.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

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

CommandAction setUp(CLI::App& app) {
    for (const char* unused : {"--device", "--gpu", "--arch", "--python", "--disable-pass", "--seed", "--timeout",
                               "--budget", "--input", "--arg", "--script-limit"}) {
        app.remove_option(app.get_option(unused));
    }
    app.get_option("FILE")->description("A capture");
    const auto folder = std::make_shared<fs::path>();
    app.add_option("--extract", *folder, "Writes the source files there")->type_name("DIR");
    addExamples(app, {{"tilescope capture samples/transpose.py; tilescope show transpose.tilescope",
                       "Prints the verdict and the findings again, and runs nothing"}});
    return [folder](const CommonOptions& options) { return show(options, *folder); };
}

const RegisterCommand registration("show", "Prints what a capture holds, and runs nothing", setUp);

}  // namespace
}  // namespace tilescope
