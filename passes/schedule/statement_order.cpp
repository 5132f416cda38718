#include "passes/schedule/statement_order.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "passes/memory/shared_accesses.h"
#include "passes/schedule/steps.h"

namespace tilescope {

bool isWgmma(const Stmt& stmt) {
    return isCall(stmt, Op::Gemm) && stmt->attrs.text("instruction") == "wgmma" && !stmt->attrs.flag("asynchronous");
}

bool holdsWgmma(const Stmt& stmt) {
    return anyStmt({stmt}, isWgmma);
}

Stmt asynchronous(const Stmt& gemm) {
    return withAttrs(gemm, gemm->attrs.withFlag("asynchronous"));
}

bool isStep(const Stmt& stmt) {
    return takes(stmt, Step::Fills) || takes(stmt, Step::Prefetches) || takes(stmt, Step::Awaits) ||
           takes(stmt, Step::Frees);
}

bool isOnlyStep(const Stmt& stmt) {
    const auto works = [](const Stmt& part) {
        const bool keepsCount = part->kind == StmtKind::Store && part->args[0]->buffer->scope == Scope::Local;
        return !isStep(part) && part->kind != StmtKind::Let && !keepsCount;
    };
    return isStep(stmt) && !anyStmt({stmt}, works);
}

bool ordersOthers(const Stmt& stmt) {
    if (stmt->kind != StmtKind::Call) {
        return isJump(stmt) || isStagedLoop(stmt);
    }
    return !isStep(stmt) && !isCall(stmt, Op::Assume) && !isCall(stmt, Op::Atomic) &&
           (!isTileOp(stmt) || unitOf(stmt) != AccessUnit::Thread);
}

bool dependent(const Stmt& a, const Stmt& b) {
    if (a->kind == StmtKind::Let && usesVar({b}, a->vars[0])) {
        return true;
    }
    if (a->buffer && (touches({b}, a->buffer) || b->buffer)) {
        return true;
    }
    return std::ranges::any_of(accessesIn({a}), [&](const Access& access) {
        return access.writes ? touches({b}, access.buffer()) : writes({b}, access.buffer());
    });
}

Stmt firstClash(const Block& block, const Stmt& gemm) {
    for (const Stmt& stmt : block) {
        // Fills go to another slot, and wgmma may queue up on one accumulator unless it clears that first.
        if (groupOf(stmt, Step::Fills) != 0 || groupOf(stmt, Step::Prefetches) != 0 ||
            (isWgmma(stmt) && same(stmt->args[2], gemm->args[2]) && !isInt(stmt->args[3], 1))) {
            continue;
        }
        if (ordersOthers(stmt) || dependent(gemm, withBodies(stmt, {}, {}))) {
            return stmt;
        }
        for (const Block* inner : {&stmt->body, &stmt->orElse}) {
            if (Stmt clash = firstClash(*inner, gemm)) {
                return clash;
            }
        }
    }
    return nullptr;
}

Postponed::Postponed(const Stmt& loop, const Block& code)
    : m_origin(code.front()->origin), m_pending(makeBuffer("pending", DType::Bool, Scope::Local, {}, m_origin.span)) {
    forEachStmt({loop}, [&](const Stmt& stmt) {
        for (const Var& var : stmt->vars) {
            if (usesVar(code, var)) {
                const Buffer last = makeBuffer("last_" + var->name, var->type, Scope::Local, {}, m_origin.span);
                m_values[var] = load(last, {});
                append(declarations, {makeAlloc(m_origin, last), makeStore(m_origin, last, {}, 0)});
                saves.push_back(makeStore(m_origin, last, {}, var));
            }
        }
    });
    append(declarations, {makeAlloc(m_origin, m_pending), makeStore(m_origin, m_pending, {}, boolImm(false))});
    saves.push_back(makeStore(m_origin, m_pending, {}, boolImm(true)));
}

Stmt Postponed::ifPending(const Block& part, Block otherwise) const {
    return makeIf(m_origin, load(m_pending, {}), duplicate(part, m_values), std::move(otherwise));
}

}  // namespace tilescope
