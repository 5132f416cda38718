#pragma once

// Which accesses of a block each of its threads is ordered after.
//
// Every access belongs to an agent: a thread, a warp, or one thread's, warp's or barrier's share of an asynchronous
// engine. An agent's accesses complete in order, so one time for each agent says what has happened.
//
// In a cluster a clock has the agents of the other block after the block's own, each with its own block's time. A warp
// that arrives or loads in the other block is a visitor there, and brings its clock with the two halves swapped.

#include <unordered_map>

#include "core/machine/check/clock.h"
#include "core/machine/check/record.h"
#include "core/machine/thread_block.h"

namespace tilescope::machine {

/// The clocks that atomics have released at each address.
using ReleasedClocks = std::unordered_map<const std::byte*, Clock>;

class HappensBefore : public Observer {
public:
    HappensBefore(ThreadBlock& block, ReleasedClocks& globalReleases);

    void blockStarted() override;
    void arrived(const Warp& warp, const Signal& signal) override;
    void phaseCompleted(const Signal& signal) override;
    void passed(const Warp& warp, const Signal& signal) override;
    void lanesJoined(int firstThread, LaneMask lanes) override;
    void threadsJoined(ThreadRange threads) override;
    void launched(const Warp& warp, const Flight& flight, const Signal& signal) override;
    void landed(const Flight& flight, const Signal& signal) override;
    void retired(const Warp& warp, Engine engine, std::span<const std::uint32_t> times) override;
    void atomicPerformed(const Warp& warp, int lane, const Memory& memory, const std::byte* address) override;
    void performed(const Warp& warp) override;

    /// The agent whose accesses are the waits at mbarriers of the warp that has this thread.
    std::uint32_t waiterOf(int thread) const { return m_firstWaiter + thread / warpSize; }

    /// What those who have arrived so far had done and knew.
    const Times& knownAt(const Signal& signal) { return m_signals[&signal].pending.times; }

    /// Whether the warp is ordered after the phase before the last one that has completed. There must be one.
    bool followsPhaseBeforeLast(const Warp& warp, const Signal& signal);

protected:
    std::uint32_t agentOf(Engine engine, int thread, Mode mode, const Signal* signal = nullptr);
    const ClockRef& clockOf(int thread) const { return m_clocks[thread]; }

    bool isVisitor(const Warp& warp) const { return &warp.block != &m_block; }

    /// What those lanes of a visitor have done and know.
    Clock clockOfVisitor(const Warp& warp, LaneMask lanes) const;

    /// Whether any thread is ordered after what `thread` of the other block did at `time`.
    bool knowsOfVisit(int thread, std::uint32_t time) const;

    bool lanesKnowTheSame(const Warp& warp) const;

    /// What the warp knew at its last tcgen05.fence::after_thread_sync, which is all that its tcgen05 work may rely on.
    const ClockRef& tensorClockOf(int thread) const { return m_tensorClocks[thread / warpSize]; }

    /// For an asynchronous agent, the time up to which its own thread or warp has waited.
    std::uint32_t waitedUntil(std::uint32_t agent) const { return m_waited[agent]; }

    bool needsDrainedReads() const { return m_needsDrainedReads; }
    bool needsProxyFences() const { return m_needsProxyFences; }

    ThreadBlock& m_block;

private:
    struct SignalState {
        Clock pending;
        ClockRef lastJoined;
        ClockRef completed;
        ClockRef completedBefore;
    };

    std::size_t clockSize() const;

    /// Adds what the threads themselves have done to `times`, and what they know to `clock`.
    void addOwnAccesses(Times& times, int firstThread, LaneMask lanes);
    void release(Clock& clock, ClockRef& lastJoined, int firstThread, LaneMask lanes);
    void acquire(int firstThread, LaneMask lanes, const ClockRef& clock);
    void drainReads(const Warp& warp);

    /// Adds what the active lanes have done and know to one part of their clocks.
    void fence(const Warp& warp, Times Clock::* part);

    ReleasedClocks& m_globalReleases;  // to other blocks
    ReleasedClocks m_ownReleases;
    bool m_needsProxyFences = false;
    bool m_needsDrainedReads = false;
    bool m_hasThreadFence;

    static constexpr int engineCount = static_cast<int>(Engine::TensorStore) + 1;
    std::array<std::uint32_t, engineCount> m_firstAgent{};  // of each engine; 0 if the kernel does not use it
    std::uint32_t m_firstWaiter = 0;
    std::uint32_t m_agentCount = 0;
    std::unordered_map<const Signal*, std::uint32_t> m_barrierAgents;

    std::vector<ClockRef> m_clocks;
    std::vector<ClockRef> m_tensorClocks;
    Times m_drained;  // for each thread and warp, its last proxy fence or barrier
    Times m_waited;
    Times m_releasable;  // as m_waited, but tcgen05 work also needs its tcgen05.fence::before_thread_sync
    std::unordered_map<const Signal*, SignalState> m_signals;
    std::unordered_map<std::uint32_t, Clock> m_flights;  // by their time

    struct {
        ClockRef own;
        ClockRef acquired;
        ClockRef joined;
    } m_lastAcquire;
};

}  // namespace tilescope::machine
