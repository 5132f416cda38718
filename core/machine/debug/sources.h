#pragma once

// Which of the elements that an instruction reads go into one of its results.

#include "core/machine/thread_block.h"

namespace tilescope::machine {

/// An Access, kept.
struct KeptAccess {
    const Instruction* instruction = nullptr;
    const Memory* memory = nullptr;
    std::vector<std::byte*> addresses;
    int bytes = 0;

    // Of a Load, which may be used after its memory has changed.
    std::vector<std::uint64_t> values;
    std::vector<std::uint32_t> writes;
};

struct Source {
    const KeptAccess* read = nullptr;
    std::size_t position = 0;  // in its addresses
    int offset = 0;
    int bytes = 0;

    std::byte* address() const { return read->addresses[position] + offset; }
};

/// Of the element at `position` of a tile operation's result. `reads` are the operation's own, in order.
std::vector<Source> tileSources(const Warp& warp, std::span<const KeptAccess* const> reads, std::size_t position);

/// Of some bytes that a hardware instruction writes. Rather than know each instruction's lanes and swizzles a
/// second time, this runs it on made-up operands and sees which of them matter. Memory is left as it was.
std::vector<Source> probeSources(ThreadBlock& block, std::span<const KeptAccess* const> reads,
                                 std::span<const KeptAccess> writes, const Memory& memory, std::byte* result, int bytes,
                                 const std::function<void()>& perform);

/// Where the value of an accessed byte is. That is the address itself, except in tensor memory.
std::span<std::byte> valueBytes(ThreadBlock& block, const Memory& memory, std::byte* address, int bytes);

}  // namespace tilescope::machine
