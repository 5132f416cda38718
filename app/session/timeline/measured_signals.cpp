// A GPU tells when a watched thread signalled a barrier and when a wait for it ended. It does not tell when a load
// landed, unless a thread was waiting for it.

#include "app/session/timeline/measured_signals.h"

#include <algorithm>
#include <limits>

#include "app/session/timeline/slot_lanes.h"

namespace tilescope::profile {
namespace {

using enum Op;

/// Whether it is an mbarrier, and its address or id. Barrier 0 is that of the whole block.
using BarrierName = std::pair<bool, std::int32_t>;

std::optional<BarrierName> barrierOf(const Site& site, std::int32_t operand) {
    if (!site.call) {
        return std::nullopt;
    }
    switch (site.call->op) {
        case SyncThreads:
        case BarrierSync:
        case BarrierArrive: return BarrierName{false, operand};
        case MbarrierWait:
        case MbarrierArrive:
        case CpAsyncMbarrierArrive:
        case TcCommit:
        case TmaLoad: return BarrierName{true, operand};
        default: return std::nullopt;
    }
}

struct Signal {
    double time = 0;
    int thread = 0;
    bool landsLater = false;  // it is the issue of asynchronous work
};

class Matcher {
public:
    Matcher(const SiteTable& table, const ClockReadings& readings, const std::vector<Visits>& visits) : m_table(table) {
        for (std::size_t thread = 0; thread < visits.size(); ++thread) {
            addThread(readings.threads[thread], visits[thread]);
        }
        for (auto& [name, signals] : m_signals) {
            std::ranges::sort(signals, {}, &Signal::time);
        }
    }

    /// A wait is taken to have blocked if it is longer than `passingCycles`.
    void addTo(Timeline& timeline, double passingCycles) {
        for (int thread = 0; thread < std::ssize(m_visits); ++thread) {
            for (std::size_t i = 0; i < m_visits[thread].size(); ++i) {
                if (isWait(m_table.sites[m_visits[thread][i].site].activity)) {
                    matchWait(thread, i, passingCycles, timeline);
                }
            }
        }
        for (const auto& [name, signals] : m_signals) {
            if (name.first) {
                std::vector<double>& ends = m_times.phaseEnds[name.second];
                if (!signals.back().landsLater) {
                    ends.push_back(signals.back().time);  // nobody waits for the last release of a slot
                }
                std::ranges::sort(ends);
            }
        }
        std::ranges::sort(timeline.arrows, {}, &Arrow::to);
        addSlotLanes(timeline, m_table, m_events, m_times, m_visits);
    }

private:
    void addThread(const ThreadReadings& readings, const Visits& visits) {
        m_events.warps.emplace_back();
        m_times.warps.emplace_back();
        m_visits.emplace_back();
        auto mark = readings.marks.begin();
        for (std::size_t i = 0; i < visits.size(); ++i) {
            addEvent(visits[i], readings.sites[i].operand);
            for (; mark != readings.marks.end() && static_cast<double>(mark->cycle) < visits[i].end; ++mark) {
                const auto time = static_cast<double>(mark->cycle);
                addEvent({mark->site, time, time, visits[i].iteration}, mark->operand);
            }
        }
    }

    void addEvent(const Visit& visit, std::int32_t operand) {
        m_events.warps.back().push_back({.site = visit.site, .barrier = operand});
        m_times.warps.back().push_back(
            {.begin = visit.begin, .end = visit.end, .workEnd = std::numeric_limits<double>::infinity()});
        m_visits.back().push_back(visit);
        const Site& site = m_table.sites[visit.site];
        if (const auto barrier = barrierOf(site, operand); barrier && site.call->op != MbarrierWait) {
            m_signals[*barrier].push_back({visit.begin, static_cast<int>(m_visits.size()) - 1,
                                           barrier->first && site.call->op != MbarrierArrive});
        }
    }

    /// The last signal before the end of a wait is the one that released it.
    void matchWait(int thread, std::size_t event, double passingCycles, Timeline& timeline) {
        TimedEvent& wait = m_times.warps[thread][event];
        const bool blocked = wait.end - wait.begin > passingCycles;
        wait.release.time = blocked ? wait.end : 0;
        const WarpEvent& waited = m_events.warps[thread][event];
        const auto barrier = barrierOf(m_table.sites[waited.site], waited.barrier);
        if (!barrier || !m_signals.contains(*barrier)) {
            return;
        }
        const std::vector<Signal>& signals = m_signals.at(*barrier);
        const auto later = std::ranges::lower_bound(signals, wait.end, {}, &Signal::time);
        if (later == signals.begin()) {
            return;
        }
        const Signal& signal = later[-1];
        const bool loads = m_table.sites[waited.site].activity == Activity::AwaitsData;
        if (barrier->first) {
            m_times.phaseEnds[barrier->second].push_back(loads || signal.landsLater ? wait.end : signal.time);
        }
        if (signal.thread != thread && (signal.landsLater ? blocked : signal.time > wait.begin)) {
            timeline.arrows.push_back({signal.thread, signal.time, thread, wait.end});
        }
    }

    const SiteTable& m_table;
    BlockEvents m_events;  // these three have each thread's sites and marks, in order
    Replay m_times;
    std::vector<Visits> m_visits;
    std::map<BarrierName, std::vector<Signal>> m_signals;
};

}  // namespace

void addMeasuredSignals(Timeline& timeline, const SiteTable& table, const ClockReadings& readings,
                        const std::vector<Visits>& visits, const CostTable& costs) {
    Matcher(table, readings, visits).addTo(timeline, 2 * costs.waitCycles);
}

}  // namespace tilescope::profile
