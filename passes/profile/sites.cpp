#include "passes/profile/sites.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/system/lists.h"

namespace tilescope::profile {
namespace {

using Names = std::vector<std::string>;
using enum Op;

/// Fewer instructions than this are not worth a probe of their own.
constexpr double noticeableInstructions = 24;

bool isOneOf(const Stmt& stmt, std::initializer_list<Op> ops) {
    return stmt->kind == StmtKind::Call && std::ranges::find(ops, stmt->op) != ops.end();
}

bool holdsOneOf(const Block& block, std::initializer_list<Op> ops) {
    return anyStmt(block, [&](const Stmt& stmt) { return isOneOf(stmt, ops); });
}

bool waits(const Stmt& stmt) {
    return isOneOf(stmt,
                   {MbarrierWait, CpAsyncWait, WgmmaWait, TmaWait, SyncThreads, BarrierSync, SyncCluster, SyncGrid});
}

bool signalsOrIssues(const Stmt& stmt) {
    return isOneOf(stmt, {BarrierArrive, MbarrierInit, MbarrierArrive, MbarrierExpectTx, MbarrierArriveExpectTx,
                          CpAsync, CpAsyncCommit, CpAsyncMbarrierArrive, TmaLoad, TmaStore, TmaCommit, Wgmma,
                          WgmmaCommit, TcMma, TcCommit});
}

/// The shared buffers that the block's asynchronous loads fill; with `barrier`, only by TMA on that barrier.
Names loadedIn(const Block& block, const Buffer& barrier = nullptr) {
    Names names;
    forEachStmt(block, [&](const Stmt& stmt) {
        if (isCall(stmt, TmaLoad) && (!barrier || stmt->args[1]->buffer == barrier)) {
            addOnce(names, stmt->args[0]->buffer->name);
        } else if (isCall(stmt, CpAsync) && !barrier) {
            addOnce(names, stmt->args[1]->buffer->name);
        }
    });
    return names;
}

/// What a run of statements issues. Empty if it only computes.
std::string issuedIn(const Block& run) {
    if (const Names loaded = loadedIn(run); !loaded.empty()) {
        return "loads of " + listNames(loaded);
    }
    return holdsOneOf(run, {Wgmma})      ? "wgmma"
           : holdsOneOf(run, {TcMma})    ? "tcgen05.mma"
           : holdsOneOf(run, {TmaStore}) ? "TMA stores"
                                         : "";
}

/// The buffer that the statement writes last, which is its result more often than a temporary.
std::string resultOf(const Stmt& stmt) {
    std::string name;
    for (const Access& access : accessesIn({stmt})) {
        name = access.writes && access.buffer()->type != DType::MBarrier ? access.buffer()->name : name;
    }
    return name;
}

class Divider {
public:
    Divider(const Module& module, const Kernel& kernel, Grain grain, const Probe& probe, SiteTable& table)
        : m_kernel(kernel),
          m_fastMath(module.options.flag("fast_math")),
          m_grain(grain),
          m_probe(probe),
          m_table(table) {}

    Block divide(const Block& block, bool isLoopBody = false) {
        Block out;
        Run run;
        bool afterWait = false;
        const std::size_t firstSite = m_table.sites.size();
        std::optional<std::size_t> firstOwnSite;
        const auto addSite = [&](Site site) {
            firstOwnSite = firstOwnSite.value_or(m_table.sites.size());
            m_probe(static_cast<int>(m_table.sites.size()), site, out);
            afterWait = isWait(site.activity);
            site.loop = m_loop;
            m_table.sites.push_back(std::move(site));
        };
        // A wait needs a probe after it to end it, unless the next probe follows at once.
        const auto flush = [&](bool probeFollows) {
            const bool endsWait = m_grain == Grain::Coarse && afterWait && !probeFollows;
            if (isNoticeable(run) || endsWait) {
                addSite(siteOf(run, endsWait ? m_table.sites.back().origin : Origin{}));
            }
            append(out, run.statements);
            run = {};
        };
        for (auto next = block.begin(); next != block.end();) {
            const Stmt& stmt = *next++;
            if (isSite(stmt)) {
                flush(waits(stmt));
                addSite(siteOf(stmt, Block(next, block.end())));
                out.push_back(stmt);
            } else if (const Work work = estimateWork(stmt, m_fastMath); mustEnter(stmt, work)) {
                flush(false);
                out.push_back(enter(stmt));
            } else {
                if (startsNewRun(run, stmt, work)) {
                    flush(false);
                }
                run.add(stmt, work);
            }
        }
        flush(isLoopBody);
        if (isLoopBody && firstSite < m_table.sites.size()) {
            const auto isOwn = [&](const Site& site) { return site.loop == m_loop; };
            const auto first =
                std::find_if(m_table.sites.begin() + firstOwnSite.value_or(firstSite), m_table.sites.end(), isOwn);
            if (first != m_table.sites.end()) {
                first->startsIteration = true;
            }
        }
        return out;
    }

private:
    struct Run {
        Block statements;
        Work work;
        Stmt heaviest;
        double heaviestInstructions = -1;

        void add(const Stmt& stmt, const Work& more) {
            statements.push_back(stmt);
            work.add(more);
            const double weight = more.instructions + (issuedIn({stmt}).empty() ? 0 : noticeableInstructions);
            if (weight > heaviestInstructions) {
                heaviest = stmt;
                heaviestInstructions = weight;
            }
        }
    };

    bool isSite(const Stmt& stmt) const { return waits(stmt) || (m_grain == Grain::Fine && signalsOrIssues(stmt)); }

    bool isNoticeable(const Run& run) const {
        const double least = m_grain == Grain::Fine ? 2 : noticeableInstructions;
        return run.work.instructions >= least || run.work.loadedBytes > 0 || !issuedIn(run.statements).empty();
    }

    /// A clock probe keeps the CUDA compiler from interleaving the work on its two sides, so a coarse run
    /// ends only where wgmmas begin.
    bool startsNewRun(const Run& run, const Stmt& stmt, const Work& work) const {
        if (m_grain == Grain::Coarse) {
            return isCall(stmt, WgmmaFence) && run.work.tensorFlops == 0 &&
                   run.work.instructions >= noticeableInstructions;
        }
        return work.instructions >= noticeableInstructions && run.heaviestInstructions >= noticeableInstructions &&
               run.heaviest->origin.span.line != stmt->origin.span.line;
    }

    /// Whether the statement holds sites, or takes a time that only running it can tell.
    bool mustEnter(const Stmt& stmt, const Work& work) const {
        if (stmt->body.empty()) {
            return false;
        }
        const auto isOpenEnded = [](const Stmt& part) {
            return part->kind == StmtKind::While || (part->kind == StmtKind::For && !asInt(part->args[0]));
        };
        if (anyStmt({stmt}, [&](const Stmt& part) { return isSite(part); })) {
            return true;
        }
        return m_grain == Grain::Fine && (anyStmt({stmt}, isOpenEnded) ||
                                          (stmt->kind == StmtKind::If && work.instructions >= noticeableInstructions));
    }

    Stmt enter(const Stmt& stmt) {
        const bool counted = stmt->kind == StmtKind::While || isLoop(stmt, LoopKind::Serial);
        const bool isPhased = counted && anyStmt(stmt->body, waits);
        const int outer = m_loop;
        if (isPhased) {
            m_loop = static_cast<int>(m_table.loops.size());
            m_table.loops.push_back(stmt);
        }
        Block body = divide(stmt->body, isPhased);
        m_loop = outer;
        return withBodies(stmt, std::move(body), divide(stmt->orElse));
    }

    static Site siteOf(const Run& run, const Origin& originIfEmpty) {
        const std::string issued = issuedIn(run.statements);
        const bool named = run.heaviest && run.heaviestInstructions >= 4;
        return {.activity = issued.empty() ? Activity::Computes : Activity::Issues,
                .object = !issued.empty() ? issued
                          : named         ? resultOf(run.heaviest)
                                          : "",
                .origin = run.heaviest ? run.heaviest->origin : originIfEmpty,
                .work = run.work};
    }

    Site siteOf(const Stmt& call, const Block& following) const {
        Site site{
            .filled = loadedIn({call}), .origin = call->origin, .call = call, .work = estimateWork(call, m_fastMath)};
        std::tie(site.activity, site.object) = describe(call, following);
        return site;
    }

    std::pair<Activity, std::string> describe(const Stmt& call, const Block& following) const {
        switch (call->op) {
            case MbarrierWait: return describeWait(call->args[0]->buffer, following);
            case CpAsyncWait: return {Activity::AwaitsData, loadedByCpAsync()};
            case WgmmaWait: return {Activity::AwaitsTensorCores, "the tensor cores"};
            case TmaWait: return {Activity::AwaitsStore, "TMA stores"};
            case SyncCluster: return {Activity::AwaitsThreads, "the other block of the cluster"};
            case SyncGrid: return {Activity::AwaitsThreads, "the other blocks"};
            case SyncThreads:
            case BarrierSync: return {Activity::AwaitsThreads, "other warps at a barrier"};
            default: {
                const std::string issued = issuedIn({call});
                return {issued.empty() ? Activity::Computes : Activity::Issues, issued};
            }
        }
    }

    /// An mbarrier means whatever signals it, or else whatever its waiter does next.
    std::pair<Activity, std::string> describeWait(const Buffer& barrier, const Block& following) const {
        const auto signalledBy = [&](Op op) {
            return anyStmt(m_kernel.body,
                           [&](const Stmt& stmt) { return isCall(stmt, op) && stmt->args[0]->buffer == barrier; });
        };
        if (const Names loaded = loadedIn(m_kernel.body, barrier); !loaded.empty()) {
            return {Activity::AwaitsData, listNames(loaded)};
        }
        if (signalledBy(CpAsyncMbarrierArrive)) {
            return {Activity::AwaitsData, loadedByCpAsync()};
        }
        const auto nextWait = std::ranges::find_if(following, [](const Stmt& stmt) { return anyStmt({stmt}, waits); });
        if (const Names refilled = loadedIn(Block(following.begin(), nextWait)); !refilled.empty()) {
            return {Activity::AwaitsSlot, "a free slot of " + listNames(refilled)};
        }
        if (signalledBy(TcCommit)) {
            return {Activity::AwaitsTensorCores, "the tensor cores"};
        }
        return {Activity::AwaitsThreads, "the mbarrier " + barrier->name};
    }

    std::string loadedByCpAsync() const {
        Names names;
        const bool inLoop = m_loop >= 0 && holdsOneOf(m_table.loops[m_loop]->body, {CpAsync});
        forEachStmt(inLoop ? m_table.loops[m_loop]->body : m_kernel.body, [&](const Stmt& stmt) {
            if (isCall(stmt, CpAsync)) {
                addOnce(names, stmt->args[1]->buffer->name);
            }
        });
        return names.empty() ? "cp.async" : listNames(names);
    }

    const Kernel& m_kernel;
    bool m_fastMath;
    Grain m_grain;
    const Probe& m_probe;
    SiteTable& m_table;
    int m_loop = -1;
};

struct Role {
    ThreadRange threads;
    Block body;
};

/// The outermost roles that wait in a loop or hold one that does. One-thread roles within a loop are not among them.
void collectRoles(const Block& block, std::vector<Role>& roles) {
    for (const Stmt& stmt : block) {
        const auto threads = roleOf(stmt);
        const auto loopsAndWaits = [](const Stmt& part) { return isLoop(part) && anyStmt(part->body, waits); };
        if (threads &&
            (anyStmt(stmt->body, loopsAndWaits) || (threads->size() >= warpSize && anyStmt(stmt->body, waits)))) {
            const std::size_t before = roles.size();
            collectRoles(stmt->body, roles);
            if (roles.size() == before) {
                roles.push_back({*threads, stmt->body});
            }
        } else {
            collectRoles(stmt->body, roles);
        }
        collectRoles(stmt->orElse, roles);
    }
}

}  // namespace

Block insertProbes(const Module& module, const Kernel& kernel, Grain grain, const Probe& probe, SiteTable& table) {
    return Divider(module, kernel, grain, probe, table).divide(kernel.body);
}

Expr barrierOperand(const Stmt& call) {
    if (!call || call->args.empty()) {
        return {};
    }
    if (isOneOf(call, {BarrierSync, BarrierArrive})) {
        return call->args[0];
    }
    const bool loads = isOneOf(call, {TmaLoad, CpAsync});
    if (!loads && useOf(call->op, 0) != Use::Barrier) {
        return {};
    }
    const Expr& region = call->args[loads ? 1 : 0];
    return intrinsic(ExprKind::SharedAddress, {load(region->buffer, cornerOf(region))});
}

bool isPersistent(const Kernel& kernel) {
    return anyExpr(kernel.grid[0], [](const Expr& part) { return part->kind == ExprKind::SmCount; });
}

/// The middle block runs on a full GPU. So does every block of a persistent grid, whose last has the fewest tiles.
Expr shownBlock(const Kernel& kernel, const Expr& blocks) {
    return isPersistent(kernel) ? blocks - 1 : blocks / 2;
}

std::vector<Watched> watchedThreads(const Kernel& kernel) {
    std::vector<Role> roles;
    collectRoles(kernel.body, roles);
    std::map<int, Watched> watched;
    for (const Role& role : roles) {
        const bool multiplies = holdsOneOf(role.body, {Mma, Wgmma, TcMma});
        if (!multiplies && !loadedIn(role.body).empty() && roles.size() > 1) {
            watched.emplace(role.threads.begin, Watched{role.threads.begin, "producer", true});
        }
    }
    const bool hasProducer = !watched.empty();
    roles.push_back({{0, kernel.threads}, {}});
    int consumers = 0;
    for (const Role& role : roles) {
        for (int first = role.threads.begin; first < role.threads.end; first += warpgroupSize) {
            const int last = std::min(first + warpgroupSize, role.threads.end) - 1;
            if (!watched.contains(first) && (!role.body.empty() || !hasProducer || first == 0)) {
                watched[first] = {
                    first,
                    hasProducer ? fmt::format("consumer {}", consumers++) : fmt::format("threads {}-{}", first, last),
                    false, (last - first) / warpSize + 1};
            }
        }
    }
    std::vector<Watched> threads;
    for (const auto& [thread, entry] : watched) {
        threads.push_back(entry);
    }
    std::ranges::sort(threads, {}, [](const Watched& entry) { return std::pair(!entry.isProducer, entry.thread); });
    return threads;
}

std::string nameOfLoop(const Stmt& loop) {
    return loop->vars.empty() ? "the while loop" : "loop " + loop->vars[0]->name;
}

std::string listNames(const std::vector<std::string>& names) {
    if (names.size() < 2) {
        return names.empty() ? "" : names.front();
    }
    return fmt::format("{} and {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

}  // namespace tilescope::profile
