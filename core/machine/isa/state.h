#pragma once

// The state that instructions work on. Everything in this folder is modelled from the PTX ISA on raw bits.
// It never consults the compiler's layouts, or it would share their mistakes.
//
// Each function performs its instruction at once; when that happens is the caller's business. The footprint
// functions say what an instruction touches without performing it, and throw the same faults.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>

namespace tilescope::isa {

constexpr int laneCount = 32;

/// What the hardware would trap on, or leaves undefined.
class Fault : public std::runtime_error {
public:
    Fault(const char* kind, const std::string& message) : std::runtime_error(message), m_kind(kind) {}

    /// A finding's kind: "misaligned", "out-of-bounds", "illegal-instruction", or "unsupported" if not modelled.
    const char* kind() const { return m_kind; }

private:
    const char* m_kind;
};

/// A block's shared memory. A shared address is an index into it, so swizzles act on these indices.
using SharedMemory = std::span<std::byte>;

struct SharedRange {
    std::uint32_t address = 0;
    std::uint32_t bytes = 0;
};

/// Consecutive 32-bit registers of one warp. A register packs narrower elements from its low bits up,
/// and a 64-bit element takes two.
struct Registers {
    std::byte* data = nullptr;
    std::size_t laneStride = 4;  // in bytes
    std::size_t registerStride = 4 * laneCount;

    std::uint32_t get(int lane, int index) const {
        std::uint32_t value = 0;
        std::memcpy(&value, data + lane * laneStride + index * registerStride, sizeof value);
        return value;
    }
    void set(int lane, int index, std::uint32_t value) const {
        std::memcpy(data + lane * laneStride + index * registerStride, &value, sizeof value);
    }
};

/// Throws unless `range` is a multiple of `alignment` from the start of `shared` and lies inside it.
void checkShared(SharedMemory shared, SharedRange range, std::uint32_t alignment, const char* instruction);

/// Where a swizzle mode of 32, 64 or 128 bytes puts an address: bits 7 and up are XORed into those that
/// pick the 16-byte chunk. 0 means no swizzle.
inline std::uint32_t swizzled(std::uint32_t address, int swizzleBytes) {
    const std::uint32_t chunkBits = swizzleBytes == 0 ? 0 : swizzleBytes - 16;
    return address ^ (address >> 3 & chunkBits);
}

}  // namespace tilescope::isa
