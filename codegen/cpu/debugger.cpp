#include "codegen/cpu/debugger.h"

#include <algorithm>
#include <cmath>

#include "codegen/cpu/replayer.h"
#include "core/ir/visit.h"
#include "core/machine/debug/non_finite_watch.h"

namespace tilescope {
namespace {

using cpu::Replayer;
using machine::BlockIndex;
using machine::Instruction;
using machine::linearIndex;
using machine::ThreadBlock;
using machine::Warp;

enum class Verdict : std::uint8_t { Pass, Remember, Stop };

/// A statement that a warp is about to run.
struct Moment {
    const Warp& warp;
    const Instruction* previous;
    DebugPosition position;
};

struct Search {
    std::function<Verdict(const Moment&)> judge;
    bool captures = false;

    std::optional<DebugPosition> remembered;
    std::optional<DebugStop> stop;
};

class Searcher : public machine::Stepper {
public:
    Searcher(ThreadBlock& block, Search& search) : Stepper(block), m_search(search) { setTraps(true); }

    void blockEnded() override {
        if (m_search.stop || m_block.launch().stop.stop_requested() ||
            std::ranges::all_of(m_block.warps(), &Warp::ended)) {
            return;
        }
        // The warp that faulted is running; in a deadlock, one that waits for a signal is nearest to the cause.
        const auto distance = [&](const Warp& warp) {
            const bool faulted = warp.wait.kind == machine::WaitKind::None && whereIs(warp).step != nullptr;
            return warp.ended ? 3 : faulted ? 0 : warp.wait.kind == machine::WaitKind::Mbarrier ? 1 : 2;
        };
        stopAt(*std::ranges::min_element(m_block.warps(), {}, distance), StopReason::Failure, true);
        m_search.stop->position.step = stepsTaken();
    }

private:
    void aboutToRun(const Warp& warp, const Instruction* previous) override {
        const Verdict verdict = m_search.judge({warp, previous, positionOf(warp)});
        if (verdict == Verdict::Remember) {
            m_search.remembered = positionOf(warp);
        } else if (verdict == Verdict::Stop) {
            stopAt(warp, StopReason::Step, m_search.captures);
            throw machine::BlockAborted{};
        }
    }

    void setTraps(bool on) {
        for (machine::Memory& memory : m_block.memories()) {
            memory.traps = on;
        }
    }

    void stopAt(const Warp& warp, StopReason reason, bool captures) {
        setTraps(false);  // a view that is shown may lie outside its base
        const Instruction* step = whereIs(warp).step;
        m_search.stop = {reason,
                         positionOf(warp),
                         step != nullptr ? step->origin : Origin{},
                         "",
                         {},
                         captures ? capture(warp) : BlockState{}};
    }

    Search& m_search;
};

bool matches(const Breakpoint& breakpoint, const Moment& moment) {
    const Instruction& step = *moment.warp.current;
    // A line that became several statements counts once, and again each time that a loop goes back.
    const bool entersLine = moment.previous == nullptr || moment.previous->origin.span.line != step.origin.span.line ||
                            moment.previous->index >= step.index;
    if ((breakpoint.statement != 0 && breakpoint.statement != step.origin.id) ||
        (breakpoint.line != 0 &&
         (breakpoint.line != step.origin.span.line || (!entersLine && breakpoint.variable.empty()))) ||
        breakpoint.block.value_or(moment.position.block) != moment.position.block ||
        breakpoint.warp.value_or(moment.position.warp) != moment.position.warp) {
        return false;
    }
    const auto variable = std::ranges::find(step.variables.rbegin(), step.variables.rend(), breakpoint.variable,
                                            &machine::Variable::name);
    bool holds = breakpoint.variable.empty();
    if (!holds && variable != step.variables.rend()) {
        machine::forEachLane(moment.warp.active, [&](int lane) {
            holds = holds || machine::readNumber(variable->value.type, moment.warp.at(variable->value, lane)) ==
                                 static_cast<double>(breakpoint.value);
        });
        const bool sawItOnThisLine = !entersLine && std::ranges::count(moment.previous->variables, breakpoint.variable,
                                                                       &machine::Variable::name) != 0;
        holds = holds && (breakpoint.line == 0 || !sawItOnThisLine);
    }
    return holds;
}

/// Answers one request.
class Navigator {
public:
    Navigator(Replayer& replayer, const DebugRequest& request)
        : m_replayer(replayer), m_request(request), m_from(request.from) {}

    DebugStop show(DebugPosition position, StopReason reason = StopReason::Step);
    DebugStop goBack(const std::function<bool(const Moment&)>& qualifies, StopReason reason);
    DebugStop continueOn();
    DebugStop runToNonFinite();

    bool atBreakpoint(const Moment& moment) const {
        return std::ranges::any_of(m_request.breakpoints,
                                   [&](const Breakpoint& breakpoint) { return matches(breakpoint, moment); });
    }

private:
    /// False if the launch ended early.
    bool run(std::size_t kernel, const Replayer::Filter& filter, Search& search);
    void addFailure(DebugStop& stop) const;
    DebugStop end() const;

    /// Where a forward search starts in that kernel.
    DebugPosition startIn(std::size_t kernel) const { return kernel == m_from.kernel ? m_from : DebugPosition{kernel}; }

    Replayer& m_replayer;
    const DebugRequest& m_request;
    const DebugPosition& m_from;
};

bool Navigator::run(std::size_t kernel, const Replayer::Filter& filter, Search& search) {
    const bool finished = m_replayer.replay(
        kernel, filter, [&](ThreadBlock& block) { return std::make_unique<Searcher>(block, search); });
    if (search.stop) {
        search.stop->position.kernel = kernel;
        if (search.stop->reason == StopReason::Failure) {
            addFailure(*search.stop);
        }
    }
    if (search.remembered) {
        search.remembered->kernel = kernel;
    }
    return finished;
}

void Navigator::addFailure(DebugStop& stop) const {
    // What ends a block is the last thing that it reports.
    if (const std::vector<Diagnostic> findings = m_replayer.execution().findings(); !findings.empty()) {
        stop.failure = findings.back();
        stop.message = toString(findings.back());
    }
}

DebugStop Navigator::end() const {
    DebugStop stop{.position = m_from};
    addFailure(stop);
    return stop;
}

DebugStop Navigator::show(DebugPosition position, StopReason reason) {
    Search search{[&](const Moment& moment) {
                      const DebugPosition& here = moment.position;
                      return here.block == position.block && here.step >= position.step && here.warp == position.warp
                                 ? Verdict::Stop
                                 : Verdict::Pass;
                  },
                  true};
    run(position.kernel, m_replayer.blocksNeededBy(position.kernel, position.block), search);
    if (search.stop && search.stop->reason == StopReason::Step) {
        search.stop->reason = reason;
    }
    return search.stop ? std::move(*search.stop) : end();
}

DebugStop Navigator::goBack(const std::function<bool(const Moment&)>& qualifies, StopReason reason) {
    Search search{[&](const Moment& moment) {
        if (moment.position.block != m_from.block) {
            return Verdict::Pass;
        }
        return moment.position.step >= m_from.step ? Verdict::Stop
               : qualifies(moment)                 ? Verdict::Remember
                                                   : Verdict::Pass;
    }};
    run(m_from.kernel, m_replayer.blocksNeededBy(m_from.kernel, m_from.block), search);
    return search.remembered ? show(*search.remembered, reason) : show({m_from.kernel, m_from.block, 0, m_from.warp});
}

DebugStop Navigator::continueOn() {
    for (std::size_t kernel = m_from.kernel; kernel < m_replayer.compiled().programs().size(); ++kernel) {
        const DebugPosition start = startIn(kernel);
        const auto linear = [&](const BlockIndex& block) { return linearIndex(m_replayer.gridOf(kernel), block); };
        std::vector<Replayer::Filter> needs{m_replayer.blocksNeededBy(kernel, start.block)};
        bool anyBlock = m_request.breakpoints.empty();
        for (const Breakpoint& breakpoint : m_request.breakpoints) {
            anyBlock = anyBlock || !breakpoint.block;
            needs.push_back(m_replayer.blocksNeededBy(kernel, breakpoint.block.value_or(start.block)));
        }
        const auto filter = [&](const BlockIndex& block) {
            return (anyBlock && linear(block) > linear(start.block)) ||
                   std::ranges::any_of(needs, [&](const auto& need) { return need(block); });
        };
        Search search{[&](const Moment& moment) {
            const bool isLater = std::pair(linear(moment.position.block), moment.position.step) >
                                 std::pair(linear(start.block), start.step);
            return isLater && atBreakpoint(moment) ? Verdict::Stop : Verdict::Pass;
        }};
        if (!run(kernel, filter, search)) {
            const bool hit = search.stop && search.stop->reason == StopReason::Step;
            return hit ? show(search.stop->position, StopReason::Breakpoint) : search.stop.value_or(end());
        }
    }
    return end();
}

DebugStop Navigator::runToNonFinite() {
    for (std::size_t kernel = m_from.kernel; kernel < m_replayer.compiled().programs().size(); ++kernel) {
        machine::NonFiniteWatch::Search search{startIn(kernel)};
        forEachExpr(m_replayer.compiled().module().kernels[kernel].body, [&](const Expr& expr) {
            if (expr->kind == ExprKind::FloatImm && std::isinf(expr->floatValue)) {
                search.intended.push_back(expr->floatValue);
            }
        });
        const BlockIndex& grid = m_replayer.gridOf(kernel);
        const auto filter = [&,
                             needed = m_replayer.blocksNeededBy(kernel, search.after.block)](const BlockIndex& block) {
            return needed(block) || linearIndex(grid, block) > linearIndex(grid, search.after.block);
        };
        const bool finished = m_replayer.replay(kernel, filter, [&](ThreadBlock& block) {
            return std::make_unique<machine::NonFiniteWatch>(block, search);
        });
        if (search.found) {
            search.found->kernel = kernel;
            DebugStop stop = show(*search.found, StopReason::NonFinite);
            stop.message = search.message;
            return stop;
        }
        if (!finished) {
            break;
        }
    }
    return end();
}

}  // namespace

Debugger::Debugger(const Module& module, const std::vector<Argument>& arguments, SimulationOptions options)
    : m_replayer(std::make_unique<Replayer>(module, arguments, std::move(options))) {}

Debugger::~Debugger() = default;

DebugStop Debugger::run(const DebugRequest& request) {
    const DebugPosition& from = request.from;
    if (from.kernel >= m_replayer->compiled().programs().size()) {
        fail("usage", {}, "there is no kernel {}", from.kernel);
    }
    const BlockIndex& grid = m_replayer->gridOf(from.kernel);
    for (int axis = 0; axis < 3; ++axis) {
        if (from.block[axis] < 0 || from.block[axis] >= grid[axis]) {
            fail("usage", {}, "block ({}, {}, {}) is outside the grid of ({}, {}, {})", from.block[0], from.block[1],
                 from.block[2], grid[0], grid[1], grid[2]);
        }
    }
    Navigator navigator(*m_replayer, request);
    switch (request.command) {
        case DebugCommand::Show: return navigator.show(from);
        case DebugCommand::Step: return navigator.show({from.kernel, from.block, from.step + 1, from.warp});
        case DebugCommand::StepBack:
            return navigator.goBack([&](const Moment& moment) { return moment.position.warp == from.warp; },
                                    StopReason::Step);
        case DebugCommand::ContinueBack:
            return navigator.goBack([&](const Moment& moment) { return navigator.atBreakpoint(moment); },
                                    StopReason::Breakpoint);
        case DebugCommand::Continue: return navigator.continueOn();
        case DebugCommand::RunToNonFinite: return navigator.runToNonFinite();
    }
    return {};
}

}  // namespace tilescope
