#pragma once

// What a running block tells the race detector, the debugger and the event recorder.

#include <functional>
#include <span>

#include "core/machine/memory.h"

namespace tilescope::machine {

/// Who makes an access. All from CpAsync on work asynchronously.
enum class Engine : std::uint8_t {
    Thread,
    WholeWarp,  // the lanes together, as in ldmatrix
    CpAsync,
    TmaLoad,
    TmaStore,
    Wgmma,
    TensorCore,  // tcgen05.mma
    TensorLoad,
    TensorStore,
};

enum class Mode : std::uint8_t { Read, Write, Atomic, AtomicRead };

/// Something that threads arrive at and wait for, in phases.
struct Signal {
    std::uint32_t phase = 0;  // those completed
};

using Addresses = std::span<std::byte* const>;

/// Accesses of the warp's current instruction. Asynchronous ones are told when they are issued.
struct Access {
    const Memory& memory;
    Mode mode;
    Addresses addresses;  // null where nothing is accessed
    int bytes;            // at each
    int thread;           // who makes them all; or `eachLane`
    Engine engine = Engine::Thread;
    const Signal* signal = nullptr;  // the barrier that a TMA load completes on

    const std::byte* values = nullptr;  // about to be written, where they are known
    int valueStride = 0;

    static constexpr int eachLane = -1;
};

/// Asynchronous work that ends by signalling an mbarrier.
struct Flight {
    const Instruction* instruction = nullptr;
    Engine engine = Engine::TmaLoad;
    int firstThread = 0;
    LaneMask lanes = 0;
    std::uint32_t time = 0;  // after the accesses that it completes
};

class Observer {
public:
    Observer() = default;
    Observer(const Observer&) = delete;
    Observer& operator=(const Observer&) = delete;
    virtual ~Observer() = default;

    virtual void blockStarted() {}
    virtual void blockEnded() {}
    virtual void stepped(const Warp& /*warp*/) {}

    virtual void accessed(const Warp& /*warp*/, const Access& /*access*/) {}

    /// Threads of the warp, which are its active lanes.
    virtual void arrived(const Warp& /*warp*/, const Signal& /*signal*/) {}
    virtual void phaseCompleted(const Signal& /*signal*/) {}
    virtual void passed(const Warp& /*warp*/, const Signal& /*signal*/) {}

    /// What these threads have done is ordered before all that they do next.
    virtual void lanesJoined(int /*firstThread*/, LaneMask /*lanes*/) {}
    virtual void threadsJoined(ThreadRange /*threads*/) {}

    virtual void launched(const Warp& /*warp*/, const Flight& /*flight*/, const Signal& /*signal*/) {}
    virtual void landed(const Flight& /*flight*/, const Signal& /*signal*/) {}

    /// The active lanes have waited for what they gave to `engine` before their entry of `times`.
    virtual void retired(const Warp& /*warp*/, Engine /*engine*/, std::span<const std::uint32_t> /*times*/) {}

    /// A lane is about to perform an atomic, which may order other accesses.
    virtual void atomicPerformed(const Warp& /*warp*/, int /*lane*/, const Memory& /*memory*/,
                                 const std::byte* /*address*/) {}

    virtual void shuffled(const Warp& /*warp*/, int /*lane*/, int /*source*/) {}

    /// In debugged code, follows the accesses of a hardware instruction with a way to perform it at once.
    virtual void offered(const Warp& /*warp*/, const std::function<void()>& /*perform*/) {}

    /// The warp has finished a Call instruction.
    virtual void performed(const Warp& /*warp*/) {}
};

}  // namespace tilescope::machine
