#include "app/capi/builder/roles.h"

#include <algorithm>
#include <ranges>

#include "core/arith/evaluate.h"
#include "core/ir/diagnostic.h"
#include "passes/common/tile_loops.h"

namespace tilescope::frontend {
namespace {

struct Role {
    Origin origin;
    ThreadRange threads;
    Block body;
};

using Roles = std::vector<Role>;

/// A barrier alone does not count: under a condition on the thread it is a mistake, which the checker reports.
bool sharesWork(const Stmt& stmt) {
    return isLoop(stmt, LoopKind::Parallel) || roleOf(stmt) || isCall(stmt, Op::TcCommit) ||
           (isTileOp(stmt) && !isPerThread(stmt));
}

bool waitsForOthers(const Stmt& stmt) {
    return isCall(stmt, Op::MbarrierWait) || isCall(stmt, Op::MbarrierArrive);
}

Roles unchain(const Stmt& stmt) {
    Roles roles;
    for (Stmt link = stmt; link; link = link->orElse.empty() ? nullptr : link->orElse[0]) {
        roles.push_back({link->origin, *roleOf(link), link->body});
    }
    return roles;
}

Block chain(const Roles& roles) {
    Block rest;
    for (const Role& role : std::views::reverse(roles)) {
        rest = {makeRole(role.origin, role.threads, role.body, std::move(rest))};
    }
    return rest;
}

/// Both sets as one, unless they cut the threads differently.
std::optional<Roles> sideBySide(Roles roles, const Roles& more) {
    for (const Role& added : more) {
        const auto met = std::ranges::find_if(roles, [&](const Role& role) {
            return role.threads.begin < added.threads.end && added.threads.begin < role.threads.end;
        });
        if (met == roles.end()) {
            roles.push_back(added);
        } else if (met->threads == added.threads) {
            append(met->body, added.body);
        } else {
            return std::nullopt;
        }
    }
    return roles;
}

void splitConjunction(const Expr& condition, Exprs& parts) {
    if (condition->kind == ExprKind::And) {
        splitConjunction(condition->args[0], parts);
        splitConjunction(condition->args[1], parts);
    } else {
        parts.push_back(condition);
    }
}

/// The run of threads for which `values` is not zero; nothing if there are gaps in it.
std::optional<ThreadRange> onlyRun(const Shape& values, ThreadRange role) {
    const auto isSet = [](std::int64_t value) { return value != 0; };
    const auto first = std::ranges::find_if(values, isSet);
    const auto last = std::find_if_not(first, values.end(), isSet);
    if (std::any_of(last, values.end(), isSet)) {
        return std::nullopt;
    }
    return ThreadRange{role.begin + static_cast<int>(first - values.begin()),
                       role.begin + static_cast<int>(last - values.begin())};
}

class RoleFinder {
public:
    explicit RoleFinder(const Kernel& kernel) : m_threadIndex(kernel.threadIndex) {}

    Block rewrite(const Block& block, ThreadRange role) {
        Block out;
        bool lastRunsFreely = false;
        for (const Stmt& stmt : block) {
            if (stmt->kind == StmtKind::Let) {
                m_analyzer.bindValue(stmt->vars[0], stmt->args[0]);
            }
            const Block rewritten = rewrite(stmt, role);
            // Warp groups, and branches that wait on mbarriers, order themselves.
            const bool runsFreely =
                rewritten.size() == 1 && roleOf(rewritten[0]) && (roleOf(stmt) || anyStmt(rewritten, waitsForOthers));
            const auto joined =
                runsFreely && lastRunsFreely ? sideBySide(unchain(out.back()), unchain(rewritten[0])) : std::nullopt;
            if (joined) {
                out.back() = chain(*joined)[0];
            } else {
                append(out, rewritten);
            }
            lastRunsFreely = rewritten.empty() ? lastRunsFreely : runsFreely;
        }
        return out;
    }

private:
    Block rewrite(const Stmt& stmt, ThreadRange role) {
        if (const auto threads = roleOf(stmt)) {
            const ThreadRange present{std::max(threads->begin, role.begin), std::min(threads->end, role.end)};
            return present == role ? rewrite(stmt->body, role) : chain(rolesFor(stmt->origin, present, stmt->body));
        }
        if (isLoop(stmt, LoopKind::Parallel) || (stmt->body.empty() && stmt->orElse.empty())) {
            return {stmt};
        }
        if (stmt->kind == StmtKind::If && anyStmt({stmt}, sharesWork)) {
            if (auto roles = rewriteCondition(stmt, role)) {
                return std::move(*roles);
            }
        }
        return {withBodies(stmt, rewrite(stmt->body, role), rewrite(stmt->orElse, role))};
    }

    Roles rolesFor(const Origin& origin, ThreadRange threads, const Block& body) {
        const Block rewritten = threads.size() > 0 ? rewrite(body, threads) : Block{};
        if (rewritten.size() == 1 && roleOf(rewritten[0])) {
            return unchain(rewritten[0]);
        }
        return rewritten.empty() ? Roles{} : Roles{{origin, threads, rewritten}};
    }

    std::optional<Block> rewriteCondition(const Stmt& stmt, ThreadRange role) {
        Exprs parts;
        splitConjunction(stmt->args[0], parts);
        Expr onThread = boolImm(true);
        Expr rest = boolImm(true);
        for (const Expr& part : parts) {
            Expr& side = valuesInRole(part, m_analyzer, m_threadIndex, role) ? onThread : rest;
            side = both(side, part);
        }
        const auto values = asInt(onThread) ? std::nullopt : valuesInRole(onThread, m_analyzer, m_threadIndex, role);
        const auto entering = values ? onlyRun(*values, role) : std::nullopt;
        if (!entering) {
            return std::nullopt;
        }
        Block split = splitThreads(stmt, role, *entering);
        if (asInt(rest)) {
            return split;
        }
        return Block{makeIf(stmt->origin, rest, std::move(split), rewrite(duplicate(stmt->orElse), role))};
    }

    Block splitThreads(const Stmt& stmt, ThreadRange role, ThreadRange entering) {
        if (entering.size() == 0 || entering == role) {
            return rewrite(entering == role ? stmt->body : stmt->orElse, role);
        }
        Roles roles = rolesFor(stmt->origin, entering, stmt->body);
        const Roles below = rolesFor(stmt->origin, {role.begin, entering.begin}, stmt->orElse);
        const Roles above = rolesFor(stmt->origin, {entering.end, role.end}, duplicate(stmt->orElse));
        requireDistinctWork(chain(below), chain(above));
        roles.insert(roles.end(), below.begin(), below.end());
        roles.insert(roles.end(), above.begin(), above.end());
        return chain(roles);
    }

    static void requireDistinctWork(const Block& below, const Block& above) {
        forEachStmt(below, [&](const Stmt& work) {
            const auto repeats = [&](const Stmt& other) { return other->origin.span == work->origin.span; };
            if (sharesWork(work) && !roleOf(work) && anyStmt(above, repeats)) {
                fail("unsupported", work->origin.span, "the threads that share this statement are not consecutive");
            }
        });
    }

    Var m_threadIndex;
    Analyzer m_analyzer;
};

}  // namespace

std::optional<Shape> valuesInRole(const Expr& expr, const Analyzer& analyzer, const Var& threadIndex,
                                  ThreadRange role) {
    const auto function = IndexFunction::compile(analyzer.expandLets(expr), {threadIndex});
    if (!function) {
        return std::nullopt;
    }
    Shape values;
    for (std::int64_t thread = role.begin; thread < role.end; ++thread) {
        values.push_back((*function)(std::span(&thread, 1)));
    }
    return values;
}

Kernel findRoles(const Kernel& kernel) {
    Kernel result = kernel;
    result.body = RoleFinder(kernel).rewrite(kernel.body, {0, kernel.threads});
    return result;
}

}  // namespace tilescope::frontend
