// tilescope-gui: `tilescope` starts it, with the same arguments, for the window and for `screenshot`.

#include <QApplication>
#include <thread>

#include "app/cli/common_options.h"
#include "app/gui/shell/screenshot.h"
#include "app/gui/widgets/theme.h"

namespace tilescope::gui {
namespace {

constexpr int exitWrongCall = 2;

struct Options {
    CommonOptions common;
    std::optional<Screenshot> screenshot;
    bool dark = false;
    std::pair<int, int> size{1440, 900};
};

void addScreenshotOptions(CLI::App& app, Options& options) {
    Screenshot& screenshot = options.screenshot.emplace();
    app.add_option("--out", screenshot.out, "The PNG to write")->type_name("OUT.png")->required();
    app.add_option("--view", screenshot.view, "The view in front")
        ->check(CLI::IsMember({"passes", "cuda", "layout", "banks", "memory", "graph", "verify", "debug", "timeline",
                               "sweep", "compare"}));
    app.add_option("--pass", screenshot.pass, "The snapshot to show")->type_name("PASS");
    app.add_option("--buffer", screenshot.buffer, "The buffer to select")->type_name("NAME");
    app.add_option("--line", screenshot.line, "The source line to select");
    app.add_option("--size", options.size, "In pixels")
        ->type_name("WIDTH HEIGHT")
        ->check(CLI::Range(400, 8000).description(""));
    app.add_flag("--dark", options.dark, "The dark theme");
    addExamples(app, {{"tilescope screenshot samples/gemm.py --view passes --pass lower-gemms --out gemm.png",
                       "What one pass changed"},
                      {"tilescope screenshot samples/transpose.py --view banks --buffer tile --out banks.png",
                       "A tile's accesses, bank by bank"}});
}

int run(Options options, char* program) {
    std::optional<Offscreen> offscreen;
    if (options.screenshot) {
        offscreen.emplace();
    } else if (qgetenv("DISPLAY").isEmpty() && qgetenv("WAYLAND_DISPLAY").isEmpty() &&
               qgetenv("QT_QPA_PLATFORM").isEmpty()) {
        throw UsageError("there is no display for the window; `tilescope --help` lists the commands that need none");
    }
    int argc = 1;
    const QApplication application(argc, &program);
    setUpApplication();
    if (options.screenshot) {
        applyTheme(options.dark);
    }

    MainWindow window(options.common.request.settings);
    if (options.screenshot) {
        window.resize(options.size.first, options.size.second);
    }
    window.show();
    if (!options.common.request.file.empty()) {
        window.open(options.common.request, options.common.kernel);
    }
    const int status = options.screenshot ? takeScreenshot(window, *options.screenshot) : QApplication::exec();
    // NVRTC cannot be interrupted, and may take minutes. Closing has stored the draft, and children end with us.
    std::thread([status] {
        std::this_thread::sleep_for(std::chrono::seconds(2));
        std::_Exit(status);
    }).detach();
    return status;
}

}  // namespace
}  // namespace tilescope::gui

int main(int count, char** arguments) {
    using namespace tilescope::gui;
    std::vector<std::string> words(arguments + 1, arguments + count);
    Options options;
    const auto dashes = std::ranges::find(words, "--");
    options.common.request.scriptArguments.assign(dashes == words.end() ? dashes : dashes + 1, words.end());
    words.erase(dashes, words.end());

    const auto command = std::ranges::find(words, "screenshot");
    const bool screenshot = command != words.end();
    if (screenshot) {
        words.erase(command);
    }
    CLI::App app(screenshot ? "Saves a picture of the window" : "Opens the window",
                 screenshot ? "tilescope screenshot" : "tilescope");
    app.add_option("FILE", options.common.request.file, "A Python file, a notebook, a .tile snapshot or a capture");
    addCommonOptions(app, options.common);
    for (const char* unused : {"--json", "--script-limit"}) {
        app.remove_option(app.get_option(unused));
    }
    if (screenshot) {
        addScreenshotOptions(app, options);
    }
    try {
        app.parse(std::vector(words.rbegin(), words.rend()));
        return run(std::move(options), arguments[0]);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : exitWrongCall;
    } catch (const std::exception& error) {
        fmt::print(stderr, "tilescope: {}\n", error.what());
        return exitWrongCall;
    }
}
