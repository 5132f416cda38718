#include <algorithm>

#include "core/ir/module.h"
#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

// The counters of an mbarrier have 20 bits.
constexpr std::int64_t maxMbarrierCount = (1 << 20) - 1;

ThreadRange roleOf(const Warp& warp) {
    return warp.block.program().roles[warp.current->role];
}

void requireLanes(Warp& warp, LaneMask expected, std::string_view who) {
    if (const LaneMask missing = expected & ~warp.active; missing != 0) {
        warp.block.abort(
            {"divergent-barrier", warp.current->origin.span,
             fmt::format("{} reaches this statement and thread {} does not, but all threads of {} must",
                         describeLane(warp, warp.firstLane()), warp.firstThread + std::countr_zero(missing), who)});
    }
}

/// Returns the phase that the arrival counts towards.
std::uint32_t arriveAndWait(Warp& warp, Rendezvous& rendezvous, WaitKind kind) {
    const std::uint32_t phase = ++rendezvous.arrivals[warp.index];
    rendezvous.arrivedAt[warp.index] = warp.current;
    warp.block.notify(&Observer::arrived, warp, rendezvous);
    warp.block.advance(rendezvous);
    warp.suspend({kind, &rendezvous, phase});
    warp.block.notify(&Observer::passed, warp, rendezvous);
    return phase;
}

/// The hardware lets threads meet at different barriers, and stops waiting for those that end. Both are mistakes.
void checkEveryoneCame(Warp& warp, const Rendezvous& rendezvous) {
    ThreadBlock& block = warp.block;
    const bool isBarrier = warp.current->op == Op::SyncThreads;
    for (const Warp& other : block.warps()) {
        const LaneMask lanes = other.lanesIn(roleOf(warp));
        const Instruction* place = other.ended ? nullptr : rendezvous.arrivedAt[other.index];
        if (lanes == 0 || place == warp.current || (isBarrier && !block.program().checked)) {
            continue;
        }
        const int thread = other.firstThread + std::countr_zero(lanes);
        Diagnostic finding{
            "divergent-barrier", warp.current->origin.span,
            fmt::format("{} reaches this statement, but thread {} {}", describeLane(warp, warp.firstLane()), thread,
                        place == nullptr ? "ends without reaching it" : "is at another")};
        if (place != nullptr) {
            finding.notes.push_back({place->origin.span, fmt::format("thread {} waits here", thread)});
        }
        if (!isBarrier) {
            block.abort(std::move(finding));
        }
        if (block.isFirstReport(*warp.current, "divergent-barrier")) {
            block.report(std::move(finding));
        }
        return;
    }
}

void initialise(Warp& warp, const View& view, std::byte* address, std::int64_t arrivals) {
    ThreadBlock& block = warp.block;
    if (arrivals < 1 || arrivals > maxMbarrierCount) {
        throw isa::Fault("illegal-instruction", fmt::format("an mbarrier cannot expect {} arrivals", arrivals));
    }
    Mbarrier& barrier = block.mbarriers()[address];
    barrier = {};
    barrier.name = describeElement(block, block.memoryOf(view), address, {warp.current});
    barrier.view = &view;
    barrier.expectedArrivals = arrivals;
}

/// Runs `action` once for each set of lanes whose first place, and first value if there is one, are the same.
template <typename Action>
void forEachBarrier(Warp& warp, const Action& action) {
    const LaneMask active = warp.active;
    const auto varies = [](const Dimension& dimension) { return dimension.index.spread == Spread::Varying; };
    const auto agree = [&](const Operand& operand, int lane, int other) {
        return warp.integer(operand, lane) == warp.integer(operand, other);
    };
    const std::vector<Operand>& values = warp.current->values;
    const bool uniform = std::ranges::none_of(warp.place(0).dimensions, varies) &&
                         (values.empty() || values[0].spread != Spread::Varying);
    for (LaneMask rest = active; rest != 0; rest &= ~warp.active) {
        const int first = std::countr_zero(rest);
        warp.active = rest;
        forEachLane(uniform ? 0 : rest, [&](int lane) {
            const auto same = [&](const Dimension& dimension) { return agree(dimension.index, lane, first); };
            if (!std::ranges::all_of(warp.place(0).dimensions, same) ||
                (!values.empty() && !agree(values[0], lane, first))) {
                warp.active &= ~(1U << lane);
            }
        });
        action(mbarrierAt(warp, warp.place(0), first));
    }
    warp.active = active;
}

/// A block that runs without its peer gets, on `own`, the arrival that the peer would make.
void arriveInPeer(Warp& warp, Mbarrier& own) {
    const bool alone = warp.block.peer() == nullptr;
    ThreadBlock& receiver = alone ? warp.block : *warp.block.peer();
    Mbarrier& barrier = alone ? own : peersMbarrierAt(warp, warp.place(0), warp.firstLane());
    receiver.notify(&Observer::arrived, warp, barrier);
    signal({receiver, *warp.current, warp.leader()}, barrier, std::popcount(warp.active), 0);
}

}  // namespace

void requireWholeWarp(Warp& warp) {
    requireLanes(warp, allLanes, "its warp");
}

void order(Warp& warp) {
    arriveAndWait(warp, warp.block.orderingOf(warp.current->role), WaitKind::Order);
}

void orderInBranch(Warp& warp) {
    static constexpr Signal never;
    warp.suspend({WaitKind::OrderInBranch, &never, 1});
}

bool meet(Warp& warp) {
    requireLanes(warp, warp.lanesIn(roleOf(warp)), warp.current->role == 0 ? "the block" : "the role");
    Rendezvous& rendezvous = warp.block.collectiveOf(warp.current->role);
    const std::uint32_t phase = arriveAndWait(warp, rendezvous, WaitKind::Collective);
    if (rendezvous.performed >= phase) {
        return false;
    }
    rendezvous.performed = phase;
    checkEveryoneCame(warp, rendezvous);
    return true;
}

void syncThreads(Warp& warp) {
    meet(warp);
}

void namedBarrier(Warp& warp) {
    ThreadBlock& block = warp.block;
    requireLanes(warp, warp.lanes, "its warp");
    const std::int64_t id = control(warp, 0);
    const std::int64_t threads = control(warp, 1);
    if (id < 0 || id >= std::ssize(block.namedBarriers()) || threads <= 0 || threads % warpSize != 0) {
        throw isa::Fault(
            "illegal-instruction",
            fmt::format("barrier {} with {} threads: ids run from 0 to 15, and threads come in whole warps", id,
                        threads));
    }
    NamedBarrier& barrier = block.namedBarriers()[id];
    if (barrier.arrived != 0 && barrier.expected != threads) {
        block.abort({"divergent-barrier", warp.current->origin.span,
                     fmt::format("{} expects {} threads at barrier {}, where others expect {}",
                                 describeLane(warp, warp.firstLane()), threads, id, barrier.expected)});
    }
    const std::uint32_t phase = barrier.phase + 1;
    barrier.expected = threads;
    barrier.arrived += block.program().lanesCommunicate ? 1 : warpSize;
    block.notify(&Observer::arrived, warp, barrier);
    if (barrier.arrived >= threads) {
        barrier.arrived = 0;
        ++barrier.phase;
        block.notify(&Observer::phaseCompleted, barrier);
    }
    if (warp.current->op == Op::BarrierSync) {
        warp.suspend({WaitKind::NamedBarrier, &barrier, phase});
        block.notify(&Observer::passed, warp, barrier);
    }
}

void syncWarp(Warp& warp) {
    for (LaneMask rest = warp.active; rest != 0;) {
        const int lane = std::countr_zero(rest);
        const auto members = static_cast<LaneMask>(control(warp, 0, lane) | 1U << lane) & warp.active;
        warp.block.notify(&Observer::lanesJoined, warp.firstThread, members);
        rest &= ~members;
    }
}

void syncCluster(Warp& warp) {
    ThreadBlock& block = warp.block;
    const std::uint32_t phase = block.clusterBarrier().phase + 1;
    if (meet(warp)) {
        for (ThreadBlock* member : {&block, block.peer() != nullptr ? block.peer() : &block}) {
            ClusterBarrier& barrier = member->clusterBarrier();
            member->notify(&Observer::arrived, warp, barrier);
            if (++barrier.arrived == blocksPerCluster) {
                barrier.arrived = 0;
                ++barrier.phase;
                member->notify(&Observer::phaseCompleted, barrier);
            }
        }
    }
    warp.suspend({WaitKind::Cluster, &block.clusterBarrier(), phase});
    block.notify(&Observer::passed, warp, block.clusterBarrier());
}

void syncGrid(Warp& warp) {
    Launch& launch = warp.block.launch();
    const std::uint32_t phase = launch.gridBarrier.phase + 1;
    if (meet(warp) && ++launch.gridArrivals == launch.blockCount()) {
        launch.gridArrivals = 0;
        ++launch.gridBarrier.phase;
        if (launch.gridSynced) {
            launch.gridSynced();
        }
    }
    warp.suspend({WaitKind::Grid, &launch.gridBarrier, phase});
}

void initBarriers(Warp& warp) {
    if (!meet(warp)) {
        return;
    }
    const Shape arrivals = warp.current->attrs.list("arrivals");
    const Tile tile = addressTile(warp, warp.place(0), warp.firstLane(), false);
    for (std::size_t position = 0; position < tile.addresses.size(); ++position) {
        if (tile.addresses[position] == nullptr) {
            throw BlockAborted{};
        }
        initialise(warp, *tile.view, tile.addresses[position], arrivals[position % arrivals.size()]);
    }
}

void mbarrierInit(Warp& warp) {
    const View& view = *warp.place(0).view;
    LaneAddresses addresses{};
    forEachLane(warp.active, [&](int lane) {
        addresses[lane] = addressOf(warp, warp.place(0), lane, view.elementBytes);
        initialise(warp, view, addresses[lane], control(warp, 0, lane));
    });
    announce(warp, {warp.block.memoryOf(view), Mode::Write, addresses, view.elementBytes, Access::eachLane});
}

Mbarrier& mbarrierAt(Warp& warp, const Place& place, int lane) {
    ThreadBlock& block = warp.block;
    const Memory& memory = block.memoryOf(*place.view);
    std::byte* const address = addressOf(warp, place, lane, place.view->elementBytes);
    const auto found = block.mbarriers().find(address);
    if (found == block.mbarriers().end()) {
        block.abort({"uninitialized", warp.current->origin.span,
                     fmt::format("{} uses the mbarrier {}, which has not been initialised", describeLane(warp, lane),
                                 describeElement(block, memory, address, {warp.current}))});
    }
    announce(warp, {memory, Mode::AtomicRead, {&address, 1}, place.view->elementBytes, warp.firstThread + lane});
    return found->second;
}

Mbarrier& peersMbarrierAt(Warp& warp, const Place& place, int lane) {
    ThreadBlock& block = warp.block;
    ThreadBlock& peer = *block.peer();
    const Memory& own = block.memoryOf(*place.view);
    const Memory& memory = peer.memoryOf(*place.view);
    const int bytes = place.view->elementBytes;
    std::byte* const address = memory.data + (addressOf(warp, place, lane, bytes) - own.data);
    const auto found = peer.mbarriers().find(address);
    if (found == peer.mbarriers().end() || peer.hasFinished()) {
        const bool late = peer.hasFinished();
        block.abort(
            {late ? "race" : "uninitialized",
             warp.current->origin.span,
             fmt::format("{} signals {} in the other block of its cluster, which has {}", describeLane(warp, lane),
                         describeElement(peer, memory, address, {warp.current}), late ? "ended" : "not initialised it"),
             {{warp.current->origin.span, late ? "missing: sync_cluster before the kernel ends"
                                               : "missing: sync_cluster after the initialisation"}}});
    }
    peer.notify(&Observer::accessed, warp,
                Access{memory, Mode::AtomicRead, {&address, 1}, bytes, warp.firstThread + lane});
    return found->second;
}

void signal(const Actor& actor, Mbarrier& barrier, std::int64_t arrivals, std::int64_t bytes) {
    barrier.bytes += bytes;
    do {
        const std::int64_t counted = std::min(arrivals, barrier.expectedArrivals - barrier.arrivals);
        barrier.arrivals += counted;
        arrivals -= counted;
        if (barrier.arrivals == barrier.expectedArrivals && barrier.bytes == barrier.expectedBytes) {
            barrier.arrivals = barrier.bytes = barrier.expectedBytes = 0;
            ++barrier.phase;
            actor.block.notify(&Observer::phaseCompleted, barrier);
        } else if (arrivals > 0 && !actor.block.landOne(barrier)) {
            actor.block.abort({"deadlock", actor.instruction.origin.span,
                               fmt::format("{} arrives at {}, which has all its {} arrivals but only {} of {} bytes",
                                           describeThread(actor.block, actor.thread), barrier.name, barrier.arrivals,
                                           barrier.bytes, barrier.expectedBytes)});
        }
    } while (arrivals > 0);
}

void mbarrierUpdate(Warp& warp) {
    const Op op = warp.current->op;
    forEachBarrier(warp, [&](Mbarrier& barrier) {
        const int threads = std::popcount(warp.active);
        if (op != Op::MbarrierArrive) {
            barrier.expectedBytes += threads * control(warp, 0);
        }
        if (op != Op::MbarrierExpectTx) {
            warp.block.notify(&Observer::arrived, warp, barrier);
        }
        signal(leaderOf(warp), barrier, op == Op::MbarrierExpectTx ? 0 : threads, 0);
        if (warp.block.program().hasClusters && warp.current->attrs.flag("multicast")) {
            arriveInPeer(warp, barrier);
        }
    });
}

void mbarrierWait(Warp& warp) {
    forEachBarrier(warp, [&](const Mbarrier& barrier) {
        if (barrier.phase % 2 == (control(warp, 0) & 1)) {
            warp.suspend({WaitKind::Mbarrier, &barrier, barrier.phase + 1});
        }
        warp.block.notify(&Observer::passed, warp, barrier);
    });
}

}  // namespace tilescope::machine
