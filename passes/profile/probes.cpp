#include "passes/profile/probes.h"

#include <algorithm>
#include <utility>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/system/integers.h"

namespace tilescope::profile {
namespace {

using enum Op;

/// A batch is stored once it takes this many registers.
constexpr int fullBatch = 16;

/// In instructions: a mark this far from the last probe reads the clock itself.
constexpr double longAgo = 24;

constexpr int clockField = 0;
constexpr int operandField = 1;

bool isLoad(const Stmt& stmt) {
    return isCall(stmt, TmaLoad) || isCall(stmt, CpAsync);
}

bool isArrival(const Stmt& stmt) {
    return std::ranges::any_of(
        std::array{MbarrierArrive, BarrierArrive, CpAsyncCommit, CpAsyncMbarrierArrive, TcCommit},
        [&](Op op) { return isCall(stmt, op); });
}

class Prober {
public:
    Prober(const Kernel& kernel, const ProbeStream& stream, Probes& probes)
        : m_inCluster(hasClusters(kernel)), m_stream(stream), m_probes(probes) {}

    /// Its fields go to a stand-in for their batch, indexed by site and field.
    void probe(int site, const Origin& origin, const Stmt& call, Block& out, bool clocked = true) const {
        if (clocked) {
            out.push_back(makeStore(origin, m_unbatched, {site, clockField}, intrinsic(ExprKind::Clock)));
        }
        if (const Expr operand = barrierOperand(call); operand || !clocked) {
            // Shared addresses are multiples of 8, except those of the narrowest cp.async, and below 2^18.
            // In a cluster the block's rank stands above that.
            const bool isAddress = operand && operand->kind == ExprKind::SharedAddress;
            const Expr name = isAddress ? (m_inCluster ? operand & 0x3ffff : operand) >> 3 : operand ? operand : 0;
            out.push_back(makeStore(origin, m_unbatched, {site, operandField}, name + 1));
        }
    }

    /// `block` with its marks. `isFirstTrip` is set within loops that do nothing but load.
    Block marked(const Block& block, const Expr& isFirstTrip = {}) {
        Block out;
        for (const Stmt& stmt : block) {
            if (isArrival(stmt) || (isLoad(stmt) && !continuesLoad(stmt))) {
                const Block mark = markOf(stmt);
                append(out, isFirstTrip ? Block{makeIf(stmt->origin, isFirstTrip, mark)} : mark);
            }
            Expr inner = isFirstTrip;
            if (stmt->kind == StmtKind::For && !anyStmt(stmt->body, isArrival) && !holdsProbes(stmt)) {
                inner = inner ? both(inner, eq(stmt->vars[0], 0)) : eq(stmt->vars[0], 0);
                m_probedOnce.insert(stmt->vars[0]);
            } else if (isLoop(stmt)) {
                m_sinceClock = longAgo;
            }
            Block body = marked(stmt->body, inner);
            out.push_back(withBodies(stmt, std::move(body), marked(stmt->orElse, isFirstTrip)));
            pass(stmt);
        }
        return out;
    }

    /// `block` with its probes gathered into batches, each stored before one of them can come round again.
    Block batched(const Block& block) {
        Block out;
        Block open;  // the statements of the next batch
        for (const Stmt& stmt : block) {
            const auto endsBatch = [&](const Stmt& part) {
                return isJump(part) || repeatsProbes(part) || (part != stmt && isEnd(part));
            };
            if (anyStmt({stmt}, endsBatch)) {
                closeBatch(open, out);
                Block body = batched(stmt->body);
                out.push_back(withBodies(stmt, std::move(body), batched(stmt->orElse)));
                continue;
            }
            const bool idlesNext = isClock(stmt) && sites()[siteOf(stmt)].activity == Activity::AwaitsSlot;
            if (idlesNext || (isClock(stmt) && batchOf(open).words >= fullBatch)) {
                closeBatch(open, out);
            }
            open.push_back(stmt);
        }
        closeBatch(open, out);
        return out;
    }

private:
    std::vector<Site>& sites() const { return m_probes.table.sites; }
    bool holdsProbes(const Stmt& stmt) const { return writes({stmt}, m_unbatched); }

    bool isProbe(const Stmt& stmt) const {
        return stmt->kind == StmtKind::Store && stmt->args[0]->buffer == m_unbatched;
    }

    bool repeatsProbes(const Stmt& stmt) const {
        return isLoop(stmt) && holdsProbes(stmt) && (stmt->vars.empty() || !m_probedOnce.contains(stmt->vars[0]));
    }

    bool isClock(const Stmt& stmt) const { return isProbe(stmt) && stmt->args[0]->args[1]->intValue == clockField; }
    bool isEnd(const Stmt& stmt) const { return isProbe(stmt) && siteOf(stmt) == m_probes.firstMark - 1; }
    static int siteOf(const Stmt& probe) { return static_cast<int>(probe->args[0]->args[0]->intValue); }

    /// Notes what marks after `stmt` need to know of it.
    void pass(const Stmt& stmt) {
        if (isProbe(stmt)) {
            const Site& site = sites()[siteOf(stmt)];
            m_loop = site.loop;
            m_sinceClock = isWait(site.activity) ? longAgo : 0;
        } else {
            m_sinceClock += isLoad(stmt) || holdsProbes(stmt) ? longAgo : estimateWork(stmt, true).instructions;
        }
        if (isLoad(stmt)) {
            sites().back().filled.push_back(stmt->args[stmt->op == CpAsync ? 1 : 0]->buffer->name);
        }
        m_loading = isLoad(stmt) || (m_loading && !isArrival(stmt) && !isProbe(stmt));
    }

    Batch batchOf(const Block& block) const {
        Batch batch{.words = 1};
        int freeHalf = 1;
        forEachStmt(block, [&](const Stmt& stmt) {
            if (!isProbe(stmt)) {
                return;
            }
            if (batch.probes.empty() || batch.probes.back().site != siteOf(stmt)) {
                batch.probes.push_back({siteOf(stmt)});
            }
            if (isClock(stmt)) {
                batch.probes.back().clockWord = batch.words++;
            } else {
                freeHalf = freeHalf % 2 == 0 ? 2 * batch.words++ : freeHalf;
                batch.probes.back().operandHalf = freeHalf++;
            }
        });
        batch.words = static_cast<int>(roundUp(batch.words, Batch::wordsPerStore));
        return batch;
    }

    Stmt placed(const Stmt& probe, const Batch& batch, const Buffer& held) const {
        const ProbeFields& fields = *std::ranges::find(batch.probes, siteOf(probe), &ProbeFields::site);
        if (isClock(probe)) {
            return makeStore(probe->origin, held, {fields.clockWord}, probe->args[1]);
        }
        const int word = fields.operandHalf / 2;
        return makeStore(probe->origin, held, {word},
                         load(held, {word}) + (fields.operandHalf % 2 == 0 ? probe->args[1] : probe->args[1] << 16));
    }

    bool continuesLoad(const Stmt& load) const {
        const Stmt& last = sites().back().call;
        return m_loading && last->op == load->op &&
               (load->op == CpAsync || last->args[1]->buffer == load->args[1]->buffer);
    }

    Block markOf(const Stmt& call) {
        Block mark;
        probe(static_cast<int>(sites().size()), call->origin, call, mark,
              m_sinceClock >= longAgo && call->op != CpAsyncCommit);
        sites().push_back({.activity = Activity::Issues, .origin = call->origin, .call = call, .loop = m_loop});
        return mark;
    }

    /// Moves `open` to `out`, with the store of its batch if it has probes.
    void closeBatch(Block& open, Block& out) {
        const Block statements = std::exchange(open, {});
        Batch batch = batchOf(statements);
        if (batch.probes.empty()) {
            return append(out, statements);
        }
        const Origin& origin = sites()[batch.probes.front().site].origin;
        const Buffer held = makeBuffer("clocks", DType::UInt32, Scope::Local, {batch.words}, origin.span);
        const Var word = makeVar("word");
        const Expr header = select(eq(word, 0), static_cast<int>(m_probes.batches.size()) + 1, 0);
        out.push_back(makeAlloc(origin, held));
        out.push_back(
            makeFor(origin, word, batch.words, {makeStore(origin, held, {word}, header)}, LoopKind::Unrolled));
        append(out, mapStmts(statements, [&](const Stmt& stmt) {
                   return Block{isProbe(stmt) ? placed(stmt, batch, held) : stmt};
               }));

        const Expr cursor = load(m_stream.cursor, {});
        const int length = batch.words / Batch::wordsPerStore * m_stream.stride;
        Block stores;
        for (int first = 0; first < batch.words; first += Batch::wordsPerStore) {
            stores.push_back(makeCall(origin, Move,
                                      {region(held, {first}, {Batch::wordsPerStore}),
                                       region(m_stream.words, {cursor + first / Batch::wordsPerStore * m_stream.stride},
                                              {Batch::wordsPerStore})}));
        }
        stores.push_back(makeStore(origin, m_stream.cursor, {}, cursor + length));
        out.push_back(makeIf(origin, lt(cursor, shapeOf(m_stream.words)[0] - length), std::move(stores)));
        m_probes.batches.push_back(std::move(batch));
    }

    bool m_inCluster;
    const ProbeStream& m_stream;
    Probes& m_probes;
    Buffer m_unbatched = makeBuffer("unbatched", DType::UInt32, Scope::Local, {1 << 20, 2}, {});
    double m_sinceClock = longAgo;
    int m_loop = -1;                       // of the last probe
    bool m_loading = false;                // the last mark is a load, and nothing has ended its group
    std::unordered_set<Var> m_probedOnce;  // loops that are marked in their first trip alone
};

Block withTail(Block block, const Block& ending, const std::vector<Watched>& threads) {
    if (threads.empty() || (!block.empty() && isJump(block.back()))) {
        return block;
    }
    const auto role = block.empty() ? std::nullopt : roleOf(block.back());
    if (!role) {
        append(block, duplicate(ending));
        return block;
    }
    std::vector<Watched> inside;
    std::vector<Watched> outside;
    std::ranges::partition_copy(
        threads, std::back_inserter(inside), std::back_inserter(outside),
        [&](const Watched& one) { return one.thread >= role->begin && one.thread < role->end; });
    const Stmt last = block.back();
    Block others = last->orElse;
    if (others.empty() && !outside.empty()) {
        others = {makeRole(last->origin, {outside[0].thread, outside[0].thread + 1}, {})};  // only roles may follow one
    }
    block.back() = withBodies(last, withTail(last->body, ending, inside), withTail(others, ending, outside));
    return block;
}

}  // namespace

Block probedBody(const Module& module, const Kernel& kernel, const ProbeStream& stream, Probes& probes) {
    Prober prober(kernel, stream, probes);
    std::vector<Site>& sites = probes.table.sites;
    const Block probed = insertProbes(
        module, kernel, Grain::Coarse,
        [&](int index, const Site& site, Block& out) { prober.probe(index, site.origin, site.call, out); },
        probes.table);
    Block ending;
    prober.probe(static_cast<int>(sites.size()), kernel.origin, nullptr, ending);
    sites.push_back({.origin = kernel.origin});
    probes.firstMark = static_cast<int>(sites.size());
    return prober.batched(endingWith(prober.marked(probed), ending, watchedThreads(kernel)));
}

Block endingWith(const Block& body, const Block& ending, const std::vector<Watched>& threads) {
    const auto endingBeforeReturn = [&](const Block& block) {
        const auto leaves = std::ranges::find(block, StmtKind::Return, [](const Stmt& stmt) { return stmt->kind; });
        if (leaves == block.end()) {
            return block;
        }
        Block ended = withTail({block.begin(), leaves}, ending, threads);
        ended.push_back(*leaves);
        return ended;
    };
    const Block inner = mapStmts(body, [&](const Stmt& stmt) {
        return Block{withBodies(stmt, endingBeforeReturn(stmt->body), endingBeforeReturn(stmt->orElse))};
    });
    return withTail(endingBeforeReturn(inner), ending, threads);
}

}  // namespace tilescope::profile
