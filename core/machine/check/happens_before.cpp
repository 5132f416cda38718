#include "core/machine/check/happens_before.h"

#include <algorithm>

#include "core/ir/module.h"
#include "core/system/integers.h"

namespace tilescope::machine {
namespace {

/// With more mbarriers, some share an agent, so that a Record can name it.
constexpr std::int64_t mostBarrierAgents = 4096;

template <typename Visit>
void forEachWarp(ThreadRange threads, const Visit& visit) {
    for (int first = threads.begin / warpSize * warpSize; first < threads.end; first += warpSize) {
        visit(first, lanesIn(threads, first));
    }
}

void raise(std::uint32_t& time, std::uint32_t other) {
    time = std::max(time, other);
}

}  // namespace

HappensBefore::HappensBefore(ThreadBlock& block, ReleasedClocks& globalReleases)
    : m_block(block), m_globalReleases(globalReleases), m_hasThreadFence(block.program().uses(Op::ThreadFence)) {
    const Program& program = block.program();
    const auto uses = [&](std::initializer_list<Op> ops) {
        return std::ranges::any_of(ops, [&](Op op) { return program.uses(op); });
    };
    m_needsProxyFences = !program.fencesAreImplicit && uses({Op::Wgmma, Op::TcMma, Op::TmaStore});
    m_needsDrainedReads = !program.fencesAreImplicit && uses({Op::TmaLoad});

    const int warps = divideUp(program.threads, warpSize);
    const auto reserve = [&](Engine engine, std::int64_t agents) {
        m_firstAgent[static_cast<int>(engine)] = agents == 0 ? 0 : m_agentCount;
        m_agentCount += agents;
    };
    const bool hasCpAsync = uses({Op::CpAsync, Op::AsyncCopy, Op::CpAsyncWait, Op::CpAsyncMbarrierArrive}) ||
                            std::ranges::count(program.instructions, Action::StoreAsync, &Instruction::action) != 0;
    reserve(Engine::Thread, program.threads);
    reserve(Engine::CpAsync, hasCpAsync ? program.threads : 0);
    // A store's reads and its writes are waited for separately.
    reserve(Engine::TmaStore, uses({Op::TmaStore, Op::TmaCopy, Op::TmaWait}) ? 2 * program.threads : 0);
    for (const Engine engine :
         {Engine::WholeWarp, Engine::Wgmma, Engine::TensorCore, Engine::TensorLoad, Engine::TensorStore}) {
        reserve(engine, warps);
    }
    m_firstWaiter = std::exchange(m_agentCount, m_agentCount + warps);
    std::int64_t barriers = 0;
    for (const View& view : program.views) {
        barriers += view.type == DType::MBarrier ? product(view.shape) : 0;
    }
    reserve(Engine::TmaLoad, std::min<std::int64_t>(barriers + 1, mostBarrierAgents));
}

std::size_t HappensBefore::clockSize() const {
    return std::size_t{m_agentCount} * (m_block.program().hasClusters ? blocksPerCluster : 1);
}

Clock HappensBefore::clockOfVisitor(const Warp& warp, LaneMask lanes) const {
    Clock clock;
    for (const std::unique_ptr<Observer>& observer : warp.block.observers()) {
        if (auto* home = dynamic_cast<HappensBefore*>(observer.get())) {
            ClockRef lastJoined;
            home->release(clock, lastJoined, warp.firstThread, lanes);
        }
    }
    clock.joinBlock(blockIdOf(warp.block), std::make_shared<const Times>(clock.times));  // for global memory
    for (Times* times : {&clock.times, &clock.fenced, &clock.drained, &clock.published}) {
        std::ranges::rotate(*times, times->begin() + std::ssize(*times) / 2);
    }
    return clock;
}

bool HappensBefore::knowsOfVisit(int thread, std::uint32_t time) const {
    return std::ranges::any_of(m_clocks,
                               [&](const ClockRef& clock) { return time < clock->times[m_agentCount + thread]; });
}

bool HappensBefore::lanesKnowTheSame(const Warp& warp) const {
    const ClockRef* clocks = &m_clocks[warp.firstThread];
    const int count = std::min(warpSize, m_block.program().threads - warp.firstThread);
    std::uintptr_t differences = 0;
    for (int lane = 0; lane < count; ++lane) {
        differences |=
            reinterpret_cast<std::uintptr_t>(clocks[lane].get()) ^ reinterpret_cast<std::uintptr_t>(clocks[0].get());
    }
    return differences == 0;
}

std::uint32_t HappensBefore::agentOf(Engine engine, int thread, Mode mode, const Signal* signal) {
    const std::uint32_t first = m_firstAgent[static_cast<int>(engine)];
    if (engine == Engine::TmaLoad) {
        return first + m_barrierAgents.emplace(signal, m_barrierAgents.size()).first->second % (m_agentCount - first);
    }
    if (engine == Engine::TmaStore) {
        return first + 2 * thread + (mode == Mode::Read ? 0 : 1);
    }
    return first + (isPerWarp(engine) ? thread / warpSize : thread);
}

void HappensBefore::blockStarted() {
    // Time runs on from the worker's last block, whose records in on-chip memory are thereby out of date.
    Times start(m_agentCount, m_block.tick());
    start.resize(clockSize());
    const auto clock = std::make_shared<const Clock>(
        Clock{start, m_needsProxyFences ? start : Times{}, m_needsDrainedReads ? start : Times{}});
    m_clocks.assign(m_block.program().threads, clock);
    m_tensorClocks.assign(divideUp(m_clocks.size(), warpSize), clock);
    m_drained = m_waited = m_releasable = start;
    m_signals.clear();
    m_flights.clear();
    m_barrierAgents.clear();
    m_ownReleases.clear();
}

void HappensBefore::addOwnAccesses(Times& times, int firstThread, LaneMask lanes) {
    const std::uint32_t now = m_block.tick();
    times.resize(clockSize());
    const auto addWaited = [&](Engine engine, int thread, Mode mode) {
        if (m_firstAgent[static_cast<int>(engine)] != 0) {
            const std::uint32_t agent = agentOf(engine, thread, mode);
            raise(times[agent], m_releasable[agent]);
        }
    };
    forEachLane(lanes, [&](int lane) {
        times[firstThread + lane] = now;
        addWaited(Engine::CpAsync, firstThread + lane, Mode::Write);
        addWaited(Engine::TmaStore, firstThread + lane, Mode::Read);
        addWaited(Engine::TmaStore, firstThread + lane, Mode::Write);
    });
    times[agentOf(Engine::WholeWarp, firstThread, Mode::Write)] = now;
    times[waiterOf(firstThread)] = now;
    for (const Engine engine : {Engine::Wgmma, Engine::TensorLoad, Engine::TensorStore}) {
        addWaited(engine, firstThread, Mode::Write);
    }
}

void HappensBefore::release(Clock& clock, ClockRef& lastJoined, int firstThread, LaneMask lanes) {
    forEachLane(lanes, [&](int lane) {
        if (const ClockRef& known = m_clocks[firstThread + lane]; known != lastJoined) {
            clock.join(*known);
            lastJoined = known;
        }
    });
    addOwnAccesses(clock.times, firstThread, lanes);
    if (m_needsDrainedReads) {
        const std::uint32_t warp = agentOf(Engine::WholeWarp, firstThread, Mode::Read);
        raise(clock.drained[warp], m_drained[warp]);
        forEachLane(lanes, [&](int lane) { raise(clock.drained[firstThread + lane], m_drained[firstThread + lane]); });
    }
}

void HappensBefore::acquire(int firstThread, LaneMask lanes, const ClockRef& clock) {
    forEachLane(lanes, [&](int lane) {
        ClockRef& own = m_clocks[firstThread + lane];
        if (own != m_lastAcquire.own || clock != m_lastAcquire.acquired) {
            auto joined = std::make_shared<Clock>(*own);
            joined->join(*clock);
            m_lastAcquire = {own, clock, std::move(joined)};
        }
        own = m_lastAcquire.joined;
    });
}

void HappensBefore::drainReads(const Warp& warp) {
    const std::uint32_t now = m_block.tick();
    m_drained[agentOf(Engine::WholeWarp, warp.firstThread, Mode::Read)] = now;
    forEachLane(warp.active, [&](int lane) { m_drained[warp.firstThread + lane] = now; });
}

void HappensBefore::arrived(const Warp& warp, const Signal& signal) {
    if (isVisitor(warp)) {
        m_signals[&signal].pending.join(clockOfVisitor(warp, warp.active));
        return;
    }
    // The hardware finishes a thread's reads before a barrier, but an arrival at an mbarrier can overtake them.
    if (warp.current->op != Op::MbarrierArrive && warp.current->op != Op::MbarrierArriveExpectTx) {
        drainReads(warp);
    }
    SignalState& state = m_signals[&signal];
    release(state.pending, state.lastJoined, warp.firstThread, warp.active);
}

void HappensBefore::phaseCompleted(const Signal& signal) {
    SignalState& state = m_signals[&signal];
    state.completedBefore = std::exchange(state.completed, std::make_shared<const Clock>(state.pending));
}

bool HappensBefore::followsPhaseBeforeLast(const Warp& warp, const Signal& signal) {
    Clock known;
    ClockRef lastJoined;
    release(known, lastJoined, warp.firstThread, warp.lanes);
    return std::ranges::equal(known.times, m_signals[&signal].completedBefore->times, std::greater_equal{});
}

void HappensBefore::passed(const Warp& warp, const Signal& signal) {
    if (const ClockRef& completed = m_signals[&signal].completed) {
        acquire(warp.firstThread, warp.active, completed);
    }
}

void HappensBefore::lanesJoined(int firstThread, LaneMask lanes) {
    auto joined = std::make_shared<Clock>();
    ClockRef lastJoined;
    release(*joined, lastJoined, firstThread, lanes);
    forEachLane(lanes, [&](int lane) { m_clocks[firstThread + lane] = joined; });
}

void HappensBefore::threadsJoined(ThreadRange threads) {
    auto joined = std::make_shared<Clock>();
    ClockRef lastJoined;
    forEachWarp(threads, [&](int first, LaneMask lanes) { release(*joined, lastJoined, first, lanes); });
    std::fill(m_clocks.begin() + threads.begin, m_clocks.begin() + threads.end, joined);
}

void HappensBefore::launched(const Warp& warp, const Flight& flight, const Signal& /*signal*/) {
    Clock& known = m_flights[flight.time];
    if (isVisitor(warp)) {
        known = clockOfVisitor(warp, flight.lanes);
    } else {
        known = *m_clocks[flight.firstThread + std::countr_zero(flight.lanes)];
        known.times[waiterOf(flight.firstThread)] = flight.time;
    }
}

void HappensBefore::landed(const Flight& flight, const Signal& signal) {
    Clock& pending = m_signals[&signal].pending;
    pending.join(m_flights.extract(flight.time).mapped());
    forEachLane(flight.lanes, [&](int lane) {
        const std::uint32_t agent = agentOf(flight.engine, flight.firstThread + lane, Mode::Write, &signal);
        raise(pending.times[agent], flight.time);
        if (m_needsProxyFences && flight.engine == Engine::TmaLoad) {
            raise(pending.fenced[agent], flight.time);
        }
    });
}

void HappensBefore::retired(const Warp& warp, Engine engine, std::span<const std::uint32_t> times) {
    const bool needsFence = engine >= Engine::TensorLoad && !m_block.program().fencesAreImplicit;
    const bool onlyReads = engine == Engine::TmaStore && warp.current->attrs.flag("read");
    forEachLane(warp.active, [&](int lane) {
        for (const Mode mode : {Mode::Read, onlyReads ? Mode::Read : Mode::Write}) {
            const std::uint32_t agent = agentOf(engine, warp.firstThread + lane, mode);
            raise(m_waited[agent], times[lane]);
            raise(m_releasable[agent], needsFence ? 0 : times[lane]);
        }
    });
}

void HappensBefore::atomicPerformed(const Warp& warp, int lane, const Memory& memory, const std::byte* address) {
    const Instruction& instruction = *warp.current;
    const std::string order = instruction.attrs.text("order", "relaxed");
    // Kernels that fence before they raise a flag seldom fence after they have seen one, and the hardware forgives it.
    const bool mayBeFlag = m_hasThreadFence && !isFloat(instruction.places[0].view->type);
    const bool reads = instruction.combine != Combine::Store || instruction.places.size() > 1;
    const bool releases = order != "relaxed" && order != "acquire";
    const bool acquires = order != "relaxed" && order != "release";
    const bool isGlobal = memory.storage->space == Space::Global;
    const LaneMask own = 1U << lane;

    if (reads && (acquires || mayBeFlag)) {
        auto released = std::make_shared<Clock>(m_ownReleases[address]);
        if (isGlobal) {
            released->join(m_globalReleases[address]);
        }
        acquire(warp.firstThread, own, released);
    }
    if (instruction.combine == Combine::Load || (!releases && !mayBeFlag)) {
        return;
    }
    Clock known = *clockOf(warp.firstThread + lane);
    addOwnAccesses(known.times, warp.firstThread, own);
    m_ownReleases[address].join(known);
    if (isGlobal) {
        Times shown = releases ? known.times : known.published;
        shown.resize(clockSize());
        Clock& released = m_globalReleases[address];
        released.join({.otherBlocks = std::move(known.otherBlocks)});
        released.joinBlock(blockIdOf(m_block), std::make_shared<const Times>(std::move(shown)));
    }
}

void HappensBefore::fence(const Warp& warp, Times Clock::* part) {
    for (LaneMask rest = warp.active; rest != 0;) {
        const ClockRef before = m_clocks[warp.firstThread + std::countr_zero(rest)];
        LaneMask lanes = 0;
        forEachLane(rest, [&](int lane) { lanes |= m_clocks[warp.firstThread + lane] == before ? 1U << lane : 0; });
        auto after = std::make_shared<Clock>(*before);
        joinTimes(*after.*part, after->times);
        addOwnAccesses(*after.*part, warp.firstThread, lanes);
        forEachLane(lanes, [&](int lane) { m_clocks[warp.firstThread + lane] = after; });
        rest &= ~lanes;
    }
}

void HappensBefore::performed(const Warp& warp) {
    const Op op = warp.current->op;
    if (op == Op::FenceProxyAsync) {
        drainReads(warp);
        if (m_needsProxyFences) {
            fence(warp, &Clock::fenced);
        }
    } else if (op == Op::ThreadFence && warp.current->attrs.text("scope") != "block") {
        fence(warp, &Clock::published);
    } else if (op == Op::TcFenceAfter) {
        m_tensorClocks[warp.firstThread / warpSize] = m_clocks[warp.leader()];
    } else if (op == Op::TcFenceBefore) {
        for (const Engine engine : {Engine::TensorLoad, Engine::TensorStore}) {
            const std::uint32_t agent = agentOf(engine, warp.firstThread, Mode::Write);
            m_releasable[agent] = m_waited[agent];
        }
    }
}

}  // namespace tilescope::machine
