#pragma once

// An access, as the checkers remember it.

#include <cstring>

#include "core/machine/observer.h"

namespace tilescope::machine {

class ThreadBlock;

/// All zeros is none.
struct Record {
    std::uint32_t time;
    std::uint32_t agent : 14;  // see HappensBefore
    std::uint32_t instruction : 18;
    std::uint32_t block : 22;  // see blockIdOf
    std::uint32_t thread : 10;
    Engine engine : 4;
    Mode mode : 3;
    bool isMerged : 1;  // it stands for lanes in different iterations

    // Of the innermost and the outermost loop around it. The largest value stands for all above it.
    std::uint32_t innerIteration : 10;
    std::uint32_t outerIteration : 14;

    /// Far quicker than field by field.
    bool operator==(const Record& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
};
static_assert(sizeof(Record) == 16, "it has no padding");

/// The block's rank in its launch, as far as a Record holds it.
std::uint32_t blockIdOf(const ThreadBlock& block);

/// Of the warp's current instruction, with no thread or agent yet.
Record recordOf(const Warp& warp, Engine engine, Mode mode);

/// "the wgmma of warp 2 in block (1, 0, 0) at k = 3". `block` is any of the same launch.
std::string describeAuthor(const ThreadBlock& block, const Record& record);

inline bool isAsynchronous(Engine engine) {
    return engine >= Engine::CpAsync;
}

/// Whether its accesses belong to a warp rather than a thread.
inline bool isPerWarp(Engine engine) {
    return engine == Engine::WholeWarp || engine >= Engine::Wgmma;
}

/// Of an asynchronous engine.
std::string_view nameOf(Engine engine);

}  // namespace tilescope::machine
