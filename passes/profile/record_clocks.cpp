// The tensor holds the traced block's index; then for each block its SM, its start, and the end of each watched thread;
// then a stream of batches for each watched thread of the traced block. Times are the low halves of their clocks.

#include "passes/profile/record_clocks.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/ir/verify.h"
#include "core/ir/visit.h"

namespace tilescope::profile {
namespace {

constexpr int streamWords = 1 << 18;
constexpr int recordedBlocks = 16384;
constexpr int firstBlockWord = Batch::wordsPerStore;  // so that the streams are aligned

/// Where things are in the tensor.
struct Places {
    int threads = 0;

    int wordsPerBlock() const { return 2 + threads; }
    int streams() const { return firstBlockWord + recordedBlocks * wordsPerBlock(); }
    int stride() const { return threads * Batch::wordsPerStore; }
    int end() const { return streams() + threads * streamWords; }
};

class Instrumenter {
public:
    Instrumenter(const Kernel& kernel, const std::vector<Watched>& watched) : m_kernel(kernel), m_watched(watched) {}

    const Buffer& words() const { return m_words; }

    /// The probed body. A thread that does not record has no room from the start.
    Block traced(const Module& module, Probes& probes) const {
        const Buffer cursor = makeBuffer("record_cursor", DType::Int32, Scope::Local, {}, m_origin.span);
        const Expr first = m_rank * Batch::wordsPerStore + m_places.streams();
        Block out{makeAlloc(m_origin, cursor),
                  makeStore(m_origin, cursor, {}, select(both(m_isTraced, ge(m_rank, 0)), first, m_places.end())),
                  makeIf(m_origin, both(m_isTraced, isLastThread()), {makeStore(m_origin, m_words, {0}, m_block)})};
        append(out, probedBody(module, m_kernel, {m_words, cursor, m_places.stride()}, probes));
        return out;
    }

    /// `traced` after a copy of the kernel's own body, which the other blocks run and return from.
    Block sparingOthers(Block traced) const {
        const auto isArena = [](const Stmt& stmt) {
            return stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Shared && !stmt->buffer->base;
        };
        Block out;
        Block own;
        std::ranges::partition_copy(m_kernel.body, std::back_inserter(out), std::back_inserter(own), isArena);
        own.push_back(makeJump(m_origin, StmtKind::Return));
        out.push_back(makeIf(m_origin, negate(m_isTraced), duplicate(own)));
        std::erase_if(traced, isArena);
        append(out, traced);
        return out;
    }

    /// `body` between the records of the block's start and end. The first thread has enough to do at the start.
    Block timed(const Block& body) const {
        const Expr word = m_block * m_places.wordsPerBlock() + firstBlockWord;
        const Expr hasRoom = lt(m_block, recordedBlocks);
        const Expr now = intrinsic(ExprKind::GlobalTimer);
        Block out{
            makeLet(m_origin, m_block, blockIndex()), makeLet(m_origin, m_rank, rank()),
            makeLet(m_origin, m_isTraced, eq(m_block, shownBlock(m_kernel, gridSize(0) * gridSize(1) * gridSize(2)))),
            makeIf(m_origin, both(isLastThread(), hasRoom),
                   {makeStore(m_origin, m_words, {word}, intrinsic(ExprKind::SmId) + 1),
                    makeStore(m_origin, m_words, {word + 1}, now)})};
        append(out, endingWith(body,
                               {makeIf(m_origin, both(ge(m_rank, 0), hasRoom),
                                       {makeStore(m_origin, m_words, {word + 2 + m_rank}, now)})},
                               m_watched));
        return out;
    }

private:
    static Expr gridSize(int axis) { return intrinsic(ExprKind::GridDim, {axis}); }
    Expr isLastThread() const { return eq(m_kernel.threadIndex, m_kernel.threads - 1); }

    Expr blockIndex() const {
        const auto& [x, y, z] = m_kernel.blockIndex;
        return (z * gridSize(1) + y) * gridSize(0) + x;
    }

    /// The thread's position among the watched, or -1.
    Expr rank() const {
        Expr position = -1;
        for (int i = m_places.threads; i-- > 0;) {
            position = select(eq(m_kernel.threadIndex, m_watched[i].thread), i, position);
        }
        return position;
    }

    const Kernel& m_kernel;
    const Origin& m_origin = m_kernel.origin;
    const std::vector<Watched>& m_watched;
    Var m_block = makeVar("linear_block");
    Var m_rank = makeVar("watched_rank");
    Var m_isTraced = makeVar("is_traced", DType::Bool);
    Places m_places{static_cast<int>(m_watched.size())};
    Buffer m_words = makeBuffer("clock_records", DType::UInt32, Scope::Global, {m_places.end()}, m_origin.span);
};

/// Turns the low halves of a clock's readings into times from the first. Each must be within 2^31 of the one before.
class Unwrapper {
public:
    std::int64_t operator()(std::uint32_t reading) {
        m_time += static_cast<std::int32_t>(reading - m_last.value_or(reading));
        m_last = reading;
        return m_time;
    }

private:
    std::optional<std::uint32_t> m_last;
    std::int64_t m_time = 0;
};

std::vector<BlockRecord> readBlocks(std::span<const std::uint32_t> words, const Places& places) {
    std::vector<BlockRecord> blocks;
    Unwrapper unwrap;
    std::int64_t start = 0;
    for (int index = 0; index < recordedBlocks; ++index) {
        const auto fields = words.subspan(firstBlockWord + index * places.wordsPerBlock(), places.wordsPerBlock());
        if (fields[0] == 0) {
            break;
        }
        std::uint32_t life = 0;
        for (const std::uint32_t end : fields.subspan(2)) {
            life = std::max<std::uint32_t>(life, std::max(static_cast<std::int32_t>(end - fields[1]), 0));
        }
        const std::int64_t begin = unwrap(fields[1]);
        blocks.push_back({index, static_cast<int>(fields[0]) - 1, begin, begin + life});
        start = std::min(start, begin);
    }
    for (BlockRecord& block : blocks) {
        block.beginNanoseconds -= start;
        block.endNanoseconds -= start;
    }
    return blocks;
}

std::vector<std::uint32_t> streamOf(std::span<const std::uint32_t> words, const Places& places, int thread) {
    std::vector<std::uint32_t> stream;
    for (int at = places.streams() + thread * Batch::wordsPerStore; at < places.end(); at += places.stride()) {
        stream.insert(stream.end(), &words[at], &words[at] + Batch::wordsPerStore);
    }
    return stream;
}

/// `start` has been given the first reading of each earlier thread.
std::vector<ClockRecord> readStream(std::span<const std::uint32_t> words, const std::vector<Batch>& batches,
                                    Unwrapper& start) {
    // Near the end, a batch may have been dropped while a smaller one after it found room.
    const int reserve = 2 * std::ranges::max(batches, {}, &Batch::words).words;
    const auto half = [&](int index) { return index < 0 ? 0 : words[index / 2] >> (index % 2 * 16) & 0xffff; };
    std::vector<ClockRecord> records;
    std::optional<Unwrapper> unwrap;
    while (std::ssize(words) > reserve && half(0) > 0 && half(0) <= batches.size()) {
        const Batch& batch = batches[half(0) - 1];
        for (const auto& [site, clockWord, operandHalf] : batch.probes) {
            const auto operand = static_cast<std::int32_t>(half(operandHalf));
            if (clockWord >= 0 && words[clockWord] != 0) {
                if (!unwrap) {
                    start(words[clockWord]);
                    unwrap = start;
                }
                records.push_back({site, (*unwrap)(words[clockWord]), std::max(operand - 1, 0)});
            } else if (operand != 0 && !records.empty()) {
                records.push_back({site, records.back().cycle, operand - 1});
            }
        }
        words = words.subspan(batch.words);
    }
    return records;
}

Decisions describe(const Kernel& kernel, const ClockRecording& recording, const Probes& probes) {
    std::vector<std::string> names;
    std::ranges::transform(recording.watched(), std::back_inserter(names), &Watched::name);
    Decisions decisions{
        {kernel.origin, kernel.name, isPersistent(kernel) ? "traces the last block" : "traces the middle block",
         isPersistent(kernel) ? "the grid is persistent, and that block has the fewest tiles"
                              : "it runs on a full GPU"},
        {kernel.origin, kernel.name,
         recording.sparesOtherBlocks() ? "the other blocks run a copy with no probes" : "all blocks run the same code",
         recording.sparesOtherBlocks() ? "they only record their SM, start and end"
                                       : "no loop waits, so the probes are few"},
        {kernel.origin, "clock_records",
         fmt::format("{} probes and {} marks, recorded by the first thread of {}", probes.firstMark,
                     std::ssize(probes.table.sites) - probes.firstMark, listNames(names)),
         "probes stand before and after waits, and marks at loads and arrivals"}};
    for (int loop = 0; loop < std::ssize(probes.table.loops); ++loop) {
        const Stmt& stmt = probes.table.loops[loop];
        if (const auto count = std::ranges::count(probes.table.sites, loop, &Site::loop); count > 0) {
            decisions.push_back(
                {stmt->origin, nameOfLoop(stmt), fmt::format("{} probes and marks in each iteration", count)});
        }
    }
    return decisions;
}

}  // namespace

ClockRecording::ClockRecording(const Module& module, std::size_t kernel)
    : m_module(module), m_watched(watchedThreads(module.kernels.at(kernel))) {
    const Kernel& original = module.kernels[kernel];
    const Instrumenter instrumenter(original, m_watched);
    Block traced = instrumenter.traced(module, m_probes);
    m_module.kernels[kernel].body =
        instrumenter.timed(sparesOtherBlocks() ? instrumenter.sparingOthers(traced) : traced);
    m_module.params.push_back({instrumenter.words(), {}, ParamKind::Scratch});
    verify(m_module);
    m_module = numberStatements(std::move(m_module), module);
    m_decisions = describe(original, *this, m_probes);
}

ClockReadings ClockRecording::read(std::span<const std::uint32_t> words) const {
    const Places places{static_cast<int>(m_watched.size())};
    ClockReadings readings{.blocks = readBlocks(words, places), .tracedBlock = words[0]};
    Unwrapper start;
    std::vector<std::vector<ClockRecord>> threads;
    std::int64_t earliest = 0;
    std::int64_t cut = std::numeric_limits<std::int64_t>::max();
    for (int thread = 0; thread < places.threads; ++thread) {
        const std::vector<ClockRecord>& records =
            threads.emplace_back(readStream(streamOf(words, places, thread), m_probes.batches, start));
        if (!records.empty()) {
            earliest = std::min(earliest, records.front().cycle);
            if (records.back().site != m_probes.firstMark - 1) {
                readings.truncated = true;
                cut = std::min(cut, records.back().cycle);
            }
        }
    }
    for (const std::vector<ClockRecord>& records : threads) {
        ThreadReadings& thread = readings.threads.emplace_back();
        for (const auto& [site, cycle, operand] : records) {
            if (cycle <= cut) {
                (site < m_probes.firstMark ? thread.sites : thread.marks).push_back({site, cycle - earliest, operand});
            }
        }
    }
    return readings;
}

const Pass recordClocksPass{.name = "record-clocks",
                            .summary = "Reads the clock around waits, issues and compute, for a measured timeline.",
                            .run =
                                [](const Module& module, Decisions& decisions) {
                                    Module probed = module;
                                    for (std::size_t kernel = 0; kernel < module.kernels.size(); ++kernel) {
                                        const ClockRecording recording(probed, kernel);
                                        decisions.insert(decisions.end(), recording.decisions().begin(),
                                                         recording.decisions().end());
                                        probed = recording.module();
                                    }
                                    return probed;
                                },
                            .optional = true};

}  // namespace tilescope::profile
