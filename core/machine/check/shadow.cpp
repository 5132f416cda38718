#include "core/machine/check/shadow.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/ir/diagnostic.h"

namespace tilescope::machine {
namespace {

/// Small enough for the cache, and several times what most kernels keep.
constexpr std::size_t smallPool = 1 << 16;

/// Past this many entries, and two for each cell, the longest lists lose their older half.
constexpr std::size_t largePool = 1 << 21;

/// Leaves room in List::newest for those of one more access.
constexpr std::size_t largestPool = 1 << 27;

/// Shortens a list, whose entries it is given from new to old. An agent's accesses complete in order, so its newest
/// stands for its others; and one entry serves the lanes that ran one instruction with no synchronisation between.
class Sieve {
public:
    void startList() {
        m_kept.clear();
        ++m_list;
    }

    void take(const Shadow::Entry& entry) {
        const Record& record = entry.record;
        const std::size_t key = record.agent * std::popcount(allModes) + static_cast<int>(record.mode);
        m_seen.resize(std::max(m_seen.size(), key + 1));
        Seen& seen = m_seen[key];
        if (seen.list != m_list || m_kept[seen.oldest].record.block != record.block) {
            seen = {m_list, entry.lanes, m_kept.size()};
            m_kept.push_back({record, entry.lanes});
            return;
        }
        const LaneMask lanes = entry.lanes & ~seen.lanes;
        if (lanes == 0) {
            return;
        }
        seen.lanes |= lanes;
        Shadow::Entry& oldest = m_kept[seen.oldest];
        if (oldest.record.time == record.time && oldest.record.instruction == record.instruction) {
            oldest.record.isMerged = oldest.record.isMerged || oldest.record != record;
            oldest.lanes |= lanes;
        } else {
            seen.oldest = m_kept.size();
            m_kept.push_back({record, lanes});
        }
    }

    const std::vector<Shadow::Entry>& kept() const { return m_kept; }

private:
    struct Seen {
        std::uint32_t list = 0;
        LaneMask lanes = 0;
        std::size_t oldest = 0;  // in m_kept
    };

    std::vector<Shadow::Entry> m_kept;
    std::vector<Seen> m_seen;  // for each agent and mode
    std::uint32_t m_list = 0;
};

}  // namespace

Shadow::Shadow(const std::byte* begin, std::int64_t bytes, int cellBytes)
    : m_begin(begin), m_shift(std::countr_zero(static_cast<unsigned>(cellBytes))), m_cellCount((bytes >> m_shift) + 1) {
    clear();
}

void Shadow::clear() {
    m_writes = LazyArray<Record>(m_cellCount);
    m_lists = LazyArray<Lists>(m_cellCount);
    m_entries.assign(1, {});
    planNextTidying();
}

void Shadow::clearLists() {
    if (m_entries.size() > 1) {
        std::fill_n(m_lists.data(), m_cellCount, Lists{});
        m_entries.resize(1);
        planNextTidying();
    }
}

Shadow::Stamp Shadow::stampFor(const ClockRef& clock, Engine engine, Modes modes) {
    if (clock != m_shared.clock || engine != m_shared.engine || modes != m_shared.modes) {
        m_shared = {clock, engine, modes, newStamp()};
    }
    return m_shared.stamp;
}

/// Tidying visits every cell and every entry that stays, which the entries added until the next must pay for.
void Shadow::planNextTidying() {
    m_tidyAt = std::min(std::max({smallPool, m_cellCount / 2, 2 * m_entries.size()}), largestPool);
}

void Shadow::compact() {
    const std::vector<Entry> old = std::exchange(m_entries, std::vector<Entry>(1));
    m_entries.reserve(old.size());
    std::vector<List> moved(old.size());
    std::size_t longest = 0;
    Sieve sieve;
    const std::vector<Entry>& kept = sieve.kept();
    const auto move = [&](List& list) {
        if (list == List{}) {
            return;
        }
        List& copy = moved[list.newest];
        if (copy == List{}) {
            sieve.startList();
            for (List rest = list; rest != List{} && kept.size() < m_longestList; rest = old[rest.newest].older) {
                sieve.take(old[rest.newest]);
            }
            for (const Entry& entry : std::views::reverse(kept)) {
                copy = add(entry.record, entry.lanes, copy);
            }
            longest = std::max(longest, kept.size());
        }
        list = copy;
    };
    for (Lists& lists : std::span(m_lists.data(), m_cellCount)) {
        move(lists.since);
        move(lists.overwritten);
    }
    if (m_entries.size() > largePool + 2 * m_cellCount) {
        m_longestList = std::max<std::size_t>(longest / 2, 2);
    }
    if (m_entries.size() > largestPool / 2) {
        fail("limit", {}, "this call makes more accesses than the race checker can remember; check a smaller one");
    }
    planNextTidying();
}

}  // namespace tilescope::machine
