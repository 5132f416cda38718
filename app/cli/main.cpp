#include "app/cli/command.h"
#include "app/session/process/child.h"
#include "app/session/process/environment.h"
#include "app/session/process/worker.h"

namespace tilescope {
namespace {

using Words = std::vector<std::string>;

struct Registered {
    std::string summary;
    CommandSetUp setUp;
};

std::map<std::string, Registered>& commands() {
    static std::map<std::string, Registered> all;
    return all;
}

[[noreturn]] void openWindow(Words words) {
    if (const std::optional<std::string> problem = windowProblem()) {
        throw UsageError(*problem + "\n`tilescope --help` lists the commands that need no window.");
    }
    words.insert(words.begin(), programFolder() / "tilescope-gui");
    replaceProcess({words});
}

/// Takes from `words` what belongs to the script: all after `--`, and for `run -m MODULE` all but our own options.
Words takeScriptArguments(Words& words, bool isRun) {
    const auto dashes = std::ranges::find(words, "--");
    const Words after(dashes == words.end() ? dashes : dashes + 1, words.end());
    words.erase(dashes, words.end());
    Words taken;
    const auto module = isRun ? std::ranges::find(words, "-m") : words.end();
    for (auto index = static_cast<std::size_t>(module - words.begin()) + 2; index < words.size();) {
        const std::string option = words[index].substr(0, words[index].find('='));
        if (option == "--device" || option == "--arch" || option == "--python" || option == "--disable-pass") {
            index += option == words[index] ? 2 : 1;
        } else {
            taken.push_back(words[index]);
            words.erase(words.begin() + static_cast<std::ptrdiff_t>(index));
        }
    }
    taken.insert(taken.end(), after.begin(), after.end());
    return taken;
}

int runCommand(const std::string& name, Words words, CommonOptions& options) {
    const Registered& command = commands().at(name);
    CLI::App app(command.summary, "tilescope " + name);
    app.add_option("FILE", options.request.file, "A Python file, a notebook, a .tile snapshot or a capture")
        ->required();
    addCommonOptions(app, options);
    const CommandAction action = command.setUp(app);
    options.request.scriptArguments = takeScriptArguments(words, name == "run");
    try {
        app.parse(Words(words.rbegin(), words.rend()));
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? exitSuccess : exitWrongCall;
    }
    return action(options);
}

void printHelp() {
    fmt::print(
        "Tilescope: a visual debugger for GPU tile kernels.\n\n"
        "  tilescope [FILE]                          Opens the window\n"
        "  tilescope COMMAND FILE [OPTIONS] [-- ARGUMENTS FOR THE SCRIPT]\n\n");
    for (const auto& [name, command] : commands()) {
        fmt::print("  {:<11} {}\n", name, command.summary);
    }
    fmt::print("  {:<11} {}\n\n", "screenshot", "Saves a picture of the window, with no display needed");
    fmt::print(
        "FILE is a TileLang or Hidet Script file, a notebook, a .tile snapshot or a .tilescope capture.\n"
        "Opening a Python file runs it.\n"
        "The exit status is 0 if all is well, 1 for a finding, a mismatch or a compile error, and 2 for a wrong "
        "call.\n\n"
        "Try: tilescope verify {}\n"
        "`tilescope COMMAND --help` has a command's options and examples, and `--version` the version.\n",
        (samplesFolder() / "gemm.py").string());
}

int dispatch(Words words, CommonOptions& options) {
    if (words.size() == 2 && words.front() == "help") {
        words = {words.back(), "--help"};
    }
    const std::string first = words.empty() ? "" : words.front();
    if (first == "worker") {
        return serveAsWorker();
    }
    if (first == "--version") {
        fmt::print("tilescope {}\n", version());
        return exitSuccess;
    }
    if (first == "--help" || first == "-h" || first == "help") {
        printHelp();
        return exitSuccess;
    }
    // Options may come before the command.
    const auto last = first.starts_with('-') || words.empty() ? words.end() : words.begin() + 1;
    const auto named = std::find_if(words.begin(), last, [](const auto& word) { return commands().contains(word); });
    if (named != last) {
        const std::string name = std::move(*named);
        words.erase(named);
        return runCommand(name, std::move(words), options);
    }
    if (std::error_code ignored; !first.empty() && !first.starts_with('-') && first != "screenshot" &&
                                 !std::filesystem::exists(first, ignored)) {
        throw UsageError(fmt::format("'{}' is neither a file nor a command; see `tilescope --help`", first));
    }
    openWindow(std::move(words));
}

}  // namespace

RegisterCommand::RegisterCommand(std::string name, std::string summary, CommandSetUp setUp) {
    commands()[std::move(name)] = {std::move(summary), setUp};
}

}  // namespace tilescope

int main(int count, char** words) {
    using namespace tilescope;
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // findings show as they are found, also in a pipe
    CommonOptions options;
    try {
        return dispatch({words + 1, words + count}, options);
    } catch (const ExitWith& exit) {
        return exit.status;
    } catch (const CompileError& error) {
        printDiagnostic(stderr, error.diagnostic(), options);
        return exitFailure;
    } catch (const std::exception& error) {
        clearProgress();
        fmt::print(stderr, "tilescope: {}\n", error.what());
        return exitWrongCall;
    }
}
