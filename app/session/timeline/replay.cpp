#include "app/session/timeline/replay.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <queue>

#include "core/target/multiprocessor.h"

namespace tilescope::profile {
namespace {

using enum Op;

constexpr int quadrants = schedulersPerSm;
constexpr double sliceCycles = 32;  // longer work is cut up, so that warps interleave on what they share
constexpr double never = std::numeric_limits<double>::infinity();
constexpr int wholeBlockBarrier = 0;
constexpr double issueCycles = 4;  // of an instruction that only starts work or signals

/// Serves one request at a time, in the order in which they come.
struct Unit {
    double freeAt = 0;

    /// Returns when the work ends.
    double serve(double now, double cycles) { return cycles == 0 ? now : freeAt = std::max(now, freeAt) + cycles; }
};

/// Asynchronous work that a warp commits in groups, and then waits for.
struct Groups {
    double lastEnd = 0;
    std::vector<double> committed;

    void add(double end) { lastEnd = std::max(lastEnd, end); }
    double endOfAllBut(std::int64_t pending) const {
        return pending < std::ssize(committed) ? committed.end()[-1 - pending] : 0;
    }
};

struct Warp {
    int block = 0;
    int index = 0;
    std::vector<TimedEvent> done;  // the last is in progress
    int slicesLeft = 0;
    Groups cpAsyncs;
    Groups tmaStores;
    Groups tensorWork;
};

struct Barrier {
    std::int64_t expected = 0;
    std::int64_t arrived = 0;
    std::int64_t pendingBytes = 0;
    Release lastRelease;
    std::vector<double> phaseEnds;
    std::vector<Warp*> waiting;
};

struct ResidentBlock {
    std::map<std::int32_t, Barrier> mbarriers;
    std::map<std::int32_t, Barrier> namedBarriers;  // these count warps
    int runningWarps = 0;
};

class Replayer {
public:
    Replayer(const SiteTable& table, const BlockEvents& events, const CostTable& costs, ReplayConditions conditions)
        : m_table(table),
          m_events(events),
          m_costs(costs),
          m_conditions(conditions),
          m_blocks(conditions.residentBlocks) {}

    Replay run() {
        const auto warps = static_cast<int>(m_events.warps.size());
        for (int block = 0; block < std::ssize(m_blocks); ++block) {
            m_blocks[block].runningWarps = warps;
            for (int index = 0; index < warps; ++index) {
                Warp& warp = m_warps.emplace_back(Warp{block, index});
                at(0, [this, &warp] { startNext(warp); });
            }
        }
        while (!m_agenda.empty()) {
            const Appointment next = m_agenda.top();
            m_agenda.pop();
            m_now = next.time;
            next.action();
        }
        Replay result;
        for (int index = 0; index < warps; ++index) {
            for (const TimedEvent& event : result.warps.emplace_back(std::move(m_warps[index].done))) {
                result.duration =
                    std::max({result.duration, event.end == never ? event.begin : event.end, event.workEnd});
            }
        }
        for (auto& [address, barrier] : m_blocks.front().mbarriers) {
            result.phaseEnds[address] = std::move(barrier.phaseEnds);
        }
        return result;
    }

private:
    struct Appointment {
        double time;
        std::int64_t order;
        std::function<void()> action;

        bool operator<(const Appointment& other) const {
            return std::tie(time, order) > std::tie(other.time, other.order);
        }
    };

    void at(double time, std::function<void()> action) { m_agenda.push({time, m_order++, std::move(action)}); }

    const WarpEvent& eventOf(const Warp& warp) const { return m_events.warps[warp.index][warp.done.size() - 1]; }
    const Site& siteOf(const Warp& warp) const { return m_table.sites[eventOf(warp).site]; }
    int quadrantOf(const Warp& warp) const {
        return static_cast<int>(warp.block * m_events.warps.size() + warp.index) % quadrants;
    }

    void finish(Warp& warp, double time) {
        warp.done.back().end = time;
        at(time, [this, &warp] { startNext(warp); });
    }

    void startNext(Warp& warp) {
        if (warp.done.size() == m_events.warps[warp.index].size()) {
            ResidentBlock& block = m_blocks[warp.block];
            Barrier& barrier = block.namedBarriers[wholeBlockBarrier];
            barrier.expected = --block.runningWarps;
            return arrive(barrier, 0, {Release::By::Warp, warp.index, m_now});
        }
        warp.done.push_back({.begin = m_now, .end = never});
        const Site& site = siteOf(warp);
        if (!site.call) {
            warp.slicesLeft = slicesOf(site.work);
            compute(warp);
        } else if (isWait(site.activity)) {
            wait(warp, *site.call);
        } else {
            finish(warp, issue(warp, site));
        }
    }

    // Computing.

    double tensorCycles(const Work& work) const { return work.tensorFlops * quadrants / m_costs.tensorFlopsPerCycle; }
    double sharedCycles(const Work& work) const { return work.sharedBytes / m_costs.sharedBytesPerCycle; }
    double memoryCycles(const Work& work) const {
        return (work.loadedBytes + work.storedBytes) / m_conditions.memoryBytesPerCycle;
    }

    int slicesOf(const Work& work) const {
        const double longest =
            std::max({work.instructions, tensorCycles(work), sharedCycles(work), memoryCycles(work)});
        return static_cast<int>(std::clamp(longest / sliceCycles, 1.0, 256.0));
    }

    /// Loads are taken to be issued together, so that a run pays their latency once.
    void compute(Warp& warp) {
        const Work& whole = siteOf(warp).work;
        Work work;
        work.add(whole, 1.0 / slicesOf(whole));
        const int quadrant = quadrantOf(warp);
        const double end =
            std::max({m_now + work.instructions * m_costs.cyclesPerInstruction + work.shuffles * m_costs.shuffleLatency,
                      m_schedulers[quadrant].serve(m_now, work.instructions),
                      m_specialUnits[quadrant].serve(m_now, work.specialFunctions * m_costs.specialFunctionCycles),
                      m_tensorCores[quadrant].serve(m_now, tensorCycles(work) / m_costs.mmaEfficiency),
                      m_sharedMemory.serve(m_now, sharedCycles(work)), m_memoryPath.serve(m_now, memoryCycles(work))});
        if (--warp.slicesLeft > 0) {
            return at(end, [this, &warp] { compute(warp); });
        }
        finish(warp, end + (whole.loadedBytes > 0   ? m_costs.globalLatency + m_conditions.extraLatency
                            : whole.sharedBytes > 0 ? m_costs.sharedLatency
                                                    : 0));
    }

    // Signalling and asynchronous work.

    void arrive(Barrier& barrier, std::int64_t count, const Release& release) {
        barrier.arrived += count;
        if (barrier.arrived == 0 || barrier.arrived < barrier.expected || barrier.pendingBytes != 0) {
            return;
        }
        barrier.arrived = std::max<std::int64_t>(barrier.arrived - barrier.expected, 0);
        barrier.lastRelease = release;
        barrier.phaseEnds.push_back(m_now);
        for (Warp* waiter : barrier.waiting) {
            waiter->done.back().release = release;
            finish(*waiter, m_now + m_costs.signalLatency);
        }
        barrier.waiting.clear();
    }

    void arriveLater(double time, Barrier& barrier, std::int64_t count, std::int64_t bytes, Release::By by) {
        at(std::max(time, m_now), [=, this, &barrier] {
            barrier.pendingBytes -= bytes;
            arrive(barrier, count, {by, 0, m_now});
        });
    }

    /// Returns when the data has arrived.
    double copy(Warp& warp, const Work& work, double latency) {
        TimedEvent& timed = warp.done.back();
        m_sharedMemory.serve(m_now, sharedCycles(work));
        timed.workBegin = m_now;
        return timed.workEnd = m_memoryPath.serve(m_now, memoryCycles(work)) + latency + m_conditions.extraLatency;
    }

    /// Returns when the warp can go on.
    double multiply(Warp& warp, const Work& work, bool onAllQuadrants) {
        TimedEvent& timed = warp.done.back();
        Unit& core = m_tensorCores[onAllQuadrants ? 0 : quadrantOf(warp)];
        const double cycles = tensorCycles(work) / (onAllQuadrants ? quadrants : 1);
        timed.workEnd = std::max(core.serve(m_now, cycles), m_sharedMemory.serve(m_now, sharedCycles(work)));
        core.freeAt = timed.workEnd;  // it stalls while it waits for its operands
        timed.workBegin = timed.workEnd - cycles;
        warp.tensorWork.add(timed.workEnd);
        return std::max(m_now + issueCycles, onAllQuadrants ? 0 : timed.workBegin - m_costs.tensorQueue);
    }

    /// Returns when the warp can go on.
    double issue(Warp& warp, const Site& site) {
        const WarpEvent& event = eventOf(warp);
        ResidentBlock& block = m_blocks[warp.block];
        const auto mbarrier = [&]() -> Barrier& { return block.mbarriers[event.barrier]; };
        const Release now{Release::By::Warp, warp.index, m_now};
        Work byLanes;  // cp.async is estimated for a full warp, and TMA for one lane
        byLanes.add(site.work, site.call->op == CpAsync ? event.lanes / double{warpSize} : event.lanes);
        switch (site.call->op) {
            case MbarrierInit: initialise(block, event); break;
            case MbarrierArrive:  // the other block of a cluster is taken to arrive at the same time
                arrive(mbarrier(), event.lanes * (site.call->attrs.flag("multicast") ? blocksPerCluster : 1), now);
                break;
            case MbarrierExpectTx:
            case MbarrierArriveExpectTx:
                mbarrier().pendingBytes += std::int64_t{event.value} * event.lanes;
                arrive(mbarrier(), site.call->op == MbarrierExpectTx ? 0 : event.lanes, now);
                break;
            case BarrierArrive: arriveAtNamed(warp, event.barrier, event.value / warpSize); break;
            case CpAsync: warp.cpAsyncs.add(copy(warp, byLanes, m_costs.globalLatency)); break;
            case CpAsyncCommit: warp.cpAsyncs.committed.push_back(warp.cpAsyncs.lastEnd); break;
            case CpAsyncMbarrierArrive:
                arriveLater(warp.cpAsyncs.lastEnd, mbarrier(), event.lanes, 0, Release::By::Copy);
                break;
            case TmaLoad:
                arriveLater(copy(warp, byLanes, m_costs.tmaLatency), mbarrier(), 0, std::llround(byLanes.loadedBytes),
                            Release::By::Copy);
                return m_now + m_costs.tmaIssue;
            case TmaStore:
                warp.tmaStores.add(copy(warp, byLanes, m_costs.tmaLatency / 2));
                return m_now + m_costs.tmaIssue;
            case TmaCommit: warp.tmaStores.committed.push_back(warp.tmaStores.lastEnd); break;
            case Wgmma:
            case TcMma: return multiply(warp, site.work, site.call->op == TcMma);
            case WgmmaCommit: warp.tensorWork.committed.push_back(warp.tensorWork.lastEnd); break;
            default:
                arriveLater(warp.tensorWork.lastEnd + m_costs.tensorLatency, mbarrier(), 1, 0, Release::By::TensorCore);
        }
        return m_now + issueCycles;
    }

    /// Several lanes that initialise together are taken to have adjacent barriers.
    static void initialise(ResidentBlock& block, const WarpEvent& event) {
        for (int lane = 0; lane < event.lanes; ++lane) {
            block.mbarriers[event.barrier + 8 * lane].expected = event.value;
        }
    }

    void arriveAtNamed(const Warp& warp, int id, int warps) {
        Barrier& barrier = m_blocks[warp.block].namedBarriers[id];
        barrier.expected = warps;
        arrive(barrier, 1, {Release::By::Warp, warp.index, m_now});
    }

    // Waiting.

    void waitUntil(Warp& warp, const Release& release, double latency) {
        warp.done.back().release = release;
        finish(warp, std::max(m_now + m_costs.waitCycles, release.time + latency));
    }

    void wait(Warp& warp, const StmtNode& call) {
        const WarpEvent& event = eventOf(warp);
        ResidentBlock& block = m_blocks[warp.block];
        const auto endOf = [&](const Groups& groups) { return groups.endOfAllBut(call.args[0]->intValue); };
        switch (call.op) {
            case CpAsyncWait: return waitUntil(warp, {Release::By::Copy, 0, endOf(warp.cpAsyncs)}, 0);
            case TmaWait: return waitUntil(warp, {Release::By::Copy, 0, endOf(warp.tmaStores)}, 0);
            case WgmmaWait:
                return waitUntil(warp, {Release::By::TensorCore, 0, endOf(warp.tensorWork)}, m_costs.tensorLatency);
            case MbarrierWait: {
                Barrier& barrier = block.mbarriers[event.barrier];
                if (barrier.phaseEnds.size() % 2 != static_cast<std::size_t>(event.value & 1)) {
                    return waitUntil(warp, barrier.lastRelease, m_costs.signalLatency);
                }
                return barrier.waiting.push_back(&warp);
            }
            default: {
                const bool named = call.op == BarrierSync;
                const int id = named ? event.barrier : wholeBlockBarrier;
                block.namedBarriers[id].waiting.push_back(&warp);
                arriveAtNamed(warp, id, named ? event.value / warpSize : block.runningWarps);
            }
        }
    }

    const SiteTable& m_table;
    const BlockEvents& m_events;
    const CostTable& m_costs;
    ReplayConditions m_conditions;

    std::vector<ResidentBlock> m_blocks;
    std::deque<Warp> m_warps;
    std::array<Unit, quadrants> m_schedulers;
    std::array<Unit, quadrants> m_specialUnits;
    std::array<Unit, quadrants> m_tensorCores;
    Unit m_sharedMemory;
    Unit m_memoryPath;

    std::priority_queue<Appointment> m_agenda;
    std::int64_t m_order = 0;
    double m_now = 0;
};

}  // namespace

Replay replay(const SiteTable& table, const BlockEvents& events, const CostTable& costs, ReplayConditions conditions) {
    return Replayer(table, events, costs, conditions).run();
}

}  // namespace tilescope::profile
