// ldmatrix, stmatrix, mma.sync and wgmma.

#include <algorithm>

#include "core/machine/isa/warp_matrix.h"
#include "core/machine/isa/wgmma.h"
#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

constexpr int rowBytes = 16;

void requireBytes(const RegisterRun& registers, int bytes, std::string_view operand) {
    if (registers.bytes != bytes) {
        throw isa::Fault("illegal-instruction", fmt::format("{} takes {} bytes of registers in each lane, not {}",
                                                            operand, bytes, registers.bytes));
    }
}

/// Runs `multiply`, which adds to the registers that it is given, and taints the results that deserve it.
void accumulate(const Actor& actor, const RegisterRun& accumulator, bool keepsOld, const UndefinedOperands& undefined,
                const std::function<void(isa::Registers)>& multiply) {
    const Memory& memory = *accumulator.memory;
    const int bytes = accumulator.bytes;
    std::vector<std::byte> perturbed;
    if (undefined.taint() != 0) {
        for (int lane = 0; lane < warpSize; ++lane) {
            perturbed.insert(perturbed.end(), accumulator.at(lane), accumulator.at(lane) + bytes);
        }
        undefined.runPerturbed([&] { multiply({perturbed.data(), static_cast<std::size_t>(bytes), 4}); });
    }
    multiply(accumulator.values());

    for (int lane = 0; lane < warpSize; ++lane) {
        const std::span<Taint> taints(memory.taintAt(accumulator.at(lane)), bytes);
        const Actor own{actor.block, actor.instruction, actor.thread / warpSize * warpSize + lane};
        if (!keepsOld) {
            std::ranges::fill(taints, 0);
        } else if (const Taint blame = readTaint(own, memory, accumulator.at(lane), bytes); blame != 0) {
            std::ranges::replace(taints, neverWritten, blame);
        }
        for (int byte = 0; !perturbed.empty() && byte < bytes; ++byte) {
            if (perturbed[lane * bytes + byte] != accumulator.at(lane)[byte]) {
                taints[byte] = undefined.taint();
            }
        }
    }
}

/// Moves the taints as the instruction moved the values, then blames it for those that were never written.
void moveMatrixTaints(Warp& warp, const RegisterRun& registers, const LaneAddresses& rows, isa::LaneAddresses addresses,
                      bool transposed) {
    const Memory& shared = warp.block.memoryOf(*warp.place(warp.current->op == Op::Ldmatrix ? 0 : 1).view);
    const isa::SharedMemory taints(reinterpret_cast<std::byte*>(warp.block.sharedMemory().taints),
                                   warp.block.sharedBytes().size());
    const int matrices = registers.bytes / 4;
    const bool loads = warp.current->op == Op::Ldmatrix;
    (loads ? isa::ldmatrix : isa::stmatrix)(taints, addresses, matrices, transposed, registers.taints());

    Taint blame = 0;
    for (int lane = 0; lane < (loads ? 8 * matrices : warpSize); ++lane) {
        const Actor actor{warp.block, *warp.current, warp.firstThread + lane};
        blame = std::max(blame, loads ? readTaint(actor, shared, rows[lane], rowBytes)
                                      : readTaint(actor, *registers.memory, registers.at(lane), registers.bytes));
    }
    for (int lane = 0; blame != 0 && lane < (loads ? warpSize : 8 * matrices); ++lane) {
        std::ranges::replace(loads ? std::span(registers.memory->taintAt(registers.at(lane)), registers.bytes)
                                   : std::span(shared.taintAt(rows[lane]), rowBytes),
                             neverWritten, blame);
    }
}

DType typeNamed(const Attrs& attrs, std::string_view name) {
    const std::optional<DType> type = dtypeNamed(attrs.text(name));
    if (!type) {
        throw isa::Fault("illegal-instruction", fmt::format("{} does not name a type", name));
    }
    return *type;
}

}  // namespace

RegisterRun::RegisterRun(Warp& warp, const Place& place)
    : memory(&warp.block.memoryOf(*place.view)), bytes(bytesOf(place)) {
    requireWholeWarp(warp);
    if (place.view->scope != Scope::Local) {
        throw isa::Fault("illegal-instruction", fmt::format("{} is not in registers", place.view->name));
    }
    data = addressOf(warp, place, 0, bytes);
}

isa::Registers RegisterRun::values() const {
    return {data, static_cast<std::size_t>(memory->storage->threadStride), 4};
}

isa::Registers RegisterRun::taints() const {
    return {reinterpret_cast<std::byte*>(memory->taintAt(data)),
            static_cast<std::size_t>(memory->storage->threadStride), 4};
}

void RegisterRun::announce(Warp& warp, Mode mode, Engine engine) const {
    if (memory->observed) {
        LaneAddresses addresses;
        for (int lane = 0; lane < warpSize; ++lane) {
            addresses[lane] = at(lane);
        }
        machine::announce(warp, {*memory, mode, addresses, bytes, Access::eachLane, engine});
    }
}

void UndefinedOperands::add(const Memory& memory, std::byte* address, std::int64_t bytes) {
    const Taint taint = readTaint(m_actor, memory, address, bytes);
    m_taint = std::max(m_taint, taint);
    for (std::byte* byte = address; taint != 0 && byte < address + bytes; ++byte) {
        if (*memory.taintAt(byte) != 0) {
            m_bytes.insert(byte);
        }
    }
}

void UndefinedOperands::add(const RegisterRun& registers) {
    for (int lane = 0; lane < warpSize; ++lane) {
        add(*registers.memory, registers.at(lane), registers.bytes);
    }
}

void UndefinedOperands::add(std::span<const isa::SharedRange> ranges) {
    const Memory& memory = m_actor.block.sharedMemory();
    for (const isa::SharedRange& range : ranges) {
        add(memory, memory.data + range.address, range.bytes);
    }
}

void UndefinedOperands::runPerturbed(const std::function<void()>& instruction) const {
    std::vector<std::byte> saved;
    for (std::byte* byte : m_bytes) {
        saved.push_back(std::exchange(*byte, *byte == std::byte{0} ? modest : std::byte{0}));
    }
    instruction();
    auto value = saved.begin();
    for (std::byte* byte : m_bytes) {
        *byte = *value++;
    }
}

void moveMatrices(Warp& warp) {
    const bool loads = warp.current->op == Op::Ldmatrix;
    const Place& rowPlace = warp.place(loads ? 0 : 1);
    const RegisterRun registers(warp, warp.place(loads ? 1 : 0));
    const int matrices = registers.bytes / 4;
    if (registers.bytes != 4 && registers.bytes != 8 && registers.bytes != 16) {
        throw isa::Fault("illegal-instruction",
                         fmt::format("matrices cannot fill {} bytes of registers", registers.bytes));
    }
    LaneAddresses rows;
    addressLanes(warp, rowPlace, allLanes >> (warpSize - 8 * matrices), rowBytes, rows);
    std::array<std::uint32_t, warpSize> addresses{};
    for (int lane = 0; lane < 8 * matrices; ++lane) {
        if (rows[lane] == nullptr) {
            throw BlockAborted{};
        }
        addresses[lane] = rows[lane] - warp.block.sharedMemory().data;
    }
    const Memory& shared = warp.block.memoryOf(*rowPlace.view);
    if (loads) {
        announce(warp, {shared, Mode::Read, rows, rowBytes, Access::eachLane, Engine::WholeWarp});
        registers.announce(warp, Mode::Write);
    } else {
        registers.announce(warp, Mode::Read);
        announce(warp, {shared, Mode::Write, rows, rowBytes, Access::eachLane, Engine::WholeWarp});
    }
    const bool transposed = warp.current->attrs.flag("transposed");
    const auto perform = [&] {
        (loads ? isa::ldmatrix : isa::stmatrix)(warp.block.sharedBytes(), addresses, matrices, transposed,
                                                registers.values());
    };
    offer(warp, perform);
    perform();
    if (warp.block.program().checked) {
        moveMatrixTaints(warp, registers, rows, addresses, transposed);
    }
}

void mma(Warp& warp) {
    const Attrs& attrs = warp.current->attrs;
    const isa::MmaForm form{static_cast<int>(attrs.integer("m")),
                            static_cast<int>(attrs.integer("n")),
                            static_cast<int>(attrs.integer("k")),
                            warp.place(0).view->type,
                            warp.place(1).view->type,
                            warp.place(2).view->type};
    const RegisterRun a(warp, warp.place(0));
    const RegisterRun b(warp, warp.place(1));
    const RegisterRun accumulator(warp, warp.place(2));
    requireBytes(a, form.m * form.k * tilescope::bytesOf(form.a) / warpSize, "operand a");
    requireBytes(b, form.n * form.k * tilescope::bytesOf(form.b) / warpSize, "operand b");
    requireBytes(accumulator, form.m * form.n * tilescope::bytesOf(form.accumulator) / warpSize, "the accumulator");
    a.announce(warp, Mode::Read);
    b.announce(warp, Mode::Read);
    accumulator.announce(warp, Mode::Read);
    accumulator.announce(warp, Mode::Write);

    const auto multiply = [&](isa::Registers sums) { isa::mmaSync(form, a.values(), b.values(), sums); };
    offer(warp, [&] { multiply(accumulator.values()); });
    if (!warp.block.program().checked) {
        multiply(accumulator.values());
        return;
    }
    const Actor actor = leaderOf(warp);
    UndefinedOperands undefined(actor);
    undefined.add(a);
    undefined.add(b);
    accumulate(actor, accumulator, true, undefined, multiply);
}

void wgmma(Warp& warp) {
    const Attrs& attrs = warp.current->attrs;
    const bool aInRegisters = warp.current->places.size() == 2;
    const RegisterRun accumulator(warp, warp.current->places.back());
    const std::size_t b = aInRegisters ? 0 : 1;
    isa::Wgmma instruction{.n = static_cast<int>(attrs.integer("n")),
                           .aType = typeNamed(attrs, "a_type"),
                           .bType = typeNamed(attrs, "b_type"),
                           .accumulatorType = warp.current->places.back().view->type,
                           .transposeA = attrs.flag("transpose_a"),
                           .transposeB = attrs.flag("transpose_b"),
                           .accumulate = control(warp, b + 1) != 0,
                           .b = static_cast<std::uint64_t>(control(warp, b))};
    requireBytes(accumulator, instruction.n / 2 * tilescope::bytesOf(instruction.accumulatorType), "the accumulator");
    std::optional<RegisterRun> a;
    if (aInRegisters) {
        a.emplace(warp, warp.place(0));
        requireBytes(*a, 16, "operand a");
        a->announce(warp, Mode::Read, Engine::Wgmma);
        instruction.a = a->values();
    } else {
        instruction.a = static_cast<std::uint64_t>(control(warp, 0));
    }

    const int rank = warp.firstThread / warpSize % 4;
    std::vector<isa::SharedRange> ranges;
    if (warp.block.sharedMemory().observed) {
        ranges = isa::sharedFootprint(instruction, rank, warp.block.sharedBytes());
        announceShared(warp, ranges, Mode::Read, Engine::Wgmma, warp.firstThread);
    }
    if (instruction.accumulate) {
        accumulator.announce(warp, Mode::Read, Engine::Wgmma);
    }
    accumulator.announce(warp, Mode::Write, Engine::Wgmma);
    offer(warp, [&] { isa::wgmma(instruction, rank, warp.block.sharedBytes(), accumulator.values()); });

    const auto land = [=, actor = leaderOf(warp), ranges = std::move(ranges)](LaneMask) {
        const auto multiply = [&](isa::Registers sums) {
            blameFaultsOn(actor, [&] { isa::wgmma(instruction, rank, actor.block.sharedBytes(), sums); });
        };
        if (!actor.block.program().checked) {
            multiply(accumulator.values());
            return;
        }
        UndefinedOperands undefined(actor);
        undefined.add(ranges);
        if (a) {
            undefined.add(*a);
        }
        accumulate(actor, accumulator, instruction.accumulate, undefined, multiply);
    };
    // The whole warp issues it, and one lane stands for all so that it lands once.
    warp.wgmmas.issue(*warp.current, 1, warp.block.now(), land);
}

}  // namespace tilescope::machine
