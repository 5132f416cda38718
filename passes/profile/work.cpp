#include "passes/profile/work.h"

#include "core/machine/isa/tcgen05.h"

namespace tilescope::profile {
namespace {

constexpr double indexInstruction = 0.25;

double bytesOfRegion(const Expr& region) {
    return static_cast<double>(elementCount(region) * bytesOf(region->type));
}

void addAccess(const Expr& place, bool writes, double bytes, Work& work) {
    const Scope scope = place->buffer->scope;
    if (scope == Scope::Shared) {
        work.sharedBytes += std::max(bytes, 4.0 * warpSize);
    } else if (scope == Scope::Global) {
        (writes ? work.storedBytes : work.loadedBytes) += bytes;
    }
    work.instructions += scope == Scope::Local ? 0 : 1;
}

void addMath(const Expr& expr, bool fastMath, Work& work) {
    const std::string& name = expr->name;
    const bool plain = !isFloat(expr->type) || name == "abs" || name == "fma" || name == "copysign";
    work.specialFunctions += plain ? 0 : 1;
    work.instructions += plain ? 1 : name == "exp2" ? (fastMath ? 1 : 4) : (fastMath ? 2 : 10);
}

void addExpr(const Expr& expr, bool fastMath, Work& work) {
    if (expr->buffer && expr->buffer->scope == Scope::Local) {
        return;  // a register
    }
    for (const Expr& arg : expr->args) {
        addExpr(arg, fastMath, work);
    }
    if (expr->kind == ExprKind::Load) {
        addAccess(expr, false, warpSize * bytesOf(expr->type), work);
    } else if (expr->kind == ExprKind::Math) {
        addMath(expr, fastMath, work);
    } else if (expr->kind == ExprKind::Div) {
        work.instructions += fastMath ? 1 : 8;
        work.specialFunctions += fastMath ? 0 : 1;  // a fast division's reciprocal is mostly shared
    } else if (isWarpCollective(expr->kind)) {
        work.instructions += 1;
        work.shuffles += 1;
    } else if (expr->kind == ExprKind::Cast && isFloat(expr->type) && bytesOf(expr->type) == 2) {
        work.instructions += 1;  // two at a time, at half the rate
    } else if (isFloat(expr->type) && (expr->kind == ExprKind::Min || expr->kind == ExprKind::Max)) {
        work.instructions += 2;
    } else if (expr->kind != ExprKind::Region && !expr->args.empty()) {
        work.instructions += isFloat(expr->args.back()->type) ? 1 : indexInstruction;
    }
    // A product that is only added is part of one fused instruction.
    if (isFloat(expr->type) && (expr->kind == ExprKind::Add || expr->kind == ExprKind::Sub) &&
        (expr->args[0]->kind == ExprKind::Mul || expr->args[1]->kind == ExprKind::Mul)) {
        work.instructions -= 1;
    }
}

/// 32 bytes of k take the same time in every type.
double tensorFlops(double m, double n, double depthBytes = 32) {
    return m * n * depthBytes;
}

void addTcMma(const Stmt& call, Work& work) {
    try {
        const isa::MmaForm form = isa::formOf({.kind = isa::tcKindNamed(call->attrs.text("kind")),
                                               .descriptor = static_cast<std::uint32_t>(call->args[3]->intValue)});
        work.tensorFlops += tensorFlops(form.m, form.n);
        work.sharedBytes += 32.0 * (form.m + form.n);
    } catch (const isa::Fault&) {
        work.tensorFlops += tensorFlops(128, 128);  // the descriptor is not a constant
    }
}

void addCall(const Stmt& call, Work& work) {
    const Exprs& args = call->args;
    const auto n = static_cast<double>(call->attrs.integer("n"));
    switch (call->op) {
        case Op::Move:
        case Op::CpAsync:
        case Op::Ldmatrix:
        case Op::Stmatrix: {
            const Expr& sized = call->op == Op::Ldmatrix ? args[1] : args[0];
            addAccess(args[0], false, warpSize * bytesOfRegion(sized), work);
            addAccess(args[1], true, warpSize * bytesOfRegion(sized), work);
            return;
        }
        case Op::Atomic: return addAccess(args[0], true, warpSize * bytesOfRegion(args[0]), work);
        case Op::TmaLoad:
        case Op::TmaStore:
            work.sharedBytes += bytesOfRegion(args[0]);
            (call->op == Op::TmaLoad ? work.loadedBytes : work.storedBytes) += bytesOfRegion(args[0]);
            break;
        case Op::Mma:
            work.tensorFlops += tensorFlops(static_cast<double>(call->attrs.integer("m")), n,
                                            static_cast<double>(call->attrs.integer("k") * bytesOf(args[0]->type)));
            break;
        case Op::Wgmma:  // the four warps share one read of B
            work.tensorFlops += tensorFlops(16, n);
            work.sharedBytes += 32 * (n / 4 + (args[0]->kind == ExprKind::Region ? 0 : 16));
            break;
        case Op::TcMma: addTcMma(call, work); break;
        case Op::Assume:
        case Op::FenceRegisters: return;
        default: break;
    }
    work.instructions += 1;
}

Work workOf(const Block& block, bool fastMath) {
    Work work;
    for (const Stmt& stmt : block) {
        work.add(estimateWork(stmt, fastMath));
    }
    return work;
}

}  // namespace

void Work::add(const Work& other, double times) {
    instructions += times * other.instructions;
    specialFunctions += times * other.specialFunctions;
    shuffles += times * other.shuffles;
    sharedBytes += times * other.sharedBytes;
    loadedBytes += times * other.loadedBytes;
    storedBytes += times * other.storedBytes;
    tensorFlops += times * other.tensorFlops;
}

Work estimateWork(const Stmt& stmt, bool fastMath) {
    Work work;
    const bool stores = stmt->kind == StmtKind::Store;
    for (const Expr& arg : std::span(stmt->args).subspan(stores ? 1 : 0)) {
        if (arg->kind != ExprKind::MatrixDescriptor) {
            addExpr(arg, fastMath, work);
        }
    }
    if (stores) {
        addAccess(stmt->args[0], true, warpSize * bytesOf(stmt->args[0]->type), work);
    } else if (stmt->kind == StmtKind::Call) {
        addCall(stmt, work);
    }
    const Work body = workOf(stmt->body, fastMath);
    const Work orElse = workOf(stmt->orElse, fastMath);
    const std::int64_t trips = stmt->kind == StmtKind::For ? asInt(stmt->args[0]).value_or(1) : 1;
    work.add(body.instructions >= orElse.instructions ? body : orElse, static_cast<double>(trips));
    return work;
}

}  // namespace tilescope::profile
