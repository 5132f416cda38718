#include "app/session/timeline/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "app/session/timeline/bottleneck.h"
#include "app/session/timeline/slot_lanes.h"
#include "app/session/timeline/thread_lanes.h"
#include "core/system/lists.h"

namespace tilescope::profile {
namespace {

/// What the grid loads beyond the size of its tensors is taken to come from the L2 cache.
double memoryRate(const SiteTable& table, const BlockEvents& events, const LaunchFacts& launch,
                  const CostTable& costs) {
    double blockBytes = 0;
    for (const std::vector<WarpEvent>& warp : events.warps) {
        for (const WarpEvent& event : warp) {
            blockBytes += table.sites[event.site].work.loadedBytes + table.sites[event.site].work.storedBytes;
        }
    }
    const double reuse =
        std::max(blockBytes * static_cast<double>(launch.blocks) / std::max(launch.tensorBytes, 1.0), 1.0);
    const double idleFactor = std::max(costs.smCount / static_cast<double>(launch.blocks), 1.0);
    return std::min(costs.portBytesPerCycle,
                    idleFactor * std::min(costs.l2BytesPerCycle, costs.dramBytesPerCycle * reuse));
}

class Assembler {
public:
    Assembler(const SiteTable& table, const BlockEvents& events, const Replay& replayed, std::vector<Watched> watched)
        : m_table(table), m_events(events), m_replay(replayed), m_watched(std::move(watched)) {
        for (std::size_t warp = 0; warp < replayed.warps.size(); ++warp) {
            Visits& visits = m_visits.emplace_back();
            for (std::size_t i = 0; i < replayed.warps[warp].size(); ++i) {
                visits.push_back(
                    {events.warps[warp][i].site, replayed.warps[warp][i].begin, replayed.warps[warp][i].end});
            }
            countIterations(table, visits);
        }
    }

    std::vector<Visits> watchedVisits() const {
        std::vector<Visits> visits;
        for (const Watched& thread : m_watched) {
            visits.push_back(m_visits[thread.thread / warpSize]);
        }
        return visits;
    }

    /// The warps that never resume, as the end of a sentence. Empty if all finish.
    std::string describeStuck() const {
        std::vector<std::string> parts;
        for (std::size_t warp = 0; warp < m_visits.size(); ++warp) {
            if (!m_visits[warp].empty() && std::isinf(m_visits[warp].back().end)) {
                const Site& site = m_table.sites[m_visits[warp].back().site];
                const std::string part =
                    fmt::format("{} for {} on line {}", m_watched[laneOfWarp(static_cast<int>(warp))].name, site.object,
                                site.origin.span.line);
                addOnce(parts, part);
            }
        }
        return listNames(parts);
    }

    void addLanes(Timeline& timeline) {
        addThreadLanes(timeline, m_table, m_watched, watchedVisits());
        m_copyLane = addEngineLane(timeline, "copy engine", SpanKind::Copy);
        m_tensorLane = addEngineLane(timeline, "tensor cores", SpanKind::TensorCore);
        addSlotLanes(timeline, m_table, m_events, m_replay, m_visits);
        addArrows(timeline);
    }

private:
    int laneOfWarp(int warp) const {
        const auto distance = [&](const Watched& thread) {
            return static_cast<unsigned>(warp - thread.thread / warpSize);
        };
        return static_cast<int>(std::ranges::min_element(m_watched, {}, distance) - m_watched.begin());
    }

    /// Copies overlap in flight, so each is drawn from where the one before it ends. Returns the lane, or -1.
    int addEngineLane(Timeline& timeline, std::string name, SpanKind kind) const {
        std::vector<Span> work;
        for (const Watched& thread : m_watched) {
            const int warp = thread.thread / warpSize;
            for (std::size_t i = 0; i < m_visits[warp].size(); ++i) {
                const TimedEvent& timed = m_replay.warps[warp][i];
                const Site& site = m_table.sites[m_visits[warp][i].site];
                if (timed.workEnd > 0 && (site.work.tensorFlops > 0) == (kind == SpanKind::TensorCore)) {
                    const std::string text = kind == SpanKind::Copy ? site.object : site.object + " of " + thread.name;
                    work.push_back({timed.workBegin, timed.workEnd, timeline.labelFor({text, kind, site.origin}),
                                    m_visits[warp][i].iteration});
                }
            }
        }
        if (work.empty()) {
            return -1;
        }
        std::ranges::sort(work, {}, &Span::end);
        std::vector<Span>& spans = timeline.lanes.emplace_back(Lane{std::move(name)}).spans;
        for (Span span : work) {
            span.begin = spans.empty() ? span.begin : std::max(span.begin, spans.back().end);
            if (!spans.empty() && spans.back().label == span.label && spans.back().ordinal == span.ordinal &&
                span.begin - spans.back().end < 1) {
                spans.back().end = span.end;
            } else if (span.end > span.begin) {
                spans.push_back(span);
            }
        }
        return static_cast<int>(timeline.lanes.size()) - 1;
    }

    void addArrows(Timeline& timeline) const {
        for (int lane = 0; lane < std::ssize(m_watched); ++lane) {
            for (const TimedEvent& timed : m_replay.warps[m_watched[lane].thread / warpSize]) {
                const Release& release = timed.release;
                const int from = release.by == Release::By::Warp   ? laneOfWarp(release.warp)
                                 : release.by == Release::By::Copy ? m_copyLane
                                                                   : m_tensorLane;
                if (release.time > timed.begin && from >= 0 && from != lane) {
                    timeline.arrows.push_back({from, release.time, lane, timed.end});
                }
            }
        }
        std::ranges::sort(timeline.arrows, {}, &Arrow::to);
    }

    const SiteTable& m_table;
    const BlockEvents& m_events;
    const Replay& m_replay;
    std::vector<Watched> m_watched;
    std::vector<Visits> m_visits;  // of every warp
    int m_copyLane = -1;
    int m_tensorLane = -1;
};

}  // namespace

Timeline modelledTimeline(const Module& module, const Kernel& kernel, const EventRecording& recording,
                          const BlockEvents& events, const LaunchFacts& launch, const CostTable& costs) {
    const SiteTable& table = recording.table();
    const bool fitsCache = launch.tensorBytes <= costs.l2Megabytes * (1 << 20);
    const Replay replayed =
        replay(table, events, costs,
               {launch.residentBlocks, memoryRate(table, events, launch, costs), fitsCache ? 0 : costs.missLatency});
    const std::vector<Watched> watched = watchedThreads(kernel);
    Assembler assembler(table, events, replayed, watched);
    const std::string stuck = assembler.describeStuck();
    Timeline timeline{.basis = Basis::Modelled,
                      .title = fmt::format("block {} of {}, {} to an SM, with the costs of the {}", launch.block,
                                           launch.blocks, launch.residentBlocks, costs.gpu),
                      .duration = stuck.empty() ? replayed.duration : 1.25 * replayed.duration + 500,
                      .cyclesPerMicrosecond = costs.cyclesPerMicrosecond,
                      .deadlocked = !stuck.empty() && !events.truncated};
    assembler.addLanes(timeline);
    if (timeline.deadlocked) {
        timeline.summary = fmt::format("Deadlock: these wait forever: {}.", stuck);
    } else {
        std::vector<Visits> visits = assembler.watchedVisits();
        for (Visits& thread : visits) {
            std::erase_if(thread, [](const Visit& visit) { return std::isinf(visit.end); });
        }
        findBottleneck(timeline, module, kernel, table, watched, visits, launch.residentBlocks);
    }
    if (events.truncated) {
        timeline.notes.emplace_back("The block has too many events, so only its beginning is shown.");
    }
    if (!costs.calibrated) {
        timeline.notes.push_back(
            fmt::format("The costs for {} have not been checked against a GPU.", targetOf(module.arch).name));
    }
    return timeline;
}

}  // namespace tilescope::profile
