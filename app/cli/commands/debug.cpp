#include <fmt/format.h>

#include <regex>

#include "app/cli/command.h"
#include "app/cli/debugging.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

constexpr std::int64_t shownPerRow = 32;

Breakpoint breakpointOf(const std::string& text) {
    std::smatch parts;
    if (!std::regex_match(text, parts, std::regex(R"(([1-9]\d{0,8})(?::([^=]+)=(-?\d{1,18}))?)"))) {
        throw UsageError(fmt::format("the breakpoint '{}' is not LINE or LINE:NAME=VALUE", text));
    }
    Breakpoint breakpoint;
    breakpoint.line = std::stoi(parts[1]);
    breakpoint.variable = parts[2];
    breakpoint.value = parts[3].matched ? std::stoll(parts[3]) : 0;
    return breakpoint;
}

std::string_view nameOf(StopReason reason) {
    constexpr std::string_view names[] = {"step", "breakpoint", "non-finite", "failure", "end"};
    return names[static_cast<int>(reason)];
}

void printBuffer(const BufferState& buffer) {
    fmt::print("  {} = {}({}, {})\n", buffer.name, nameOf(buffer.scope), nameOf(buffer.type), toString(buffer.shape));
    const std::int64_t width = buffer.shape.size() < 2 ? shownPerRow : buffer.shape.back();
    for (std::int64_t first = 0; first < std::ssize(buffer.values); first += width) {
        const auto row = std::span(buffer.values).subspan(first, std::min(width, std::ssize(buffer.values) - first));
        fmt::print("    {:>4}: {:.5g}\n", buffer.shape.size() < 2 ? first : first / width, fmt::join(row, " "));
    }
}

void printState(const BlockState& state, const std::vector<std::string>& shown) {
    for (std::size_t warp = 0; warp < state.warps.size(); ++warp) {
        const int line = state.warps[warp].origin.span.line;
        fmt::print("  warp {}: {}{}\n", warp, line == 0 ? "" : fmt::format("line {}, ", line),
                   state.warps[warp].status);
    }
    for (const BarrierState& barrier : state.barriers) {
        fmt::print("  {}: phase {}, {} of {} arrivals, {} of {} bytes\n", barrier.name, barrier.phase, barrier.arrivals,
                   barrier.expectedArrivals, barrier.bytes, barrier.expectedBytes);
    }
    for (const ScalarState& scalar : state.scalars) {
        std::vector<std::string> lanes = scalar.lanes;
        std::ranges::replace(lanes, std::string(), std::string("-"));
        fmt::print("  {} = {}\n", scalar.name, fmt::join(lanes, " "));
    }
    for (const std::string& name : shown) {
        const auto buffer = std::ranges::find(state.buffers, name, &BufferState::name);
        buffer == state.buffers.end() ? fmt::print("  there is no buffer named {} here\n", name) : printBuffer(*buffer);
    }
}

void printStop(const DebugStop& stop, const CommonOptions& options) {
    const auto [x, y, z] = stop.position.block;
    if (stop.reason == StopReason::End) {
        fmt::print("end: no further stop\n");
    } else {
        fmt::print("{}: line {}, block ({}, {}, {}), warp {}\n", nameOf(stop.reason), stop.origin.span.line, x, y, z,
                   stop.position.warp);
    }
    if (stop.failure) {
        printDiagnostic(stdout, *stop.failure, options);
    } else if (!stop.message.empty()) {
        fmt::print("{}\n", stop.message);
    }
}

OrderedJson jsonOfStop(const DebugStop& stop, const std::vector<std::string>& shown) {
    OrderedJson json{{"reason", nameOf(stop.reason)},
                     {"line", stop.origin.span.line},
                     {"block", stop.position.block},
                     {"warp", stop.position.warp},
                     {"message", stop.message}};
    for (const WarpState& warp : stop.state.warps) {
        json["warps"].push_back({{"line", warp.origin.span.line}, {"status", warp.status}});
    }
    for (const BarrierState& barrier : stop.state.barriers) {
        json["barriers"][barrier.name] = {{"phase", barrier.phase},
                                          {"arrivals", barrier.arrivals},
                                          {"expected_arrivals", barrier.expectedArrivals},
                                          {"bytes", barrier.bytes},
                                          {"expected_bytes", barrier.expectedBytes}};
    }
    for (const ScalarState& scalar : stop.state.scalars) {
        json["scalars"][scalar.name] = scalar.lanes;
    }
    for (const BufferState& buffer : stop.state.buffers) {
        if (std::ranges::count(shown, buffer.name) != 0) {
            json["buffers"][buffer.name] = {{"shape", buffer.shape}, {"values", buffer.values}};
        }
    }
    return json;
}

struct DebugArguments {
    std::string at = "source";
    std::vector<std::string> breakpoints;
    std::string block;
    std::optional<int> warp;
    std::vector<std::string> moves{"continue"};
    std::vector<std::string> shown;
};

const std::map<std::string, DebugCommand> commands{{"step", DebugCommand::Step},
                                                   {"back", DebugCommand::StepBack},
                                                   {"continue", DebugCommand::Continue},
                                                   {"reverse", DebugCommand::ContinueBack},
                                                   {"nan", DebugCommand::RunToNonFinite}};

int debug(const CommonOptions& options, const DebugArguments& arguments) {
    DebugRequest request{.from = {.warp = arguments.warp.value_or(0)}};
    const Shape block = integersIn(arguments.block);
    if (block.size() > request.from.block.size()) {
        throw UsageError("--block takes at most three indices");
    }
    std::ranges::copy(block, request.from.block.begin());
    for (const std::string& text : arguments.breakpoints) {
        Breakpoint& breakpoint = request.breakpoints.emplace_back(breakpointOf(text));
        breakpoint.warp = arguments.warp;
        breakpoint.block = block.empty() ? std::nullopt : std::optional(request.from.block);
    }

    const ChosenKernel kernel = loadKernelToDebug(options);
    const DebugTarget target = debugTargetOf(kernel, arguments.at, options);
    OrderedJson stops = OrderedJson::array();
    DebugStop stop;
    for (const std::string& move : arguments.moves) {
        request.command = commands.at(move);
        stop = debugKernel(target, request, terminalJob());
        request.from = stop.position;
        options.json ? stops.push_back(jsonOfStop(stop, arguments.shown)) : printStop(stop, options);
    }
    if (options.json) {
        printJson({{"stops", stops}});
    } else if (stop.reason != StopReason::End) {
        printState(stop.state, arguments.shown);
    }
    return stop.failure ? exitFailure : exitSuccess;
}

CommandAction setUp(CLI::App& app) {
    auto arguments = std::make_shared<DebugArguments>();
    app.add_option("--at", arguments->at, "The snapshot to run")->type_name("source|PASS|last")->capture_default_str();
    app.add_option("--break", arguments->breakpoints, "A source line, with a loop index if wanted; may be repeated")
        ->type_name("LINE[:NAME=VALUE]")
        ->allow_extra_args(false);
    app.add_option("--block", arguments->block, "The block to start in, and the only one in which breakpoints stop")
        ->type_name("X,Y,Z");
    app.add_option("--warp", arguments->warp, "The warp to follow, and the only one in which breakpoints stop");
    app.add_option("--do", arguments->moves, "What to do, in order; the state is printed after the last")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember(commands))
        ->default_str("continue");
    app.add_option("--show", arguments->shown, "A buffer whose values to print; may be repeated")
        ->type_name("BUFFER")
        ->allow_extra_args(false);
    addExamples(app,
                {{"tilescope debug samples/bugs/hang.py", "Runs into the deadlock, and lists every warp and barrier"},
                 {"tilescope debug samples/bugs/wrong_index.py --break 22:k=1 --show B_shared",
                  "Stops at line 22 when k is 1, and prints a tile"}});
    return [arguments](const CommonOptions& options) { return debug(options, *arguments); };
}

const RegisterCommand registration("debug", "Runs a kernel on the simulator to a breakpoint, and prints its state",
                                   setUp);

}  // namespace
}  // namespace tilescope
