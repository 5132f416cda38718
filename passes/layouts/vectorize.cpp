// Expects per-thread code. Leaves no Vectorized loops: their contiguous accesses to global and shared memory are Moves,
// or in an [asynchronous] loop CpAsyncs, and what they compute is an unrolled loop over small local arrays.

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "passes/layouts/aliases.h"
#include "passes/layouts/wide_moves.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

/// Lets that build on each other, as the rounds of a hash do, can double in size each time one is written out.
constexpr int largestInlinedLet = 256;

/// Other threads may count on which accesses come before it and which after.
bool ordersMemory(const Stmt& stmt) {
    using enum Op;
    constexpr std::array plain{Atomic, Print, Assert, Assume, Move, CpAsync, Ldmatrix, Stmatrix, Mma};
    return stmt->kind == StmtKind::Call &&
           (std::ranges::count(plain, stmt->op) == 0 || stmt->attrs.text("order", "relaxed") != "relaxed");
}

/// Rewrites one Vectorized loop. Its iterations are independent, so all its loads may come before them and all its
/// stores after, as long as each iteration's own accesses to a buffer stay in order.
class Widener : public Rewriter {
public:
    Widener(const Stmt& loop, MoveEmitter& emitter, const Aliases& aliases)
        : m_loop(loop),
          m_lane(loop->vars[0]),
          m_count(loop->args[0]->intValue),
          m_emitter(emitter),
          m_aliases(aliases),
          m_accesses(accessesIn(loop->body)) {}

    Block widen() {
        if (const std::optional<CopyRun> copy = asPlainCopy(m_loop->body)) {
            if (std::optional<Block> moves = m_emitter.emit(*copy, m_loop->attrs.flag("asynchronous"))) {
                return std::move(*moves);
            }
        }
        Block body = attempt();
        // If only some stores to a buffer were put off, they could overtake the others.
        while (
            std::ranges::any_of(m_narrowStores, [&](const Buffer& buffer) { return m_wideStores.contains(buffer); })) {
            body = attempt();
        }
        Block out = m_before;
        out.push_back(makeFor(m_loop->origin, m_lane, m_count, std::move(body), LoopKind::Unrolled));
        append(out, m_after);
        return out;
    }

private:
    Block attempt() {
        m_condition = boolImm(true);
        m_before.clear();
        m_after.clear();
        m_loads.clear();
        m_written.clear();
        m_wideStores.clear();
        return rewriteBlock(m_loop->body);
    }

    void noteLet(const Stmt& let) {
        const Expr value = substitute(let->args[0], m_lets);
        int size = 0;
        if (anyExpr(value, [&](const Expr&) { return ++size > largestInlinedLet; })) {
            m_staysInside.insert(let->vars[0]);
        } else {
            m_lets[let->vars[0]] = value;
        }
    }

    /// `expr` as it can be evaluated outside the loop, given the lane; null if it cannot.
    Expr outside(const Expr& expr) const {
        const Expr inlined = substitute(expr, m_lets);
        const bool changes = anyExpr(inlined, [&](const Expr& part) {
            if (part->kind != ExprKind::Load) {
                return m_staysInside.contains(part) ||
                       (part->kind >= ExprKind::ShuffleIndex && part->kind != ExprKind::GridDim);
            }
            return std::ranges::any_of(m_accesses, [&](const Access& access) {
                return access.writes && storageOf(access.buffer()) == storageOf(part->buffer);
            });
        });
        return changes ? Expr() : inlined;
    }

    /// `element` with indices that can be evaluated outside the loop, or null.
    Expr elementOutside(const Expr& element) const {
        Exprs indices;
        for (const Expr& index : element->args) {
            indices.push_back(outside(index));
        }
        const bool movable = std::ranges::all_of(indices, [](const Expr& index) { return static_cast<bool>(index); });
        return movable && m_condition ? load(element->buffer, std::move(indices)) : Expr();
    }

    void narrowCondition(const Expr& test) {
        const Expr movable = m_condition ? outside(test) : Expr();
        m_condition = movable ? both(m_condition, movable) : Expr();
    }

    /// The body as one run, if all it does is to store what it loads, or else zero.
    std::optional<CopyRun> asPlainCopy(const Block& block) {
        for (const Stmt& stmt : block) {
            if (stmt->kind == StmtKind::Let) {
                noteLet(stmt);
            } else if (stmt != block.back()) {
                break;
            } else if (stmt->kind == StmtKind::If && stmt->orElse.empty()) {
                narrowCondition(stmt->args[0]);
                return asPlainCopy(stmt->body);
            } else if (stmt->kind == StmtKind::Store) {
                Expr value = substitute(stmt->args[1], m_lets);
                Expr valid = boolImm(true);
                if (value->kind == ExprKind::Select && same(value->args[2], constant(value->type, 0))) {
                    valid = outside(value->args[0]);
                    value = Expr(value->args[1]);
                }
                const Expr from = value->kind == ExprKind::Load ? elementOutside(value) : Expr();
                const Expr to = elementOutside(stmt->args[0]);
                if (from && to && valid && (isInMemory(from->buffer) || isInMemory(to->buffer))) {
                    return CopyRun{stmt->origin, m_lane, m_count, from, to, m_condition, valid};
                }
            }
        }
        return std::nullopt;
    }

    template <typename Action>
    auto under(const Expr& test, const Action& action) {
        const Expr outer = m_condition;
        narrowCondition(test);
        auto result = action();
        m_condition = outer;
        return result;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        m_origin = stmt->origin;
        if (stmt->kind == StmtKind::Let) {
            out.push_back(rewriteParts(stmt));
            noteLet(stmt);
        } else if (stmt->kind == StmtKind::If) {
            const Expr test = rewriteExpr(stmt->args[0]);
            Block body = under(stmt->args[0], [&] { return rewriteBlock(stmt->body); });
            Block orElse = under(negate(stmt->args[0]), [&] { return rewriteBlock(stmt->orElse); });
            out.push_back(withBodies(withArgs(stmt, {test}), std::move(body), std::move(orElse)));
        } else if (stmt->kind == StmtKind::Store) {
            const Expr value = rewriteExpr(stmt->args[1]);
            out.push_back(withArgs(stmt, {storeTarget(stmt), value}));
            m_written.insert(m_aliases.groupOf(stmt->args[0]->buffer));
        } else {
            out.push_back(stmt->kind == StmtKind::Call ? rewriteParts(stmt) : stmt);
            for (const Access& access : accessesIn({stmt})) {
                if (access.writes) {
                    m_written.insert(m_aliases.groupOf(access.buffer()));
                    m_narrowStores.insert(m_aliases.groupOf(access.buffer()));
                }
            }
        }
    }

    Expr rewriteExpr(const Expr& expr) override {
        const Exprs& args = expr->args;
        const auto rewriteUnder = [&](const Expr& test, const Expr& operand) {
            return under(test, [&] { return rewriteExpr(operand); });
        };
        switch (expr->kind) {
            case ExprKind::Select:
                return withArgs(expr, {rewriteExpr(args[0]), rewriteUnder(args[0], args[1]),
                                       rewriteUnder(negate(args[0]), args[2])});
            case ExprKind::And: return withArgs(expr, {rewriteExpr(args[0]), rewriteUnder(args[0], args[1])});
            case ExprKind::Or: return withArgs(expr, {rewriteExpr(args[0]), rewriteUnder(negate(args[0]), args[1])});
            case ExprKind::SharedAddress:
            case ExprKind::MatrixDescriptor: return expr;
            case ExprKind::Load:
                if (Expr loaded = loadedAhead(expr)) {
                    return loaded;
                }
                break;
            default: break;
        }
        return Rewriter::rewriteExpr(expr);
    }

    /// The local element that `element` is loaded into before the loop, or null.
    Expr loadedAhead(const Expr& element) {
        const Expr from = isInMemory(element->buffer) ? elementOutside(element) : Expr();
        if (!from || !usesVar(from, m_lane) || m_written.contains(m_aliases.groupOf(from->buffer))) {
            return {};
        }
        for (const Loaded& known : m_loads) {
            if (same(known.from, from) && (isInt(known.condition, 1) || same(known.condition, m_condition))) {
                return known.local;
            }
        }
        // Lanes that unpack one element between them need it once.
        const std::int64_t sharing = m_emitter.lanesSharing({from, m_condition}, m_lane, m_count);
        const Buffer vector = vectorFor(from->buffer, m_count / sharing);
        const VarMap spaced{{m_lane, m_lane * sharing}};
        const std::optional<Block> moves =
            m_emitter.emit({m_origin, m_lane, m_count / sharing, substitute(from, spaced), load(vector, {m_lane}),
                            substitute(m_condition, spaced)});
        if (!moves) {
            return {};
        }
        m_before.push_back(makeAlloc(m_origin, vector));
        append(m_before, *moves);
        m_loads.push_back({from, m_condition, load(vector, {m_lane / sharing})});
        return m_loads.back().local;
    }

    /// Where `store` puts its value: a local element that is stored after the loop, if that can be wide.
    Expr storeTarget(const Stmt& store) {
        const Expr& element = store->args[0];
        const Buffer& storage = m_aliases.groupOf(element->buffer);
        const Expr to = isInMemory(storage) && !m_narrowStores.contains(storage) ? elementOutside(element) : Expr();
        if (to && !isReadAfter(store)) {
            const Buffer vector = vectorFor(to->buffer, m_count);
            if (const auto moves =
                    m_emitter.emit({store->origin, m_lane, m_count, load(vector, {m_lane}), to, m_condition})) {
                m_before.push_back(makeAlloc(store->origin, vector));
                append(m_after, *moves);
                m_wideStores.insert(storage);
                return load(vector, {m_lane});
            }
        }
        m_narrowStores.insert(storage);
        return withArgs(element, rewriteExprs(element->args));
    }

    bool isReadAfter(const Stmt& store) const {
        const auto own = std::ranges::find_if(
            m_accesses, [&](const Access& access) { return access.writes && access.stmt == store; });
        return std::any_of(own, m_accesses.end(), [&](const Access& access) {
            return access.reads && m_aliases.mayOverlap(access.buffer(), own->buffer());
        });
    }

    static Buffer vectorFor(const Buffer& buffer, std::int64_t count) {
        return makeBuffer(buffer->name + "_vec", buffer->type, Scope::Local, {count}, buffer->span);
    }

    struct Loaded {
        Expr from;
        Expr condition;
        Expr local;
    };

    const Stmt& m_loop;
    Var m_lane;
    std::int64_t m_count;
    MoveEmitter& m_emitter;
    const Aliases& m_aliases;
    std::vector<Access> m_accesses;
    VarMap m_lets;
    std::unordered_set<Var> m_staysInside;  // the Lets that are too large to write out
    Origin m_origin;
    /// Under which the current expression is evaluated; null if only the loop can tell.
    Expr m_condition = boolImm(true);
    Block m_before;
    Block m_after;
    std::vector<Loaded> m_loads;
    std::unordered_set<Buffer> m_written;  // so far in the body
    std::unordered_set<Buffer> m_wideStores;
    std::unordered_set<Buffer> m_narrowStores;
};

/// A loop for each statement, if two of them touch memory that may overlap and one writes it. Within one loop that
/// would keep their accesses narrow. The statements must pass nothing to each other but pure Lets and each lane's own
/// elements.
Block splitAtOverlaps(const Stmt& loop, const Aliases& aliases) {
    const std::vector<Access> accesses = accessesIn(loop->body);
    bool overlaps = false;
    for (auto write = accesses.begin(); write != accesses.end(); ++write) {
        const auto follows = [&](const Access& later) { return aliases.mayOverlap(later.buffer(), write->buffer()); };
        if (write->writes && !isInMemory(write->buffer()) &&
            (storageOf(write->buffer())->scope != Scope::Fragment || !usesVar(write->place, loop->vars[0]))) {
            return {loop};
        }
        overlaps = overlaps ||
                   (write->writes && isInMemory(write->buffer()) && std::any_of(write + 1, accesses.end(), follows));
    }
    Block lets;
    Block loops;
    for (const Stmt& stmt : loop->body) {
        if (!overlaps || stmt->kind == StmtKind::Alloc || (stmt->kind == StmtKind::Let && !isPure(stmt->args[0]))) {
            return {loop};
        }
        lets.push_back(stmt);
        if (stmt->kind != StmtKind::Let) {
            append(loops, duplicate({withBody(loop, lets)}));
            lets.pop_back();
        }
    }
    return loops.size() > 1 ? loops : Block{loop};
}

/// `block` as one statement for implicit ordering.
Stmt asIndependent(const Origin& origin, const Block& block) {
    const bool isNest = block.size() == 1 && block[0]->kind == StmtKind::For;
    const Stmt whole = isNest ? block[0] : makeFor(origin, makeVar("once"), 1, block, LoopKind::Unrolled);
    return withAttrs(whole, whole->attrs.withFlag("independent"));
}

/// If every step of an unrolled loop makes the same test before its cp.async, tests once, so that the copies are
/// issued back to back.
Stmt withTestOutside(const Stmt& loop) {
    if (!isLoop(loop, LoopKind::Unrolled) || loop->body.empty()) {
        return loop;
    }
    const Stmt& test = loop->body.back();
    if (test->kind != StmtKind::If || test->orElse.empty() || !isPure(test->args[0]) ||
        !anyStmt(test->body, [](const Stmt& stmt) { return isCall(stmt, Op::CpAsync); })) {
        return loop;
    }
    const Block lets(loop->body.begin(), loop->body.end() - 1);
    const auto mayChangeTest = [&](const Stmt& s) {
        return s->kind != StmtKind::Let || usesVar(test->args[0], s->vars[0]);
    };
    if (usesVar(test->args[0], loop->vars[0]) || std::ranges::any_of(lets, mayChangeTest)) {
        return loop;
    }
    const auto loopOver = [&](const Block& branch) {
        Block body = lets;
        append(body, branch);
        return duplicate({withAttrs(withBody(loop, std::move(body)), loop->attrs.without("independent"))});
    };
    const Stmt outside = withBodies(test, loopOver(test->body), loopOver(test->orElse));
    return loop->attrs.flag("independent") ? asIndependent(loop->origin, {outside}) : outside;
}

class Vectorizer : public AnalyzingRewriter {
public:
    Vectorizer(const Module& module, const Kernel& kernel, Decisions& decisions)
        : AnalyzingRewriter(module, kernel),
          m_emitter(m_analyzer, kernel.implicitGuards),
          m_aliases(module),
          m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->base) {
            m_emitter.noteView(stmt->buffer, stmt->args[0]);
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
        if (!isLoop(stmt, LoopKind::Vectorized)) {
            out.back() = withTestOutside(out.back());
            return;
        }
        const Stmt loop = out.back();
        out.pop_back();
        Block widened = lower(loop);
        if (loop->attrs.flag("independent")) {
            widened = {asIndependent(loop->origin, widened)};
        }
        append(out, widened);
    }

private:
    Block lower(const Stmt& loop) {
        // A jump or a view would make an access depend on more than the conditions around it, and none may pass a
        // fence.
        const bool simple = !anyStmt(loop->body, [](const Stmt& stmt) {
            return isJump(stmt) || ordersMemory(stmt) ||
                   (stmt->buffer && (stmt->buffer->base || isInMemory(stmt->buffer)));
        });
        if (!asInt(loop->args[0]) || loop->args[0]->intValue < 1 || !simple ||
            m_module.options.flag("disable_vectorize")) {
            return {makeFor(loop->origin, loop->vars[0], loop->args[0], loop->body,
                            asInt(loop->args[0]) ? LoopKind::Unrolled : LoopKind::Serial)};
        }
        Block widened;
        for (const Stmt& part : splitAtOverlaps(loop, m_aliases)) {
            append(widened, Widener(part, m_emitter, m_aliases).widen());
        }
        report(loop, widened);
        return widened;
    }

    void report(const Stmt& loop, const Block& widened) {
        std::unordered_set<Buffer> reported;
        const std::vector<Access> accesses = accessesIn(widened);
        for (const Access& access : accesses) {
            const bool wide = isCall(access.stmt, Op::Move) || isCall(access.stmt, Op::CpAsync);
            if (!wide || access.place->kind != ExprKind::Region || !isInMemory(access.buffer()) ||
                !reported.insert(access.buffer()).second) {
                continue;
            }
            const bool fallsBack = std::ranges::any_of(accesses, [&](const Access& other) {
                return other.buffer() == access.buffer() && other.place->kind == ExprKind::Load;
            });
            m_decisions.push_back(
                {loop->origin, access.buffer()->name,
                 fmt::format("{}-byte {}", elementCount(access.place) * bytesOf(access.place->type),
                             isCall(access.stmt, Op::CpAsync) ? "cp.async"
                             : access.writes                  ? "stores"
                                                              : "loads"),
                 fallsBack ? "single elements where a run-time test of alignment or bounds fails" : ""});
        }
    }

    MoveEmitter m_emitter;
    Aliases m_aliases;
    Decisions& m_decisions;
};

Module vectorize(const Module& module, Decisions& decisions) {
    return mapKernels(module,
                      [&](const Kernel& kernel) { return Vectorizer(module, kernel, decisions).rewriteKernel(); });
}

}  // namespace

const Pass vectorizePass{"vectorize", "Joins neighbouring accesses into moves of up to 16 bytes.", vectorize, true};

}  // namespace tilescope
