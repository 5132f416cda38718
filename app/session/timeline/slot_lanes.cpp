#include "app/session/timeline/slot_lanes.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/system/lists.h"

namespace tilescope::profile {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

/// One turn of a slot.
struct Turn {
    double filling = 0;
    double full = never;
    double read = never;
    double free = never;
    bool awaited = false;  // its first reader had to wait for it
    int iteration = -1;
    Origin load;
    Origin reader;
};

struct Slot {
    std::vector<std::string> buffers;
    std::vector<Turn> turns;
    std::optional<std::int32_t> freedBy;  // the mbarrier that the loader waits for before it refills

    void addBuffers(const Site& load) {
        for (const std::string& name : load.filled) {
            addOnce(buffers, name);
        }
    }
};

using Slots = std::map<std::int32_t, Slot>;

double firstAfter(const Replay& replayed, std::int32_t barrier, double time) {
    const auto ends = replayed.phaseEnds.find(barrier);
    if (ends == replayed.phaseEnds.end()) {
        return never;
    }
    const auto found = std::ranges::upper_bound(ends->second, time);
    return found == ends->second.end() ? never : *found;
}

/// One warp's events.
struct Stream {
    const SiteTable& table;
    const std::vector<WarpEvent>& events;
    const std::vector<TimedEvent>& times;
    const Visits& visits;

    const Site& site(std::size_t i) const { return table.sites[events[i].site]; }
    bool is(std::size_t i, Op op) const { return site(i).call && site(i).call->op == op; }

    /// When the warp next comes to the same site, or else ends.
    double nextVisit(std::size_t i) const {
        for (std::size_t later = i + 1; later < times.size(); ++later) {
            if (events[later].site == events[i].site || (site(i).loop >= 0 && site(later).loop < 0)) {
                return times[later].begin;
            }
        }
        return times.back().end;
    }

    /// The wait at `i` ends, and the warp starts to read.
    void startReading(std::size_t i, Turn& turn) const {
        turn.read = times[i].end;
        turn.free = nextVisit(i);
        turn.awaited = times[i].release.time > times[i].begin;
        turn.iteration = visits[i].iteration;
        turn.reader = site(i).origin;
    }
};

void addTmaFills(const Stream& stream, const Replay& replayed, Slots& slots) {
    std::optional<std::int32_t> awaited;
    for (std::size_t i = 0; i < stream.times.size(); ++i) {
        if (stream.site(i).activity == Activity::AwaitsSlot) {
            awaited = stream.events[i].barrier;
        } else if (stream.is(i, Op::TmaLoad)) {
            Slot& slot = slots[stream.events[i].barrier];
            const double now = stream.times[i].begin;
            slot.addBuffers(stream.site(i));
            if (slot.turns.empty() || slot.turns.back().full <= now) {
                slot.turns.push_back({.filling = now,
                                      .full = firstAfter(replayed, stream.events[i].barrier, now),
                                      .load = stream.site(i).origin});
                slot.freedBy = awaited;
            }
        }
    }
}

void addTmaReads(const Stream& stream, Slots& slots) {
    for (std::size_t i = 0; i < stream.times.size(); ++i) {
        const auto slot = stream.is(i, Op::MbarrierWait) ? slots.find(stream.events[i].barrier) : slots.end();
        if (slot == slots.end()) {
            continue;
        }
        std::vector<Turn>& turns = slot->second.turns;
        const auto later = std::ranges::upper_bound(turns, stream.times[i].end, {}, &Turn::full);
        if (later != turns.begin() && stream.times[i].end < later[-1].read) {
            stream.startReading(i, later[-1]);
        }
    }
}

/// One warp stands for all, since they load and read in step.
void addCpAsyncTurns(const Stream& stream, Slots& slots) {
    struct Group {
        Slot* slot = nullptr;
        std::size_t turn = 0;
    };
    std::vector<Group> committed;
    Group open;
    std::size_t retired = 0;
    for (std::size_t i = 0; i < stream.times.size(); ++i) {
        if (stream.is(i, Op::CpAsync)) {
            if (open.slot == nullptr) {
                Slot& slot = slots[stream.events[i].barrier];
                open = {&slot, slot.turns.size()};
                slot.turns.push_back({.filling = stream.times[i].begin, .load = stream.site(i).origin});
            }
            open.slot->addBuffers(stream.site(i));
            open.slot->turns[open.turn].full = stream.times[i].workEnd;
        } else if (stream.is(i, Op::CpAsyncCommit) || stream.is(i, Op::CpAsyncMbarrierArrive)) {
            committed.push_back(open);
            open = {};
        } else if (stream.is(i, Op::CpAsyncWait)) {
            for (; retired + stream.site(i).call->args[0]->intValue < committed.size(); ++retired) {
                if (const Group& group = committed[retired]; group.slot != nullptr) {
                    stream.startReading(i, group.slot->turns[group.turn]);
                }
            }
        }
    }
}

Lane laneOf(const Slot& slot, std::string name, const Replay& replayed, Timeline& timeline) {
    Lane lane{std::move(name)};
    for (std::size_t i = 0; i < slot.turns.size(); ++i) {
        const Turn& turn = slot.turns[i];
        const double refilled = i + 1 < slot.turns.size() ? slot.turns[i + 1].filling : timeline.duration;
        const double released = slot.freedBy ? firstAfter(replayed, *slot.freedBy, turn.read) : never;
        double begin = turn.filling;
        const auto add = [&](double end, const SpanLabel& label) {
            if (end = std::min(end, refilled); end > begin) {
                lane.spans.push_back(
                    {begin, end, timeline.labelFor(label), label.kind == SpanKind::Free ? -1 : turn.iteration});
                begin = end;
            }
        };
        if (timeline.basis == Basis::Measured && !turn.awaited) {
            add(turn.read, {"filling, then full", SpanKind::Full, turn.load});  // no thread saw the load land
        }
        add(std::min(turn.full, turn.read), {"filling", SpanKind::Filling, turn.load});
        add(turn.read, {"full", SpanKind::Full, turn.load});
        add(released == never ? turn.free : released, {"being read", SpanKind::BeingRead, turn.reader});
        add(refilled, {"free", SpanKind::Free});
    }
    return lane;
}

}  // namespace

void addSlotLanes(Timeline& timeline, const SiteTable& table, const BlockEvents& events, const Replay& replayed,
                  const std::vector<Visits>& visits) {
    std::vector<Stream> streams;
    for (std::size_t warp = 0; warp < visits.size(); ++warp) {
        streams.push_back({table, events.warps[warp], replayed.warps[warp], visits[warp]});
    }
    Slots slots;
    for (const Stream& stream : streams) {
        addTmaFills(stream, replayed, slots);
    }
    for (auto& [barrier, slot] : slots) {
        std::ranges::sort(slot.turns, {}, &Turn::filling);
    }
    for (const Stream& stream : streams) {
        addTmaReads(stream, slots);
    }
    const std::size_t tmaSlots = slots.size();
    for (auto stream = streams.begin(); stream != streams.end() && slots.size() == tmaSlots; ++stream) {
        addCpAsyncTurns(*stream, slots);
    }
    std::map<std::string, int> counts;
    for (const auto& [address, slot] : slots) {
        const std::string buffers = fmt::format("{}", fmt::join(slot.buffers, ", "));
        timeline.lanes.push_back(
            laneOf(slot, fmt::format("{}: slot {}", buffers, counts[buffers]++), replayed, timeline));
    }
}

}  // namespace tilescope::profile
