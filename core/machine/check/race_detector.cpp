#include "core/machine/check/race_detector.h"

#include <algorithm>

#include "core/machine/addressing.h"

namespace tilescope::machine {
namespace {

constexpr std::int64_t maxOuterIteration = (1 << 15) - 1;
constexpr std::int64_t maxInnerIteration = (1 << 10) - 1;

Engine engineOf(const Record& record) {
    return static_cast<Engine>(record.engine);
}

Mode modeOf(const Record& record) {
    return static_cast<Mode>(record.mode);
}

bool isAsynchronous(Engine engine) {
    return engine >= Engine::CpAsync;
}

bool usesAsyncProxy(Engine engine) {
    return engine >= Engine::TmaLoad && engine <= Engine::TensorCore;
}

/// Of two accesses that are not plain writes.
bool conflict(Mode a, Mode b) {
    return (a == Mode::Read && b == Mode::Atomic) || (a == Mode::Atomic && b == Mode::Read);
}

bool isAtomicOnChip(const Instruction& instruction) {
    const bool isCopy = isTileOp(instruction.op) && instruction.attrs.has("atomic");
    return (isCopy || instruction.op == Op::Atomic) && instruction.places[isCopy ? 1 : 0].view->scope != Scope::Global;
}

/// Of the lanes that read one address and know the same, the first and the last are all that is remembered.
bool isInsideRun(Addresses addresses, std::size_t position) {
    return position - 1 < addresses.size() - 2 && addresses[position] == addresses[position - 1] &&
           addresses[position] == addresses[position + 1];
}

std::string_view verbOf(Mode mode) {
    return mode == Mode::Write ? "writes" : mode == Mode::Atomic ? "atomically updates" : "reads";
}

std::string_view nameOf(Engine engine) {
    constexpr std::string_view names[] = {
        "", "", "cp.async", "TMA load", "TMA store", "wgmma", "tcgen05.mma", "tcgen05.ld", "tcgen05.st"};
    return names[static_cast<int>(engine)];
}

std::string_view waitFor(Engine engine) {
    switch (engine) {
        case Engine::CpAsync: return "cp_async_commit and cp_async_wait in the thread that issued it, then a barrier";
        case Engine::TmaLoad: return "a wait for the phase of the mbarrier that it completes";
        case Engine::TmaStore: return "tma_commit and tma_wait in the thread that issued it, then a barrier";
        case Engine::Wgmma: return "wgmma_commit and wgmma_wait in the warp that issued it, then a barrier or mbarrier";
        case Engine::TensorCore: return "tc_commit, and a wait for the phase of that mbarrier";
        default: return "its tcgen05.wait and tcgen05.fence::before_thread_sync, then a barrier";
    }
}

}  // namespace

RaceDetector::RaceDetector(ThreadBlock& block, ReleasedClocks& globalReleases)
    : HappensBefore(block, globalReleases),
      m_onChip(block.sharedMemory().data, block.program().tilesEnd, std::min(block.program().smallestElement, 4)),
      m_tensor(block.tensorCells().data, block.program().uses(Op::TmemAlloc) ? block.tensorCells().bytes : 0, 1),
      m_hasAtomics(std::ranges::any_of(block.program().instructions, isAtomicOnChip)) {
    for (Memory& memory : block.memories()) {
        const Space space = memory.storage->space;
        if (space != Space::Global && space != Space::Registers) {
            memory.shadow = space == Space::Tensor ? &m_tensor : &m_onChip;
            memory.observed = true;
        }
    }
}

inline bool RaceDetector::isBefore(const Record& earlier, const Accessor& accessor, const Times& known) const {
    const bool inThisBlock =
        earlier.block == accessor.record.block || accessor.access.memory.storage->space != Space::Global;
    return (inThisBlock && earlier.time < known[earlier.agent]) || isBeforeForOtherReasons(earlier, accessor);
}

bool RaceDetector::isBeforeForOtherReasons(const Record& earlier, const Accessor& accessor) const {
    const Record& later = accessor.record;
    if (earlier.time == 0) {
        return true;
    }
    if (earlier.block != later.block) {
        const auto known = accessor.clock->otherBlocks.find(earlier.block);
        return accessor.access.memory.storage->space == Space::Global && known != accessor.clock->otherBlocks.end() &&
               earlier.time < (*known->second)[earlier.agent];
    }
    const Engine engine = engineOf(earlier);
    const bool sameWarp = earlier.thread / warpSize == later.thread / warpSize;
    const bool isOwn = isPerWarp(engine) || (isPerWarp(engineOf(later)) && !isAsynchronous(engine))
                           ? sameWarp
                           : earlier.thread == later.thread;
    // The tensor cores take one warp's instructions in order.
    const bool inOrder = earlier.agent == later.agent && (engine == Engine::Wgmma || engine == Engine::TensorCore);
    return isOwn && (!isAsynchronous(engine) || inOrder ||
                     (engine != Engine::TmaLoad && earlier.time < waitedUntil(earlier.agent)));
}

void RaceDetector::checkReadAfterWrite(const Accessor& accessor, const Record& written, const std::byte* address) {
    const Record& reading = accessor.record;
    if (!isBefore(written, accessor, accessor.clock->times)) {
        // Threads that all store one value may each read it back.
        const bool isOwnValue = written.repeated != 0 && written.block == reading.block &&
                                modeOf(reading) == Mode::Read && written.thread / warpSize == reading.thread / warpSize;
        if (!isOwnValue) {
            report(accessor, written, address);
        }
    } else if (accessor.writesSeen != &accessor.clock->times && written.time >= (*accessor.writesSeen)[written.agent] &&
               !usesAsyncProxy(engineOf(written))) {
        report(accessor, written, address,
               "missing: fence_proxy_async after the write, without which TMA and the tensor cores may not see it");
    }
}

inline void RaceDetector::read(const Accessor& accessor, const Shadow::Cells& shadow, const std::byte* address) {
    const std::size_t cell = shadow.at(address);
    const Record& written = shadow.writes[cell];
    if (written.time >= (*accessor.writesSeen)[written.agent] ||
        accessor.access.memory.storage->space == Space::Global) {
        checkReadAfterWrite(accessor, written, address);
    }
    Shadow::Readers& readers = shadow.readers[cell];
    const Times& known = accessor.clock->times;
    for (const Record& other : readers) {
        if (conflict(modeOf(other), modeOf(accessor.record)) && !isBefore(other, accessor, known)) {
            report(accessor, other, address);
        }
    }
    const Record& oldest = readers[0];
    const bool inThisBlock =
        oldest.block == accessor.record.block || accessor.access.memory.storage->space != Space::Global;
    const bool superseded =
        oldest.time == 0 ||
        (inThisBlock && (oldest.time < known[oldest.agent] || oldest.agent == accessor.record.agent));
    readers[superseded ? 0 : 1] = accessor.record;
}

/// What `read` does, for reads on the chip that follow their writes by a barrier. These are nearly all the work
/// of a check. At any other it gives up, and no harm comes of doing its part again.
bool RaceDetector::readPlainly(const Access& access, Record record, const Times& known, const Times& writesSeen) {
    // One lane's record follows from the last by an addition, which is far quicker than setting bit-fields.
    using Words = std::array<std::uint64_t, 2>;
    const bool eachLane = access.thread == Access::eachLane;
    const Record step{.agent = eachLane && !isPerWarp(access.engine) ? 1U : 0U, .thread = eachLane ? 1U : 0U};
    const auto [firstLow, firstHigh] = std::bit_cast<Words>(record);
    const auto [stepLow, stepHigh] = std::bit_cast<Words>(step);

    const Shadow::Cells shadow = access.memory.shadow->cells();
    const Addresses addresses = access.addresses;
    const std::size_t count = shadow.countIn(access.bytes);
    const std::uint32_t* const knownTimes = known.data();
    const std::uint32_t* const writeTimes = writesSeen.data();
    for (std::size_t position = 0; position < addresses.size(); ++position) {
        if (addresses[position] == nullptr || (eachLane && isInsideRun(addresses, position))) {
            continue;
        }
        const Words own{firstLow + position * stepLow, firstHigh + position * stepHigh};
        const std::uint32_t agent = record.agent + position * step.agent;
        for (std::size_t cell = shadow.at(addresses[position]), end = cell + count; cell < end; ++cell) {
            if (shadow.writes[cell].time >= writeTimes[shadow.writes[cell].agent]) {
                return false;
            }
            // The hint keeps this a branch: a store whose address waits for these loads holds up the next lane's.
            auto& [oldest, newest] = shadow.readers[cell];
            if (oldest.time < knownTimes[oldest.agent] || oldest.agent == agent) [[unlikely]] {
                writeAs(&oldest, own);
            } else {
                writeAs(&newest, own);
            }
        }
    }
    return true;
}

void RaceDetector::write(const Accessor& accessor, const Shadow::Cells& shadow, const std::byte* address,
                         const std::byte* value) {
    const std::size_t cell = shadow.at(address);
    Record& written = shadow.writes[cell];
    const Times& known = accessor.clock->times;
    const int bytes = std::min(1 << shadow.shift, accessor.access.bytes);
    if (!isBefore(written, accessor, known)) {
        // Lanes of one instruction have not stored yet, so the earlier lane's value is still among the operands.
        const Access& access = accessor.access;
        const int lanesBack = static_cast<int>(accessor.record.thread) - static_cast<int>(written.thread);
        const bool isThisAccess =
            access.thread == Access::eachLane && written.instruction == accessor.record.instruction &&
            written.block == accessor.record.block && written.time == accessor.record.time && lanesBack > 0 &&
            written.thread / warpSize == accessor.record.thread / warpSize &&
            access.addresses[written.thread % warpSize] == access.addresses[accessor.record.thread % warpSize];
        const bool isSettled = !isAsynchronous(engineOf(written)) || written.block != accessor.record.block;
        if (value != nullptr && isSettled &&
            std::memcmp(isThisAccess ? value - lanesBack * access.valueStride : address, value, bytes) == 0) {
            written = accessor.record;
            written.repeated = 1;
            return;
        }
        if (access.engine == Engine::TmaStore && written.block != accessor.record.block) {
            suspect(accessor, written, address, bytes);
        } else {
            report(accessor, written, address);
        }
    }
    written = accessor.record;
    for (Record& reader : shadow.readers[cell]) {
        if (reader.time != 0) {
            if (!isBefore(reader, accessor, known)) {
                report(accessor, reader, address);
            } else if (accessor.access.engine == Engine::TmaLoad && needsDrainedReads() &&
                       !isAsynchronous(engineOf(reader)) && reader.thread != accessor.record.thread &&
                       reader.time >= accessor.clock->drained[reader.agent]) {
                report(accessor, reader, address,
                       "an arrival at an mbarrier can overtake the read; missing: fence_proxy_async between them");
            }
            reader = {};
        }
    }
}

void RaceDetector::accessed(const Warp& warp, const Access& access) {
    Shadow* shadow = access.memory.shadow;
    if (shadow == nullptr) {
        return;
    }
    const std::vector<Variable>& loops = warp.current->loops;
    const auto iteration = [&](const Variable& loop, std::int64_t limit) {
        return static_cast<std::uint32_t>(std::min(warp.integer(loop.value, 0), limit));
    };
    Accessor accessor{warp, access,
                      Record{.time = m_block.now(),
                             .instruction = static_cast<std::uint32_t>(warp.current->index),
                             .block = idOf(warp.block),
                             .engine = static_cast<std::uint32_t>(access.engine),
                             .mode = static_cast<std::uint32_t>(access.mode),
                             .outerIteration = loops.empty() ? 0 : iteration(loops.front(), maxOuterIteration),
                             .innerIteration = loops.empty() ? 0 : iteration(loops.back(), maxInnerIteration)}};
    if (isVisitor(warp)) {
        return visit(accessor);
    }
    const Space space = access.memory.storage->space;
    const bool behindTensorFence =
        space == Space::Tensor && isAsynchronous(access.engine) && !m_block.program().fencesAreImplicit;
    const bool behindProxyFence = space == Space::Shared && needsProxyFences() && usesAsyncProxy(access.engine);
    const auto become = [&](int thread) {
        accessor.record.thread = thread;
        accessor.record.agent =
            access.engine == Engine::Thread ? thread : agentOf(access.engine, thread, access.mode, access.signal);
        accessor.clock = behindTensorFence ? &tensorClockOf(thread) : &clockOf(thread);
        accessor.writesSeen = behindProxyFence ? &accessor.clock->fenced : &accessor.clock->times;
    };

    const bool eachLane = access.thread == Access::eachLane;
    become(eachLane ? warp.firstThread : access.thread);
    const bool readsTogether = access.mode == Mode::Read && (!eachLane || lanesKnowTheSame(warp));
    if (readsTogether && space != Space::Global && !m_hasAtomics &&
        readPlainly(access, accessor.record, accessor.clock->times, *accessor.writesSeen)) {
        return;
    }
    const Addresses addresses = access.addresses;
    const Shadow::Cells cells = shadow->cells();
    for (std::size_t position = 0; position < addresses.size(); ++position) {
        const std::byte* address = addresses[position];
        if (address == nullptr || (eachLane && readsTogether && isInsideRun(addresses, position))) {
            continue;
        }
        if (eachLane) {
            become(warp.firstThread + static_cast<int>(position));
        }
        const std::byte* value = access.values == nullptr ? nullptr : access.values + position * access.valueStride;
        for (int byte = 0; byte < access.bytes; byte += 1 << cells.shift) {
            access.mode == Mode::Write
                ? write(accessor, cells, address + byte, value == nullptr ? nullptr : value + byte)
                : read(accessor, cells, address + byte);
        }
    }
}

/// A visitor signals an mbarrier, or multicasts. Its load counts as work of the mbarrier that it completes here.
void RaceDetector::visit(Accessor accessor) {
    const Access& access = accessor.access;
    const Clock clock = clockOfVisitor(accessor.warp, 1U << access.thread % warpSize);
    accessor.clock = &clock;
    accessor.writesSeen = &clock.times;
    accessor.record.thread = access.thread;
    accessor.record.agent = agentOf(access.engine, access.thread, access.mode, access.signal);
    const Shadow::Cells cells = access.memory.shadow->cells();
    const std::byte* start = access.addresses.front();
    if (access.mode == Mode::Write) {
        for (int byte = 0; byte < access.bytes; byte += 1 << cells.shift) {
            write(accessor, cells, start + byte, nullptr);
        }
    } else {
        checkReadAfterWrite(accessor, cells.writes[cells.at(start)], start);
        m_visits[access.thread] = {accessor.warp.block.now(), accessor.record};
    }
}

void RaceDetector::checkVisitsAreOver() {
    for (const auto& [thread, visit] : m_visits) {
        const Instruction& instruction = m_block.program().instructions[visit.record.instruction];
        if (!knowsOfVisit(thread, visit.time) && m_block.isFirstReport(instruction, "race", -1)) {
            m_block.report(
                {"race",
                 instruction.origin.span,
                 fmt::format("{} signals an mbarrier in the other block of its cluster, which may have ended",
                             describeAuthor(visit.record)),
                 {{instruction.origin.span, "missing: sync_cluster before the kernel ends"}}});
        }
    }
}

void RaceDetector::suspect(const Accessor& accessor, const Record& earlier, const std::byte* address, int bytes) {
    const std::size_t pair = std::size_t{accessor.record.instruction} << 32 | earlier.instruction;
    if (!m_suspectFindings.contains(pair)) {
        m_suspectFindings.emplace(pair, describe(accessor, earlier, address, {}));
    }
    Suspect& suspect = m_suspects.emplace_back(Suspect{address, {}, bytes, pair});
    std::copy_n(address, bytes, suspect.before.begin());
}

void RaceDetector::blockEnded() {
    if (std::ranges::all_of(m_block.warps(), &Warp::ended)) {
        checkVisitsAreOver();
    }
    m_visits.clear();
    for (const Suspect& suspect : m_suspects) {
        if (std::memcmp(suspect.address, suspect.before.data(), suspect.bytes) != 0) {
            if (const auto finding = m_suspectFindings.extract(suspect.finding)) {
                m_block.report(std::move(finding.mapped()));
            }
        }
    }
    m_suspects.clear();
    m_suspectFindings.clear();
}

void RaceDetector::report(const Accessor& accessor, const Record& earlier, const std::byte* address,
                          std::string_view advice) {
    const std::pair<int, int> pair(accessor.record.instruction, earlier.instruction);
    if (std::exchange(m_lastReported, pair) != pair &&
        m_block.isFirstReport(*accessor.warp.current, "race", pair.second)) {
        m_block.report(describe(accessor, earlier, address, advice));
    }
}

std::string RaceDetector::describeAuthor(const Record& record) const {
    const Program& program = m_block.program();
    const Instruction& instruction = program.instructions[record.instruction];
    const int thread = record.thread;
    const ThreadRange role = program.roles[instruction.role];
    std::string text = fmt::format("thread {}", thread);
    if (instruction.action == Action::Call && isTileOp(instruction.op) && role.begin == thread) {
        text = fmt::format("the {} of threads {} to {}", infoOf(instruction.op).name, role.begin, role.end - 1);
    } else if (isPerWarp(engineOf(record))) {
        text = fmt::format("warp {}", thread / warpSize);
    }
    if (isAsynchronous(engineOf(record)) && !text.starts_with("the")) {
        text = fmt::format("the {} of {}", nameOf(engineOf(record)), text);
    }
    const Launch& launch = m_block.launch();
    if (launch.blockCount() > 1) {
        const auto [x, y, z] = record.block == blockId() ? m_block.index() : launch.blockOfRank(record.block);
        text += fmt::format(" in block ({}, {}, {})", x, y, z);
    }
    const auto iteration = [](const Variable& loop, std::int64_t value, std::int64_t limit) {
        return fmt::format("{} {} {}", loop.name, value == limit ? ">=" : "=", value);
    };
    if (!instruction.loops.empty()) {
        text += " at " + iteration(instruction.loops.front(), record.outerIteration, maxOuterIteration);
    }
    if (instruction.loops.size() > 1) {
        text += ", " + iteration(instruction.loops.back(), record.innerIteration, maxInnerIteration);
    }
    return text;
}

std::string RaceDetector::adviceFor(const Accessor& accessor, const Record& earlier) const {
    const Record& later = accessor.record;
    const Engine engine = engineOf(earlier);
    if (isVisitor(accessor.warp)) {
        return "missing: sync_cluster, or a multicast arrival after that access on an mbarrier that this block waits "
               "for";
    }
    if (earlier.block != later.block && accessor.access.memory.storage->space == Space::Global) {
        return "blocks run in any order; missing: an atomic, a release and an acquire, or a second kernel";
    }
    if (earlier.time < clockOf(later.thread).times[earlier.agent]) {
        return "missing: tcgen05.fence::after_thread_sync after the barrier that orders them";
    }
    if (isAsynchronous(engine)) {
        const bool isDone =
            engine != Engine::TmaLoad && engine < Engine::TensorCore && earlier.time < waitedUntil(earlier.agent);
        return isDone ? fmt::format("missing: a barrier or mbarrier after the wait for that {}", nameOf(engine))
                      : fmt::format("that {} may still be in flight; missing: {}", nameOf(engine), waitFor(engine));
    }
    const Instruction& other = m_block.program().instructions[earlier.instruction];
    if (m_block.program().fencesAreImplicit && other.role == accessor.warp.current->role) {
        return "one statement's threads run in any order; missing: an atomic, or a second statement for the later "
               "access";
    }
    if (earlier.thread / warpSize == later.thread / warpSize) {
        return "lanes of one warp need not run together; missing: sync_warp or a barrier between the two";
    }
    return engineOf(later) == Engine::TmaLoad
               ? "missing: an arrival after that access, on an mbarrier that the loader waits for"
               : "missing: a barrier between the two that both threads reach";
}

Diagnostic RaceDetector::describe(const Accessor& accessor, const Record& earlier, const std::byte* address,
                                  std::string_view advice) const {
    const Instruction& current = *accessor.warp.current;
    const Instruction& other = m_block.program().instructions[earlier.instruction];
    const std::string element = describeElement(m_block, accessor.access.memory, address, {&current, &other});
    const std::string earlierName = describeElement(m_block, accessor.access.memory, address, {&other, &current});
    return {"race",
            current.origin.span,
            fmt::format("{} {} {}, and nothing orders that after {}", describeAuthor(accessor.record),
                        verbOf(modeOf(accessor.record)), element,
                        modeOf(earlier) == Mode::Write    ? "a write"
                        : modeOf(earlier) == Mode::Atomic ? "an atomic"
                                                          : "a read"),
            {{other.origin.span,
              fmt::format("{} {} {} here", describeAuthor(earlier), verbOf(modeOf(earlier)), earlierName)},
             {current.origin.span, advice.empty() ? adviceFor(accessor, earlier) : std::string(advice)}}};
}

}  // namespace tilescope::machine
