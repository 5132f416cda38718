// The block index steps by one from the first block to the second. That step survives sums, and a division by an even
// number ends it where the lower of the two values is even. This is enough to follow every order of tiles.

#include "passes/schedule/neighbours.h"

#include <algorithm>

#include "core/arith/analyzer.h"
#include "core/ir/effects.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

/// What is known of a value in the two blocks.
struct Pair {
    std::optional<int> step;    // from the first block's value to the second's
    std::optional<int> parity;  // of the first block's

    bool isEqual() const { return step == 0; }
    bool isEqualAndEven() const { return isEqual() && parity == 0; }

    /// The two are 2n and 2n + 1, in either order.
    bool differsInLastBit() const { return (step == 1 && parity == 0) || (step == -1 && parity == 1); }
};

Pair sumOf(const Pair& a, const Pair& b, int signOfB) {
    return {a.step && b.step ? std::optional(*a.step + signOfB * *b.step) : std::nullopt,
            a.parity && b.parity ? std::optional(*a.parity ^ *b.parity) : std::nullopt};
}

class Comparer : public AnalyzingRewriter {
public:
    Comparer(const Module& module, const Kernel& kernel, std::unordered_set<Buffer>& differing)
        : AnalyzingRewriter(module, kernel), m_differing(differing) {
        m_pairs[kernel.blockIndex[0]] = {1, 0};
        found.gridIsEven = pairOf(kernel.grid[0]).isEqualAndEven();
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const std::int64_t producer = m_kernel.attrs.integer("producer_thread");
        if (producer < m_role.begin || producer >= m_role.end) {
            return;
        }
        const bool equal = areEqual(stmt->args);
        if (stmt->kind == StmtKind::Let) {
            m_pairs[stmt->vars[0]] = pairOf(stmt->args[0]);
        } else if ((isLoop(stmt) || stmt->kind == StmtKind::If) && !equal && !found.parting) {
            found.parting = stmt;
        } else if (isCall(stmt, Op::TmaLoad) && equal && m_stagedLoops > 0) {
            found.commonLoads.push_back(stmt);
        }
        for (const Access& access : ownAccesses(stmt)) {
            if (access.writes && access.buffer()->scope == Scope::Local && (!equal || stmt->kind != StmtKind::Store)) {
                m_differing.insert(storageOf(access.buffer()));
            }
        }
        m_stagedLoops += isStagedLoop(stmt) ? 1 : 0;
        AnalyzingRewriter::rewriteStmt(stmt, out);
        m_stagedLoops -= isStagedLoop(stmt) ? 1 : 0;
    }

    Neighbours found;

private:
    bool areEqual(const Exprs& exprs) const {
        return std::ranges::all_of(exprs, [&](const Expr& expr) { return pairOf(expr).isEqual(); });
    }

    Pair pairOf(const Expr& expr) const {
        using enum ExprKind;
        switch (expr->kind) {
            case IntImm: return {0, static_cast<int>(expr->intValue & 1)};
            case Variable: return m_pairs.contains(expr) ? m_pairs.at(expr) : Pair{0};
            case GridDim: return pairOf(m_kernel.grid.at(*asInt(expr->args[0])));
            case Add: return sumOf(pairOf(expr->args[0]), pairOf(expr->args[1]), 1);
            case Sub: return sumOf(pairOf(expr->args[0]), pairOf(expr->args[1]), -1);
            case Mul:
            case Min:
            case Max:
            case FloorDiv:
            case FloorMod: return pairOfBinary(expr);
            case Load: return holdsTheSame(expr->buffer) && areEqual(expr->args) ? Pair{0} : Pair{};
            case SmId:
            case Clock:
            case GlobalTimer: return {};
            default: return !isWarpCollective(expr->kind) && areEqual(expr->args) ? Pair{0} : Pair{};
        }
    }

    Pair pairOfBinary(const Expr& expr) const {
        using enum ExprKind;
        const Pair a = pairOf(expr->args[0]);
        const Pair b = pairOf(expr->args[1]);
        const bool divides = expr->kind == FloorDiv || expr->kind == FloorMod;
        if (a.isEqual() && b.isEqual()) {
            const bool even = expr->kind == Mul ? a.parity == 0 || b.parity == 0
                                                : expr->kind != FloorDiv && a.parity == 0 && b.parity == 0;
            return even ? Pair{0, 0} : Pair{0};
        }
        if (divides && a.differsInLastBit() && b.isEqualAndEven() && m_analyzer.canProve(ge(expr->args[1], 0))) {
            return expr->kind == FloorDiv ? Pair{0} : a;
        }
        return {};
    }

    /// A view may start elsewhere in each block.
    bool holdsTheSame(const Buffer& buffer) const {
        return !buffer->base &&
               (buffer->scope == Scope::Global || (buffer->scope == Scope::Local && !m_differing.contains(buffer)));
    }

    std::unordered_map<Var, Pair> m_pairs;    // any other variable is equal in both
    std::unordered_set<Buffer>& m_differing;  // local buffers
    int m_stagedLoops = 0;
};

}  // namespace

Neighbours compareNeighbours(const Module& module, const Kernel& kernel) {
    // A variable that turns out to differ may make earlier statements of its loop differ too.
    std::unordered_set<Buffer> differing;
    while (true) {
        const std::size_t known = differing.size();
        Comparer comparer(module, kernel, differing);
        comparer.rewriteKernel();
        if (differing.size() == known) {
            return comparer.found;
        }
    }
}

}  // namespace tilescope
