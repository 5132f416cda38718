#pragma once

#include <array>

#include "core/machine/observer.h"

namespace tilescope::machine {

/// One access, as it is remembered. All zeros is none.
struct Record {
    std::uint32_t time;
    std::uint32_t agent : 14;
    std::uint32_t instruction : 18;
    std::uint32_t block : 22;  // its rank in the launch
    std::uint32_t thread : 10;
    std::uint32_t engine : 4;
    std::uint32_t mode : 2;
    std::uint32_t repeated : 1;  // a write of the value that an unordered write had just put there
    std::uint32_t outerIteration : 15;
    std::uint32_t innerIteration : 10;
};

/// For each cell of some memory, its last write and two of the reads and atomics since: the oldest that nothing
/// later is ordered after, and the newest.
class Shadow {
public:
    using Readers = std::array<Record, 2>;

    Shadow(const std::byte* begin, std::int64_t bytes, int cellBytes)
        : m_begin(begin), m_shift(std::countr_zero(static_cast<unsigned>(cellBytes))), m_cells((bytes >> m_shift) + 1) {
        clear();
    }

    void clear() {
        m_writes = LazyArray<Record>(m_cells);
        m_readers = LazyArray<Readers>(m_cells);
    }

    struct Cells {
        const std::byte* begin;
        int shift;  // a cell has 2 to this power bytes
        Record* writes;
        Readers* readers;

        std::size_t at(const std::byte* address) const { return (address - begin) >> shift; }
        std::size_t countIn(int bytes) const { return ((bytes - 1) >> shift) + 1; }
    };
    Cells cells() const { return {m_begin, m_shift, m_writes.data(), m_readers.data()}; }

private:
    const std::byte* m_begin;
    int m_shift;
    std::size_t m_cells;
    LazyArray<Record> m_writes;
    LazyArray<Readers> m_readers;
};

}  // namespace tilescope::machine
