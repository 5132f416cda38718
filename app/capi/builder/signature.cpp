#include "app/capi/builder/signature.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "app/capi/builder/operators.h"
#include "core/arith/analyzer.h"
#include "core/arith/evaluate.h"
#include "core/ir/diagnostic.h"

namespace tilescope::frontend {
namespace {

using VarSet = std::unordered_set<Var>;

/// The extents and strides of the tensors that the caller passes.
Exprs inputSizes(const Module& module) {
    const Shape outputs = module.options.list("outputs");
    Exprs sizes;
    std::int64_t position = 0;
    for (const Param& param : module.params) {
        if (param.kind == ParamKind::Argument && std::ranges::count(outputs, position++) == 0 && param.buffer) {
            sizes.insert(sizes.end(), param.buffer->shape.begin(), param.buffer->shape.end());
            sizes.insert(sizes.end(), param.buffer->strides.begin(), param.buffer->strides.end());
        }
    }
    return sizes;
}

Var firstUnknown(const Expr& expr, const VarSet& known) {
    Var found;
    anyExpr(expr, [&](const Expr& part) {
        found = part->kind == ExprKind::Variable && !known.contains(part) ? part : found;
        return static_cast<bool>(found);
    });
    return found;
}

/// `unknown` in terms of `whole`, if `size` is `a * unknown + b` and `whole` stands for it.
Expr solve(const Expr& size, const Var& unknown, const Var& whole) {
    // The bytes of a tensor that packs several values into each.
    if (size->kind == ExprKind::FloorDiv && size->args[0] == unknown && asInt(size->args[1])) {
        return whole * size->args[1];
    }
    const auto offset = evaluate(size, {{unknown, 0}});
    const auto next = evaluate(size, {{unknown, 1}});
    if (!offset || !next || *next <= *offset) {
        return {};
    }
    const Expr scale = *next - *offset;
    const bool linear = Analyzer().constantValue(size - unknown * scale) == offset;
    return linear ? cast(unknown->type, (whole - Expr(*offset)) / scale) : Expr();
}

/// Puts `whole` for the extent `size`, and `value` for `unknown` everywhere else.
class SizeRewriter : public Rewriter {
public:
    SizeRewriter(Expr size, Var whole, const Var& unknown, Expr value)
        : m_size(std::move(size)), m_whole(std::move(whole)) {
        m_vars[unknown] = std::move(value);
    }

    Module rewrite(Module module) {
        for (Param& param : module.params) {
            if (param.buffer) {
                BufferNode node = *param.buffer;
                node.shape = rewriteExprs(node.shape);
                node.strides = rewriteExprs(node.strides);
                const Buffer old = std::exchange(param.buffer, makeBuffer(std::move(node)));
                m_buffers[old] = param.buffer;
            }
        }
        for (Kernel& kernel : module.kernels) {
            for (Expr& extent : kernel.grid) {
                extent = rewriteExpr(extent);
            }
            kernel.body = rewriteBlock(kernel.body);
        }
        return module;
    }

    Expr rewriteExpr(const Expr& expr) override { return same(expr, m_size) ? m_whole : Rewriter::rewriteExpr(expr); }

private:
    Expr m_size;
    Var m_whole;
};

void requireKnown(const Expr& expr, const VarSet& known, const SourceSpan& span) {
    if (const Var unknown = firstUnknown(expr, known)) {
        if (lanesIn(unknown) != 0) {
            fail("type", span, "a vector of {} lanes can be stored, but not used here", lanesIn(unknown));
        }
        fail("shape", span, "a call cannot tell the value of '{}': it is not an extent or a stride of any input",
             unknown->name);
    }
}

/// A variable that the kernel declares anywhere passes here; the verifier checks its scope.
void requireAllKnown(const Module& module, VarSet known) {
    for (const Param& param : module.params) {
        for (const Expr& extent : param.buffer ? param.buffer->shape : Exprs{}) {
            requireKnown(extent, known, param.buffer->span);
        }
    }
    for (const Kernel& kernel : module.kernels) {
        known.insert(kernel.blockIndex.begin(), kernel.blockIndex.end());
        known.insert(kernel.threadIndex);
        for (const Expr& extent : kernel.grid) {
            requireKnown(extent, known, kernel.origin.span);
        }
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            for (const Expr& arg : stmt->args) {
                requireKnown(arg, known, stmt->origin.span);
            }
            known.insert(stmt->vars.begin(), stmt->vars.end());
        });
    }
}

}  // namespace

Module declareSizes(Module module) {
    VarSet known;
    for (const Param& param : module.params) {
        known.insert(param.var);
    }
    std::ptrdiff_t added = 0;
    for (const Expr& size : inputSizes(module)) {
        if (size->kind == ExprKind::Variable && known.insert(size).second) {
            module.params.insert(module.params.begin() + added++, {.var = size, .kind = ParamKind::Size});
        }
    }
    for (const Expr& size : inputSizes(module)) {
        if (const Var unknown = firstUnknown(size, known)) {
            const Var whole = makeVar(unknown->name + "_extent", unknown->type);
            if (const Expr value = solve(size, unknown, whole)) {
                return declareSizes(SizeRewriter(size, whole, unknown, value).rewrite(std::move(module)));
            }
        }
    }
    requireAllKnown(module, std::move(known));
    return module;
}

}  // namespace tilescope::frontend
