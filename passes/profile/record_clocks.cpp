// The tensor holds the traced block's index, then for each watched thread its records of `clock << 32 | site + 1`,
// then for each block its SM, its start, and the end of each watched thread.

#include "passes/profile/record_clocks.h"

#include <fmt/format.h>

#include "core/ir/verify.h"
#include "core/ir/visit.h"

namespace tilescope::profile {
namespace {

using enum DType;

constexpr int recordsPerThread = 16384;
constexpr int recordedBlocks = 16384;
constexpr int firstRecord = 1;

class Prober {
public:
    Prober(const Kernel& kernel, const std::vector<Watched>& watched)
        : m_kernel(kernel),
          m_watched(watched),
          m_threads(static_cast<int>(watched.size())),
          m_words(makeBuffer("clock_records", UInt64, Scope::Global,
                             {firstBlockWord() + recordedBlocks * (2 + m_threads)}, kernel.origin.span)),
          m_cursor(makeBuffer("record_cursor", Int32, Scope::Local, {}, kernel.origin.span)) {}

    const Buffer& words() const { return m_words; }

    /// A thread that does not record has no room from the start, so a probe costs it one comparison.
    Block prologue() const {
        const Origin& origin = m_kernel.origin;
        const Expr traced = eq(blockIndex(), gridSize(0) * gridSize(1) * gridSize(2) / 2);
        const Block first{makeStore(origin, m_words, {blockWord(0)}, intrinsic(ExprKind::SmId)),
                          makeStore(origin, m_words, {blockWord(1)}, intrinsic(ExprKind::GlobalTimer))};
        return {
            makeAlloc(origin, m_cursor),
            makeStore(origin, m_cursor, {}, select(both(traced, ge(rank(), 0)), rank(), endOfRecords())),
            makeIf(origin, both(eq(m_kernel.threadIndex, 0), lt(blockIndex(), recordedBlocks)), first),
            makeIf(origin, both(eq(m_kernel.threadIndex, 0), traced), {makeStore(origin, m_words, {0}, blockIndex())})};
    }

    /// The threads' records are interleaved, so that they all run out of room at one bound.
    void probe(int site, const Origin& origin, Block& out) const {
        const Expr cursor = load(m_cursor, {});
        const Expr record = intrinsic(ExprKind::Clock) << 32 | intImm(UInt64, site + 1);
        out.push_back(makeIf(origin, lt(cursor, endOfRecords()),
                             {makeStore(origin, m_words, {cursor + firstRecord}, record),
                              makeStore(origin, m_cursor, {}, cursor + m_threads)}));
    }

    void epilogue(int endSite, Block& out) const {
        const Origin& origin = m_kernel.origin;
        probe(endSite, origin, out);
        out.push_back(makeIf(origin, both(ge(rank(), 0), lt(blockIndex(), recordedBlocks)),
                             {makeStore(origin, m_words, {blockWord(2) + rank()}, intrinsic(ExprKind::GlobalTimer))}));
    }

private:
    int endOfRecords() const { return recordsPerThread * m_threads; }
    int firstBlockWord() const { return firstRecord + endOfRecords(); }
    Expr blockWord(int field) const { return blockIndex() * (2 + m_threads) + (firstBlockWord() + field); }
    static Expr gridSize(int axis) { return intrinsic(ExprKind::GridDim, {axis}); }

    Expr blockIndex() const {
        const auto& [x, y, z] = m_kernel.blockIndex;
        return (z * gridSize(1) + y) * gridSize(0) + x;
    }

    /// The thread's position among the watched, or -1.
    Expr rank() const {
        Expr position = -1;
        for (int i = m_threads; i-- > 0;) {
            position = select(eq(m_kernel.threadIndex, m_watched[i].thread), i, position);
        }
        return position;
    }

    const Kernel& m_kernel;
    const std::vector<Watched>& m_watched;
    int m_threads;
    Buffer m_words;
    Buffer m_cursor;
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
    const Prober prober(original, m_watched);
    const Block probed = insertProbes(
        module, original, Grain::Coarse,
        [&](int site, const Origin& origin, const Stmt&, Block& out) { prober.probe(site, origin, out); }, m_table);
    const int endSite = static_cast<int>(m_table.sites.size());
    Block body = prober.prologue();
    append(body, mapStmts(probed, [&](const Stmt& stmt) {
               Block out;
               if (stmt->kind == StmtKind::Return) {
                   prober.epilogue(endSite, out);
               }
               out.push_back(stmt);
               return out;
           }));
    prober.epilogue(endSite, body);
    m_module.kernels[kernel].body = std::move(body);
    m_module.params.push_back({prober.words(), {}, ParamKind::Scratch});
    verify(m_module);
    m_module = numberStatements(std::move(m_module), module);
    m_decisions.push_back(
        {original.origin, prober.words()->name,
         fmt::format("{} probes, read by {} threads of the grid's middle block", endSite, m_watched.size()),
         "one before and after each wait, and none among the wgmmas of a group"});
}

ClockReadings ClockRecording::read(std::span<const std::uint64_t> words) const {
    const std::size_t threads = m_watched.size();
    const auto records = words.subspan(firstRecord, recordsPerThread * threads);
    ClockReadings readings{.threads = std::vector<std::vector<ClockRecord>>(threads),
                           .blocks = readBlocks(words.subspan(firstRecord + records.size()), 2 + threads),
                           .tracedBlock = static_cast<std::int64_t>(words[0])};
    // Only the low 32 bits of the clock are kept, so times are built up from differences.
    const auto clockOf = [](std::uint64_t record) { return static_cast<std::uint32_t>(record >> 32); };
    std::int64_t earliest = 0;
    for (std::size_t thread = 0; thread < threads; ++thread) {
        std::int64_t cycle = static_cast<std::int32_t>(clockOf(records[thread]) - clockOf(records[0]));
        for (std::size_t at = thread; at < records.size() && records[at] != 0; at += threads) {
            cycle += at == thread ? 0 : clockOf(records[at]) - clockOf(records[at - threads]);
            const auto site =
                std::min<std::uint32_t>(static_cast<std::uint32_t>(records[at]) - 1, m_table.sites.size());
            readings.threads[thread].push_back({static_cast<int>(site), cycle});
            earliest = std::min(earliest, cycle);
        }
        readings.truncated = readings.truncated || readings.threads[thread].size() == recordsPerThread;
    }
    for (std::vector<ClockRecord>& thread : readings.threads) {
        for (ClockRecord& record : thread) {
            record.cycle -= earliest;
        }
    }
    return readings;
}

}  // namespace tilescope::profile
