#pragma once

// One block of the simulated GPU: its memory, its barriers, and its warps, which are fibers.

#include "core/machine/async_queue.h"
#include "core/machine/fiber.h"
#include "core/machine/isa/tcgen05.h"
#include "core/machine/launch.h"

namespace tilescope::machine {

/// A meeting of all the threads of a role. Its phase is the fewest arrivals that a warp has made.
struct Rendezvous : Signal {
    static constexpr std::uint32_t absent = ~0U;  // the arrivals of a warp that is outside the role or has ended

    std::vector<std::uint32_t> arrivals;  // for each warp
    std::vector<const Instruction*> arrivedAt;
    std::uint32_t performed = 0;  // the last phase whose tile operation has run
};

struct NamedBarrier : Signal {
    std::int64_t arrived = 0;  // threads
    std::int64_t expected = 0;
};

struct ClusterBarrier : Signal {
    int arrived = 0;  // blocks
};

struct Mbarrier : Signal {
    std::string name;
    const View* view = nullptr;
    std::int64_t expectedArrivals = 0;
    std::int64_t arrivals = 0;  // these three are of the current phase
    std::int64_t expectedBytes = 0;
    std::int64_t bytes = 0;
};

enum class WaitKind : std::uint8_t {
    None,
    Spin,
    Order,
    OrderInBranch,
    Collective,
    NamedBarrier,
    Mbarrier,
    Cluster,
    Grid,
    TensorMemory
};

struct Wait {
    WaitKind kind = WaitKind::None;
    const Signal* signal = nullptr;
    std::uint32_t phase = 0;  // that the signal must reach

    bool isOver() const { return signal == nullptr || signal->phase >= phase; }
};

/// Lanes that run together: a warp, or one lane of it where lanes wait for each other.
struct Warp {
    ThreadBlock& block;
    int index = 0;
    int firstThread = 0;  // of lane 0
    std::byte* frame = nullptr;

    LaneMask lanes = 0;   // those that have not returned
    LaneMask active = 0;  // in the current instruction
    const Instruction* current = nullptr;
    Wait wait;
    bool ended = false;

    AsyncQueue cpAsyncs;
    AsyncQueue tmaStores;
    AsyncQueue wgmmas;
    AsyncQueue tensorLoads;
    AsyncQueue tensorStores;

    Fiber fiber;

    int firstLane() const { return std::countr_zero(active); }
    int leader() const { return firstThread + firstLane(); }
    LaneMask lanesIn(ThreadRange threads) const { return lanes & machine::lanesIn(threads, firstThread); }
    const Place& place(std::size_t position) const { return current->places[position]; }
    const Operand& value(std::size_t position) const { return current->values[position]; }

    const std::byte* at(const Operand& operand, int lane) const {
        return operand.spread == Spread::Constant ? reinterpret_cast<const std::byte*>(&operand.bits)
                                                  : frame + operand.offset + lane * operand.laneStride;
    }
    std::int64_t integer(const Operand& operand, int lane) const {
        return operand.spread == Spread::Constant ? operand.bits : readInteger(operand.type, at(operand, lane));
    }
    Taint* taintsOf(const Operand& operand) const {
        return operand.taintOffset < 0 ? nullptr : reinterpret_cast<Taint*>(frame + operand.taintOffset);
    }

    /// Runs other warps until the wait is over.
    void suspend(const Wait& until);
};

/// Whom a finding is about. Asynchronous work keeps one from when it was issued.
struct Actor {
    ThreadBlock& block;
    const Instruction& instruction;
    int thread = 0;
    bool eachLane = false;  // `thread` is lane 0's, and the position in a list of addresses is the lane

    int threadAt(std::size_t position) const { return eachLane ? thread + static_cast<int>(position) : thread; }
};

/// Ends the block. Whoever throws it has reported why.
struct BlockAborted {};

class ThreadBlock {
public:
    enum class State : std::uint8_t {
        Finished,
        Failed,
        Yielded,  // it ran, and may be waiting for another block
        Stalled,  // it waits for another block, and could not run at all
    };

    explicit ThreadBlock(Launch& launch);
    ThreadBlock(const ThreadBlock&) = delete;
    ThreadBlock& operator=(const ThreadBlock&) = delete;
    ~ThreadBlock();

    void start(std::int64_t rank, const BlockIndex& index, ThreadBlock* peer);
    State run();
    void failAsDeadlocked();

    /// Hands what the block has reported to the launch.
    void publishFindings();

    /// The other block of its cluster. Null where there is none, and where the block runs without it; the block then
    /// takes the other to do all that it does itself, at the same time.
    ThreadBlock* peer() const { return m_peer; }
    bool hasFinished() const { return m_finished; }

    Launch& launch() const { return m_launch; }
    const Program& program() const { return m_launch.program; }
    const BlockIndex& index() const { return m_index; }
    std::int64_t rank() const { return m_rank; }
    std::deque<Warp>& warps() { return m_warps; }
    const std::deque<Warp>& warps() const { return m_warps; }
    Warp& warpOf(int thread) { return m_warps[program().lanesCommunicate ? thread : thread / warpSize]; }

    /// Logical time. An access carries the present time, and whatever publishes it carries a later one.
    std::uint32_t now() const { return m_now; }
    std::uint32_t tick() { return ++m_now; }

    /// What a kernel reads as the time. It only ever grows.
    std::int64_t readClock() { return m_clock += 100; }

    // Memory.

    std::vector<Memory>& memories() { return m_memories; }
    const Memory& memoryOf(const View& view) const { return m_memories[view.storage]; }
    const Memory& sharedMemory() const { return m_memories[program().storages.size()]; }
    isa::SharedMemory sharedBytes() const {
        return {sharedMemory().data, static_cast<std::size_t>(sharedMemory().bytes)};
    }
    isa::TensorMemory& tensorMemory() { return m_tensorMemory; }
    Signal& tensorMemoryFreed() { return m_tensorMemoryFreed; }

    /// In a checked or debugged run, one byte for each cell of tensor memory, which is its taint and stands for its
    /// address.
    const Memory& tensorCells() const { return m_memories.back(); }

    /// Waits until the blocks that started earlier have finished.
    void takeTurn();

    // Synchronisation.

    Rendezvous& orderingOf(int role) { return m_rendezvous[2 * role]; }
    Rendezvous& collectiveOf(int role) { return m_rendezvous[2 * role + 1]; }
    void advance(Rendezvous& rendezvous);
    std::array<NamedBarrier, 16>& namedBarriers() { return m_namedBarriers; }
    const std::array<NamedBarrier, 16>& namedBarriers() const { return m_namedBarriers; }
    ClusterBarrier& clusterBarrier() { return m_clusterBarrier; }
    std::map<const std::byte*, Mbarrier>& mbarriers() { return m_mbarriers; }
    const std::map<const std::byte*, Mbarrier>& mbarriers() const { return m_mbarriers; }

    /// `work` runs when a warp waits for `barrier` and no warp can do anything else; or with an odd seed at once,
    /// so that a stage that is refilled too early gives wrong values.
    void fly(const Warp& warp, Flight flight, const Mbarrier& barrier, std::function<void()> work);
    bool landOne(const Signal& barrier);

    /// The queue of tcgen05.mma, which runs in order.
    AsyncQueue& tensorCore() { return m_tensorCore; }

    // Observers and findings.

    template <typename Method, typename... Args>
    void notify(Method method, const Args&... args) {
        for (const std::unique_ptr<Observer>& observer : m_observers) {
            (*observer.*method)(args...);
        }
    }

    const Observers& observers() const { return m_observers; }

    /// True only once in a launch's worker for each instruction and kind, so that later reports cost little.
    bool isFirstReport(const Instruction& instruction, std::string_view kind, int detail = 0);
    void report(Diagnostic finding);
    [[noreturn]] void abort(Diagnostic finding);
    Taint& blameOf(const Instruction& reader) { return m_blames[reader.index]; }

private:
    struct PendingFlight {
        Flight flight;
        const Mbarrier* barrier;
        std::function<void()> work;
    };

    void bindMemories();
    void startWarp(int index);
    void runWarp(Warp& warp);
    State schedule();
    bool waitsForOtherBlocks() const;
    bool landAwaited();
    bool releaseOrderedWarp();
    bool releaseEarliestInBranch();
    void landEverything();
    void finish();

    Launch& m_launch;
    BlockIndex m_index{};
    std::int64_t m_rank = 0;
    ThreadBlock* m_peer = nullptr;
    std::uint32_t m_now = 1;
    std::int64_t m_clock = 0;
    bool m_hasTurn = false;
    bool m_aborted = false;
    bool m_finished = false;
    int m_idleRounds = 0;
    std::exception_ptr m_error;

    LazyArray<std::byte> m_bytes;
    LazyArray<Taint> m_taints;
    LazyArray<std::byte> m_warpBytes;  // stacks and frames
    std::vector<Memory> m_memories;    // each storage, then all of shared memory, then tensor memory
    isa::TensorMemory m_tensorMemory;
    Signal m_tensorMemoryFreed;

    std::vector<Rendezvous> m_rendezvous;
    std::array<NamedBarrier, 16> m_namedBarriers;
    ClusterBarrier m_clusterBarrier;
    std::map<const std::byte*, Mbarrier> m_mbarriers;
    std::deque<PendingFlight> m_flights;
    AsyncQueue m_tensorCore;

    Observers m_observers;
    std::vector<Diagnostic> m_findings;
    std::set<std::tuple<int, std::string_view, int>> m_reported;
    std::vector<Taint> m_blames;

    std::vector<int> m_order;
    std::deque<Warp> m_warps;  // last, so that fibers unwind while their stacks and the rest still exist
};

}  // namespace tilescope::machine
