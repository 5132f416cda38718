// The tensor holds the traced block's index; then rows with one record, `clock << 32 | site + 1`, for each lane of each
// watched warp; then for each block its SM, its start, and the end of each watched warp.
//
// A branch and a store at every probe would cost a warp over 100 cycles. So a probe only reads the clock, and one lane,
// chosen by the site, keeps the record in a register. The lanes store what they hold once in each iteration of a loop.

#include "passes/profile/record_clocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/ir/effects.h"
#include "core/ir/verify.h"
#include "core/ir/visit.h"

namespace tilescope::profile {
namespace {

using enum DType;

constexpr int recordsPerLane = 8192;
constexpr int recordedBlocks = 16384;
constexpr int firstRecord = 32;  // rows are aligned

class Prober {
public:
    Prober(const Kernel& kernel, const std::vector<Watched>& watched)
        : m_kernel(kernel),
          m_watched(watched),
          m_warps(static_cast<int>(watched.size())),
          m_words(makeBuffer("clock_records", UInt64, Scope::Global, {endOfRecords() + recordedBlocks * (2 + m_warps)},
                             kernel.origin.span)),
          m_cursor(makeBuffer("record_cursor", Int32, Scope::Local, {}, kernel.origin.span)),
          m_held(makeBuffer("held_record", UInt64, Scope::Local, {}, kernel.origin.span)) {}

    const Buffer& words() const { return m_words; }

    /// A lane that does not record has no room from the start.
    Block prologue() const {
        const Origin& origin = m_kernel.origin;
        const Expr traced = eq(blockIndex(), gridSize(0) * gridSize(1) * gridSize(2) / 2);
        const Expr column = rank() * warpSize + lane() + firstRecord;
        const Block first{makeStore(origin, m_words, {blockWord(0)}, intrinsic(ExprKind::SmId)),
                          makeStore(origin, m_words, {blockWord(1)}, intrinsic(ExprKind::GlobalTimer))};
        return {
            makeAlloc(origin, m_cursor),
            makeStore(origin, m_cursor, {}, select(both(traced, ge(rank(), 0)), column, endOfRecords())),
            makeAlloc(origin, m_held),
            makeStore(origin, m_held, {}, 0),
            makeIf(origin, both(eq(m_kernel.threadIndex, 0), lt(blockIndex(), recordedBlocks)), first),
            makeIf(origin, both(eq(m_kernel.threadIndex, 0), traced), {makeStore(origin, m_words, {0}, blockIndex())})};
    }

    void probe(int index, const Site& site, ThreadRange role, Block& out) {
        const Origin& origin = site.origin;
        const Var record = makeVar("record", UInt64);
        out.push_back(makeLet(origin, record, intrinsic(ExprKind::Clock) << 32 | intImm(UInt64, index + 1)));
        // A role of less than a warp has one lane for all its records. It stores them before it waits, and not after.
        const bool alone = role.begin % warpSize != 0 || role.size() < warpSize;
        const bool endsWait = std::exchange(m_lastWaits, isWait(site.activity)) && !isWait(site.activity);
        const Expr holds = alone ? eq(m_kernel.threadIndex, role.begin) : eq(lane(), index % warpSize);
        if (alone ? !endsWait : index > 0 && index % warpSize == 0) {
            storeHeld(origin, out);
        }
        out.push_back(makeStore(origin, m_held, {}, select(holds, record, load(m_held, {}))));
        if (alone && isWait(site.activity)) {
            storeHeld(origin, out);
        }
    }

    /// `probed` with the held records stored wherever a probe could otherwise come round again, and before a return.
    Block storingHeld(const Block& probed, int endSite) const {
        return mapStmts(probed, [&](const Stmt& stmt) {
            Block before;
            if ((stmt->kind == StmtKind::For || stmt->kind == StmtKind::While) && writes(stmt->body, m_held)) {
                return Block{withBody(stmt, storingOnce(stmt))};
            }
            if (stmt->kind == StmtKind::Return) {
                epilogue(endSite, before);
            }
            before.push_back(stmt);
            return before;
        });
    }

    void epilogue(int endSite, Block& out) const {
        const Origin& origin = m_kernel.origin;
        const Expr watched = both(ge(rank(), 0), eq(lane(), 0));
        storeHeld(origin, out);
        out.push_back(store(origin, intrinsic(ExprKind::Clock) << 32 | intImm(UInt64, endSite + 1), boolImm(true)));
        out.push_back(makeIf(origin, both(watched, lt(blockIndex(), recordedBlocks)),
                             {makeStore(origin, m_words, {blockWord(2) + rank()}, intrinsic(ExprKind::GlobalTimer))}));
    }

private:
    /// A warp has time to spare while it waits for an iteration's only wgmmas. Of several waits, any may be urgent.
    Block storingOnce(const Stmt& loop) const {
        const Block& body = loop->body;
        const auto isWgmmaWait = [](const Stmt& stmt) { return isCall(stmt, Op::WgmmaWait); };
        const auto idle = std::ranges::find_if(body, isWgmmaWait);
        const bool reached = std::ranges::count_if(body, isWgmmaWait) == 1 &&
                             !anyStmt(body, [](const Stmt& stmt) { return stmt->kind == StmtKind::Continue; });
        const auto position = reached ? idle : body.begin();
        Block stored(body.begin(), position);
        storeHeld(loop->origin, stored);
        stored.insert(stored.end(), position, body.end());
        return stored;
    }

    Stmt store(const Origin& origin, const Expr& record, const Expr& condition) const {
        const Expr cursor = load(m_cursor, {});
        return makeIf(origin, condition & lt(cursor, endOfRecords()),
                      {makeStore(origin, m_words, {cursor}, record),
                       makeStore(origin, m_cursor, {}, cursor + m_warps * warpSize)});
    }

    void storeHeld(const Origin& origin, Block& out) const {
        const Expr held = load(m_held, {});
        append(out, {store(origin, held, ne(cast(Int32, held), 0)), makeStore(origin, m_held, {}, 0)});
    }

    int endOfRecords() const { return firstRecord + recordsPerLane * m_warps * warpSize; }
    Expr blockWord(int field) const { return blockIndex() * (2 + m_warps) + (endOfRecords() + field); }
    Expr lane() const { return m_kernel.threadIndex % warpSize; }
    static Expr gridSize(int axis) { return intrinsic(ExprKind::GridDim, {axis}); }

    Expr blockIndex() const {
        const auto& [x, y, z] = m_kernel.blockIndex;
        return (z * gridSize(1) + y) * gridSize(0) + x;
    }

    /// The warp's position among the watched, or -1.
    Expr rank() const {
        Expr position = -1;
        for (int i = m_warps; i-- > 0;) {
            position = select(eq(m_kernel.threadIndex / warpSize, m_watched[i].thread / warpSize), i, position);
        }
        return position;
    }

    const Kernel& m_kernel;
    const std::vector<Watched>& m_watched;
    int m_warps;
    Buffer m_words;
    Buffer m_cursor;
    Buffer m_held;
    bool m_lastWaits = false;  // the site that was probed last
};

std::vector<BlockRecord> readBlocks(std::span<const std::uint64_t> words, std::size_t wordsPerBlock) {
    std::vector<BlockRecord> blocks;
    for (std::size_t first = 0; first < words.size(); first += wordsPerBlock) {
        const auto fields = words.subspan(first, wordsPerBlock);
        if (const std::uint64_t end = std::ranges::max(fields.subspan(2)); end != 0) {
            blocks.push_back({static_cast<std::int64_t>(first / wordsPerBlock), static_cast<int>(fields[0]),
                              static_cast<std::int64_t>(fields[1]), static_cast<std::int64_t>(end)});
        }
    }
    const std::int64_t start =
        blocks.empty() ? 0 : std::ranges::min(blocks, {}, &BlockRecord::beginNanoseconds).beginNanoseconds;
    for (BlockRecord& block : blocks) {
        block.beginNanoseconds -= start;
        block.endNanoseconds -= start;
    }
    return blocks;
}

}  // namespace

ClockRecording::ClockRecording(const Module& module, std::size_t kernel)
    : m_module(module), m_watched(watchedThreads(module.kernels.at(kernel))) {
    const Kernel& original = module.kernels[kernel];
    Prober prober(original, m_watched);
    const Block probed = insertProbes(
        module, original, Grain::Coarse,
        [&](int index, const Site& site, ThreadRange role, Block& out) { prober.probe(index, site, role, out); },
        m_table);
    const int endSite = static_cast<int>(m_table.sites.size());
    Block body = prober.prologue();
    append(body, prober.storingHeld(probed, endSite));
    prober.epilogue(endSite, body);
    m_module.kernels[kernel].body = std::move(body);
    m_module.params.push_back({prober.words(), {}, ParamKind::Scratch});
    verify(m_module);
    m_module = numberStatements(std::move(m_module), module);
    m_decisions.push_back(
        {original.origin, prober.words()->name,
         fmt::format("{} probes, read by {} warps of the grid's middle block", endSite, m_watched.size()),
         "one before and after each wait, and none among the wgmmas of a group"});
}

ClockReadings ClockRecording::read(std::span<const std::uint64_t> words) const {
    const std::size_t rowWords = m_watched.size() * warpSize;
    const auto records = words.subspan(firstRecord, recordsPerLane * rowWords);
    ClockReadings readings{.threads = std::vector<std::vector<ClockRecord>>(m_watched.size()),
                           .blocks = readBlocks(words.subspan(firstRecord + records.size()), 2 + m_watched.size()),
                           .tracedBlock = static_cast<std::int64_t>(words[0])};
    // Only the low 32 bits of the clock are kept, so times are differences from one of the records.
    const auto cycleOf = [&](std::uint64_t record) {
        return static_cast<std::int32_t>((record >> 32) - (records[0] >> 32));
    };
    std::int64_t earliest = 0;
    std::int64_t cut = std::numeric_limits<std::int64_t>::max();
    for (std::size_t column = 0; column < rowWords; ++column) {
        for (std::size_t at = column; at < records.size() && records[at] != 0; at += rowWords) {
            const auto site =
                std::min<std::uint32_t>(static_cast<std::uint32_t>(records[at]) - 1, m_table.sites.size());
            const ClockRecord record{static_cast<int>(site), cycleOf(records[at])};
            readings.threads[column / warpSize].push_back(record);
            earliest = std::min(earliest, record.cycle);
            if (at + rowWords >= records.size()) {
                readings.truncated = true;
                cut = std::min(cut, record.cycle);
            }
        }
    }
    for (std::vector<ClockRecord>& thread : readings.threads) {
        std::erase_if(thread, [&](const ClockRecord& record) { return record.cycle > cut; });
        std::ranges::sort(thread, {}, [](const ClockRecord& record) { return std::pair(record.cycle, record.site); });
        // Lanes that have nothing to do end before the others, so only the last end counts.
        if (!thread.empty()) {
            const auto isEnd = [&](const ClockRecord& record) { return record.site == std::ssize(m_table.sites); };
            thread.erase(std::remove_if(thread.begin(), thread.end() - 1, isEnd), thread.end() - 1);
        }
        for (ClockRecord& record : thread) {
            record.cycle -= earliest;
        }
    }
    return readings;
}

}  // namespace tilescope::profile
