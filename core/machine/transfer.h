#pragma once

// Moving values, with their taints, between memory and instructions.

#include "core/machine/addressing.h"

namespace tilescope::machine {

/// Calls `function` with a zero of the unsigned type that has `bytes`.
template <typename Function>
void withWord(int bytes, const Function& function) {
    switch (bytes) {
        case 1: return function(std::uint8_t{});
        case 2: return function(std::uint16_t{});
        case 4: return function(std::uint32_t{});
        default: return function(std::uint64_t{});
    }
}

inline Actor lanesOf(Warp& warp) {
    return {warp.block, *warp.current, warp.firstThread, true};
}

inline Actor leaderOf(Warp& warp) {
    return {warp.block, *warp.current, warp.leader()};
}

/// Call before each access: takes the block's turn where that is needed, and tells the observers.
inline void announce(Warp& warp, const Access& access) {
    if (access.memory.contended) {
        warp.block.takeTurn();
    }
    if (access.memory.observed) {
        warp.block.notify(&Observer::accessed, warp, access);
    }
}

/// Reads `bytes` at each address that is not null into its position in `values`, and likewise `taints` if given.
void gather(const Actor& actor, const Memory& memory, Addresses addresses, int bytes, std::byte* values, Taint* taints);

/// The reverse. With a `valueStride` of 0, one value goes everywhere. No `taints` means that all are defined.
void scatter(const Actor& actor, const Memory& memory, Addresses addresses, int bytes, const std::byte* values,
             int valueStride, const Taint* taints);

/// Copies bytes, each with its own taint.
void moveBytes(const Actor& actor, const Memory& from, const std::byte* source, const Memory& to,
               std::byte* destination, int bytes);

/// The taint of the undefined values that the actor's instruction reads or makes. See Findings::blame.
template <typename Describe>
Taint blameFor(const Actor& actor, const Describe& describe) {
    Taint& blame = actor.block.blameOf(actor.instruction);
    if (blame == 0) {
        blame = actor.block.launch().findings.blame(actor.instruction, describe);
    }
    return blame;
}

/// The taint of a value that is read from these bytes.
Taint readTaint(const Actor& actor, const Memory& memory, const std::byte* address, std::int64_t bytes);

/// Reports a taint that reaches an output; otherwise records it.
void writeTaint(const Actor& actor, const Memory& memory, std::byte* address, int bytes, Taint taint);

/// Of all 32 lanes. Null stands for a value that is certainly defined.
inline bool areDefined(const Taint* taints) {
    const auto word = [&](int position) { return readAs<std::uint64_t>(taints + 8 * position); };
    return taints == nullptr || (word(0) | word(1) | word(2) | word(3)) == 0;
}

/// Reports that an undefined value reaches `use`, such as "a branch".
void reportUndefined(const Actor& actor, Taint taint, std::string_view use);

inline void requireDefined(Warp& warp, const Operand& operand, LaneMask lanes, std::string_view use) {
    if (const Taint* taints = warp.taintsOf(operand); !areDefined(taints)) {
        forEachLane(lanes, [&](int lane) {
            if (taints[lane] != 0) {
                reportUndefined({warp.block, *warp.current, warp.firstThread + lane}, taints[lane], use);
            }
        });
    }
}

/// An integer operand that steers the instruction, in one lane or else the first active one.
std::int64_t control(Warp& warp, std::size_t position, std::optional<int> lane = std::nullopt);

}  // namespace tilescope::machine
