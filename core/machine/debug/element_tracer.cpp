#include "core/machine/debug/element_tracer.h"

#include <algorithm>

#include "core/machine/naming.h"

namespace tilescope::machine {
namespace {

bool isTileOp(const Instruction& instruction) {
    return instruction.action == Action::Call && tilescope::isTileOp(instruction.op);
}

/// Whether the instruction offers itself for probing.
bool isProbed(const Instruction& instruction) {
    constexpr Op ops[] = {Op::TmaLoad, Op::TmaStore, Op::Ldmatrix, Op::Stmatrix, Op::Mma,
                          Op::Wgmma,   Op::TcMma,    Op::TcLoad,   Op::TcStore};
    return instruction.action == Action::Call && std::ranges::count(ops, instruction.op) != 0;
}

/// A tile operation names only the first replica of what it writes.
std::span<const std::int32_t> replicasOf(const ThreadBlock& block, const Instruction& instruction,
                                         const Memory& memory) {
    static constexpr std::int32_t single[] = {0};
    const View* view = isTileOp(instruction) ? viewFor(block, instruction, memory, Mode::Write) : nullptr;
    return view != nullptr && view->scope == Scope::Fragment && view->placement
               ? std::span<const std::int32_t>(view->placement->replicas)
               : single;
}

/// Takes sources from each operand in turn, and keeps their order.
std::vector<Source> choose(const std::vector<Source>& sources, int limit) {
    std::vector<std::pair<int, std::size_t>> turns;
    const KeptAccess* previous = nullptr;
    int turn = 0;
    for (const Source& source : sources) {
        turn = std::exchange(previous, source.read) == source.read ? turn + 1 : 0;
        turns.emplace_back(turn, turns.size());
    }
    std::ranges::sort(turns);
    const auto firsts = std::ranges::count(turns, 0, &std::pair<int, std::size_t>::first);
    turns.resize(std::min<std::size_t>(turns.size(), std::max<std::int64_t>(limit, firsts)));
    std::ranges::sort(turns, {}, &std::pair<int, std::size_t>::second);
    std::vector<Source> chosen;
    for (const auto& [ownTurn, position] : turns) {
        chosen.push_back(sources[position]);
    }
    return chosen;
}

}  // namespace

ElementTracer::ElementTracer(ThreadBlock& block, std::span<Inquiry> inquiries, int sourcesPerEntry)
    : Stepper(block),
      m_inquiries(inquiries),
      m_sourcesPerEntry(sourcesPerEntry),
      m_onChipWrites(block.program().memoryBytes) {
    for (const Inquiry& inquiry : inquiries) {
        const std::int64_t write = inquiry.entry.reference.write;
        m_lastWanted = std::max(m_lastWanted, write < 0 ? std::numeric_limits<std::int64_t>::max() : write);
    }
}

void ElementTracer::blockStarted() {
    Stepper::blockStarted();
    m_isTraced = m_block.index() == m_inquiries.front().entry.reference.blocks.back();
    for (Memory& memory : m_block.memories()) {
        memory.observed = m_isTraced;
    }
}

void ElementTracer::blockEnded() {
    for (Inquiry& inquiry : m_inquiries) {
        HistoryEntry::Reference& reference = inquiry.entry.reference;
        if (m_isTraced && reference.write < 0) {
            const Memory& memory = m_block.memories()[reference.memory];
            reference.write = lastWrite(memory, addressOf(inquiry));
            inquiry.entry.value = readNumber(memory.type, addressOf(inquiry));
        }
    }
}

void ElementTracer::aboutToRun(const Warp& warp, const Instruction* /*previous*/) {
    if (!m_isTraced) {
        return;
    }
    if (m_writeCount >= m_lastWanted) {
        throw BlockAborted{};
    }
    Reads& reads = readsOf(warp, warp.current->index);
    reads.accesses.clear();
    reads.shuffledFrom = {};
}

std::byte* ElementTracer::addressOf(const Inquiry& inquiry) const {
    return m_block.memories()[inquiry.entry.reference.memory].data + inquiry.entry.reference.offset;
}

std::uint32_t& ElementTracer::lastWrite(const Memory& memory, const std::byte* address) {
    if (memory.storage->space != Space::Global && memory.storage->space != Space::Tensor) {
        return m_onChipWrites.data()[address - m_block.sharedMemory().data];
    }
    return m_otherWrites.try_emplace(memory.data, memory.bytes).first->second.data()[address - memory.data];
}

void ElementTracer::markWritten(const KeptAccess& write, std::uint32_t number) {
    for (const std::int32_t replica : replicasOf(m_block, *write.instruction, *write.memory)) {
        for (const std::byte* address : write.addresses) {
            if (address != nullptr) {
                std::fill_n(&lastWrite(*write.memory, address + replica), write.bytes, number);
            }
        }
    }
}

void ElementTracer::accessed(const Warp& warp, const Access& access) {
    const Instruction& instruction = *warp.current;
    const bool isBarrier = access.mode == Mode::AtomicRead && instruction.op != Op::Atomic;
    if (whereIs(warp).step == nullptr || isBarrier) {
        return;
    }
    KeptAccess kept{&instruction, &access.memory, {access.addresses.begin(), access.addresses.end()}, access.bytes};
    if (access.mode != Mode::Write) {
        KeptAccess& read = readsOf(warp, whereIs(warp).step->index).accesses.emplace_back(kept);
        if (instruction.action == Action::Load || instruction.op == Op::Atomic) {
            for (const std::byte* address : access.addresses) {
                read.values.push_back(0);
                read.writes.push_back(address == nullptr ? 0 : lastWrite(access.memory, address));
                std::copy_n(address, address == nullptr ? 0 : access.bytes,
                            reinterpret_cast<std::byte*>(&read.values.back()));
            }
        }
    }
    if (access.mode == Mode::Read || access.mode == Mode::AtomicRead) {
        return;
    }
    ++m_writeCount;
    for (Inquiry& inquiry : m_inquiries) {
        if (inquiry.entry.reference.write == m_writeCount) {
            explain(warp, access, inquiry);
        }
    }
    if (isProbed(instruction)) {
        m_heldWrites.push_back(std::move(kept));
    } else {
        markWritten(kept, m_writeCount);
    }
}

void ElementTracer::shuffled(const Warp& warp, int lane, int source) {
    if (m_isTraced) {
        readsOf(warp, whereIs(warp).step->index).shuffledFrom[lane] |= 1U << source;
    }
}

void ElementTracer::offered(const Warp& warp, const std::function<void()>& perform) {
    if (!m_isTraced) {
        return;
    }
    for (Inquiry* inquiry : std::exchange(m_heldInquiries, {})) {
        const HistoryEntry::Reference& reference = inquiry->entry.reference;
        answer(*inquiry, probeSources(m_block, ownReads(warp), m_heldWrites, m_block.memories()[reference.memory],
                                      addressOf(*inquiry), reference.bytes, perform));
    }
    std::uint32_t number = m_writeCount - m_heldWrites.size();
    for (const KeptAccess& write : std::exchange(m_heldWrites, {})) {
        markWritten(write, ++number);
    }
    readsOf(warp, whereIs(warp).step->index).accesses.clear();
}

std::vector<const KeptAccess*> ElementTracer::ownReads(const Warp& warp) {
    std::vector<const KeptAccess*> own;
    for (const KeptAccess& read : readsOf(warp, whereIs(warp).step->index).accesses) {
        if (read.instruction == warp.current) {
            own.push_back(&read);
        }
    }
    return own;
}

/// An accumulator holds its earlier sum only once the earlier instructions have landed.
void ElementTracer::landMatrixWork() {
    for (Warp& warp : m_block.warps()) {
        warp.wgmmas.landBefore(allLanes, m_block.now() + 1);
    }
    m_block.tensorCore().landBefore(allLanes, m_block.now() + 1);
}

void ElementTracer::explain(const Warp& warp, const Access& access, Inquiry& inquiry) {
    const Instruction& instruction = *warp.current;
    // Where lanes write one element, the last one's value stays.
    std::size_t position = 0;
    int offset = 0;
    for (const std::int32_t replica : replicasOf(m_block, instruction, access.memory)) {
        for (std::size_t candidate = 0; candidate < access.addresses.size(); ++candidate) {
            const std::byte* start = access.addresses[candidate];
            if (start != nullptr && addressOf(inquiry) >= start + replica &&
                addressOf(inquiry) < start + replica + access.bytes) {
                position = candidate;
                offset = static_cast<int>(addressOf(inquiry) - start - replica);
            }
        }
    }

    const bool eachLane = access.thread == Access::eachLane;
    HistoryEntry& entry = inquiry.entry;
    entry.operation = instruction.action == Action::Call ? infoOf(instruction.op).name : "store";
    entry.origin = instruction.origin;
    entry.thread = eachLane ? warp.firstThread + static_cast<int>(position) : access.thread;
    entry.iteration = describeIteration(warp);
    entry.position = positionOf(warp);
    entry.position->kernel = entry.reference.kernel;
    if (instruction.op == Op::Gemm || instruction.op == Op::Wgmma || instruction.op == Op::TcMma) {
        landMatrixWork();
    }
    if (isProbed(instruction)) {
        m_heldInquiries.push_back(&inquiry);
    } else if (isTileOp(instruction) && instruction.op != Op::Fill) {
        answer(inquiry, tileSources(warp, ownReads(warp), position));
    } else {
        answer(inquiry, laneSources(warp, eachLane ? static_cast<int>(position) : warp.firstLane(), offset,
                                    entry.reference.bytes));
    }
}

std::vector<Source> ElementTracer::laneSources(const Warp& warp, int lane, int offset, int bytes) {
    std::vector<int> steps = whereIs(warp).step->lets;
    steps.push_back(whereIs(warp).step->index);
    LaneMask lanes = 1U << lane;
    for (const int step : steps) {
        lanes |= readsOf(warp, step).shuffledFrom[lane];
    }
    std::vector<Source> sources;
    for (const int step : steps) {
        for (const KeptAccess& read : readsOf(warp, step).accesses) {
            const bool isMoved = read.values.empty();
            forEachLane(read.addresses.size() == warpSize ? lanes : 0, [&](int from) {
                const Source source{&read, static_cast<std::size_t>(from), isMoved ? offset : 0,
                                    isMoved ? bytes : read.bytes};
                const auto same = [&](const Source& other) { return other.address() == source.address(); };
                if (read.addresses[from] != nullptr && std::ranges::none_of(sources, same)) {
                    sources.push_back(source);
                }
            });
        }
    }
    return sources;
}

void ElementTracer::answer(Inquiry& inquiry, const std::vector<Source>& sources) {
    for (const Source& source : choose(sources, m_sourcesPerEntry)) {
        inquiry.sources.push_back(entryFor(source, inquiry.entry.reference));
    }
    inquiry.entry.omittedSources = std::ssize(sources) - std::ssize(inquiry.sources);
}

HistoryEntry ElementTracer::entryFor(const Source& source, const HistoryEntry::Reference& from) {
    const KeptAccess& read = *source.read;
    const Memory& memory = *read.memory;
    const Element element = locateElement(m_block, memory, source.address(), {read.instruction});
    const bool wasKept = !read.values.empty();
    const void* value = wasKept ? static_cast<const void*>(&read.values[source.position])
                                : valueBytes(m_block, memory, source.address(), 1).data();
    return {.buffer = element.buffer,
            .index = element.index,
            .value = readNumber(element.type, value),
            .reference = {from.kernel, from.blocks, static_cast<int>(&memory - m_block.memories().data()),
                          source.address() - memory.data, source.bytes,
                          wasKept ? read.writes[source.position] : lastWrite(memory, source.address())}};
}

}  // namespace tilescope::machine
