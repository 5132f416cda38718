#include "core/ir/effects.h"

#include <algorithm>

#include "core/ir/visit.h"
#include "core/system/lists.h"

namespace tilescope {
namespace {

void addLoads(const Expr& expr, const Stmt& stmt, std::vector<Access>& accesses) {
    for (const Expr& arg : expr->args) {
        addLoads(arg, stmt, accesses);
    }
    if (expr->kind == ExprKind::Load) {
        accesses.push_back({expr, stmt, true, false});
    }
}

/// The table's use, refined by what this call's attributes and operands say.
Use actualUse(const Stmt& call, std::size_t operand) {
    const Use use = useOf(call->op, operand);
    if (use == Use::Write && (call->attrs.has("atomic") || call->attrs.flag("accumulate"))) {
        return Use::ReadWrite;
    }
    if (call->op == Op::Gemm && operand == 2 && isInt(call->args[3], 1)) {
        return Use::Write;
    }
    if (call->op == Op::Atomic && operand == 0 && call->attrs.text("kind") == "load") {
        return Use::Read;
    }
    return use;
}

bool mentions(const Expr& expr, const Buffer& storage) {
    return (expr->buffer && storageOf(expr->buffer) == storage) ||
           std::ranges::any_of(expr->args, [&](const Expr& arg) { return mentions(arg, storage); });
}

bool anyAccess(const Block& block, const Buffer& buffer, bool reading, bool writing) {
    const Buffer& storage = storageOf(buffer);
    return anyStmt(block, [&](const Stmt& stmt) {
        // The first test only saves listing the accesses of the many statements that are about other buffers.
        return std::ranges::any_of(stmt->args, [&](const Expr& arg) { return mentions(arg, storage); }) &&
               std::ranges::any_of(ownAccesses(stmt), [&](const Access& access) {
                   return storageOf(access.buffer()) == storage &&
                          ((reading && access.reads) || (writing && access.writes));
               });
    });
}

struct RolesOfLocal {
    std::vector<ThreadRange> readers;
    std::vector<ThreadRange> writers;

    /// True if only some of the threads that read it together have been through one of its writes.
    bool isSetByPart() const {
        return std::ranges::any_of(readers, [&](ThreadRange reader) {
            return std::ranges::any_of(writers, [&](ThreadRange writer) {
                const bool overlap = reader.begin < writer.end && writer.begin < reader.end;
                return overlap && (reader.begin < writer.begin || writer.end < reader.end);
            });
        });
    }
};

void findRolesOfLocals(const Block& block, ThreadRange role, std::unordered_map<Buffer, RolesOfLocal>& locals) {
    for (const Stmt& stmt : block) {
        for (const Access& access : ownAccesses(stmt)) {
            if (const Buffer& storage = storageOf(access.buffer()); storage->scope == Scope::Local) {
                addOnce(access.writes ? locals[storage].writers : locals[storage].readers, role);
            }
        }
        findRolesOfLocals(stmt->body, roleOf(stmt).value_or(role), locals);
        findRolesOfLocals(stmt->orElse, role, locals);
    }
}

/// Outside Parallel loops, a store to a fragment at an index that all threads share changes each thread's own copy.
void findUnequalCopies(const Block& block, bool divergent, const Uniformity& uniformity,
                       std::unordered_set<Buffer>& fragments) {
    const auto areUniform = [&](const Exprs& exprs) {
        return std::ranges::all_of(exprs, [&](const Expr& expr) { return uniformity.isUniform(expr); });
    };
    for (const Stmt& stmt : block) {
        if (stmt->kind == StmtKind::Store) {
            const Expr& element = stmt->args[0];
            if (element->buffer->scope == Scope::Fragment && areUniform(element->args) &&
                (divergent || !uniformity.isUniform(stmt->args[1]))) {
                fragments.insert(storageOf(element->buffer));
            }
        } else if (stmt->kind == StmtKind::If || (isLoop(stmt) && !isLoop(stmt, LoopKind::Parallel))) {
            const bool diverges = divergent || (!roleOf(stmt) && !areUniform(stmt->args));
            findUnequalCopies(stmt->body, diverges, uniformity, fragments);
            findUnequalCopies(stmt->orElse, diverges, uniformity, fragments);
        }
    }
}

}  // namespace

std::vector<Access> ownAccesses(const Stmt& stmt) {
    std::vector<Access> accesses;
    if (stmt->kind == StmtKind::Store) {
        addLoads(stmt->args[1], stmt, accesses);
        addLoads(stmt->args[0], stmt, accesses);
        accesses.back() = {stmt->args[0], stmt, false, true};
        return accesses;
    }
    for (std::size_t i = 0; i < stmt->args.size(); ++i) {
        const Expr& arg = stmt->args[i];
        addLoads(arg, stmt, accesses);
        if (arg->kind == ExprKind::Region) {
            const Use use = actualUse(stmt, i);
            accesses.push_back({arg, stmt, use != Use::Write, use != Use::Read && use != Use::ValueOrRead});
        }
    }
    return accesses;
}

std::vector<Access> accessesIn(const Block& block) {
    std::vector<Access> accesses;
    forEachStmt(block, [&](const Stmt& stmt) { std::ranges::move(ownAccesses(stmt), std::back_inserter(accesses)); });
    return accesses;
}

bool reads(const Block& block, const Buffer& buffer) {
    return anyAccess(block, buffer, true, false);
}

bool writes(const Block& block, const Buffer& buffer) {
    return anyAccess(block, buffer, false, true);
}

bool touches(const Block& block, const Buffer& buffer) {
    return anyAccess(block, buffer, true, true);
}

bool mayWaitForOtherBlocks(const Kernel& kernel) {
    return hasClusters(kernel) || anyStmt(kernel.body, [](const Stmt& stmt) {
               return isCall(stmt, Op::SyncGrid) || isCall(stmt, Op::ThreadFence) || stmt->kind == StmtKind::While ||
                      (isCall(stmt, Op::Atomic) && stmt->attrs.text("order", "relaxed") != "relaxed");
           });
}

std::vector<ParamUse> paramUses(const Module& module) {
    std::unordered_map<Buffer, ParamUse> uses;
    const auto note = [&](const Buffer& buffer, bool read, bool written) {
        ParamUse& use = uses[storageOf(buffer)];
        use = {use.read || read, use.written || written};
    };
    for (const Kernel& kernel : module.kernels) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            for (const Access& access : ownAccesses(stmt)) {
                note(access.buffer(), access.reads, access.writes);
            }
            const bool stores = isCall(stmt, Op::TmaStore);
            for (const TensorMap& map : module.tensorMaps) {
                if ((stores || isCall(stmt, Op::TmaLoad)) && stmt->args[stores ? 1 : 2] == map.var) {
                    note(map.tensor, !stores || stmt->attrs.has("atomic"), stores);
                }
            }
        });
    }
    std::vector<ParamUse> result;
    for (const Param& param : module.params) {
        result.push_back(uses[param.buffer]);
    }
    return result;
}

KernelInputs inputsOf(const Module& module, const Kernel& kernel) {
    std::unordered_set<const void*> used;
    ExprVisitor useExpr;
    const auto useBuffer = [&](const Buffer& buffer) {
        if (!used.insert(buffer.get()).second) {
            return;
        }
        // Addressing a buffer takes its extents and strides.
        for (const Exprs* sizes : {&buffer->shape, &buffer->strides}) {
            for (const Expr& size : *sizes) {
                forEachExpr(size, useExpr);
            }
        }
    };
    useExpr = [&](const Expr& expr) {
        if (expr->kind == ExprKind::Variable) {
            used.insert(expr.get());
        } else if (expr->buffer) {
            useBuffer(expr->buffer);
            if (expr->buffer->safeValue) {
                forEachExpr(expr->buffer->safeValue, useExpr);
            }
        }
    };
    forEachExpr(kernel.body, useExpr);
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (stmt->buffer && stmt->buffer->base) {
            useBuffer(stmt->buffer->base);
        }
    });

    KernelInputs inputs;
    for (std::size_t i = 0; i < module.params.size(); ++i) {
        if (used.contains(module.params[i].buffer.get()) || used.contains(module.params[i].var.get())) {
            inputs.params.push_back(i);
        }
    }
    for (std::size_t i = 0; i < module.tensorMaps.size(); ++i) {
        if (used.contains(module.tensorMaps[i].var.get())) {
            inputs.tensorMaps.push_back(i);
        }
    }
    return inputs;
}

Uniformity::Uniformity(const Kernel& kernel) : m_varyingVars{kernel.threadIndex} {
    std::unordered_map<Buffer, RolesOfLocal> locals;
    findRolesOfLocals(kernel.body, {0, kernel.threads}, locals);
    for (const auto& [local, roles] : locals) {
        if (roles.isSetByPart()) {
            m_varyingLocals.insert(local);
        }
    }
    // A variable that turns out to vary may make earlier statements of its loop vary too.
    for (bool changed = true; changed;) {
        const std::size_t known = m_varyingLocals.size();
        findUnequalCopies(kernel.body, false, *this, m_varyingLocals);
        changed = markVarying(kernel.body, false) || m_varyingLocals.size() != known;
    }
}

bool Uniformity::isUniform(const Expr& expr) const {
    return !anyExpr(expr, [&](const Expr& part) {
        switch (part->kind) {
            case ExprKind::Variable: return m_varyingVars.contains(part);
            case ExprKind::Load:
            case ExprKind::Region:
                return m_varyingLocals.contains(part->buffer) || m_varyingLocals.contains(storageOf(part->buffer));
            case ExprKind::InThreads:
            case ExprKind::Clock:
            case ExprKind::GlobalTimer: return true;
            default: return isWarpCollective(part->kind);
        }
    });
}

bool Uniformity::markVarying(const Block& block, bool divergent) {
    const std::size_t known = m_varyingVars.size() + m_varyingLocals.size();
    for (const Stmt& stmt : block) {
        const bool varies = !std::ranges::all_of(stmt->args, [&](const Expr& arg) { return isUniform(arg); });
        if (varies || isLoop(stmt, LoopKind::Parallel)) {
            m_varyingVars.insert(stmt->vars.begin(), stmt->vars.end());
        }
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->base &&
            (varies || stmt->buffer->scope != stmt->buffer->base->scope)) {
            m_varyingLocals.insert(stmt->buffer);
        }
        for (const Access& access : ownAccesses(stmt)) {
            const bool perThread = divergent || varies || stmt->kind == StmtKind::Call;
            if (access.writes && perThread && access.buffer()->scope == Scope::Local) {
                const bool ownsStorage = storageOf(access.buffer())->scope == Scope::Local;
                m_varyingLocals.insert(ownsStorage ? storageOf(access.buffer()) : access.buffer());
            }
        }
        const bool leavesEarly = isLoop(stmt) && anyStmt(stmt->body, [&](const Stmt& inner) {
                                     return inner->kind == StmtKind::If && !isUniform(inner->args[0]) &&
                                            (anyStmt(inner->body, isLoopJump) || anyStmt(inner->orElse, isLoopJump));
                                 });
        // Uniform means uniform within the role, so entering a role does not diverge.
        const bool diverges = divergent || (varies && !roleOf(stmt)) || isLoop(stmt, LoopKind::Parallel) || leavesEarly;
        markVarying(stmt->body, diverges);
        markVarying(stmt->orElse, diverges);
    }
    return m_varyingVars.size() + m_varyingLocals.size() != known;
}

}  // namespace tilescope
