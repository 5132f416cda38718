#include <fmt/format.h>

#include "app/cli/command.h"
#include "app/cli/debugging.h"

namespace tilescope {
namespace {

void printEntry(const HistoryEntry& entry) {
    std::string how = entry.operation;
    if (entry.position) {
        const auto [x, y, z] = entry.position->block;
        how += fmt::format(" on line {}, thread {}{}{}{}", entry.origin.span.line, entry.thread,
                           entry.depth == 0 ? fmt::format(" of block ({}, {}, {})", x, y, z) : "",
                           entry.iteration.empty() ? "" : " at ", entry.iteration);
    }
    fmt::print("{:{}}{}{} = {:.7g}  <- {}{}\n", "", 2 * entry.depth, entry.buffer,
               entry.index.empty() ? "" : fmt::format("[{}]", fmt::join(entry.index, ", ")), entry.value, how,
               entry.omittedSources == 0 ? "" : fmt::format(" ({} more sources)", entry.omittedSources));
}

struct HistoryArguments {
    std::string at = "source";
    std::string element;
    HistoryOptions options;
};

int history(const CommonOptions& options, const HistoryArguments& arguments) {
    const std::size_t bracket = std::min(arguments.element.find('['), arguments.element.size());
    const Shape index = integersIn(arguments.element.substr(bracket));
    const ChosenKernel kernel = loadKernelToDebug(options);
    OrderedJson entries = OrderedJson::array();
    const std::vector<HistoryEntry> found =
        elementHistory(debugTargetOf(kernel, arguments.at, options), arguments.element.substr(0, bracket), index,
                       arguments.options, terminalJob());
    for (const HistoryEntry& entry : found) {
        if (options.json) {
            entries.push_back({{"depth", entry.depth},
                               {"buffer", entry.buffer},
                               {"index", entry.index},
                               {"value", entry.value},
                               {"operation", entry.operation},
                               {"line", entry.origin.span.line},
                               {"thread", entry.thread},
                               {"iteration", entry.iteration},
                               {"omitted_sources", entry.omittedSources}});
        } else {
            printEntry(entry);
        }
    }
    if (options.json) {
        printJson({{"entries", entries}});
    }
    return exitSuccess;
}

CommandAction setUp(CLI::App& app) {
    auto arguments = std::make_shared<HistoryArguments>();
    app.add_option("--element", arguments->element, "An element of a tensor, such as 'C[3, 4]'")
        ->type_name("NAME[I,J]")
        ->required();
    app.add_option("--at", arguments->at, "The snapshot to run")->type_name("source|PASS|last")->capture_default_str();
    app.add_option("--depth", arguments->options.depth, "How many statements to go back")
        ->check(CLI::NonNegativeNumber.description(""))
        ->capture_default_str();
    app.add_option("--sources", arguments->options.sourcesPerEntry, "How many sources of each value to follow")
        ->check(CLI::PositiveNumber.description(""))
        ->capture_default_str();
    addExamples(app, {{"tilescope history samples/bugs/wrong_index.py --element 'C[5, 70]' --depth 3",
                       "Shows which elements of A and B went into it"}});
    return [arguments](const CommonOptions& options) { return history(options, *arguments); };
}

const RegisterCommand registration("history", "Traces one element of a result back to the inputs", setUp);

}  // namespace
}  // namespace tilescope
