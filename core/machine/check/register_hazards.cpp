#include "core/machine/check/register_hazards.h"

#include <algorithm>

#include "core/machine/naming.h"
#include "core/system/integers.h"

namespace tilescope::machine {

RegisterHazards::RegisterHazards(ThreadBlock& block) : m_block(block) {
    for (const Instruction& instruction : block.program().instructions) {
        const Op op = instruction.op;
        const bool lends = op == Op::Wgmma || op == Op::TcLoad || op == Op::TcStore ||
                           (op == Op::Gemm && instruction.attrs.flag("asynchronous"));
        for (const Place& place : instruction.places) {
            Memory& memory = block.memories()[place.view->storage];
            memory.observed = memory.observed || (lends && memory.storage->space == Space::Registers);
        }
    }
}

void RegisterHazards::blockStarted() {
    m_warps.assign(divideUp(m_block.program().threads, warpSize), {});
}

void RegisterHazards::accessed(const Warp& warp, const Access& access) {
    const Memory& memory = access.memory;
    const Storage& storage = *memory.storage;
    if (storage.space != Space::Registers) {
        return;
    }
    WarpState& state = m_warps[(access.thread == Access::eachLane ? warp.firstThread : access.thread) / warpSize];
    const bool lends = access.engine != Engine::Thread;
    if (!lends && access.mode != Mode::Read) {
        state.unfencedWrites[&storage] = warp.current;
    }
    if (!lends && state.loans.empty()) {
        return;
    }
    Loan use{&storage, storage.bytes, 0, access.mode, access.engine, m_block.now(), warp.current};
    const std::byte* example = nullptr;
    for (const std::byte* address : access.addresses) {
        if (address != nullptr) {
            const std::int64_t offset =
                static_cast<std::uint32_t>(address - memory.data) % static_cast<std::uint32_t>(storage.threadStride);
            use.begin = std::min(use.begin, offset);
            use.end = std::max(use.end, offset + access.bytes);
            example = example == nullptr ? address : example;
        }
    }
    for (const Loan& loan : state.loans) {
        const bool overlaps = loan.storage == &storage && loan.begin < use.end && use.begin < loan.end;
        const bool conflicts = loan.engine != use.engine && (loan.mode == Mode::Write || use.mode != Mode::Read);
        if (overlaps && conflicts && m_block.isFirstReport(*warp.current, "race", loan.instruction->index)) {
            const bool isWgmma = loan.engine == Engine::Wgmma;
            m_block.report(
                {"race",
                 warp.current->origin.span,
                 fmt::format("{} {} {} while an asynchronous instruction may still be {} it",
                             describeLane(warp, warp.firstLane()), use.mode == Mode::Read ? "reads" : "writes",
                             describeElement(m_block, memory, example, {warp.current}),
                             loan.mode == Mode::Read ? "reading" : "writing"),
                 {{loan.instruction->origin.span,
                   fmt::format("this {} is still in flight", isWgmma ? "wgmma" : "tensor-memory transfer")},
                  {warp.current->origin.span,
                   isWgmma ? "missing: wgmma_commit and a wgmma_wait that covers it" : "missing: its tcgen05.wait"}}});
        }
    }
    if (lends) {
        state.loans.push_back(use);
    }
    if (warp.current->action == Action::Call && warp.current->op == Op::Wgmma) {
        checkFenced(warp, state, storage);
    }
}

void RegisterHazards::checkFenced(const Warp& warp, const WarpState& state, const Storage& storage) {
    const auto written = state.unfencedWrites.find(&storage);
    if ((state.everFenced && written == state.unfencedWrites.end()) ||
        !m_block.isFirstReport(*warp.current, "race", -1)) {
        return;
    }
    Diagnostic finding{"race", warp.current->origin.span,
                       fmt::format("{} gives the registers of {} to a wgmma with no fence before it",
                                   describeLane(warp, 0), storage.name)};
    if (written != state.unfencedWrites.end()) {
        finding.notes.push_back({written->second->origin.span, "they are written here"});
    }
    finding.notes.push_back({warp.current->origin.span, "missing: wgmma_fence"});
    m_block.report(std::move(finding));
}

void RegisterHazards::retired(const Warp& warp, Engine engine, std::span<const std::uint32_t> times) {
    std::erase_if(m_warps[warp.firstThread / warpSize].loans,
                  [&](const Loan& loan) { return loan.engine == engine && loan.time < times[warp.firstLane()]; });
}

void RegisterHazards::performed(const Warp& warp) {
    if (warp.current->op == Op::WgmmaFence) {
        WarpState& state = m_warps[warp.firstThread / warpSize];
        state.everFenced = true;
        state.unfencedWrites.clear();
    }
}

}  // namespace tilescope::machine
