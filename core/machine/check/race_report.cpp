// What the RaceDetector says about a race.

#include "core/machine/check/race_detector.h"
#include "core/machine/naming.h"

namespace tilescope::machine {
namespace {

std::string_view verbOf(Mode mode) {
    return mode == Mode::Write ? "writes" : mode == Mode::Atomic ? "atomically updates" : "reads";
}

std::string_view nounOf(Mode mode) {
    return mode == Mode::Write ? "a write" : mode == Mode::Atomic ? "an atomic" : "a read";
}

std::string_view waitFor(Engine engine) {
    switch (engine) {
        case Engine::CpAsync: return "cp_async_commit and cp_async_wait in the thread that issued it, then a barrier";
        case Engine::TmaLoad: return "a wait for the phase of the mbarrier that it completes";
        case Engine::TmaStore: return "tma_commit and tma_wait in the thread that issued it, then a barrier";
        case Engine::Wgmma: return "wgmma_commit and wgmma_wait in the warp that issued it, then a barrier or mbarrier";
        case Engine::TensorCore: return "tc_commit, and a wait for the phase of that mbarrier";
        default: return "its tcgen05.wait and tcgen05.fence::before_thread_sync, then a barrier";
    }
}

}  // namespace

void RaceDetector::report(const Accessor& accessor, const Record& earlier, std::size_t cell, std::string_view advice) {
    const std::pair<int, int> instructions(accessor.record.instruction, earlier.instruction);
    if (std::exchange(m_lastReported, instructions) != instructions &&
        m_block.isFirstReport(*accessor.warp.current, "race", instructions.second)) {
        m_block.report(describe(accessor, earlier, cell, advice));
    }
}

Diagnostic RaceDetector::describe(const Accessor& accessor, const Record& earlier, std::size_t cell,
                                  std::string_view advice) const {
    const Record& later = accessor.record;
    const Instruction& current = *accessor.warp.current;
    const Instruction& other = m_block.program().instructions[earlier.instruction];
    const std::byte* address = accessor.cells.addressOf(cell);
    const std::string element = describeElement(m_block, accessor.access.memory, address, {&current, &other});
    const std::string earlierName = describeElement(m_block, accessor.access.memory, address, {&other, &current});
    return {"race",
            current.origin.span,
            fmt::format("{} {} {}, and nothing orders that after {}", describeAuthor(m_block, later),
                        verbOf(later.mode), element, nounOf(earlier.mode)),
            {{other.origin.span,
              fmt::format("{} {} {} here", describeAuthor(m_block, earlier), verbOf(earlier.mode), earlierName)},
             {current.origin.span, advice.empty() ? adviceFor(accessor, earlier) : std::string(advice)}}};
}

std::string RaceDetector::adviceFor(const Accessor& accessor, const Record& earlier) const {
    const Record& later = accessor.record;
    const Engine engine = earlier.engine;
    if (isVisitor(accessor.warp)) {
        return "missing: sync_cluster, or a multicast arrival after that access on an mbarrier that this block waits "
               "for";
    }
    if (earlier.block != later.block && !accessor.isOnChip) {
        return "blocks run in any order; missing: an atomic, a release and an acquire, or a second kernel";
    }
    if (earlier.time < clockOf(later.thread)->times[earlier.agent]) {
        return "missing: tcgen05.fence::after_thread_sync after the barrier that orders them";
    }
    if (isAsynchronous(engine)) {
        const bool isDone =
            engine != Engine::TmaLoad && engine < Engine::TensorCore && earlier.time < waitedUntil(earlier.agent);
        return isDone ? fmt::format("missing: a barrier or mbarrier after the wait for that {}", nameOf(engine))
                      : fmt::format("that {} may still be in flight; missing: {}", nameOf(engine), waitFor(engine));
    }
    const Instruction& other = m_block.program().instructions[earlier.instruction];
    if (m_block.program().fencesAreImplicit && other.role == accessor.warp.current->role) {
        return "one statement's threads run in any order; missing: an atomic, or a second statement for the later "
               "access";
    }
    if (earlier.thread / warpSize == later.thread / warpSize) {
        return "lanes of one warp need not run together; missing: sync_warp or a barrier between the two";
    }
    return later.engine == Engine::TmaLoad
               ? "missing: an arrival after that access, on an mbarrier that the loader waits for"
               : "missing: a barrier between the two that both threads reach";
}

}  // namespace tilescope::machine
