#include "core/ir/verify.h"

#include <unordered_set>

#include "core/ir/diagnostic.h"
#include "core/ir/layout.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

class Verifier {
public:
    void verifyModule(const Module& module) {
        for (const Param& param : module.params) {
            ensure((param.buffer != nullptr) != static_cast<bool>(param.var), "a parameter is a tensor or a scalar");
            declare(param.buffer ? static_cast<const void*>(param.buffer.get()) : param.var.get());
        }
        for (const Param& param : module.params) {
            if (param.buffer) {
                verifySizes(param.buffer);
            }
        }
        for (const TensorMap& map : module.tensorMaps) {
            requireVisible(map.tensor.get(), map.tensor->name);
            if (map.shape.size() != map.strides.size() || map.shape.size() != map.box.size()) {
                fail("shape", map.tensor->span, "the shape, strides and box of '{}' differ in rank", map.var->name);
            }
            verifyValues(map.shape);
            verifyValues(map.strides);
            declare(map.var.get());
        }
        for (const Kernel& kernel : module.kernels) {
            try {
                verifyKernel(kernel);
            } catch (const CompileError& error) {
                throw error.placedAt(kernel.origin.span);
            }
        }
    }

private:
    struct Context {
        ThreadRange role;
        bool inLoop = false;
        bool inParallel = false;
        const Kernel* kernel = nullptr;
    };

    void declare(const void* identity) {
        ensure(m_visible.insert(identity).second, "a variable or buffer is not declared inside its own scope");
        m_declared.push_back(identity);
    }

    void forgetSince(std::size_t count) {
        for (; m_declared.size() > count; m_declared.pop_back()) {
            m_visible.erase(m_declared.back());
        }
    }

    void requireVisible(const void* identity, const std::string& name) const {
        if (!m_visible.contains(identity)) {
            fail("scope", {}, "'{}' is used outside the loop, branch or kernel that defines it", name);
        }
    }

    void verifyExpr(const Expr& root, bool mayBeRegion = false) const {
        forEachExpr(root, [&](const Expr& expr) {
            if (expr->kind == ExprKind::Variable) {
                requireVisible(expr.get(), expr->name);
            } else if (expr->buffer) {
                requireVisible(expr->buffer.get(), expr->buffer->name);
            }
            if (expr->kind == ExprKind::InThreads ||
                (expr->kind == ExprKind::Region && !(mayBeRegion && expr == root))) {
                fail("type", {}, "{} cannot be used as a value", toString(expr));
            }
        });
    }

    void verifyValues(const Exprs& exprs) const {
        for (const Expr& expr : exprs) {
            verifyExpr(expr);
        }
    }

    void verifySizes(const Buffer& buffer) const {
        verifyValues(buffer->shape);
        verifyValues(buffer->strides);
        if (buffer->safeValue) {
            verifyExpr(buffer->safeValue);
        }
    }

    void verifyKernel(const Kernel& kernel) {
        if (kernel.threads < 1 || kernel.threads > maxThreadsPerBlock) {
            fail("shape", {}, "a block has 1 to {} threads, not {}", maxThreadsPerBlock, kernel.threads);
        }
        for (const Expr& extent : kernel.grid) {
            verifyExpr(extent);
            if (!isPure(extent) || !isInteger(extent->type)) {
                fail("unsupported", {}, "the grid size {} must be an integer known at launch", toString(extent));
            }
        }
        if (hasClusters(kernel) && kernel.attrs.integer("cluster") != blocksPerCluster) {
            fail("unsupported", {}, "a cluster has {} blocks, not {}", blocksPerCluster,
                 kernel.attrs.integer("cluster"));
        }
        if (hasClusters(kernel) && kernel.implicitOrdering) {
            fail("unsupported", {}, "a kernel with clusters places its own barriers, so it has no implicit_ordering");
        }
        const std::size_t outer = m_declared.size();
        for (const Var& index : kernel.blockIndex) {
            declare(index.get());
        }
        declare(kernel.threadIndex.get());
        verifyBlock(kernel.body, {.role = {0, kernel.threads}, .kernel = &kernel});
        forgetSince(outer);
    }

    void verifyBlock(const Block& block, const Context& context) {
        const std::size_t outer = m_declared.size();
        for (const Stmt& stmt : block) {
            try {
                verifyStmt(stmt, context);
            } catch (const CompileError& error) {
                throw error.placedAt(stmt->origin.span);
            }
        }
        forgetSince(outer);
    }

    void verifyStmt(const Stmt& stmt, const Context& context) {
        if (context.inParallel && (isCollective(stmt) || isLoop(stmt, LoopKind::Pipelined) || roleOf(stmt))) {
            fail("unsupported", {}, "{} cannot stand inside a parallel loop, whose iterations each run on one thread",
                 stmt->kind == StmtKind::Call ? fmt::format("'{}'", infoOf(stmt->op).name) : "this statement");
        }
        if (const auto role = roleOf(stmt)) {
            verifyRole(stmt, *role, context);
            return;
        }
        for (const Expr& arg : stmt->args) {
            verifyExpr(arg, stmt->kind == StmtKind::Call);
        }
        switch (stmt->kind) {
            case StmtKind::Let: declare(stmt->vars[0].get()); break;
            case StmtKind::Alloc: verifyAlloc(stmt); break;
            case StmtKind::Call:
                verifyCall(stmt);
                verifyUseOfCluster(stmt, context);
                break;
            case StmtKind::If:
                verifyBlock(stmt->body, context);
                verifyBlock(stmt->orElse, context);
                break;
            case StmtKind::For:
            case StmtKind::While: verifyLoop(stmt, context); break;
            case StmtKind::Break:
            case StmtKind::Continue:
                if (!context.inLoop) {
                    fail("syntax", {}, "'break' and 'continue' need a loop around them");
                }
                break;
            default: break;
        }
    }

    static void verifyUseOfCluster(const Stmt& call, const Context& context) {
        const bool syncs = call->op == Op::SyncCluster;
        const bool arrives = call->attrs.has("multicast");
        const bool loads = call->attrs.has("multicast_by");
        if ((arrives && call->op != Op::MbarrierArrive) || (loads && call->op != Op::TmaLoad)) {
            fail("unsupported", {}, "only 'mbarrier_arrive' takes multicast, and only 'tma_load' multicast_by");
        }
        if ((syncs || arrives || loads) && !hasClusters(*context.kernel)) {
            fail("unsupported", {}, "this '{}' needs a kernel with cluster={}", infoOf(call->op).name,
                 blocksPerCluster);
        }
        if (const std::int64_t rank = call->attrs.integer("multicast_by"); rank < 0 || rank >= blocksPerCluster) {
            fail("shape", {}, "the blocks of a cluster have the ranks 0 and 1, not {}", rank);
        }
        if (syncs && (context.inParallel || context.role.size() != context.kernel->threads)) {
            fail("unsupported", {}, "all threads of the block must reach 'sync_cluster' together");
        }
    }

    void verifyRole(const Stmt& stmt, ThreadRange role, const Context& context) {
        if (role.size() < 1 || role.begin < context.role.begin || role.end > context.role.end) {
            fail("shape", {}, "threads {} to {} are not among the threads here, {} to {}", role.begin, role.end - 1,
                 context.role.begin, context.role.end - 1);
        }
        Context inner = context;
        inner.role = role;
        verifyBlock(stmt->body, inner);
        if (!stmt->orElse.empty() && (stmt->orElse.size() != 1 || !roleOf(stmt->orElse[0]))) {
            fail("syntax", {}, "only 'elif threads(...)' may follow a role");
        }
        verifyBlock(stmt->orElse, context);
    }

    void verifyAlloc(const Stmt& stmt) {
        const Buffer& buffer = stmt->buffer;
        verifySizes(buffer);
        if (buffer->base) {
            requireVisible(buffer->base.get(), buffer->base->name);
            const bool registers = buffer->scope == Scope::Local && buffer->base->scope == Scope::Fragment;
            if (buffer->scope != buffer->base->scope && !registers) {
                fail("type", {}, "the {} buffer '{}' cannot be a view of the {} buffer '{}'", nameOf(buffer->scope),
                     buffer->name, nameOf(buffer->base->scope), buffer->base->name);
            }
        } else if (buffer->scope == Scope::Global) {
            fail("unsupported", {}, "the global buffer '{}' must be a parameter or a view of one", buffer->name);
        }
        ensure(stmt->args.size() == (buffer->base ? 1U : 0U), "views, and only they, have an offset");
        if (stmt->attrs.has("arrivals") && std::ssize(stmt->attrs.list("arrivals")) != product(shapeOf(buffer))) {
            fail("shape", {}, "'{}' needs one count of arrivals for each barrier", buffer->name);
        }
        declare(buffer.get());
    }

    void verifyLoop(const Stmt& stmt, Context context) {
        const bool parallel = isLoop(stmt, LoopKind::Parallel);
        if (stmt->kind == StmtKind::For && !parallel && stmt->vars.size() != 1) {
            fail("syntax", {}, "only a parallel loop has several variables");
        }
        ensure(!parallel || !stmt->layout || asShape(stmt->args) == stmt->layout->shape(),
               "a parallel loop's layout has its extents");
        const std::size_t outer = m_declared.size();
        for (const Var& var : stmt->vars) {
            declare(var.get());
        }
        context.inLoop = true;
        context.inParallel = context.inParallel || parallel;
        verifyBlock(stmt->body, context);
        forgetSince(outer);
    }

    std::unordered_set<const void*> m_visible;
    std::vector<const void*> m_declared;
};

}  // namespace

void verify(const Module& module) {
    Verifier().verifyModule(module);
}

}  // namespace tilescope
