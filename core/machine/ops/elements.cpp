#include <algorithm>

#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

const Placement* replicationOf(const View& view) {
    return view.placement && view.placement->replicas.size() > 1 ? view.placement.get() : nullptr;
}

/// Moves addresses in a fragment from the first replica to the one that each lane would hold.
void chooseOwnReplicas(const Warp& warp, const View& view, LaneAddresses& addresses) {
    if (const Placement* placement = replicationOf(view)) {
        forEachLane(warp.active, [&](int lane) {
            if (addresses[lane] != nullptr) {
                addresses[lane] += placement->ownReplica[warp.firstThread + lane];
            }
        });
    }
}

void storeAt(Warp& warp, const Memory& memory, const LaneAddresses& addresses) {
    const Operand& value = warp.value(0);
    const int bytes = warp.place(0).view->elementBytes;
    announce(warp, {.memory = memory,
                    .mode = Mode::Write,
                    .addresses = addresses,
                    .bytes = bytes,
                    .thread = Access::eachLane,
                    .values = warp.at(value, 0),
                    .valueStride = value.laneStride});
    scatter(lanesOf(warp), memory, addresses, bytes, warp.at(value, 0), value.laneStride, warp.taintsOf(value));
}

void storeInRegisters(Warp& warp, const Memory& memory, const LaneAddresses& firstReplicas) {
    const View& view = *warp.place(0).view;
    const Copies copies = warp.current->copies;
    LaneAddresses own = firstReplicas;
    chooseOwnReplicas(warp, view, own);
    LaneMask foreign = 0;
    forEachLane(warp.active, [&](int lane) {
        if (own[lane] == nullptr) {
            return;
        }
        const std::int64_t holder = (own[lane] - memory.data) / memory.storage->threadStride;
        if (copies == Copies::All || holder != warp.firstThread + lane) {
            own[lane] = nullptr;
            foreign |= 1U << lane;
        }
    });
    storeAt(warp, memory, own);
    if (foreign == 0 || copies == Copies::OwnOrNone) {
        return;
    }
    for (const std::int32_t replica : view.placement->replicas) {
        LaneAddresses addresses{};
        forEachLane(foreign, [&](int lane) { addresses[lane] = firstReplicas[lane] + replica; });
        storeAt(warp, memory, addresses);
    }
}

/// Lane 0's address, if all lanes access the same element of their own local buffer and nobody watches.
std::byte* ownRegister(const Warp& warp, const Memory& memory) {
    const View& view = *warp.place(0).view;
    if (view.scope != Scope::Local || memory.observed || warp.active != allLanes) {
        return nullptr;
    }
    const std::optional<std::int64_t> offset = commonOffset(warp, warp.place(0), view.elementBytes);
    return offset ? memory.data + warp.firstThread * memory.storage->threadStride + *offset : nullptr;
}

void copyLanes(const void* source, std::int64_t sourceStride, void* destination, std::int64_t destinationStride,
               int bytes) {
    withWord(bytes, [=]<typename Word>(Word) {
        if (sourceStride == sizeof(Word) && destinationStride == sizeof(Word)) {
            std::memcpy(destination, source, warpSize * sizeof(Word));
            return;
        }
        for (int lane = 0; lane < warpSize; ++lane) {
            writeAs(static_cast<std::byte*>(destination) + lane * destinationStride,
                    readAs<Word>(static_cast<const std::byte*>(source) + lane * sourceStride));
        }
    });
}

constexpr std::array<std::uint64_t, warpSize> zeros{};

/// Most accesses are of this kind, and need no list of addresses. False if this one is not.
bool loadOwnRegister(Warp& warp, const Memory& memory) {
    const std::byte* address = ownRegister(warp, memory);
    if (address == nullptr) {
        return false;
    }
    const Operand& result = warp.current->result;
    const int bytes = result.laneStride;
    if (Taint* taints = warp.taintsOf(result)) {
        std::array<std::uint64_t, warpSize> found;
        copyLanes(memory.taintAt(address), memory.storage->threadStride, found.data(), bytes, bytes);
        if (std::memcmp(found.data(), zeros.data(), warpSize * bytes) != 0) {
            return false;
        }
        std::fill_n(taints, warpSize, 0);
    }
    copyLanes(address, memory.storage->threadStride, warp.frame + result.offset, bytes, bytes);
    return true;
}

bool storeOwnRegister(Warp& warp, const Memory& memory) {
    std::byte* address = ownRegister(warp, memory);
    const Operand& value = warp.value(0);
    if (address == nullptr || !areDefined(warp.taintsOf(value))) {
        return false;
    }
    const int bytes = warp.place(0).view->elementBytes;
    copyLanes(warp.at(value, 0), value.laneStride, address, memory.storage->threadStride, bytes);
    if (memory.taints != nullptr) {
        copyLanes(zeros.data(), bytes, memory.taintAt(address), memory.storage->threadStride, bytes);
    }
    return true;
}

void loadSafeValue(const Warp& warp, int lane) {
    const Place& place = warp.place(0);
    const Operand& result = warp.current->result;
    std::byte* value = warp.frame + result.offset + lane * result.laneStride;
    if (place.view->guarded) {
        std::copy_n(warp.at(place.safeValue, lane), place.view->elementBytes, value);
    } else {
        std::fill_n(value, place.view->elementBytes, poison);
    }
}

bool isLoadObserved(const Warp& warp, const Memory& memory) {
    return memory.observed && !(warp.current->sharedIsReadOnly && memory.storage->space == Space::Shared);
}

/// All lanes read one element.
void loadOnce(Warp& warp, const Memory& memory) {
    const Operand& result = warp.current->result;
    const int bytes = warp.place(0).view->elementBytes;
    const int first = warp.firstLane();
    LaneAddresses addresses;
    if (const std::optional<std::int64_t> offset = commonOffset(warp, warp.place(0), bytes)) {
        addresses[first] = memory.data + *offset;
    } else {
        addressLanes(warp, warp.place(0), 1U << first, bytes, addresses);
        loadSafeValue(warp, first);
    }
    std::byte* const address = addresses[first];
    if (isLoadObserved(warp, memory)) {
        addresses.fill(address);
        forEachLane(~warp.active, [&](int lane) { addresses[lane] = nullptr; });
        announce(warp, {memory, Mode::Read, addresses, bytes, Access::eachLane});
    }
    Taint* taints = warp.taintsOf(result);
    gather(leaderOf(warp), memory, {&address, 1}, bytes, warp.frame + result.offset, taints);
    if (taints != nullptr) {
        std::memset(taints, taints[0], warpSize);
    }
}

/// An operand of one lane, converted to `type`.
std::uint64_t bitsAs(DType type, const Warp& warp, const Operand& operand, int lane) {
    std::uint64_t bits = 0;
    convert(operand.type, warp.at(operand, lane), type, &bits, 1);
    return bits;
}

}  // namespace

void load(Warp& warp) {
    const View& view = *warp.place(0).view;
    const Memory& memory = warp.block.memoryOf(view);
    const Operand& result = warp.current->result;
    if (result.spread == Spread::Uniform) {
        loadOnce(warp, memory);
        return;
    }
    if (loadOwnRegister(warp, memory)) {
        return;
    }
    LaneAddresses addresses;
    forEachLane(warp.active & ~addressLanes(warp, warp.place(0), warp.active, view.elementBytes, addresses),
                [&](int lane) { loadSafeValue(warp, lane); });
    chooseOwnReplicas(warp, view, addresses);
    if (isLoadObserved(warp, memory)) {
        announce(warp, {memory, Mode::Read, addresses, view.elementBytes, Access::eachLane});
    }
    gather(lanesOf(warp), memory, addresses, view.elementBytes, warp.frame + result.offset, warp.taintsOf(result));
}

void store(Warp& warp) {
    const View& view = *warp.place(0).view;
    const Memory& memory = warp.block.memoryOf(view);
    if (storeOwnRegister(warp, memory)) {
        return;
    }
    LaneAddresses addresses;
    addressLanes(warp, warp.place(0), warp.active, view.elementBytes, addresses);
    if (view.scope == Scope::Fragment && view.placement) {
        storeInRegisters(warp, memory, addresses);
    } else {
        storeAt(warp, memory, addresses);
    }
}

void storeAsync(Warp& warp) {
    const int bytes = warp.place(0).view->elementBytes;
    const Memory& memory = warp.block.memoryOf(*warp.place(0).view);
    LaneAddresses addresses;
    addressLanes(warp, warp.place(0), warp.active, bytes, addresses);
    announce(warp, {memory, Mode::Write, addresses, bytes, Access::eachLane, Engine::CpAsync});

    const Operand& value = warp.value(0);
    std::array<std::byte, warpSize * sizeof(std::uint64_t)> values{};
    std::array<Taint, warpSize> taints{};
    std::copy_n(warp.at(value, 0), std::max(bytes, warpSize * value.laneStride), values.begin());
    if (const Taint* given = warp.taintsOf(value)) {
        std::copy_n(given, warpSize, taints.begin());
    }
    const auto land = [=, actor = lanesOf(warp), &memory, &value](LaneMask lanes) {
        LaneAddresses due{};
        forEachLane(lanes, [&](int lane) { due[lane] = addresses[lane]; });
        scatter(actor, memory, due, bytes, values.data(), value.laneStride, taints.data());
    };
    warp.cpAsyncs.issue(*warp.current, warp.active, warp.block.now(), land);
}

void sharedAddress(Warp& warp) {
    const Operand& result = warp.current->result;
    const LaneMask lanes = result.spread == Spread::Uniform ? 1U << warp.firstLane() : warp.active;
    LaneAddresses addresses;
    addressLanes(warp, warp.place(0), lanes, 1, addresses);
    forEachLane(lanes, [&](int lane) {
        const std::byte* address = addresses[lane];
        writeAs<std::uint32_t>(warp.frame + result.offset + lane * result.laneStride,
                               address == nullptr ? 0 : address - warp.block.sharedMemory().data);
    });
}

void declare(Warp& warp) {
    const Memory& memory = warp.block.memoryOf(*warp.place(0).view);
    const Storage& storage = *memory.storage;
    forEachLane(warp.active, [&](int lane) {
        std::byte* own = memory.data + (warp.firstThread + lane) * storage.threadStride;
        std::fill_n(own, storage.bytes, poison);
        std::fill_n(memory.taintAt(own), storage.bytes, neverWritten);
    });
}

void atomic(Warp& warp) {
    const Instruction& instruction = *warp.current;
    const View& view = *warp.place(0).view;
    const Memory& memory = warp.block.memoryOf(view);
    const Combine kind = instruction.combine;
    const int bytes = view.elementBytes;
    LaneAddresses addresses;
    addressLanes(warp, warp.place(0), warp.active, bytes, addresses);
    if (view.scope == Scope::Global) {
        warp.block.takeTurn();
    }
    announce(warp,
             {memory, kind == Combine::Load ? Mode::AtomicRead : Mode::Atomic, addresses, bytes, Access::eachLane});

    if (kind == Combine::CompareExchange) {
        requireDefined(warp, warp.value(1), warp.active, "the comparison of an atomic");
    }
    std::array<std::uint64_t, warpSize> previous{};
    std::array<Taint, warpSize> previousTaints{};
    const Taint* valueTaints = warp.taintsOf(warp.value(0));
    forEachLane(warp.active, [&](int lane) {
        std::byte* target = addresses[lane];
        if (target == nullptr) {
            return;
        }
        const Actor actor{warp.block, instruction, warp.firstThread + lane};
        warp.block.notify(&Observer::atomicPerformed, warp, lane, memory, target);
        std::uint64_t old = 0;
        std::memcpy(&old, target, bytes);
        previousTaints[lane] = readTaint(actor, memory, target, bytes);
        if (instruction.places.size() > 1) {
            convert(view.type, &old, warp.place(1).view->type, &previous[lane], 1);
        }
        if (kind == Combine::Load ||
            (kind == Combine::CompareExchange && old != bitsAs(view.type, warp, warp.value(1), lane))) {
            return;
        }
        const std::uint64_t value = bitsAs(view.type, warp, warp.value(0), lane);
        combineInto(kind, view.type, target, &value);
        const Taint kept = kind == Combine::Store ? 0 : previousTaints[lane];
        writeTaint(actor, memory, target, bytes, std::max(kept, valueTaints != nullptr ? valueTaints[lane] : Taint{0}));
    });

    if (instruction.places.size() > 1) {
        const View& result = *warp.place(1).view;
        const Memory& registers = warp.block.memoryOf(result);
        addressLanes(warp, warp.place(1), warp.active, result.elementBytes, addresses);
        announce(warp, {registers, Mode::Write, addresses, result.elementBytes, Access::eachLane});
        scatter(lanesOf(warp), registers, addresses, result.elementBytes,
                reinterpret_cast<const std::byte*>(previous.data()), sizeof previous[0], previousTaints.data());
    }
}

}  // namespace tilescope::machine
