#pragma once

// The accesses that the race detector remembers of some memory.
//
// Each cell has its last write, and a list of all other accesses since. The lists are linked from new to old through
// one pool of entries, which never change, so the cells of a wide access share one entry and no reader is forgotten.

#include "core/machine/check/clock.h"
#include "core/machine/check/record.h"

namespace tilescope::machine {

using Modes = std::uint32_t;

constexpr Modes bitOf(Mode mode) {
    return 1U << static_cast<int>(mode);
}

constexpr Modes allModes = bitOf(Mode::Read) | bitOf(Mode::Write) | bitOf(Mode::Atomic) | bitOf(Mode::AtomicRead);

class Shadow {
public:
    struct List {
        std::uint32_t newest : 28 = 0;  // in the pool
        Modes modes : 4 = 0;            // of all its entries

        bool operator==(const List& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
    };

    /// Whom a list has been checked for. 0 is nobody.
    using Stamp = std::uint32_t;

    struct Entry {
        Record record;   // as if of lane 0
        LaneMask lanes;  // those that made the access
        List older;
        Stamp checkedFor = 0;  // this entry and the older ones

        Record recordOf(int lane) const {
            Record own = record;
            own.thread += lane;
            own.agent += isPerWarp(record.engine) ? 0 : lane;
            return own;
        }
    };

    struct Lists {
        List since;        // reads, atomics, and the writes before the last that stored the same value
        List overwritten;  // what had been done to the cell when it took that value
    };

    struct Cells {
        const std::byte* begin;
        int shift;  // a cell has 2 to this power bytes
        Record* writes;
        Lists* lists;

        std::size_t at(const std::byte* address) const { return (address - begin) >> shift; }
        std::size_t countIn(int bytes) const { return ((bytes - 1) >> shift) + 1; }
        const std::byte* addressOf(std::size_t cell) const { return begin + (cell << shift); }
    };

    Shadow(const std::byte* begin, std::int64_t bytes, int cellBytes);

    void clear();
    void clearLists();

    Cells cells() const { return {m_begin, m_shift, m_writes.data(), m_lists.data()}; }
    Entry& newestOf(List list) { return m_entries[list.newest]; }

    List add(const Record& record, LaneMask lanes, List older) {
        if (const Entry& last = m_entries.back(); last.older != older || last.lanes != lanes || last.record != record) {
            m_entries.push_back({record, lanes, older});
        }
        return {static_cast<std::uint32_t>(m_entries.size() - 1), older.modes | bitOf(record.mode)};
    }

    /// Call between accesses. Once the pool has grown, this drops the entries that nothing needs, and moves the rest.
    void tidy() {
        if (m_entries.size() >= m_tidyAt) {
            compact();
        }
    }

    /// A list that is walked and then stays will be walked again, so each step brings its shortening nearer.
    void countWalk(std::size_t steps) { m_tidyAt -= std::min(steps, m_tidyAt); }

    Stamp newStamp() { return ++m_lastStamp; }

    /// The same stamp for as long as it is asked for with the same arguments.
    Stamp stampFor(const ClockRef& clock, Engine engine, Modes modes);

private:
    void compact();
    void planNextTidying();

    const std::byte* m_begin;
    int m_shift;
    std::size_t m_cellCount;
    LazyArray<Record> m_writes;
    LazyArray<Lists> m_lists;

    std::vector<Entry> m_entries;  // the first stands for none
    std::size_t m_tidyAt = 0;
    std::size_t m_longestList = SIZE_MAX;

    Stamp m_lastStamp = 0;
    struct {
        ClockRef clock;
        Engine engine = Engine::Thread;
        Modes modes = 0;
        Stamp stamp = 0;
    } m_shared;
};

}  // namespace tilescope::machine
