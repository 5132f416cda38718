#include "app/session/timeline/measured.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/session/timeline/bottleneck.h"
#include "app/session/timeline/measured_signals.h"

namespace tilescope::profile {
namespace {

/// An SM that runs several blocks at once gets a lane for each.
Timeline gridTimeline(const Kernel& kernel, std::vector<BlockRecord> blocks, double cyclesPerMicrosecond,
                      const std::string& device) {
    Timeline timeline{.basis = Basis::Measured,
                      .title = fmt::format("{} blocks across the SMs of {}", blocks.size(), device),
                      .cyclesPerMicrosecond = cyclesPerMicrosecond};
    const int label = timeline.labelFor({"block", SpanKind::Block, kernel.origin});
    std::ranges::sort(blocks, {}, &BlockRecord::beginNanoseconds);
    std::map<int, std::vector<Lane>> bySm;
    for (const BlockRecord& block : blocks) {
        const double scale = cyclesPerMicrosecond / 1000;
        const Span span{static_cast<double>(block.beginNanoseconds) * scale,
                        static_cast<double>(block.endNanoseconds) * scale, label, static_cast<int>(block.index)};
        std::vector<Lane>& lanes = bySm[block.sm];
        const auto free =
            std::ranges::find_if(lanes, [&](const Lane& lane) { return lane.spans.back().end <= span.begin; });
        (free == lanes.end() ? lanes.emplace_back(Lane{fmt::format("SM {}", block.sm)}) : *free).spans.push_back(span);
        timeline.duration = std::max(timeline.duration, span.end);
    }
    double idleAtEnd = 0;
    for (auto& [sm, lanes] : bySm) {
        double end = 0;
        for (Lane& lane : lanes) {
            end = std::max(end, lane.spans.back().end);
            timeline.lanes.push_back(std::move(lane));
        }
        idleAtEnd += (timeline.duration - end) / static_cast<double>(bySm.size());
    }
    if (timeline.duration > 0) {
        timeline.summary =
            fmt::format("The grid runs on {} SMs in {:.1f} waves; its tail leaves them idle for {:.0f}% of the time.",
                        bySm.size(), static_cast<double>(blocks.size()) / static_cast<double>(timeline.lanes.size()),
                        100 * idleAtEnd / timeline.duration);
    }
    return timeline;
}

/// How many blocks shared the traced block's SM, on average over its life.
int residentWith(const BlockRecord& traced, const std::vector<BlockRecord>& blocks) {
    std::int64_t shared = 0;
    for (const BlockRecord& block : blocks) {
        const std::int64_t overlap = std::min(block.endNanoseconds, traced.endNanoseconds) -
                                     std::max(block.beginNanoseconds, traced.beginNanoseconds);
        shared += block.sm == traced.sm ? std::max<std::int64_t>(overlap, 0) : 0;
    }
    const std::int64_t life = std::max<std::int64_t>(traced.life(), 1);
    return static_cast<int>(std::max<std::int64_t>((shared + life / 2) / life, 1));
}

/// How much longer the traced block lived than the median of those next to it in the grid.
std::optional<double> slowdownOf(const BlockRecord& traced, const std::vector<BlockRecord>& blocks) {
    constexpr int reach = 8;
    std::vector<std::int64_t> lives;
    for (const BlockRecord& block : blocks) {
        if (block.index != traced.index && std::abs(block.index - traced.index) <= reach && block.life() > 0) {
            lives.push_back(block.life());
        }
    }
    if (lives.empty()) {
        return std::nullopt;
    }
    std::ranges::sort(lives);
    return static_cast<double>(traced.life()) / static_cast<double>(lives[lives.size() / 2]) - 1;
}

}  // namespace

MeasuredTimelines measuredTimelines(const Module& module, const Kernel& kernel, const ClockRecording& recording,
                                    const ClockReadings& readings, const std::string& device) {
    const SiteTable& table = recording.table();
    Timeline timeline{.basis = Basis::Measured,
                      .title = fmt::format("block {}, on {}", readings.tracedBlock, device),
                      .cyclesPerMicrosecond = costsOf(module.arch).cyclesPerMicrosecond};
    std::vector<Visits> visits;
    for (const auto& [records, marks] : readings.threads) {
        Visits& thread = visits.emplace_back();
        for (std::size_t i = 1; i < records.size(); ++i) {
            thread.push_back({records[i - 1].site, static_cast<double>(records[i - 1].cycle),
                              static_cast<double>(records[i].cycle)});
            timeline.duration = std::max(timeline.duration, thread.back().end);
        }
        countIterations(table, thread);
    }

    // The global timer ticks too coarsely to give the clock rate over a short block.
    constexpr std::int64_t enoughNanoseconds = 5000;
    const auto traced = std::ranges::find(readings.blocks, readings.tracedBlock, &BlockRecord::index);
    const bool found = traced != readings.blocks.end();
    if (const std::int64_t life = found ? traced->life() : 0; life >= enoughNanoseconds && !readings.truncated) {
        timeline.cyclesPerMicrosecond = timeline.duration / static_cast<double>(life) * 1000;
    } else {
        timeline.notes.push_back(fmt::format("Microseconds assume a clock of {} MHz.", timeline.cyclesPerMicrosecond));
    }
    if (readings.truncated) {
        timeline.notes.emplace_back("The block has too many spans, so only its beginning is shown.");
    }
    const auto slowdown = found && recording.sparesOtherBlocks() ? slowdownOf(*traced, readings.blocks) : std::nullopt;
    if (slowdown) {
        timeline.notes.push_back(fmt::format(
            "This block alone runs the probes, and takes {:+.0f}% against its neighbours.", 100 * *slowdown));
    }
    addThreadLanes(timeline, table, recording.watched(), visits);
    addMeasuredSignals(timeline, table, readings, visits, costsOf(module.arch));
    findBottleneck(timeline, module, kernel, table, recording.watched(), visits,
                   found ? residentWith(*traced, readings.blocks) : 1);
    Timeline grid = gridTimeline(kernel, readings.blocks, timeline.cyclesPerMicrosecond, device);
    return {std::move(timeline), std::move(grid), slowdown};
}

}  // namespace tilescope::profile
