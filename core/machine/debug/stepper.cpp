#include "core/machine/debug/stepper.h"

#include <algorithm>

#include "core/machine/addressing.h"
#include "core/machine/deadlock.h"

namespace tilescope::machine {
namespace {

/// One row of the 32 banks.
constexpr int sharedRowBytes = 128;

template <typename AddressOf>
ScalarState scalarOf(const std::string& name, DType type, LaneMask lanes, const AddressOf& addressOf) {
    ScalarState scalar{name, type, std::vector<std::string>(warpSize)};
    forEachLane(lanes, [&](int lane) { scalar.lanes[lane] = formatScalar(type, addressOf(lane)); });
    const std::string first = scalar.lanes[std::countr_zero(lanes)];
    if (std::ranges::count(scalar.lanes, first) == std::popcount(lanes)) {
        scalar.lanes = {first};
    }
    return scalar;
}

BufferState bufferOf(const Tile& tile, int threads) {
    const View& view = *tile.view;
    const Storage& storage = *tile.memory->storage;
    BufferState buffer{view.name, view.scope, view.type, tile.extents};
    const bool inRegisters = storage.space == Space::Registers;
    const bool isLocal = view.scope == Scope::Local;
    const std::int64_t rowBytes = inRegisters ? storage.bytes : sharedRowBytes;
    buffer.physicalWidth = std::max<std::int64_t>(1, rowBytes / view.elementBytes);
    if (isLocal) {
        buffer.shape.insert(buffer.shape.begin(), threads);
    }
    const std::byte* start = inRegisters ? tile.memory->data : std::ranges::min(tile.addresses);
    for (int thread = 0; thread < (isLocal ? threads : 1); ++thread) {
        for (const std::byte* address : tile.addresses) {
            address += isLocal ? (thread - tile.thread) * storage.threadStride : 0;
            const std::int64_t offset = address - start;
            const std::int64_t packed =
                inRegisters ? offset / storage.threadStride * rowBytes + offset % storage.threadStride : offset;
            buffer.values.push_back(readNumber(view.type, address));
            buffer.physical.push_back(static_cast<std::int32_t>(packed / view.elementBytes));
        }
    }
    return buffer;
}

/// The bytes that plan-shared-memory divides among the buffers.
bool isArena(const View& view, const Program& program) {
    return view.scope == Scope::Shared && view.type == DType::UInt8 &&
           program.storages[view.storage].name == view.name &&
           std::ranges::count(program.views, view.storage, &View::storage) > 1;
}

std::vector<BarrierState> barriersOf(const ThreadBlock& block) {
    std::vector<BarrierState> barriers;
    for (const auto& [address, barrier] : block.mbarriers()) {
        barriers.push_back({barrier.name, barrier.phase, barrier.arrivals, barrier.expectedArrivals, barrier.bytes,
                            barrier.expectedBytes});
    }
    for (std::size_t id = 0; id < block.namedBarriers().size(); ++id) {
        if (const NamedBarrier& barrier = block.namedBarriers()[id]; barrier.expected != 0) {
            barriers.push_back({fmt::format("barrier {}", id), barrier.phase, barrier.arrived, barrier.expected});
        }
    }
    return barriers;
}

}  // namespace

void Stepper::blockStarted() {
    m_warps.assign(m_block.warps().size(), {});
    m_steps = 0;
}

void Stepper::stepped(const Warp& warp) {
    aboutToRun(warp, std::exchange(m_warps[warp.index], {warp.current, warp.active, m_steps++}).step);
}

DebugPosition Stepper::positionOf(const Warp& warp) const {
    return {.block = m_block.index(), .step = whereIs(warp).count, .warp = warp.firstThread / warpSize};
}

BlockState Stepper::capture(const Warp& focus) const {
    BlockState state{.barriers = barriersOf(m_block)};
    for (const Warp& warp : m_block.warps()) {
        const Whereabouts& where = whereIs(warp);
        WarpState entry{.status = "ended"};
        if (!warp.ended) {
            entry = {where.step != nullptr ? where.step->origin : Origin{}, where.lanes,
                     !warp.wait.isOver() ? "waits " + describeWait(warp)
                     : &warp == &focus   ? "running"
                                         : "ready"};
        }
        // Where each lane has a fiber, the focus or else the first lane speaks for its warp.
        if (std::ssize(state.warps) == warp.firstThread / warpSize) {
            state.warps.push_back(std::move(entry));
        } else if (&warp == &focus) {
            state.warps.back() = std::move(entry);
        }
    }

    const Whereabouts& where = whereIs(focus);
    if (where.step == nullptr) {
        return state;
    }
    for (const Variable& variable : where.step->variables) {
        state.scalars.push_back(scalarOf(variable.name, variable.value.type, where.lanes,
                                         [&](int lane) { return focus.at(variable.value, lane); }));
    }
    for (const Place& place : where.step->buffers) {
        const View& view = *place.view;
        if (isArena(view, m_block.program())) {
            continue;
        }
        const Tile tile = addressTile(m_block.warps()[focus.index], place, std::countr_zero(where.lanes), true);
        if (tile.addresses.empty() || std::ranges::count(tile.addresses, nullptr) != 0) {
            continue;
        }
        if (view.scope == Scope::Local && place.dimensions.empty()) {
            state.scalars.push_back(scalarOf(view.name, view.type, where.lanes, [&](int lane) {
                return tile.addresses[0] +
                       (focus.firstThread + lane - tile.thread) * tile.memory->storage->threadStride;
            }));
        } else {
            state.buffers.push_back(bufferOf(tile, m_block.program().threads));
        }
    }
    return state;
}

}  // namespace tilescope::machine
