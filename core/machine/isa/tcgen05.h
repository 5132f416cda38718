#pragma once

// Blackwell's tensor memory and tcgen05.mma, for cta_group::1. An address is lane << 16 | column.

#include <optional>
#include <string_view>
#include <vector>

#include "core/machine/isa/state.h"
#include "core/machine/isa/warp_matrix.h"

namespace tilescope::isa {

enum class TcKind : std::uint8_t { F16, Tf32, F8F6F4, I8 };

/// From its name in PTX: "f16", "tf32", "f8f6f4" or "i8".
TcKind tcKindNamed(std::string_view name);

struct TcMma {
    TcKind kind = TcKind::F16;
    std::uint32_t accumulator = 0;  // an address in tensor memory
    std::uint64_t a = 0;            // shared-memory descriptors
    std::uint64_t b = 0;
    std::uint32_t descriptor = 0;  // the instruction descriptor
    bool accumulate = true;
};

/// The shape and types that the instruction descriptor states.
MmaForm formOf(const TcMma& instruction);

/// Cells of 32 bits.
struct TensorBox {
    int firstLane = 0;
    int lanes = 0;
    int firstColumn = 0;
    int columns = 0;
};

/// One block's tensor memory. It takes no host memory until something is allocated.
class TensorMemory {
public:
    static constexpr int lanes = 128;
    static constexpr int columns = 512;

    /// The address of `count` columns, filled with a NaN pattern. Nothing if they are not free: the hardware waits.
    std::optional<std::uint32_t> allocate(int count);
    void deallocate(std::uint32_t address, int count);
    void relinquish() { m_mayAllocate = false; }

    /// A block must leave none behind.
    int allocatedColumns() const;

    // Shape 32x32b, with one register for each of `count` columns. `warp` is the warp's index in the block:
    // it reaches only the lanes from 32 * (warp % 4).
    void load(int warp, std::uint32_t address, int count, Registers destination) const;
    void store(int warp, std::uint32_t address, int count, Registers source);
    TensorBox footprint(int warp, std::uint32_t address, int count) const;

    void mma(const TcMma& instruction, SharedMemory shared);
    std::vector<TensorBox> footprint(const TcMma& instruction) const;

    /// Row-major [lanes][columns], or empty.
    std::span<const std::uint32_t> cells() const { return m_cells; }

private:
    struct Allocation {
        int firstColumn;
        int count;
    };
    void checkAllocated(const TensorBox& box, const char* instruction) const;

    std::vector<std::uint32_t> m_cells;
    std::vector<Allocation> m_allocations;
    bool m_mayAllocate = true;
};

/// The shared memory that both operands take, in address order, with adjacent ranges joined.
std::vector<SharedRange> sharedFootprint(const TcMma& instruction, SharedMemory shared);

}  // namespace tilescope::isa
