#pragma once

// The handlers of instructions. Each finds its instruction, its active lanes and its operands in the warp.

#include "core/machine/naming.h"
#include "core/machine/transfer.h"

namespace tilescope::machine {

// elements.cpp: one element for each lane.
void load(Warp& warp);
void store(Warp& warp);
void storeAsync(Warp& warp);
void sharedAddress(Warp& warp);
void declare(Warp& warp);
void atomic(Warp& warp);

// lanes.cpp: values and control.
void convertLanes(Warp& warp);
void mathLanes(Warp& warp);
void divideLanes(Warp& warp);
void intrinsic(Warp& warp);
void branch(Warp& warp);
void iterate(Warp& warp);
void exitLanes(Warp& warp);
void print(Warp& warp);
void assertLanes(Warp& warp);

// barriers.cpp
void order(Warp& warp);
void orderInBranch(Warp& warp);
void syncThreads(Warp& warp);
void namedBarrier(Warp& warp);
void syncWarp(Warp& warp);
void syncCluster(Warp& warp);
void syncGrid(Warp& warp);
void initBarriers(Warp& warp);
void mbarrierInit(Warp& warp);
void mbarrierUpdate(Warp& warp);
void mbarrierWait(Warp& warp);

/// Waits for all threads of the role. True in the one warp that is to perform the tile operation.
bool meet(Warp& warp);

/// Ends the block unless all 32 lanes are active.
void requireWholeWarp(Warp& warp);

Mbarrier& mbarrierAt(Warp& warp, const Place& place, int lane);

/// The mbarrier at the same place in the other block of the cluster.
Mbarrier& peersMbarrierAt(Warp& warp, const Place& place, int lane);

/// Counts arrivals and bytes, and completes the phase if that was all.
void signal(const Actor& actor, Mbarrier& barrier, std::int64_t arrivals, std::int64_t bytes);

// tiles.cpp
void copyTile(Warp& warp);
void fillTile(Warp& warp);
void gemmTile(Warp& warp);
void reduceTile(Warp& warp);
void scanTile(Warp& warp);

// copies.cpp
void move(Warp& warp);
void cpAsync(Warp& warp);
void cpAsyncArrive(Warp& warp);
void commitGroup(Warp& warp);
void waitGroup(Warp& warp);
void tmaLoad(Warp& warp);
void tmaStore(Warp& warp);

// matrices.cpp
void moveMatrices(Warp& warp);
void mma(Warp& warp);
void wgmma(Warp& warp);

// tensor_memory.cpp
void tmemAlloc(Warp& warp);
void tmemDealloc(Warp& warp);
void tmemRelinquish(Warp& warp);
void tcMma(Warp& warp);
void tcCommit(Warp& warp);
void tcLoad(Warp& warp);
void tcStore(Warp& warp);

/// Asynchronous work runs while another instruction is current, or none, so it must name its own.
template <typename Work>
void blameFaultsOn(const Actor& actor, const Work& work) {
    try {
        work();
    } catch (const isa::Fault& fault) {
        actor.block.abort({fault.kind(), actor.instruction.origin.span,
                           fmt::format("{}: {}", describeThread(actor.block, actor.thread), fault.what())});
    }
}

/// Call after announcing a hardware instruction's accesses.
template <typename Perform>
void offer(Warp& warp, const Perform& perform) {
    if (warp.block.program().debugged) {
        warp.block.notify(&Observer::offered, warp, std::function<void()>(perform));
    }
}

/// The same registers of each lane of a warp.
struct RegisterRun {
    const Memory* memory = nullptr;
    std::byte* data = nullptr;  // lane 0's
    int bytes = 0;

    RegisterRun(Warp& warp, const Place& place);
    std::byte* at(int lane) const { return data + lane * memory->storage->threadStride; }
    isa::Registers values() const;
    isa::Registers taints() const;
    void announce(Warp& warp, Mode mode, Engine engine = Engine::Thread) const;
};

void announceShared(Warp& warp, std::span<const isa::SharedRange> ranges, Mode mode, Engine engine, int thread,
                    const Signal* signal = nullptr);

/// Finds out which results of a matrix instruction depend on undefined operands, by running it a second time
/// with those changed.
class UndefinedOperands {
public:
    explicit UndefinedOperands(const Actor& actor) : m_actor(actor) {}

    void add(const Memory& memory, std::byte* address, std::int64_t bytes);
    void add(const RegisterRun& registers);
    void add(std::span<const isa::SharedRange> ranges);

    Taint taint() const { return m_taint; }
    void runPerturbed(const std::function<void()>& instruction) const;

private:
    const Actor& m_actor;
    Taint m_taint = 0;
    std::set<std::byte*> m_bytes;
};

}  // namespace tilescope::machine
