// Vector moves, cp.async and TMA.

#include <algorithm>

#include "core/ir/module.h"
#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

/// The two sides of a copy of a few bytes for each lane.
struct LaneCopy {
    Actor actor;
    const Memory& from;
    const Memory& to;
    int bytes;
    LaneAddresses sources{};
    LaneAddresses destinations{};
    std::array<std::byte, 16> filler{};  // what stands in for a source that is not read

    LaneCopy(Warp& warp, LaneMask reading, Engine engine);
    void land(LaneMask lanes) const;
};

void requireAligned(Warp& warp, const Place& place, const LaneAddresses& addresses, int bytes) {
    const Memory& memory = warp.block.memoryOf(*place.view);
    if (place.view->scope == Scope::Local) {
        return;
    }
    // Only the offset counts in a global tensor, whose start the launch has checked.
    const std::byte* start = place.view->scope == Scope::Shared ? warp.block.sharedMemory().data : memory.data;
    forEachLane(warp.active, [&](int lane) {
        if (addresses[lane] != nullptr && ((addresses[lane] - start) & (bytes - 1)) != 0) {
            warp.block.abort(
                {"misaligned", warp.current->origin.span,
                 fmt::format("{} accesses {} bytes at {}, whose address is not a multiple of {}",
                             describeLane(warp, lane), bytes,
                             describeElement(warp.block, memory, addresses[lane], {warp.current}), bytes)});
        }
    });
}

LaneCopy::LaneCopy(Warp& warp, LaneMask reading, Engine engine)
    : actor(lanesOf(warp)),
      from(warp.block.memoryOf(*warp.place(0).view)),
      to(warp.block.memoryOf(*warp.place(1).view)),
      bytes(bytesOf(warp.place(1))) {
    if (bytes > std::ssize(filler) || !std::has_single_bit(static_cast<unsigned>(bytes))) {
        throw isa::Fault("illegal-instruction", fmt::format("no instruction copies {} bytes", bytes));
    }
    const View& source = *warp.place(0).view;
    addressLanes(warp, warp.place(0), reading, bytes, sources);
    addressLanes(warp, warp.place(1), warp.active, bytes, destinations);
    requireAligned(warp, warp.place(0), sources, bytes);
    requireAligned(warp, warp.place(1), destinations, bytes);
    for (int at = 0; source.guarded && reading == warp.active && at < bytes; at += source.elementBytes) {
        std::memcpy(&filler[at], warp.at(warp.place(0).safeValue, warp.firstLane()), source.elementBytes);
    }

    announce(warp, {from, Mode::Read, sources, bytes, Access::eachLane, engine});
    std::array<std::array<std::byte, 16>, warpSize> values;
    const bool known = to.observed && engine == Engine::Thread;
    forEachLane(known ? warp.active : 0, [&](int lane) {
        std::copy_n(sources[lane] != nullptr ? sources[lane] : filler.data(), bytes, values[lane].data());
    });
    announce(warp, {to, Mode::Write, destinations, bytes, Access::eachLane, engine, nullptr,
                    known ? values[0].data() : nullptr, sizeof values[0]});
}

void LaneCopy::land(LaneMask lanes) const {
    forEachLane(lanes, [&](int lane) {
        if (destinations[lane] == nullptr) {
            return;
        }
        const Actor own{actor.block, actor.instruction, actor.threadAt(lane)};
        if (sources[lane] != nullptr) {
            moveBytes(own, from, sources[lane], to, destinations[lane], bytes);
        } else {
            std::copy_n(filler.data(), bytes, destinations[lane]);
            writeTaint(own, to, destinations[lane], bytes, 0);
        }
    });
}

std::pair<AsyncQueue&, Engine> queueOf(Warp& warp) {
    switch (warp.current->op) {
        case Op::CpAsyncCommit:
        case Op::CpAsyncWait: return {warp.cpAsyncs, Engine::CpAsync};
        case Op::TmaCommit:
        case Op::TmaWait: return {warp.tmaStores, Engine::TmaStore};
        case Op::TcWaitLoad: return {warp.tensorLoads, Engine::TensorLoad};
        case Op::TcWaitStore: return {warp.tensorStores, Engine::TensorStore};
        default: return {warp.wgmmas, Engine::Wgmma};
    }
}

/// One lane's TMA instruction.
struct BoxCopy {
    Actor actor;
    const isa::TiledTensor& map;
    const Memory& global;
    std::vector<std::int32_t> corner;
    isa::SharedRange shared;

    BoxCopy(Warp& warp, int lane, ThreadBlock& block);  // whose shared memory it is
    void announce(Warp& warp, Mode sharedMode, Mode globalMode, Engine engine, const Signal* signal) const;
    void load() const;
    void store() const;

    isa::TiledTensor taintMap() const {
        isa::TiledTensor taints = map;
        taints.data = reinterpret_cast<std::byte*>(global.taintAt(map.data));
        return taints;
    }
    isa::SharedMemory sharedTaints() const {
        return {reinterpret_cast<std::byte*>(actor.block.sharedMemory().taints), actor.block.sharedBytes().size()};
    }
};

const BoundMap& mapOf(const Warp& warp) {
    return warp.block.launch().tensorMaps.at(warp.integer(warp.value(0), 0));
}

BoxCopy::BoxCopy(Warp& warp, int lane, ThreadBlock& block)
    : actor{block, *warp.current, warp.firstThread + lane},
      map(mapOf(warp).tensor),
      global(warp.block.memories()[mapOf(warp).param]) {
    for (std::size_t position = 1; position < warp.current->values.size(); ++position) {
        corner.push_back(static_cast<std::int32_t>(control(warp, position, lane)));
    }
    const std::byte* address = addressOf(warp, warp.place(0), lane, static_cast<int>(isa::boxBytes(map)));
    shared = isa::sharedFootprint(map, warp.block.sharedBytes(), address - warp.block.sharedMemory().data);
}

void BoxCopy::announce(Warp& warp, Mode sharedMode, Mode globalMode, Engine engine, const Signal* signal) const {
    const auto announceGlobal = [&] {
        if (!global.observed && !global.contended) {
            return;
        }
        std::vector<std::byte*> rows;
        std::size_t bytes = 0;
        for (const std::span<std::byte> row : isa::globalFootprint(map, corner)) {
            rows.push_back(row.data());
            bytes = row.size();
        }
        machine::announce(warp, {global, globalMode, rows, static_cast<int>(bytes), actor.thread, engine, signal});
    };
    if (globalMode == Mode::Read) {
        announceGlobal();
    }
    announceShared(warp, {&shared, 1}, sharedMode, engine, actor.thread, signal);
    if (globalMode != Mode::Read) {
        announceGlobal();
    }
}

void BoxCopy::load() const {
    const Memory& memory = actor.block.sharedMemory();
    isa::tmaLoad(map, corner, actor.block.sharedBytes(), shared.address);
    if (memory.taints == nullptr) {
        return;
    }
    const std::span<Taint> taints(memory.taints + shared.address, shared.bytes);
    if (global.taints == nullptr) {
        std::ranges::fill(taints, 0);
        return;
    }
    isa::tmaLoad(taintMap(), corner, sharedTaints(), shared.address);
    for (const std::span<std::byte> row : isa::globalFootprint(map, corner)) {
        if (const Taint blame = readTaint(actor, global, row.data(), std::ssize(row)); blame != 0) {
            std::ranges::replace(taints, neverWritten, blame);
        }
    }
}

void BoxCopy::store() const {
    const Combine kind = actor.instruction.combine;
    const isa::TmaReduction reduction = kind == Combine::Add   ? isa::TmaReduction::Add
                                        : kind == Combine::Max ? isa::TmaReduction::Max
                                        : kind == Combine::Min ? isa::TmaReduction::Min
                                                               : isa::TmaReduction::None;
    if (reduction != isa::TmaReduction::None) {
        actor.block.takeTurn();
    }
    isa::tmaStore(map, corner, actor.block.sharedBytes(), shared.address, reduction);
    if (global.taints == nullptr) {
        return;
    }
    const std::vector<std::span<std::byte>> rows = isa::globalFootprint(map, corner);
    std::vector<Taint> kept(rows.size());
    for (std::size_t row = 0; reduction != isa::TmaReduction::None && row < rows.size(); ++row) {
        kept[row] = readTaint(actor, global, rows[row].data(), std::ssize(rows[row]));
    }
    isa::tmaStore(taintMap(), corner, sharedTaints(), shared.address);
    const Memory& memory = actor.block.sharedMemory();
    const Taint blame = readTaint(actor, memory, memory.data + shared.address, shared.bytes);
    for (std::size_t row = 0; row < rows.size(); ++row) {
        for (std::byte& byte : blame != 0 || kept[row] != 0 ? rows[row] : std::span<std::byte>{}) {
            const Taint taint = *global.taintAt(&byte);
            writeTaint(actor, global, &byte, 1, std::max(kept[row], taint == neverWritten ? blame : taint));
        }
    }
}

/// The box lands in the block of its actor, and then signals `barrier`.
void startLoad(const Warp& warp, int lane, const BoxCopy& copy, Mbarrier& barrier) {
    const Flight flight{.engine = Engine::TmaLoad, .firstThread = warp.firstThread, .lanes = 1U << lane};
    copy.actor.block.fly(warp, flight, barrier, [copy, &barrier] {
        blameFaultsOn(copy.actor, [&] { copy.load(); });
        signal(copy.actor, barrier, 0, isa::boxBytes(copy.map));
    });
}

/// The other half of a multicast: the same box, at the same place in the other block.
void loadIntoPeer(Warp& warp, int lane, const BoxCopy& own) {
    ThreadBlock& peer = *warp.block.peer();
    Mbarrier& barrier = peersMbarrierAt(warp, warp.place(1), lane);
    const Memory& memory = peer.sharedMemory();
    std::byte* const address = memory.data + own.shared.address;
    peer.notify(&Observer::accessed, warp,
                Access{memory,
                       Mode::Write,
                       {&address, 1},
                       static_cast<int>(own.shared.bytes),
                       own.actor.thread,
                       Engine::TmaLoad,
                       &barrier});
    startLoad(warp, lane, BoxCopy(warp, lane, peer), barrier);
}

}  // namespace

void announceShared(Warp& warp, std::span<const isa::SharedRange> ranges, Mode mode, Engine engine, int thread,
                    const Signal* signal) {
    const Memory& memory = warp.block.sharedMemory();
    for (const isa::SharedRange& range : ranges) {
        std::byte* const address = memory.data + range.address;
        announce(warp, {memory, mode, {&address, 1}, static_cast<int>(range.bytes), thread, engine, signal});
    }
}

void move(Warp& warp) {
    LaneCopy(warp, warp.active, Engine::Thread).land(warp.active);
}

void cpAsync(Warp& warp) {
    LaneMask valid = warp.active;
    if (!warp.current->values.empty()) {
        forEachLane(warp.active, [&](int lane) { valid &= control(warp, 0, lane) != 0 ? allLanes : ~(1U << lane); });
    }
    warp.cpAsyncs.issue(*warp.current, warp.active, warp.block.now(),
                        [copy = LaneCopy(warp, valid, Engine::CpAsync)](LaneMask lanes) { copy.land(lanes); });
}

void cpAsyncArrive(Warp& warp) {
    std::map<Mbarrier*, LaneMask> barriers;
    forEachLane(warp.active, [&](int lane) { barriers[&mbarrierAt(warp, warp.place(0), lane)] |= 1U << lane; });
    for (const auto& [barrier, lanes] : barriers) {
        warp.block.fly(warp, {.engine = Engine::CpAsync, .firstThread = warp.firstThread, .lanes = lanes}, *barrier,
                       [&warp, actor = leaderOf(warp), barrier, lanes, time = warp.block.tick()] {
                           warp.cpAsyncs.landBefore(lanes, time);
                           signal(actor, *barrier, std::popcount(lanes), 0);
                       });
    }
}

void commitGroup(Warp& warp) {
    queueOf(warp).first.commit(warp.active, warp.block.tick());
}

void waitGroup(Warp& warp) {
    const auto [queue, engine] = queueOf(warp);
    const bool waitsForAll = warp.current->values.empty();
    if (waitsForAll) {
        queue.commit(warp.active, warp.block.tick());
    }
    queue.wait(warp.active, waitsForAll ? 0 : control(warp, 0));
    warp.block.notify(&Observer::retired, warp, engine, queue.retired());
}

void tmaLoad(Warp& warp) {
    const Attrs& attrs = warp.current->attrs;
    const bool multicast = warp.block.peer() != nullptr && attrs.has("multicast_by");
    if (multicast && attrs.integer("multicast_by") != warp.block.index()[0] % blocksPerCluster) {
        return;
    }
    forEachLane(warp.active, [&](int lane) {
        const BoxCopy copy(warp, lane, warp.block);
        Mbarrier& barrier = mbarrierAt(warp, warp.place(1), lane);
        copy.announce(warp, Mode::Write, Mode::Read, Engine::TmaLoad, &barrier);
        offer(warp, [&] { copy.load(); });
        startLoad(warp, lane, copy, barrier);
        if (multicast) {
            loadIntoPeer(warp, lane, copy);
        }
    });
}

void tmaStore(Warp& warp) {
    const Mode mode = warp.current->combine == Combine::Store ? Mode::Write : Mode::Atomic;
    forEachLane(warp.active, [&](int lane) {
        const BoxCopy copy(warp, lane, warp.block);
        copy.announce(warp, Mode::Read, mode, Engine::TmaStore, nullptr);
        offer(warp, [&] { copy.store(); });
        warp.tmaStores.issue(*warp.current, 1U << lane, warp.block.now(),
                             [copy](LaneMask) { blameFaultsOn(copy.actor, [&] { copy.store(); }); });
    });
}

}  // namespace tilescope::machine
