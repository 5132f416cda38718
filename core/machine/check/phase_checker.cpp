#include "core/machine/check/phase_checker.h"

#include "core/system/integers.h"

namespace tilescope::machine {
namespace {

std::string describeAwaited(std::int64_t completed, const Mbarrier& barrier) {
    return completed == 0 ? fmt::format("waits for parity 1 of {} before its first phase", barrier.name)
                          : fmt::format("waits for phase {} of {}", completed - 1, barrier.name);
}

}  // namespace

void PhaseChecker::passed(const Warp& warp, const Signal& signal) {
    if (warp.current->op != Op::MbarrierWait) {
        return;
    }
    const auto& barrier = static_cast<const Mbarrier&>(signal);
    std::vector<PassedWait>& lastWaits = m_lastWaits[&signal];
    lastWaits.resize(divideUp(m_block.program().threads, warpSize));

    PassedWait wait{recordOf(warp, Engine::WholeWarp, Mode::AtomicRead), barrier.phase};
    wait.record.thread = warp.firstThread;
    wait.record.agent = m_order.waiterOf(warp.firstThread);
    const PassedWait previous = std::exchange(lastWaits[warp.firstThread / warpSize], wait);

    if (barrier.phase % 2 == (warp.integer(warp.value(0), warp.firstLane()) & 1)) {
        --wait.completed;  // the next phase has completed too while it slept
        reportLate(wait, barrier);
    } else if (wait.completed > 1 && previous.completed < wait.completed - 1 &&
               !m_order.followsPhaseBeforeLast(warp, signal)) {
        reportEarly(wait, barrier);
    }
}

void PhaseChecker::phaseCompleted(const Signal& signal) {
    const auto found = m_lastWaits.find(&signal);
    if (found == m_lastWaits.end()) {
        return;
    }
    const Times& known = m_order.knownAt(signal);
    for (const PassedWait& wait : found->second) {
        if (wait.completed + 1 == signal.phase && wait.record.time >= known[wait.record.agent]) {
            reportLate(wait, static_cast<const Mbarrier&>(signal));
        }
    }
}

void PhaseChecker::reportEarly(const PassedWait& wait, const Mbarrier& barrier) {
    const Instruction& instruction = m_block.program().instructions[wait.record.instruction];
    if (m_block.isFirstReport(instruction, "early wait")) {
        const SourceSpan& span = instruction.origin.span;
        m_block.report({"race",
                        span,
                        fmt::format("{} {}, and nothing orders that after phase {}; if it comes sooner, it does not "
                                    "wait at all",
                                    describeAuthor(m_block, wait.record), describeAwaited(wait.completed, barrier),
                                    wait.completed - 2),
                        {{span,
                          "a wait names only a parity; missing: a wait for the phase before, by this warp or "
                          "by one that it follows"}}});
    }
}

void PhaseChecker::reportLate(const PassedWait& wait, const Mbarrier& barrier) {
    const Instruction& instruction = m_block.program().instructions[wait.record.instruction];
    if (m_block.isFirstReport(instruction, "late wait")) {
        const SourceSpan& span = instruction.origin.span;
        m_block.report({"deadlock",
                        span,
                        fmt::format("{} {}, and nothing orders that before phase {} completes; if it comes later, it "
                                    "can wait for ever",
                                    describeAuthor(m_block, wait.record), describeAwaited(wait.completed, barrier),
                                    wait.completed),
                        {{span,
                          "a wait names only a parity; missing: an arrival of this warp after it, which the "
                          "next phase depends on"}}});
    }
}

}  // namespace tilescope::machine
