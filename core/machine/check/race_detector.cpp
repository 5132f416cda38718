#include "core/machine/check/race_detector.h"

#include <algorithm>

namespace tilescope::machine {
namespace {

using List = Shadow::List;

/// What a read or an atomic conflicts with, besides the last write.
Modes conflictsOf(Mode mode) {
    return mode == Mode::Atomic ? bitOf(Mode::Read) | bitOf(Mode::Write) : mode == Mode::Read ? bitOf(Mode::Atomic) : 0;
}

bool usesAsyncProxy(Engine engine) {
    return engine >= Engine::TmaLoad && engine <= Engine::TensorCore;
}

}  // namespace

RaceDetector::RaceDetector(ThreadBlock& block, ReleasedClocks& globalReleases)
    : HappensBefore(block, globalReleases),
      m_onChip(block.sharedMemory().data, block.program().tilesEnd, std::min(block.program().smallestElement, 4)),
      m_tensor(block.tensorCells().data, block.program().uses(Op::TmemAlloc) ? block.tensorCells().bytes : 0, 1) {
    for (Memory& memory : block.memories()) {
        const Space space = memory.storage->space;
        if (space != Space::Global && space != Space::Registers) {
            memory.shadow = space == Space::Tensor ? &m_tensor : &m_onChip;
            memory.observed = true;
        }
    }
}

void RaceDetector::blockStarted() {
    HappensBefore::blockStarted();
    m_onChip.clearLists();
    m_tensor.clearLists();
}

void RaceDetector::accessed(const Warp& warp, const Access& access) {
    Shadow* shadow = access.memory.shadow;
    if (shadow == nullptr) {
        return;
    }
    shadow->tidy();
    const bool isOnChip = access.memory.storage->space != Space::Global;
    Accessor accessor{warp, access, *shadow, shadow->cells(), isOnChip, recordOf(warp, access.engine, access.mode)};
    if (isVisitor(warp)) {
        visit(accessor);
        return;
    }
    become(accessor, access.thread == Access::eachLane ? warp.firstThread : access.thread);
    access.mode == Mode::Write ? writeAll(accessor) : readAll(accessor);
}

void RaceDetector::blockEnded() {
    if (std::ranges::all_of(m_block.warps(), &Warp::ended)) {
        checkVisitsAreOver();
    }
    m_visits.clear();
    checkSuspects();
}

inline void RaceDetector::become(Accessor& accessor, int thread) {
    const bool behindTensorFence = accessor.access.memory.storage->space == Space::Tensor &&
                                   isAsynchronous(accessor.access.engine) && !m_block.program().fencesAreImplicit;
    become(accessor, thread, behindTensorFence ? tensorClockOf(thread) : clockOf(thread));
}

inline void RaceDetector::become(Accessor& accessor, int thread, const ClockRef& clock) {
    const Access& access = accessor.access;
    const bool behindProxyFence =
        usesAsyncProxy(access.engine) && needsProxyFences() && access.memory.storage->space == Space::Shared;
    accessor.record.thread = thread;
    accessor.record.agent =
        access.engine == Engine::Thread ? thread : agentOf(access.engine, thread, access.mode, access.signal);
    accessor.clock = &clock;
    accessor.known = &clock->times;
    accessor.writesSeen = behindProxyFence ? &clock->fenced : &clock->times;
    accessor.stamp = accessor.shadow.newStamp();
}

inline bool RaceDetector::isBefore(const Record& earlier, const Accessor& accessor) const {
    return earlier.time == 0 || accessor.knows(earlier, *accessor.known) || isBeforeForOtherReasons(earlier, accessor);
}

bool RaceDetector::isBeforeForOtherReasons(const Record& earlier, const Accessor& accessor) const {
    const Record& later = accessor.record;
    if (earlier.block != later.block) {
        const auto& otherBlocks = (*accessor.clock)->otherBlocks;
        const auto known = otherBlocks.find(earlier.block);
        return !accessor.isOnChip && known != otherBlocks.end() && earlier.time < (*known->second)[earlier.agent];
    }
    const Engine engine = earlier.engine;
    const bool sameWarp = earlier.thread / warpSize == later.thread / warpSize;
    const bool isOwn = isPerWarp(engine) || (isPerWarp(later.engine) && !isAsynchronous(engine))
                           ? sameWarp
                           : earlier.thread == later.thread;
    // The tensor cores take one warp's instructions in order.
    const bool inOrder = earlier.agent == later.agent && (engine == Engine::Wgmma || engine == Engine::TensorCore);
    return isOwn && (!isAsynchronous(engine) || inOrder ||
                     (engine != Engine::TmaLoad && earlier.time < waitedUntil(earlier.agent)));
}

/// A list is walked once for the many cells that share it, and if it can be, once for all threads that know the same.
void RaceDetector::checkList(const Accessor& accessor, List list, Modes conflicting, std::size_t cell) {
    Shadow& shadow = accessor.shadow;
    const Shadow::Stamp ofClock = shadow.stampFor(*accessor.clock, accessor.access.engine, conflicting);
    bool clockSuffices = true;
    std::size_t steps = 0;
    for (List rest = list; (rest.modes & conflicting) != 0; rest = shadow.newestOf(rest).older) {
        const Shadow::Entry& entry = shadow.newestOf(rest);
        if (entry.checkedFor == ofClock || entry.checkedFor == accessor.stamp) {
            clockSuffices = clockSuffices && entry.checkedFor == ofClock;
            break;
        }
        ++steps;
        forEachLane((bitOf(entry.record.mode) & conflicting) != 0 ? entry.lanes : 0, [&](int lane) {
            clockSuffices = checkEntry(accessor, entry.recordOf(lane), cell) && clockSuffices;
        });
    }
    shadow.countWalk(accessor.access.mode == Mode::Write ? 0 : steps);
    shadow.newestOf(list).checkedFor = clockSuffices ? ofClock : accessor.stamp;
}

/// True if the accessor's clock alone puts `earlier` before it.
inline bool RaceDetector::checkEntry(const Accessor& accessor, const Record& earlier, std::size_t cell) {
    const Record& later = accessor.record;
    const bool mayOvertake = later.engine == Engine::TmaLoad && later.mode == Mode::Write && needsDrainedReads() &&
                             !isAsynchronous(earlier.engine) && earlier.mode != Mode::Write;
    if (accessor.knows(earlier, mayOvertake ? (*accessor.clock)->drained : *accessor.known)) {
        return true;
    }
    const bool isOwn =
        earlier.engine == Engine::Thread && earlier.thread == later.thread && earlier.block == later.block;
    if (!isBefore(earlier, accessor)) {
        report(accessor, earlier, cell);
    } else if (mayOvertake && !isOwn) {
        report(accessor, earlier, cell,
               "an arrival at an mbarrier can overtake the read; missing: fence_proxy_async between them");
    }
    return false;
}

/// Reads and atomics. These are nearly all the work of a check, so neighbouring lanes that read one address and know
/// the same are taken together, and only a cell that their clock does not clear is looked at lane by lane.
void RaceDetector::readAll(Accessor& accessor) {
    const Access& access = accessor.access;
    const Addresses addresses = access.addresses;
    const Shadow::Cells cells = accessor.cells;
    const bool eachLane = access.thread == Access::eachLane;
    const bool knowTheSame = !eachLane || lanesKnowTheSame(accessor.warp);
    const Modes conflicting = conflictsOf(access.mode);
    const Record ofFirstLane = accessor.record;

    List older;  // what the last cell's list was, and has become
    List newer;
    for (std::size_t first = 0, end = 1; first < addresses.size(); first = end++) {
        const std::byte* const address = addresses[first];
        if (address == nullptr) {
            continue;
        }
        while (knowTheSame && end < addresses.size() && addresses[end] == address) {
            ++end;
        }
        const LaneMask lanes = eachLane ? allLanes >> (warpSize - (end - first)) << first : 1;
        if (!knowTheSame) {
            become(accessor, ofFirstLane.thread + static_cast<int>(first));
        }
        const LaneMask agents = isPerWarp(access.engine) ? 1 : lanes;
        bool isNewEntry = agents != 1 || newer == List{};
        for (std::size_t cell = cells.at(address), last = cell + cells.countIn(access.bytes); cell < last; ++cell) {
            const Record& written = cells.writes[cell];
            List& since = cells.lists[cell].since;
            const bool isSeen = accessor.knows(written, *accessor.writesSeen) || written.time == 0;
            if (!isSeen || (since.modes & conflicting) != 0) [[unlikely]] {
                forEachLane(lanes, [&](int lane) {
                    become(accessor, ofFirstLane.thread + lane);
                    checkRead(accessor, cell);
                });
            }
            if (std::exchange(isNewEntry, false) || since != older) {
                older = since;
                newer = rememberRead(accessor, ofFirstLane, agents, older);
            }
            since = newer;
        }
    }
}

inline List RaceDetector::rememberRead(const Accessor& accessor, const Record& record, LaneMask lanes,
                                       List list) const {
    // Whatever would race with this read races with that earlier block's too.
    const bool addsNothing = !accessor.isOnChip && m_block.program().blocksAreUnordered &&
                             (list.modes & bitOf(record.mode)) != 0 &&
                             accessor.shadow.newestOf(list).record.block != record.block;
    return addsNothing ? list : accessor.shadow.add(record, lanes, list);
}

void RaceDetector::checkRead(const Accessor& accessor, std::size_t cell) {
    const Record& written = accessor.cells.writes[cell];
    const bool behindProxyFence = accessor.writesSeen != accessor.known;
    if (!isBefore(written, accessor)) {
        if (behindProxyFence || accessor.access.mode == Mode::Atomic || !followsEqualWrite(accessor, cell)) {
            report(accessor, written, cell);
        }
    } else if (behindProxyFence && !accessor.knows(written, *accessor.writesSeen) && !usesAsyncProxy(written.engine)) {
        report(accessor, written, cell,
               "missing: fence_proxy_async after the write, without which TMA and the tensor cores may not see it");
    }
    const Modes conflicting = conflictsOf(accessor.access.mode);
    if (const List since = accessor.cells.lists[cell].since; (since.modes & conflicting) != 0) {
        checkList(accessor, since, conflicting, cell);
    }
}

/// Where several threads store one value, it is enough for a reader to follow any of them.
bool RaceDetector::followsEqualWrite(const Accessor& accessor, std::size_t cell) const {
    for (List rest = accessor.cells.lists[cell].since; (rest.modes & bitOf(Mode::Write)) != 0;) {
        const Shadow::Entry& entry = accessor.shadow.newestOf(rest);
        if (entry.record.mode == Mode::Write && isBefore(entry.record, accessor)) {
            return true;
        }
        rest = entry.older;
    }
    return false;
}

void RaceDetector::writeAll(Accessor& accessor) {
    const Access& access = accessor.access;
    for (std::size_t position = 0; position < access.addresses.size(); ++position) {
        if (access.addresses[position] == nullptr) {
            continue;
        }
        if (access.thread == Access::eachLane) {
            become(accessor, accessor.warp.firstThread + static_cast<int>(position));
        }
        write(accessor, access.addresses[position],
              access.values == nullptr ? nullptr : access.values + position * access.valueStride);
    }
}

/// At one of the access's addresses. `value` is null where it is not known yet.
void RaceDetector::write(const Accessor& accessor, const std::byte* address, const std::byte* value) {
    const Shadow::Cells cells = accessor.cells;
    Shadow& shadow = accessor.shadow;
    const std::size_t first = cells.at(address);
    List checked;
    for (std::size_t cell = first; cell < first + cells.countIn(accessor.access.bytes); ++cell) {
        const Record written = cells.writes[cell];
        Shadow::Lists& lists = cells.lists[cell];
        const bool isOrdered = isBefore(written, accessor);
        const bool isEqual = value != nullptr && keepsValue(accessor, cell, value + ((cell - first) << cells.shift));
        cells.writes[cell] = accessor.record;

        // Writes of one value may come in any order, so long as each follows what the first of them overwrote.
        if (isEqual && (!isOrdered || (lists.since.modes & bitOf(Mode::Write)) != 0)) {
            checkList(accessor, lists.overwritten, allModes, cell);
            lists.since = shadow.add(written, 1, lists.since);
            continue;
        }
        if (!isOrdered) {
            const bool mayBeEqual =
                accessor.access.engine == Engine::TmaStore && written.block != accessor.record.block;
            mayBeEqual ? suspect(accessor, written, cell) : report(accessor, written, cell);
        }
        if (lists.since != checked && lists.since != List{}) {
            checked = lists.since;
            checkList(accessor, checked, allModes, cell);
        }
        List overwritten = isEqual ? lists.overwritten : List{};
        if (value != nullptr && !isEqual) {
            overwritten = written.time == 0 ? lists.since : shadow.add(written, 1, lists.since);
        }
        // The lists of a tensor that is only written are never touched, and so take no memory.
        if (lists.since != List{} || lists.overwritten != overwritten) {
            lists = {List{}, overwritten};
        }
    }
}

/// Whether the cell's last write left `value` there, and nothing has changed it since.
inline bool RaceDetector::keepsValue(const Accessor& accessor, std::size_t cell, const std::byte* value) {
    const Access& access = accessor.access;
    const Record& written = accessor.cells.writes[cell];
    const Record& writing = accessor.record;
    const bool mayBeInFlight = isAsynchronous(written.engine) && written.block == writing.block;
    if (written.time == 0 || mayBeInFlight || (accessor.cells.lists[cell].since.modes & bitOf(Mode::Atomic)) != 0) {
        return false;
    }
    // Lanes of one instruction have not stored yet, so the earlier lane's value is still among the operands.
    const int lanesBack = static_cast<int>(writing.thread) - static_cast<int>(written.thread);
    const bool isThisAccess =
        access.thread == Access::eachLane && written.instruction == writing.instruction &&
        written.block == writing.block && written.time == writing.time && lanesBack > 0 &&
        written.thread / warpSize == writing.thread / warpSize &&
        access.addresses[written.thread % warpSize] == access.addresses[writing.thread % warpSize];
    const std::byte* held = isThisAccess ? value - lanesBack * access.valueStride : accessor.cells.addressOf(cell);
    const int bytes = std::min(1 << accessor.cells.shift, access.bytes);
    return held[0] == value[0] && std::equal(value, value + bytes, held);
}

void RaceDetector::suspect(const Accessor& accessor, const Record& earlier, std::size_t cell) {
    const std::pair<int, int> instructions(accessor.record.instruction, earlier.instruction);
    if (!m_suspectFindings.contains(instructions)) {
        m_suspectFindings.emplace(instructions, describe(accessor, earlier, cell, {}));
    }
    const std::byte* address = accessor.cells.addressOf(cell);
    Suspect& suspect = m_suspects.emplace_back(Suspect{address, {}, 1 << accessor.cells.shift, instructions});
    std::copy_n(address, suspect.bytes, suspect.before.begin());
}

void RaceDetector::checkSuspects() {
    for (const Suspect& suspect : std::exchange(m_suspects, {})) {
        if (std::memcmp(suspect.address, suspect.before.data(), suspect.bytes) != 0) {
            if (const auto finding = m_suspectFindings.extract(suspect.instructions)) {
                m_block.report(std::move(finding.mapped()));
            }
        }
    }
    m_suspectFindings.clear();
}

/// A visitor signals an mbarrier, or multicasts. Its load counts as work of the mbarrier that it completes here.
void RaceDetector::visit(Accessor& accessor) {
    const Access& access = accessor.access;
    const ClockRef clock = std::make_shared<const Clock>(clockOfVisitor(accessor.warp, 1U << access.thread % warpSize));
    become(accessor, access.thread, clock);
    accessor.record.time = m_block.now();
    if (access.mode == Mode::Write) {
        writeAll(accessor);
    } else {
        checkRead(accessor, accessor.cells.at(access.addresses.front()));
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
                             describeAuthor(m_block, visit.record)),
                 {{instruction.origin.span, "missing: sync_cluster before the kernel ends"}}});
        }
    }
}

}  // namespace tilescope::machine
