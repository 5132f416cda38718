#include "passes/schedule/pipeline_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/ir/visit.h"
#include "passes/memory/shared_accesses.h"
#include "passes/schedule/coverage.h"
#include "passes/schedule/slice.h"
#include "passes/schedule/statement_order.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

int lineOf(const Stmt& stmt) {
    return stmt->origin.span.line;
}

/// A global element, or else zero: what cp.async can deliver.
bool isFetched(const Expr& value) {
    if (value->kind != ExprKind::Select) {
        return value->kind == ExprKind::Load && value->buffer->scope == Scope::Global;
    }
    const Expr zero = constant(value->type, 0);
    return (isFetched(value->args[1]) && same(value->args[2], zero)) ||
           (isFetched(value->args[2]) && same(value->args[1], zero));
}

bool isLet(const Stmt& stmt) {
    return stmt->kind == StmtKind::Let;
}

/// True for a load of `buffer`, or of any if that is null, and for control flow that holds nothing else.
bool onlyLoads(const Stmt& stmt, const Buffer& buffer) {
    if (const Buffer loaded = loadedBuffer(stmt)) {
        return !buffer || loaded == buffer;
    }
    const bool control = (stmt->kind == StmtKind::If && !roleOf(stmt)) || isLoop(stmt, LoopKind::Serial) ||
                         isLoop(stmt, LoopKind::Unrolled);
    const auto allowed = [&](const Stmt& part) { return isLet(part) || onlyLoads(part, buffer); };
    return control && std::ranges::all_of(stmt->body, allowed) && std::ranges::all_of(stmt->orElse, allowed);
}

/// One copy of `control` for each buffer that it loads, if it does nothing else.
Block oneForEachBuffer(const Stmt& control) {
    std::vector<Buffer> buffers;
    forEachStmt({control}, [&](const Stmt& stmt) {
        if (const Buffer buffer = loadedBuffer(stmt); buffer && std::ranges::count(buffers, buffer) == 0) {
            buffers.push_back(buffer);
        }
    });
    if (buffers.size() < 2 || !onlyLoads(control, nullptr) ||
        std::ranges::any_of(buffers, [&](const Buffer& buffer) { return reads({control}, buffer); })) {
        return {control};
    }
    Block copies;
    for (const Buffer& buffer : buffers) {
        append(copies, duplicate(sliceOf({control}, [&](const Stmt& s) { return loadedBuffer(s) == buffer; }).code));
    }
    return copies;
}

/// `if c: S[i] = a` with `else: S[i] = b` becomes one store of a choice, if cp.async can deliver that.
Block asOneStore(const Stmt& branch) {
    const auto isStore = [](const Block& block) { return block.size() == 1 && block[0]->kind == StmtKind::Store; };
    if (branch->kind != StmtKind::If || roleOf(branch) || !isStore(branch->body) || !isStore(branch->orElse)) {
        return {branch};
    }
    const Exprs& taken = branch->body[0]->args;
    const Exprs& other = branch->orElse[0]->args;
    if (!same(taken[0], other[0]) || taken[0]->buffer->scope != Scope::Shared) {
        return {branch};
    }
    const Expr choice = select(branch->args[0], taken[1], other[1]);
    return {isFetched(choice) ? withArgs(branch->body[0], {taken[0], choice}) : branch};
}

/// Not worth the waits and releases of a ring of its own.
bool isSmall(const Buffer& buffer) {
    constexpr std::int64_t mostBytes = 1024;
    return storageBytes(buffer) <= mostBytes;
}

bool isTmaLoad(const Stmt& stmt) {
    return isCall(stmt, Op::Copy) && loadedBuffer(stmt) && stmt->attrs.text("instruction") == "tma";
}

/// Moves each small TMA load up beside the TMA load before it, so that they can share a ring.
Block withSmallLoadsGathered(Block block) {
    for (auto load = block.begin(); load != block.end(); ++load) {
        if (!isTmaLoad(*load) || !isSmall(loadedBuffer(*load))) {
            continue;
        }
        const auto stops = [&](const Stmt& stmt) {
            return isTmaLoad(stmt) || anyStmt({stmt}, ordersOthers) || dependent(stmt, *load);
        };
        const auto previous = std::find_if(std::make_reverse_iterator(load), block.rend(), stops);
        if (previous != block.rend() && isTmaLoad(*previous)) {
            std::rotate(previous.base(), load, load + 1);
        }
    }
    return block;
}

/// The shared buffer that a Parallel loop writes, if it also reads global memory.
Buffer computedBuffer(const Stmt& stmt) {
    const std::vector<Access> accesses = isLoop(stmt, LoopKind::Parallel) ? accessesIn({stmt}) : std::vector<Access>{};
    const auto written = std::ranges::find_if(
        accesses, [](const Access& access) { return access.writes && access.buffer()->scope == Scope::Shared; });
    const bool fetches = std::ranges::any_of(
        accesses, [](const Access& access) { return access.reads && access.buffer()->scope == Scope::Global; });
    return fetches && written != accesses.end() ? written->buffer() : nullptr;
}

/// The innermost block, reached through branches alone, that holds every access to `buffer`.
const Block* homeOf(const Block& block, const Buffer& buffer) {
    const auto touchesIt = [&](const Stmt& stmt) { return touches({stmt}, buffer); };
    const Stmt& first = *std::ranges::find_if(block, touchesIt);
    if (first->kind != StmtKind::If || roleOf(first) || std::ranges::count_if(block, touchesIt) > 1 ||
        touches(first->body, buffer) == touches(first->orElse, buffer) ||
        touches({withBodies(first, {}, {})}, buffer)) {
        return &block;
    }
    return homeOf(touches(first->body, buffer) ? first->body : first->orElse, buffer);
}

/// True if all that `use` starts asynchronously is over after `wait`.
bool waitsFor(const Stmt& wait, const Stmt& use) {
    if (unitOf(use) == AccessUnit::TensorCore) {
        return isCall(wait, Op::MbarrierWait) && barrierOf(use) && same(barrierOf(wait), barrierOf(use));
    }
    return isCall(wait, unitOf(use) == AccessUnit::Wgmma ? Op::WgmmaWait : Op::TmaWait) && isInt(wait->args[0], 0);
}

/// One buffer's part in a loop, as positions in its home block.
struct Candidate {
    Buffer buffer;
    Transport transport = Transport::Tma;
    const Block* home = nullptr;
    std::vector<std::size_t> loads;
    std::size_t firstUse = 0;
    std::size_t lastUse = 0;
};

bool jumpsBetween(const Block& block, std::size_t first, std::size_t last) {
    return std::ranges::any_of(std::span(block).subspan(first, last - first + 1),
                               [](const Stmt& stmt) { return jumpsOut(stmt); });
}

/// Where a loop ends in gemms alone, nothing is gained by freeing their operands one by one.
void joinUsesOfFinalGemms(const Block& body, std::vector<Candidate>& candidates) {
    const auto isGemm = [](const Stmt& stmt) { return isCall(stmt, Op::Gemm); };
    const std::size_t first = std::find_if_not(body.rbegin(), body.rend(), isGemm).base() - body.begin();
    for (Candidate& candidate : candidates) {
        if (candidate.home == &body && candidate.firstUse >= first) {
            candidate.firstUse = first;
            candidate.lastUse = body.size() - 1;
        }
    }
}

class Planner {
public:
    explicit Planner(const Kernel& kernel) : m_kernel(kernel) {
        for (const Access& access : accessesIn(kernel.body)) {
            ++m_accessCounts[storageOf(access.buffer())];
        }
    }

    std::vector<LoopPlan> planLoops() {
        walk(m_kernel.body, nullptr, {0, m_kernel.threads});
        return std::move(m_plans);
    }

    /// The TMA loads of the kernel's own block that a producer could issue, as if that were a loop of one stage.
    LoopPlan planOutsideLoops() const {
        const Block& body = m_kernel.body;
        std::vector<Candidate> staged;
        for (std::size_t i = 0; i < body.size(); ++i) {
            if (!isTmaLoad(body[i])) {
                continue;
            }
            Candidate candidate{loadedBuffer(body[i])};
            if (isOnlyFilledBy(candidate.buffer, body[i]) && needsNoResults(body[i]) &&
                locate(body, candidate).empty() && extendToWaits(candidate).empty()) {
                staged.push_back(std::move(candidate));
            }
        }
        return {nullptr, {0, m_kernel.threads}, 1, grouped(std::move(staged))};
    }

private:
    bool isOnlyFilledBy(const Buffer& buffer, const Stmt& load) const {
        return !buffer->base && !anyStmt(m_kernel.body, [&](const Stmt& stmt) {
            return (stmt->buffer && stmt->buffer->base == buffer) ||
                   (stmt != load && writes({withBodies(stmt, {}, {})}, buffer));
        });
    }

    bool needsNoResults(const Stmt& load) const {
        const Slice slice = sliceOf(m_kernel.body, [&](const Stmt& stmt) { return stmt == load; });
        return obstacleToProducer(slice, m_kernel).empty();
    }

    struct Level {
        Stmt owner;  // of the block; null for the kernel's
        const Block* block;
        std::size_t position;
    };

    void walk(const Block& block, const Stmt& owner, ThreadRange role) {
        for (std::size_t i = 0; i < block.size(); ++i) {
            const Stmt& stmt = block[i];
            m_path.push_back({owner, &block, i});
            if (isLoop(stmt, LoopKind::Pipelined)) {
                m_plans.push_back(planLoop(stmt, role));
            }
            walk(stmt->body, stmt, roleOf(stmt).value_or(role));
            walk(stmt->orElse, stmt, role);
            m_path.pop_back();
        }
    }

    LoopPlan planLoop(const Stmt& loop, ThreadRange role) const {
        LoopPlan plan{loop, role, static_cast<int>(loop->attrs.integer("num_stages"))};
        std::vector<Candidate> staged;
        for (const Stmt& load : plan.stages > 0 ? firstLoads(loop->body) : Block{}) {
            if (!loadedBuffer(load)) {
                plan.synchronous.push_back({computedBuffer(load), load, "its loop does more than copy"});
                continue;
            }
            Candidate candidate{loadedBuffer(load)};
            if (std::string reason = examine(loop, candidate); reason.empty()) {
                staged.push_back(std::move(candidate));
            } else {
                plan.synchronous.push_back({candidate.buffer, load, std::move(reason)});
            }
        }
        joinUsesOfFinalGemms(loop->body, staged);
        plan.groups = grouped(std::move(staged));
        return plan;
    }

    /// The first load of each buffer, and loops that compute as they load, leaving those of inner pipelines to them.
    static Block firstLoads(const Block& block, Block found = {}) {
        for (const Stmt& stmt : block) {
            if (const Buffer buffer = loadedBuffer(stmt)) {
                if (std::ranges::count(found, buffer, loadedBuffer) == 0) {
                    found.push_back(stmt);
                }
            } else if (computedBuffer(stmt)) {
                found.push_back(stmt);
            } else if (!isLoop(stmt, LoopKind::Pipelined) || stmt->attrs.integer("num_stages") <= 0) {
                found = firstLoads(stmt->orElse, firstLoads(stmt->body, std::move(found)));
            }
        }
        return found;
    }

    // Each of these fills in part of the candidate, and returns why it cannot be staged, or nothing.

    std::string examine(const Stmt& loop, Candidate& candidate) const {
        const Buffer& buffer = candidate.buffer;
        if (!m_kernel.implicitOrdering) {
            return "the kernel places its own barriers";
        }
        if (mayReturn(loop->body)) {
            return "the loop may return";
        }
        if (buffer->base ||
            anyExpr(loop->body, [&](const Expr& e) { return e->buffer && e->buffer->base == buffer; })) {
            return "the loop reaches it through a view";
        }
        if (const Stmt read = firstReadOfOldValue(loop->body, buffer)) {
            return fmt::format("line {} may read what an earlier iteration left in it", lineOf(read));
        }
        std::string reason = usedOutside(loop->body, buffer) ? readOutsideLoop(buffer) : "";
        reason = reason.empty() ? locate(loop->body, candidate) : reason;
        reason = reason.empty() ? extendToWaits(candidate) : reason;
        return reason.empty() ? chooseTransport(loop, candidate) : reason;
    }

    std::string readOutsideLoop(const Buffer& buffer) const {
        for (const Level& level : m_path) {
            const std::span<const Stmt> block = *level.block;
            Stmt read = firstReadOfOldValue(block.subspan(level.position + 1), buffer);
            if (!read && level.owner && isLoop(level.owner)) {
                read = firstReadOfOldValue(block, buffer);
            }
            if (read) {
                return fmt::format("line {} may read it after the loop", lineOf(read));
            }
            if (level.owner && roleOf(level.owner) && usedOutside(*level.block, buffer)) {
                return "threads outside the loop's role use it";
            }
        }
        return "";
    }

    bool usedOutside(const Block& block, const Buffer& buffer) const {
        const auto isOfBuffer = [&](const Access& access) { return storageOf(access.buffer()) == buffer; };
        return m_accessCounts.at(buffer) > std::ranges::count_if(accessesIn(block), isOfBuffer);
    }

    static std::string locate(const Block& body, Candidate& candidate) {
        const Buffer& buffer = candidate.buffer;
        const Block& home = *(candidate.home = homeOf(body, buffer));
        for (std::size_t i = 0; i < home.size(); ++i) {
            if (!touches({home[i]}, buffer)) {
                continue;
            }
            const bool used = candidate.firstUse != 0;
            if (!used && onlyLoads(home[i], buffer)) {
                candidate.loads.push_back(i);
                continue;
            }
            if (candidate.loads.empty() || anyStmt({home[i]}, [&](const Stmt& s) { return copiesInto(s, buffer); })) {
                return fmt::format("line {} mixes other uses of it with its loads", lineOf(home[i]));
            }
            candidate.firstUse = used ? candidate.firstUse : i;
            candidate.lastUse = i;
        }
        if (candidate.firstUse == 0) {
            return "nothing in the loop reads it";
        }
        if (jumpsBetween(home, candidate.loads.front(), candidate.loads.back())) {
            return "the loop may jump between its loads";
        }
        return overlappingLoads(candidate);
    }

    static bool copiesInto(const Stmt& stmt, const Buffer& buffer) {
        return (isCall(stmt, Op::Copy) || isCall(stmt, Op::AsyncCopy) || isCall(stmt, Op::TmaCopy)) &&
               stmt->args[0]->buffer->scope == Scope::Global && stmt->args[1]->buffer == buffer;
    }

    /// Loads in flight land in any order, so together they must write no element twice.
    static std::string overlappingLoads(const Candidate& candidate) {
        Block loads;
        for (const std::size_t position : candidate.loads) {
            loads.push_back((*candidate.home)[position]);
        }
        return mayWriteTwice(loads, candidate.buffer) ? "its loads may overwrite one another" : "";
    }

    static std::string extendToWaits(Candidate& candidate) {
        const Block& home = *candidate.home;
        for (std::size_t i = candidate.firstUse; i < home.size(); ++i) {
            for (const Access& access : accessesIn({home[i]})) {
                if (access.buffer() != candidate.buffer || unitOf(access.stmt) == AccessUnit::Thread) {
                    continue;
                }
                const auto wait = std::find_if(home.begin() + static_cast<std::ptrdiff_t>(i), home.end(),
                                               [&](const Stmt& stmt) { return waitsFor(stmt, access.stmt); });
                if (wait == home.end() || jumpsBetween(home, i, wait - home.begin())) {
                    return fmt::format("line {} may still be reading it when the iteration ends", lineOf(access.stmt));
                }
                candidate.lastUse = std::max<std::size_t>(candidate.lastUse, wait - home.begin());
            }
        }
        return "";
    }

    std::string chooseTransport(const Stmt& loop, Candidate& candidate) const {
        Block loads;
        for (const std::size_t position : candidate.loads) {
            forEachStmt({(*candidate.home)[position]}, [&](const Stmt& stmt) {
                if (loadedBuffer(stmt)) {
                    loads.push_back(stmt);
                }
            });
        }
        for (const Stmt& load : loads) {
            const std::string instruction = load->attrs.text("instruction", "cp_async");
            if (instruction != "tma" && instruction != "cp_async") {
                return "neither TMA nor cp.async can make this copy";
            }
            if (instruction != "tma") {
                candidate.transport = Transport::CpAsync;
            }
        }
        const auto obstacle = [&](Breaks breaks) {
            const auto isLoad = [&](const Stmt& stmt) { return std::ranges::count(loads, stmt) > 0; };
            return obstacleToRunningAhead(sliceOf(loop->body, isLoad, breaks), loop, m_kernel);
        };
        std::string reason = obstacle(Breaks::Follow);
        if (!reason.empty() && m_kernel.implicitGuards) {
            // When a break cannot be foreseen, guarded loads may run past it. A ring's count may not.
            candidate.transport = Transport::CpAsync;
            reason = obstacle(Breaks::Ignore);
        }
        return reason;
    }

    static bool canShareWaits(const Candidate& a, const Candidate& b) {
        return a.transport == b.transport && a.home == b.home && a.firstUse == b.firstUse && a.lastUse == b.lastUse &&
               !jumpsBetween(*a.home, std::min(a.loads.front(), b.loads.front()),
                             std::max(a.loads.back(), b.loads.back()));
    }

    /// Stretches the uses of a small buffer and of the one loaded before it until they are the same, unless that
    /// would hold the larger one's slot through another gemm.
    static void joinSmallLoads(std::vector<Candidate>& candidates) {
        for (auto host = candidates.begin(); host != candidates.end();) {
            const auto joins = [&](const Candidate& small) {
                if (!isSmall(small.buffer) || small.home != host->home || small.transport != Transport::Tma ||
                    host->transport != Transport::Tma || small.loads.back() > host->firstUse ||
                    host->loads.back() > small.firstUse) {
                    return false;
                }
                const auto longer = std::span(*host->home).first(std::max(host->lastUse, small.lastUse) + 1);
                return !anyStmt(Block(longer.begin() + static_cast<std::ptrdiff_t>(host->lastUse) + 1, longer.end()),
                                [](const Stmt& stmt) { return isCall(stmt, Op::Gemm) || isJump(stmt); });
            };
            const auto end = std::find_if_not(host + 1, candidates.end(), joins);
            const auto members = std::span(host, end);
            const std::size_t firstUse = std::ranges::min(members, {}, &Candidate::firstUse).firstUse;
            const std::size_t lastUse = std::ranges::max(members, {}, &Candidate::lastUse).lastUse;
            for (Candidate& member : members) {
                if (members.back().loads.back() < firstUse) {
                    member.firstUse = firstUse;
                    member.lastUse = lastUse;
                }
            }
            host = end;
        }
    }

    static std::vector<LoadGroup> grouped(std::vector<Candidate> candidates) {
        joinSmallLoads(candidates);
        std::vector<LoadGroup> groups;
        while (!candidates.empty()) {
            const Candidate leader = candidates.front();
            const Block& home = *leader.home;
            LoadGroup group{leader.transport, {}, {}, home[leader.firstUse], home[leader.lastUse]};
            std::vector<std::size_t> loads;
            std::erase_if(candidates, [&](const Candidate& member) {
                if (!canShareWaits(leader, member)) {
                    return false;
                }
                group.buffers.push_back(member.buffer);
                loads.insert(loads.end(), member.loads.begin(), member.loads.end());
                return true;
            });
            std::ranges::sort(loads);
            for (const std::size_t position : loads) {
                group.loads.push_back(home[position]);
            }
            group.span.assign(&home[loads.front()], &home[leader.lastUse] + 1);
            groups.push_back(std::move(group));
        }
        return groups;
    }

    const Kernel& m_kernel;
    std::unordered_map<Buffer, std::int64_t> m_accessCounts;  // of each storage, in the whole kernel
    std::vector<LoopPlan> m_plans;
    std::vector<Level> m_path;  // from the kernel's body down to the loop being planned
};

}  // namespace

Buffer loadedBuffer(const Stmt& stmt) {
    Expr destination;
    if (isCall(stmt, Op::Copy) && stmt->args[0]->buffer->scope == Scope::Global && !stmt->attrs.has("atomic")) {
        destination = stmt->args[1];
    } else if (isLoop(stmt, LoopKind::Parallel) && !stmt->body.empty() && !stmt->attrs.flag("asynchronous")) {
        const Stmt& store = stmt->body.back();
        if (std::all_of(stmt->body.begin(), stmt->body.end() - 1, isLet) && store->kind == StmtKind::Store &&
            isFetched(store->args[1])) {
            destination = store->args[0];
        }
    }
    return destination && destination->buffer->scope == Scope::Shared ? destination->buffer : nullptr;
}

Kernel withPlainLoads(Kernel kernel) {
    kernel.body = mapStmts(kernel.body, [](const Stmt& stmt) {
        const bool stages = isLoop(stmt, LoopKind::Pipelined) && stmt->attrs.integer("num_stages") > 0;
        if (!stages) {
            return Block{stmt};
        }
        const Block body = mapStmts(mapStmts(stmt->body, asOneStore), oneForEachBuffer);
        return Block{withBody(stmt, withSmallLoadsGathered(body))};
    });
    return kernel;
}

std::vector<LoopPlan> planPipelines(const Kernel& kernel) {
    return Planner(kernel).planLoops();
}

LoopPlan planLoadsOutsideLoops(const Kernel& kernel) {
    return Planner(kernel).planOutsideLoops();
}

}  // namespace tilescope
