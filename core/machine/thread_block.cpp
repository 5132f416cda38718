#include "core/machine/thread_block.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "core/machine/deadlock.h"
#include "core/machine/naming.h"
#include "core/system/integers.h"

namespace tilescope::machine {
namespace {

constexpr std::int64_t pageBytes = 4096;
constexpr std::size_t handlerStackBytes = 256 * 1024;
constexpr std::size_t tensorCellCount = isa::TensorMemory::lanes * isa::TensorMemory::columns;

/// Rounds in which warps only spin, before implicit ordering gives way to let another warp end their wait.
constexpr int spinPatience = 4096;

int warpCount(const Program& program) {
    return program.lanesCommunicate ? program.threads : divideUp(program.threads, warpSize);
}

/// Whether `a` is at an earlier point of the kernel's execution than `b`.
bool isBehind(const Warp& a, const Warp& b) {
    const std::vector<Variable>& loops = a.current->loops;
    const std::vector<Variable>& others = b.current->loops;
    for (std::size_t depth = 0;
         depth < std::min(loops.size(), others.size()) && loops[depth].value.offset == others[depth].value.offset;
         ++depth) {
        if (const Operand& index = loops[depth].value; a.integer(index, 0) != b.integer(index, 0)) {
            return a.integer(index, 0) < b.integer(index, 0);
        }
    }
    return a.current->index < b.current->index;
}

std::size_t stackBytesOf(const Program& program) {
    return handlerStackBytes + roundUp(program.spillBytes, pageBytes);
}

std::size_t bytesPerWarp(const Program& program) {
    constexpr std::size_t stagger = 17 * 64;  // cache lines, so that the warps' frames fall into different sets
    return stackBytesOf(program) + roundUp(program.frameBytes, pageBytes) + stagger;
}

}  // namespace

void Warp::suspend(const Wait& until) {
    if (until.kind == WaitKind::Spin || !until.isOver()) {
        wait = until;
        fiber.yield();
        wait = {};
    }
}

ThreadBlock::ThreadBlock(Launch& launch)
    : m_launch(launch),
      m_bytes(program().memoryBytes),
      m_taints(program().checked || program().debugged ? program().memoryBytes + tensorCellCount : 0),
      m_warpBytes(warpCount(program()) * bytesPerWarp(program())),
      m_rendezvous(2 * program().roles.size()),
      m_blames(program().instructions.size()),
      m_order(warpCount(program())) {
    bindMemories();
    if (launch.makeObservers) {
        m_observers = launch.makeObservers(*this);
    }
}

ThreadBlock::~ThreadBlock() = default;

void ThreadBlock::bindMemories() {
    static const Storage shared{"shared memory", Space::Shared};
    static const Storage tensor{"tensor memory", Space::Tensor};
    const auto onChip = [&](const Storage& storage, std::int64_t bytes) {
        return Memory{.storage = &storage,
                      .data = m_bytes.data() + storage.address,
                      .bytes = bytes,
                      .taints = program().checked ? m_taints.data() + storage.address : nullptr};
    };
    for (const Storage& storage : program().storages) {
        if (storage.space == Space::Global) {
            m_memories.push_back(m_launch.params[m_memories.size()]);
            m_memories.back().storage = &storage;
        } else {
            const bool perThread = storage.space == Space::Registers;
            m_memories.push_back(onChip(storage, perThread ? storage.threadStride * program().threads : storage.bytes));
        }
    }
    m_memories.push_back(onChip(shared, program().sharedEnd));
    Taint* cells = program().checked || program().debugged ? m_taints.data() + program().memoryBytes : nullptr;
    m_memories.push_back(
        {.storage = &tensor, .data = reinterpret_cast<std::byte*>(cells), .bytes = tensorCellCount, .taints = cells});
}

void ThreadBlock::start(std::int64_t rank, const BlockIndex& index, ThreadBlock* peer) {
    m_warps.clear();
    m_rank = rank;
    m_index = index;
    m_peer = peer;
    m_hasTurn = program().blocksCommunicate;
    m_aborted = false;
    m_finished = false;
    m_idleRounds = 0;
    m_clock = 0;
    std::fill_n(m_bytes.data(), program().memoryBytes, poison);
    if (program().checked) {
        std::fill_n(m_taints.data(), program().memoryBytes, neverWritten);
    }
    m_tensorMemory = {};
    m_namedBarriers = {};
    m_clusterBarrier = {};
    m_mbarriers.clear();
    m_flights.clear();
    m_tensorCore = {};

    for (int warp = 0; warp < std::ssize(m_order); ++warp) {
        startWarp(warp);
    }
    for (std::size_t position = 0; position < m_rendezvous.size(); ++position) {
        Rendezvous& rendezvous = m_rendezvous[position];
        rendezvous.phase = rendezvous.performed = 0;
        rendezvous.arrivedAt.assign(m_warps.size(), nullptr);
        rendezvous.arrivals.clear();
        for (const Warp& warp : m_warps) {
            rendezvous.arrivals.push_back(warp.lanesIn(program().roles[position / 2]) != 0 ? 0 : Rendezvous::absent);
        }
    }
    std::iota(m_order.begin(), m_order.end(), 0);
    if (m_launch.seed != 0) {
        std::ranges::shuffle(m_order,
                             std::minstd_rand(m_launch.seed * 0x9e3779b97f4a7c15 + linearIndex(m_launch.grid, index)));
    }
    notify(&Observer::blockStarted);
}

void ThreadBlock::startWarp(int index) {
    const std::size_t stackBytes = stackBytesOf(program());
    std::byte* stackTop = m_warpBytes.data() + index * bytesPerWarp(program()) + stackBytes;
    const bool split = program().lanesCommunicate;
    const int firstThread = split ? index / warpSize * warpSize : index * warpSize;
    Warp& warp =
        m_warps.emplace_back(Warp{*this, index, firstThread, stackTop, split ? 1U << index % warpSize : allLanes});
    warp.lanes = warp.lanesIn({0, program().threads});
    warp.fiber.prepare({stackTop - stackBytes, stackBytes}, [this, &warp] { runWarp(warp); });
}

void ThreadBlock::runWarp(Warp& warp) {
    try {
        program().entry(&warp, warp.frame, m_launch.values.data(), m_index.data(), warp.firstThread, warp.lanes);
        warp.ended = true;
        for (Rendezvous& rendezvous : m_rendezvous) {
            rendezvous.arrivals[warp.index] = Rendezvous::absent;
            advance(rendezvous);
        }
    } catch (const BlockAborted&) {
        m_aborted = true;
    } catch (const isa::Fault& fault) {
        report({fault.kind(), warp.current->origin.span,
                fmt::format("{}: {}", describeLane(warp, warp.firstLane()), fault.what())});
        m_aborted = true;
    } catch (const std::exception&) {
        m_error = std::current_exception();
        m_aborted = true;
    }
}

ThreadBlock::State ThreadBlock::run() {
    State state = State::Failed;
    try {
        state = schedule();
    } catch (const BlockAborted&) {
        state = State::Failed;
    }
    if (m_error) {
        std::rethrow_exception(std::exchange(m_error, nullptr));
    }
    if (state == State::Finished || state == State::Failed) {
        notify(&Observer::blockEnded);
        publishFindings();
    }
    m_finished = state == State::Finished;
    if (m_finished && m_launch.blockDone) {
        m_launch.blockDone();
    }
    return state;
}

ThreadBlock::State ThreadBlock::schedule() {
    for (bool everRan = false; !m_launch.stop.stop_requested();) {
        bool progressed = false;
        bool spun = false;
        for (const int index : m_order) {
            Warp& warp = m_warps[index];
            if (warp.ended || !warp.wait.isOver()) {
                continue;
            }
            warp.fiber.resume();
            if (m_aborted) {
                return State::Failed;
            }
            (warp.wait.kind == WaitKind::Spin ? spun : progressed) = true;
        }
        everRan = everRan || progressed || spun;
        m_idleRounds = progressed ? 0 : m_idleRounds + 1;
        if (spun) {
            landAwaited();
            if (m_idleRounds > spinPatience && !releaseEarliestInBranch()) {
                releaseOrderedWarp();
            }
            if (program().blocksCommunicate || m_peer != nullptr) {
                return State::Yielded;
            }
        } else if (progressed || landAwaited() || releaseEarliestInBranch()) {
            continue;
        } else if (std::ranges::all_of(m_warps, &Warp::ended)) {
            finish();
            return State::Finished;
        } else if (waitsForOtherBlocks()) {
            return everRan ? State::Yielded : State::Stalled;
        } else if (!releaseOrderedWarp()) {
            landEverything();
            abort(describeDeadlock(*this));
        }
    }
    return State::Failed;
}

void ThreadBlock::failAsDeadlocked() {
    report(describeDeadlock(*this));
    notify(&Observer::blockEnded);
    publishFindings();
}

void ThreadBlock::publishFindings() {
    if (!m_findings.empty()) {
        takeTurn();  // so that the same block is always the one to be named
        m_launch.findings.add(std::exchange(m_findings, {}));
    }
}

bool ThreadBlock::waitsForOtherBlocks() const {
    return (m_peer != nullptr && !m_peer->hasFinished()) ||
           std::ranges::any_of(m_warps, [](const Warp& warp) { return warp.wait.kind == WaitKind::Grid; });
}

/// Implicit ordering is a promise of the compiler's, not a barrier of the author's, so it never causes a deadlock.
bool ThreadBlock::releaseOrderedWarp() {
    bool released = false;
    for (Warp& warp : m_warps) {
        if (warp.wait.kind == WaitKind::Order) {
            warp.wait.phase = 0;
            released = true;
        }
    }
    return released;
}

/// Nobody knows how many warps take a branch, so they wait until no other can run, and those furthest behind go first.
bool ThreadBlock::releaseEarliestInBranch() {
    const Warp* earliest = nullptr;
    for (const Warp& warp : m_warps) {
        if (warp.wait.kind == WaitKind::OrderInBranch && (earliest == nullptr || isBehind(warp, *earliest))) {
            earliest = &warp;
        }
    }
    if (earliest == nullptr) {
        return false;
    }
    notify(&Observer::threadsJoined, program().roles[earliest->current->role]);
    for (Warp& warp : m_warps) {
        if (warp.wait.kind == WaitKind::OrderInBranch && !isBehind(*earliest, warp)) {
            warp.wait.phase = 0;
        }
    }
    return true;
}

void ThreadBlock::advance(Rendezvous& rendezvous) {
    const std::uint32_t fewest = std::ranges::min(rendezvous.arrivals);
    if (fewest != Rendezvous::absent && fewest > rendezvous.phase) {
        rendezvous.phase = fewest;
        notify(&Observer::phaseCompleted, rendezvous);
    }
}

void ThreadBlock::fly(const Warp& warp, Flight flight, const Mbarrier& barrier, std::function<void()> work) {
    flight.instruction = warp.current;
    flight.time = tick();
    notify(&Observer::launched, warp, flight, barrier);
    m_flights.push_back({flight, &barrier, std::move(work)});
    if (m_launch.seed % 2 == 1) {
        landOne(barrier);
    }
}

bool ThreadBlock::landOne(const Signal& barrier) {
    const auto found = std::ranges::find(m_flights, &barrier, &PendingFlight::barrier);
    if (found == m_flights.end()) {
        return false;
    }
    const PendingFlight pending = std::move(*found);
    m_flights.erase(found);
    notify(&Observer::landed, pending.flight, barrier);
    pending.work();
    return true;
}

bool ThreadBlock::landAwaited() {
    for (const PendingFlight& pending : m_flights) {
        const auto awaits = [&](const Warp& warp) { return warp.wait.signal == pending.barrier; };
        if (std::ranges::any_of(m_warps, awaits)) {
            return landOne(*pending.barrier);
        }
    }
    return false;
}

void ThreadBlock::landEverything() {
    while (!m_flights.empty()) {
        landOne(*m_flights.front().barrier);
    }
}

void ThreadBlock::finish() {
    for (Warp& warp : m_warps) {
        const Instruction* store = warp.tmaStores.oldest();
        if (store != nullptr && program().checked && isFirstReport(*store, "race")) {
            report({"race",
                    store->origin.span,
                    "the block ends while this TMA store may still be reading its shared memory",
                    {{store->origin.span, "commit it and wait for it (tma_wait) before the kernel ends"}}});
        }
        warp.tmaStores.landBefore(allLanes, tick());
    }
    if (const int columns = m_tensorMemory.allocatedColumns(); columns != 0) {
        report({"illegal-instruction", program().span,
                fmt::format("the block ends with {} columns of tensor memory still allocated", columns)});
    }
}

void ThreadBlock::takeTurn() {
    if (!m_hasTurn) {
        m_launch.turns.waitFor(m_peer == nullptr ? m_rank : std::min(m_rank, m_peer->rank()));
        m_hasTurn = true;
    }
}

bool ThreadBlock::isFirstReport(const Instruction& instruction, std::string_view kind, int detail) {
    return m_reported.emplace(instruction.index, kind, detail).second;
}

void ThreadBlock::report(Diagnostic finding) {
    m_findings.push_back(std::move(finding));
}

void ThreadBlock::abort(Diagnostic finding) {
    report(std::move(finding));
    throw BlockAborted{};
}

}  // namespace tilescope::machine
