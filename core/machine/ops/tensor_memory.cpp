// The tcgen05 instructions.

#include <algorithm>

#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

using isa::TensorBox;
using isa::TensorMemory;

/// What stands for the first cell of the box in one of its lanes.
std::byte* cellsAt(const ThreadBlock& block, const TensorBox& box, int lane) {
    return block.tensorCells().data + (box.firstLane + lane) * TensorMemory::columns + box.firstColumn;
}

void announceBox(Warp& warp, const TensorBox& box, Mode mode, Engine engine, int thread) {
    const Memory& cells = warp.block.tensorCells();
    if (cells.observed) {
        std::vector<std::byte*> rows(box.lanes);
        for (int lane = 0; lane < box.lanes; ++lane) {
            rows[lane] = cellsAt(warp.block, box, lane);
        }
        announce(warp, {cells, mode, rows, box.columns, thread, engine});
    }
}

template <typename Visit>
void forEachCell(const ThreadBlock& block, const TensorBox& box, const Visit& visit) {
    for (int lane = 0; lane < box.lanes; ++lane) {
        for (int column = 0; column < box.columns; ++column) {
            visit(lane, column, cellsAt(block, box, lane) + column);
        }
    }
}

void multiplyChecked(const Actor& actor, const isa::TcMma& instruction, std::span<const isa::SharedRange> ranges) {
    ThreadBlock& block = actor.block;
    UndefinedOperands undefined(actor);
    undefined.add(ranges);
    std::optional<TensorMemory> perturbed;
    if (undefined.taint() != 0) {
        perturbed = block.tensorMemory();
        undefined.runPerturbed([&] { perturbed->mma(instruction, block.sharedBytes()); });
    }
    block.tensorMemory().mma(instruction, block.sharedBytes());

    const Memory& cells = block.tensorCells();
    for (const TensorBox& box : block.tensorMemory().footprint(instruction)) {
        forEachCell(block, box, [&](int, int, std::byte* cell) {
            const std::size_t position = cell - cells.data;
            Taint& taint = cells.taints[position];
            taint = instruction.accumulate && taint != 0 ? readTaint(actor, cells, cell, 1) : 0;
            if (perturbed && perturbed->cells()[position] != block.tensorMemory().cells()[position]) {
                taint = undefined.taint();
            }
        });
    }
}

/// The operands of tcgen05.ld and tcgen05.st.
struct Transfer {
    Actor actor;
    RegisterRun registers;
    int warpIndex;
    std::uint32_t address;
    TensorBox box;

    explicit Transfer(Warp& warp)
        : actor(lanesOf(warp)),
          registers(warp, warp.place(0)),
          warpIndex(warp.firstThread / warpSize),
          address(control(warp, 0)),
          box(warp.block.tensorMemory().footprint(warpIndex, address, registers.bytes / 4)) {}

    void land(bool loads) const {
        TensorMemory& memory = actor.block.tensorMemory();
        blameFaultsOn(actor, [&] {
            loads ? memory.load(warpIndex, address, box.columns, registers.values())
                  : memory.store(warpIndex, address, box.columns, registers.values());
        });
        if (!actor.block.program().checked) {
            return;
        }
        const Memory& cells = actor.block.tensorCells();
        forEachCell(actor.block, box, [&](int lane, int column, std::byte* cell) {
            const Actor own{actor.block, actor.instruction, actor.threadAt(lane)};
            std::byte* word = registers.at(lane) + 4 * column;
            loads ? writeTaint(own, *registers.memory, word, 4, readTaint(own, cells, cell, 1))
                  : writeTaint(own, cells, cell, 1, readTaint(own, *registers.memory, word, 4));
        });
    }
};

}  // namespace

void tmemAlloc(Warp& warp) {
    ThreadBlock& block = warp.block;
    requireWholeWarp(warp);
    const auto columns = static_cast<int>(control(warp, 0));
    std::optional<std::uint32_t> address;
    while (!(address = block.tensorMemory().allocate(columns))) {
        warp.suspend({WaitKind::TensorMemory, &block.tensorMemoryFreed(), block.tensorMemoryFreed().phase + 1});
    }
    if (block.program().checked) {
        forEachCell(block, {0, TensorMemory::lanes, static_cast<int>(*address & 0xffff), columns},
                    [](int, int, std::byte* cell) { *cell = std::byte{neverWritten}; });
    }
    const Memory& memory = block.memoryOf(*warp.place(0).view);
    std::byte* const target = addressOf(warp, warp.place(0), 0, sizeof *address);
    announce(warp, {memory, Mode::Write, {&target, 1}, sizeof *address, warp.firstThread, Engine::WholeWarp});
    scatter(leaderOf(warp), memory, {&target, 1}, sizeof *address, reinterpret_cast<std::byte*>(&*address), 0, nullptr);
}

void tmemDealloc(Warp& warp) {
    requireWholeWarp(warp);
    const auto address = static_cast<std::uint32_t>(control(warp, 0));
    const auto columns = static_cast<int>(control(warp, 1));
    warp.block.tensorMemory().deallocate(address, columns);
    ++warp.block.tensorMemoryFreed().phase;
    // Another block may be given these columns at once, so freeing them conflicts with any use.
    announceBox(warp, {0, TensorMemory::lanes, static_cast<int>(address & 0xffff), columns}, Mode::Write,
                Engine::WholeWarp, warp.firstThread);
}

void tmemRelinquish(Warp& warp) {
    warp.block.tensorMemory().relinquish();
}

void tcMma(Warp& warp) {
    ThreadBlock& block = warp.block;
    forEachLane(warp.active, [&](int lane) {
        const isa::TcMma instruction{
            isa::tcKindNamed(warp.current->attrs.text("kind")), static_cast<std::uint32_t>(control(warp, 0, lane)),
            static_cast<std::uint64_t>(control(warp, 1, lane)), static_cast<std::uint64_t>(control(warp, 2, lane)),
            static_cast<std::uint32_t>(control(warp, 3, lane)), control(warp, 4, lane) != 0};
        const Actor actor{block, *warp.current, warp.firstThread + lane};
        std::vector<isa::SharedRange> ranges;
        if (block.sharedMemory().observed) {
            ranges = isa::sharedFootprint(instruction, block.sharedBytes());
            announceShared(warp, ranges, Mode::Read, Engine::TensorCore, actor.thread);
            for (const TensorBox& box : block.tensorMemory().footprint(instruction)) {
                if (instruction.accumulate && block.program().debugged) {
                    announceBox(warp, box, Mode::Read, Engine::TensorCore, actor.thread);
                }
                announceBox(warp, box, Mode::Write, Engine::TensorCore, actor.thread);
            }
        }
        offer(warp, [&] { block.tensorMemory().mma(instruction, block.sharedBytes()); });
        block.tensorCore().issue(*warp.current, 1, block.now(), [=, ranges = std::move(ranges)](LaneMask) {
            blameFaultsOn(actor, [&] {
                actor.block.program().checked ? multiplyChecked(actor, instruction, ranges)
                                              : actor.block.tensorMemory().mma(instruction, actor.block.sharedBytes());
            });
        });
    });
}

void tcCommit(Warp& warp) {
    ThreadBlock& block = warp.block;
    forEachLane(warp.active, [&](int lane) {
        Mbarrier& barrier = mbarrierAt(warp, warp.place(0), lane);
        block.fly(warp, {.engine = Engine::TensorCore, .firstThread = warp.firstThread, .lanes = 1U << lane}, barrier,
                  [actor = Actor{block, *warp.current, warp.firstThread + lane}, &barrier, time = block.tick()] {
                      actor.block.tensorCore().landBefore(allLanes, time);
                      signal(actor, barrier, 1, 0);
                  });
    });
}

void tcLoad(Warp& warp) {
    const Transfer transfer(warp);
    announceBox(warp, transfer.box, Mode::Read, Engine::TensorLoad, Access::eachLane);
    transfer.registers.announce(warp, Mode::Write, Engine::TensorLoad);
    offer(warp, [&] { transfer.land(true); });
    warp.tensorLoads.issue(*warp.current, 1, warp.block.now(), [transfer](LaneMask) { transfer.land(true); });
}

void tcStore(Warp& warp) {
    const Transfer transfer(warp);
    transfer.registers.announce(warp, Mode::Read, Engine::TensorStore);
    announceBox(warp, transfer.box, Mode::Write, Engine::TensorStore, Access::eachLane);
    offer(warp, [&] { transfer.land(false); });
    warp.tensorStores.issue(*warp.current, 1, warp.block.now(), [transfer](LaneMask) { transfer.land(false); });
}

}  // namespace tilescope::machine
