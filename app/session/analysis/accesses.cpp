#include "app/session/analysis/accesses.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "app/session/analysis/lineage.h"
#include "app/session/analysis/tiles.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr std::int64_t assumedTripCount = 4;
constexpr std::int64_t iterationsSampled = 32;
constexpr int largestTrackedExpr = 2000;  // nodes: a chain of lets can double in size with each one
constexpr int matrixRows = 8;

class SiteFinder {
public:
    SiteFinder(const Module& module, std::size_t kernel, std::vector<AccessSite>& sites)
        : m_kernel(module.kernels[kernel]),
          m_kernelIndex(kernel),
          m_uniformity(m_kernel),
          m_role{0, m_kernel.threads},
          m_sites(sites) {
        for (const Param& param : module.params) {
            if (param.var && isInteger(param.var->type)) {
                m_values[param.var] = intImm(param.var->type, assumedSize);
            }
        }
        for (const Var& index : m_kernel.blockIndex) {
            m_values[index] = 0;
        }
    }

    void run() { visit(m_kernel.body, boolImm(true)); }

private:
    /// `expr` in terms of the thread and the loops. A value from memory becomes m_uniformData where all threads agree
    /// on it, and m_data where they may not.
    Expr resolve(const Expr& expr) const {
        if (expr->kind == ExprKind::Variable) {
            const auto found = m_values.find(expr);
            return found == m_values.end() ? expr : found->second;
        }
        if (expr->kind == ExprKind::Load && m_variables.contains(expr->buffer)) {
            return m_variables.at(expr->buffer);
        }
        if (expr->kind == ExprKind::ShuffleIndex && isInt(expr->args[3], warpSize)) {
            const Var& thread = m_kernel.threadIndex;
            const Expr source = thread / warpSize * warpSize + resolve(expr->args[2]);
            return substitute(resolve(expr->args[1]), {{thread, cast(thread->type, source)}});
        }
        if (expr->kind == ExprKind::Load || expr->kind >= ExprKind::Math || isFloat(expr->type)) {
            return unknown(expr);
        }
        Exprs args;
        for (const Expr& arg : expr->args) {
            if (isFloat(arg->type)) {
                return unknown(expr);
            }
            args.push_back(resolve(arg));
        }
        const bool divides = isIntegerDivision(expr->kind);
        return divides && isInt(args[1], 0) ? unknown(expr) : withArgs(expr, std::move(args));
    }

    Expr unknown(const Expr& expr) const {
        return cast(expr->type, m_uniformity.isUniform(expr) ? m_uniformData : m_data);
    }

    Expr tracked(const Expr& expr) const {
        const Expr value = resolve(expr);
        int nodes = 0;
        forEachExpr(value, [&](const Expr&) { ++nodes; });
        return nodes > largestTrackedExpr ? unknown(expr) : value;
    }

    /// A condition that all threads agree on, or that comes from data, is taken to hold.
    Expr under(const Expr& active, const Expr& condition, bool holds = true) const {
        if (condition->kind == (holds ? ExprKind::And : ExprKind::Or)) {
            return under(under(active, condition->args[0], holds), condition->args[1], holds);
        }
        const Expr resolved = resolve(condition);
        if (usesVar(resolved, m_data) || usesVar(resolved, m_uniformData) || !usesVar(resolved, m_kernel.threadIndex)) {
            return active;
        }
        return both(active, holds ? resolved : negate(resolved));
    }

    void visit(const Block& block, Expr active) {
        for (const Stmt& stmt : block) {
            if (isTileOp(stmt) || isLoop(stmt, LoopKind::Parallel)) {
                continue;  // not yet given to threads
            }
            m_origin = stmt->origin;
            visitOperands(stmt, active);
            visitEffects(stmt, active);
            if (stmt->kind == StmtKind::If && !roleOf(stmt) && !stmt->body.empty() &&
                stmt->body.back()->kind >= StmtKind::Break) {
                active = under(active, stmt->args[0], false);
            }
        }
    }

    void visitOperands(const Stmt& stmt, const Expr& active) {
        for (std::size_t i = 0; i < stmt->args.size(); ++i) {
            const Expr& arg = stmt->args[i];
            if (stmt->kind == StmtKind::Store && i == 0) {
                visitLoads(arg->args, active);
                addSite(arg, {.write = true, .bytes = bytesOf(arg->buffer->type)}, active);
            } else if (arg->kind == ExprKind::Region) {
                visitLoads(cornerOf(arg), active);
                visitRegion(stmt, i, active);
            } else {
                visitLoads({arg}, active);
            }
        }
    }

    void visitRegion(const Stmt& call, std::size_t operand, const Expr& active) {
        const auto bytesIn = [&](std::size_t i) {
            return static_cast<int>(elementCount(call->args[i])) * bytesOf(call->args[i]->buffer->type);
        };
        AccessSite site{.write = useOf(call->op, operand) != Use::Read};
        switch (call->op) {
            case Op::Move: break;
            case Op::CpAsync: site.kind = AccessKind::AsyncCopy; break;
            case Op::Atomic: site.kind = AccessKind::Atomic; break;
            case Op::Ldmatrix:
            case Op::Stmatrix:
                site.kind = AccessKind::Matrix;
                site.lanes = bytesIn(call->op == Op::Ldmatrix ? 1 : 0) / 4 * matrixRows;
                break;
            default: return;
        }
        site.bytes = bytesIn(operand);
        addSite(call->args[operand], std::move(site), active);
    }

    void visitLoads(const Exprs& exprs, const Expr& active) {
        for (const Expr& expr : exprs) {
            if (expr->kind == ExprKind::SharedAddress || expr->kind == ExprKind::MatrixDescriptor) {
                continue;
            }
            if (expr->kind == ExprKind::Select) {
                visitLoads({expr->args[0]}, active);
                visitLoads({expr->args[1]}, under(active, expr->args[0]));
                visitLoads({expr->args[2]}, under(active, expr->args[0], false));
                continue;
            }
            visitLoads(expr->args, active);
            if (expr->kind == ExprKind::Load) {
                addSite(expr, {.bytes = bytesOf(expr->type)}, active);
            }
        }
    }

    void visitEffects(const Stmt& stmt, const Expr& active) {
        switch (stmt->kind) {
            case StmtKind::Let: m_values[stmt->vars[0]] = tracked(stmt->args[0]); break;
            case StmtKind::Store: visitStore(stmt, active); break;
            case StmtKind::If: visitIf(stmt, active); break;
            case StmtKind::For: visitFor(stmt, active); break;
            case StmtKind::While: visit(stmt->body, under(active, stmt->args[0])); break;
            case StmtKind::Alloc:
                if (stmt->buffer->base && !stmt->args.empty()) {
                    m_viewOffsets[stmt->buffer] = tracked(stmt->args[0]);
                }
                break;
            default: break;
        }
    }

    /// A mutable variable has the value of its first trip round each loop.
    void visitStore(const Stmt& store, const Expr& active) {
        const Expr& target = store->args[0];
        if (isScalarVariable(target->buffer) && !isFloat(target->type)) {
            const bool partial = m_variables.contains(target->buffer) && !asInt(active);
            m_variables[target->buffer] = tracked(partial ? select(active, store->args[1], target) : store->args[1]);
        }
    }

    void visitIf(const Stmt& stmt, const Expr& active) {
        if (const auto role = roleOf(stmt)) {
            const ThreadRange outer = std::exchange(m_role, *role);
            visit(stmt->body, active);
            m_role = outer;
            visit(stmt->orElse, active);
            return;
        }
        const Expr otherwise = under(active, stmt->args[0], false);
        visit(stmt->body, under(active, stmt->args[0]));
        visit(stmt->orElse, otherwise);
    }

    void visitFor(const Stmt& loop, const Expr& active) {
        const std::int64_t extent = evaluate(resolve(loop->args[0])).value_or(0);
        m_loops.push_back({loop->vars[0], extent > 0 ? std::min(extent, assumedSize) : assumedTripCount});
        visit(loop->body, under(active, lt(loop->vars[0], loop->args[0])));
        m_loops.pop_back();

        // What the loop left in variables may not speak of its index.
        for (auto& [variable, value] : m_variables) {
            value = substitute(value, {{loop->vars[0], intImm(loop->vars[0]->type, 0)}});
        }
    }

    /// Uniform data that only shifts the lanes' pattern is taken as 0. If it scales the pattern, that is unknown.
    Expr asAddress(const Expr& resolved) const {
        const auto scalesPattern = [&](const Expr& expr) {
            const bool divides = isIntegerDivision(expr->kind);
            const auto scales = [&](int by) {
                return usesVar(expr->args[by], m_uniformData) && usesVar(expr->args[1 - by], m_kernel.threadIndex);
            };
            return (expr->kind == ExprKind::Mul && (scales(0) || scales(1))) ||
                   (divides && usesVar(expr->args[1], m_uniformData)) ||
                   ((expr->kind == ExprKind::Shl || expr->kind == ExprKind::Shr) && scales(1));
        };
        return anyExpr(resolved, scalesPattern) ? cast(resolved->type, m_data)
                                                : substitute(resolved, {{m_uniformData, 0}});
    }

    void addSite(const Expr& place, AccessSite site, const Expr& active) {
        const Buffer& buffer = place->buffer;
        if ((buffer->scope != Scope::Shared && buffer->scope != Scope::Global) || buffer->type == DType::MBarrier) {
            return;
        }
        site.origin = m_origin;
        site.kernel = m_kernelIndex;
        site.buffer = withKnownSizes(buffer);
        site.viewOffset = asAddress(m_viewOffsets.contains(buffer) ? m_viewOffsets.at(buffer) : Expr(0));
        site.active = active;
        site.thread = m_kernel.threadIndex;
        site.role = m_role;
        for (const Expr& index : cornerOf(place)) {
            site.indices.push_back(asAddress(resolve(index)));
        }
        const auto addressUses = [&](const Var& var) {
            return usesVar(site.viewOffset, var) ||
                   std::ranges::any_of(site.indices, [&](const Expr& index) { return usesVar(index, var); });
        };
        site.dependsOnData = addressUses(m_data);
        std::ranges::copy_if(m_loops, std::back_inserter(site.loops),
                             [&](const LoopRange& loop) { return addressUses(loop.var) || usesVar(active, loop.var); });
        m_sites.push_back(std::move(site));
    }

    Buffer withKnownSizes(const Buffer& buffer) const {
        BufferNode node = *buffer;
        for (Exprs* sizes : {&node.shape, &node.strides}) {
            std::ranges::transform(*sizes, sizes->begin(), [&](const Expr& size) { return resolve(size); });
        }
        return makeBuffer(std::move(node));
    }

    const Kernel& m_kernel;
    const std::size_t m_kernelIndex;
    const Uniformity m_uniformity;
    const Var m_data = makeVar("data");
    const Var m_uniformData = makeVar("uniform_data");
    VarMap m_values;
    std::unordered_map<Buffer, Expr> m_variables;
    std::unordered_map<Buffer, Expr> m_viewOffsets;
    std::vector<LoopRange> m_loops;
    ThreadRange m_role;
    Origin m_origin;
    std::vector<AccessSite>& m_sites;
};

/// All iterations of a short nest of loops. Of a long one, the first and then a fixed random choice.
std::vector<Shape> spreadOver(const Shape& extents) {
    const double total = std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies{});
    std::vector<Shape> iterations;
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the same choice every time
    for (std::int64_t i = 0; i < iterationsSampled && static_cast<double>(i) < total; ++i) {
        Shape iteration = indexAt(extents, i);
        if (i > 0 && total > iterationsSampled) {
            std::ranges::transform(extents, iteration.begin(), [&](std::int64_t extent) { return random() % extent; });
        }
        iterations.push_back(std::move(iteration));
    }
    return iterations;
}

}  // namespace

std::vector<AccessSite> accessSitesOf(const Lowering& lowering) {
    const Module& module = snapshotAfter(lowering, vectorizePass).module;
    std::vector<AccessSite> sites;
    for (std::size_t kernel = 0; kernel < module.kernels.size(); ++kernel) {
        SiteFinder(module, kernel, sites).run();
    }
    return sites;
}

std::string instructionOf(const AccessSite& site) {
    switch (site.kind) {
        case AccessKind::Matrix: return fmt::format("{}matrix.x{}", site.write ? "st" : "ld", site.lanes / matrixRows);
        case AccessKind::AsyncCopy: return fmt::format("{}-byte cp.async", site.bytes);
        case AccessKind::Atomic: return fmt::format("{}-byte atomic", site.bytes);
        default: return fmt::format("{}-byte {}", site.bytes, site.write ? "store" : "load");
    }
}

AccessSampler::AccessSampler(const AccessSite& site, const LayoutRef& layout) : m_site(site) {
    std::vector<Var> inputs{site.thread};
    for (const LoopRange& loop : site.loops) {
        inputs.push_back(loop.var);
    }
    const Buffer buffer = layout ? withLayout(site.buffer, *layout) : site.buffer;
    const Expr elements = offsetOf(buffer, site.indices, DType::Int64);
    m_offset = IndexFunction::compile(elements * bytesOf(buffer->type) + site.viewOffset, inputs);
    m_active = IndexFunction::compile(cast(DType::Int32, site.active), inputs);
}

WarpAccess AccessSampler::at(int warp, const Shape& iteration) const {
    WarpAccess access{.warp = warp, .iteration = iteration};
    Shape inputs{0};
    inputs.insert(inputs.end(), iteration.begin(), iteration.end());
    for (int lane = 0; m_offset && lane < m_site.lanes; ++lane) {
        inputs[0] = (warp * warpSize) + lane;
        if (inputs[0] >= m_site.role.begin && inputs[0] < m_site.role.end && (!m_active || (*m_active)(inputs) != 0)) {
            access.offsets[lane] = (*m_offset)(inputs);
            access.activeLanes |= access.offsets[lane] >= 0 ? 1U << lane : 0;
        }
    }
    return access;
}

std::vector<WarpAccess> AccessSampler::samples() const {
    Shape extents;
    for (const LoopRange& loop : m_site.loops) {
        extents.push_back(loop.extent);
    }
    std::vector<WarpAccess> accesses;
    for (const Shape& iteration : spreadOver(extents)) {
        for (int warp = m_site.role.begin / warpSize; warp * warpSize < m_site.role.end; ++warp) {
            if (WarpAccess access = at(warp, iteration); access.activeLanes != 0) {
                accesses.push_back(std::move(access));
            }
        }
    }
    return accesses;
}

}  // namespace tilescope
