#include "core/compare/precision.h"

#include <algorithm>
#include <cmath>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/verify.h"
#include "core/ir/visit.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

constexpr std::int64_t unknownTrips = 256;
constexpr double mostTrips = 0x1p31;
constexpr double elementsPerThread = 64;  // of a Parallel loop, at most
constexpr double tf32Roundoff = 0x1p-10;
constexpr double fp8SumRoundoff = 0x1p-13;  // Hopper's tensor cores keep about 14 bits of a sum of FP8 products
constexpr double largestShare = 0.25;

double unitRoundoff(DType type) {
    return std::ldexp(1.0, -mantissaBits(type) - 1);
}

/// One source of error, relative to the typical magnitude.
struct Error {
    double size = 0;
    std::string cause;

    void raiseTo(const Error& other) {
        if (other.size > size) {
            *this = other;
        }
    }
    bool operator==(const Error&) const = default;
};

/// What has gone into a value.
struct History {
    Error rounding;
    Error summing;
    Error approximating;
    bool dependsOnSchedule = false;

    double total() const { return std::min(rounding.size + summing.size + approximating.size, largestShare); }
    void add(const History& other) {
        rounding.raiseTo(other.rounding);
        summing.raiseTo(other.summing);
        approximating.raiseTo(other.approximating);
        dependsOnSchedule = dependsOnSchedule || other.dependsOnSchedule;
    }
    bool operator==(const History&) const = default;
};

Error roundingIn(DType type) {
    // A formula has many float32 steps, and the compiler may fuse them. Narrow types round in few places.
    const double steps = bytesOf(type) >= 4 ? 16 : 2 * bytesOf(type);
    return {steps * unitRoundoff(type), fmt::format("rounding to {}", nameOf(type))};
}

/// Errors of rounding to nearest add up like a random walk. Tensor cores truncate, and those errors add up in full.
Error summingError(std::int64_t terms, DType accumulator, std::optional<DType> gemmOperand = std::nullopt) {
    const auto count = static_cast<double>(terms);
    const double unit = unitRoundoff(accumulator);
    double size = (bytesOf(accumulator) >= 4 ? 8 : 4) * unit * std::sqrt(count);
    if (gemmOperand) {
        size = bytesOf(accumulator) >= 4 ? size + unit * count / 4 : size / 4;
        size += isFp8(*gemmOperand) ? fp8SumRoundoff * (16 + count / 16) : 0;
    }
    return {size, fmt::format("sums of up to {} terms in {}", terms, nameOf(accumulator))};
}

bool isExactFunction(std::string_view name) {
    constexpr std::array exact{"abs", "floor", "ceil", "trunc", "round", "nearbyint", "copysign", "nextafter"};
    return std::ranges::find(exact, name) != exact.end();
}

bool adds(const Expr& expr) {
    return expr->kind == ExprKind::Add || expr->kind == ExprKind::Sub ||
           (expr->kind == ExprKind::Math && expr->name == "fma");
}

/// Follows values through variables and buffers, without regard to order, until nothing more is learnt.
class Tracer {
public:
    Tracer(const Module& module, const BoundCall& call, ReferenceKind kind)
        : m_module(module), m_kind(kind), m_bindings(scalarBindings(module, call)) {
        do {
            m_learnt = false;
            for (std::size_t index = 0; index < module.kernels.size(); ++index) {
                traceKernel(module.kernels[index], call.grids[index]);
            }
        } while (m_learnt);
    }

    History historyOf(const Buffer& buffer) { return m_histories[storageOf(buffer).get()]; }
    bool sumsAcrossBlocks(const Buffer& buffer) const { return m_atomicTargets.contains(buffer); }

private:
    void traceKernel(const Kernel& kernel, const std::array<std::int64_t, 3>& grid) {
        for (std::size_t axis = 0; axis < grid.size(); ++axis) {
            m_bindings[kernel.blockIndex[axis]] = grid[axis] - 1;  // a loop is longest in the last block, if anywhere
        }
        m_blocks = grid[0] * grid[1] * grid[2];
        m_threads = kernel.threads;
        traceBlock(kernel.body, 1, false);
    }

    void traceBlock(const Block& block, std::int64_t trips, bool unordered) {
        for (const Stmt& stmt : block) {
            History history{.dependsOnSchedule = unordered};
            for (const Expr& operand : stmt->args) {
                history.add(of(operand));
            }
            traceStmt(stmt, history, trips);
            const std::int64_t inner =
                std::llround(std::min(static_cast<double>(trips) * static_cast<double>(tripsOf(stmt)), mostTrips));
            traceBlock(stmt->body, inner, history.dependsOnSchedule && stmt->kind != StmtKind::While);
            traceBlock(stmt->orElse, inner, history.dependsOnSchedule);
        }
    }

    std::int64_t tripsOf(const Stmt& stmt) {
        if (stmt->kind != StmtKind::For || stmt->loop == LoopKind::Parallel) {
            return stmt->kind == StmtKind::While ? unknownTrips : 1;
        }
        const std::int64_t trips = evaluate(stmt->args[0], m_bindings).value_or(unknownTrips);
        m_bindings[stmt->vars[0]] = trips - 1;
        return std::max<std::int64_t>(trips, 1);
    }

    void traceStmt(const Stmt& stmt, History history, std::int64_t trips) {
        if (stmt->kind == StmtKind::Let) {
            if (const std::optional<std::int64_t> value = evaluate(stmt->args[0], m_bindings)) {
                m_bindings[stmt->vars[0]] = *value;
            }
            learn(stmt->vars[0].get(), history);
        } else if (stmt->kind == StmtKind::Store) {
            const Buffer& buffer = stmt->args[0]->buffer;
            const auto sums = [&](const Expr& expr) {
                return adds(expr) && anyExpr(expr, [&](const Expr& term) { return term->buffer == buffer; });
            };
            if (isFloat(buffer->type) && trips > 1 && anyExpr(stmt->args[1], sums)) {
                history.summing.raiseTo(summingError(trips, buffer->type));
            }
            learn(storageOf(buffer).get(), history);
        } else if (stmt->kind == StmtKind::Call) {
            traceIndirect(stmt, history, trips);
            traceCall(stmt, history, trips);
        }
    }

    /// In a lowered snapshot, some instructions reach memory through a tensor map or a tensor-memory address.
    void traceIndirect(const Stmt& call, History& history, std::int64_t trips) {
        if (call->op == Op::TmaLoad || call->op == Op::TmaStore) {
            const Var& name = call->args[call->op == Op::TmaLoad ? 2 : 1];
            const Buffer tensor = storageOf(std::ranges::find(m_module.tensorMaps, name, &TensorMap::var)->tensor);
            history.add(m_histories[tensor.get()]);
            if (call->attrs.has("atomic")) {
                m_atomicTargets.insert(tensor);
                history.summing.raiseTo(isFloat(tensor->type) ? summingError(m_blocks * trips, tensor->type) : Error{});
            }
            if (call->op == Op::TmaStore) {
                learn(tensor.get(), history);
            }
        } else if (call->op == Op::Wgmma) {
            addProductErrors(*dtypeNamed(call->attrs.text("a_type")), call->args[2]->type, trips, history);
        } else if (call->op == Op::TcMma) {
            const std::string kind = call->attrs.text("kind");
            const DType operand = kind == "tf32" ? DType::Float32 : kind == "f16" ? DType::BFloat16 : DType::Float8E4M3;
            addProductErrors(operand, kind == "i8" ? DType::Int32 : DType::Float32, trips, history);
        }
        if (call->op == Op::TcMma || call->op == Op::TcStore || call->op == Op::TcLoad) {
            learn(&m_module, history);  // stands for all of tensor memory
            history.add(m_histories[&m_module]);
        }
    }

    /// One such instruction sums over 32 bytes of each operand.
    static void addProductErrors(DType operand, DType accumulator, std::int64_t trips, History& history) {
        if (isFloat(accumulator)) {
            history.summing.raiseTo(summingError(trips * 32 / bytesOf(operand), accumulator, operand));
            history.rounding.raiseTo(bytesOf(operand) == 2 ? roundingIn(operand)
                                                           : Error{4 * tf32Roundoff, "TF32 or FP8 operands"});
        }
    }

    void traceCall(const Stmt& call, History history, std::int64_t trips) {
        const bool atomic = call->op == Op::Atomic || call->attrs.has("atomic");
        const std::string kind = call->attrs.text(call->attrs.has("atomic") ? "atomic" : "kind");
        for (const Access& access : ownAccesses(call)) {
            const DType type = access.buffer()->type;
            if (!access.writes || type == DType::MBarrier) {
                continue;
            }
            History result = history;
            const bool isPrevious = call->op == Op::Atomic && access.place != call->args[0];
            result.dependsOnSchedule |= (isPrevious && kind != "load") || kind.ends_with("exchange");
            if (atomic && !isPrevious) {
                m_atomicTargets.insert(storageOf(access.buffer()));
            }
            if (isFloat(type) && atomic && kind == "add") {
                result.summing.raiseTo(summingError(contributionsTo(access, trips), type));
            }
            addOperationErrors(call, type, trips, result);
            learn(storageOf(access.buffer()).get(), result);
        }
    }

    void addOperationErrors(const Stmt& call, DType type, std::int64_t trips, History& result) {
        const bool multiplies = call->op == Op::Gemm || call->op == Op::Mma;
        const bool sums = (call->op == Op::Reduce || call->op == Op::Scan) && call->attrs.text("kind").ends_with("sum");
        for (std::size_t operand = 0; operand < (multiplies ? 2 : 1) && operand < call->args.size(); ++operand) {
            if (multiplies || sums || call->args[operand]->type != type) {
                result.add(computedWith(call->args[operand]));
            }
        }
        if (multiplies && isFloat(type)) {
            const DType operand = call->args[0]->buffer->type;
            const std::int64_t depth = call->op == Op::Gemm ? gemmShape(call).k : call->attrs.integer("k");
            result.summing.raiseTo(summingError(depth * trips, type, operand));
            if (operand == DType::Float32) {
                result.rounding.raiseTo({4 * tf32Roundoff, "TF32 operands"});
            }
        } else if (sums && isFloat(type)) {
            const std::int64_t length = asInt(extentsOf(call->args[0]).at(call->attrs.integer("dim"))).value_or(1);
            // A tile's sum is taken in float32 at least, and rounded to the destination's type once.
            result.summing.raiseTo(summingError(length * trips, bytesOf(type) < 4 ? DType::Float32 : type));
            if (call->attrs.flag("accumulate")) {
                result.summing.raiseTo(summingError(trips, type));
            }
        }
    }

    /// About how many atomic additions reach one element.
    std::int64_t contributionsTo(const Access& access, std::int64_t trips) const {
        const Buffer target = storageOf(access.buffer());
        double elements = 1;
        for (const Expr& extent : target->shape) {
            elements *= static_cast<double>(std::max<std::int64_t>(evaluate(extent, m_bindings).value_or(1), 1));
        }
        const double blocks = target->scope == Scope::Global ? static_cast<double>(m_blocks) : 1;
        const double each =
            isTileOp(access.stmt) ? static_cast<double>(elementCount(access.place)) : elementsPerThread * m_threads;
        return std::llround(std::clamp(blocks * static_cast<double>(trips) * each / elements, 2.0, mostTrips));
    }

    /// Moving a value adds no error. Computing with it does, if it was rounded on its way into its type.
    History computedWith(const Expr& value) {
        History history = of(value);
        const bool mayHaveRounded = history.total() > 0 || (m_kind == ReferenceKind::Foreign && !isFp8(value->type));
        if (isFloat(value->type) && value->kind != ExprKind::FloatImm && mayHaveRounded) {
            history.rounding.raiseTo(roundingIn(value->type));
        }
        return history;
    }

    History of(const Expr& expr) {
        using enum ExprKind;
        History history = m_histories[expr->buffer             ? static_cast<const void*>(storageOf(expr->buffer).get())
                                      : expr->kind == Variable ? expr.get()
                                                               : nullptr];
        history.dependsOnSchedule |= expr->kind == Clock || expr->kind == GlobalTimer || expr->kind == SmId;
        const bool approximates = expr->kind == Math && isFloat(expr->type) && !isExactFunction(expr->name);
        const bool rounds = isFloat(expr->type) && ((expr->kind >= Add && expr->kind <= Div) || approximates);
        for (const Expr& operand : expr->args) {
            const History part = of(operand);
            const bool widens = expr->kind == Cast && part.total() > 0;
            if (expr->buffer || operand->type == DType::Bool) {  // an index or a condition chooses, and adds no error
                history.dependsOnSchedule |= part.dependsOnSchedule;
                continue;
            }
            history.add(part);
            if (widens && isFloat(operand->type)) {
                history.rounding.raiseTo(roundingIn(operand->type));
            } else if (m_kind == ReferenceKind::Foreign && rounds) {
                addNarrowInputs(operand, history);
            }
        }
        if (rounds) {
            history.rounding.raiseTo(roundingIn(expr->type));
        }
        if (approximates && expr->type != DType::Float64) {
            const bool fast = m_module.options.flag("fast_math");
            const double size = !fast ? 0x1p-18 : expr->name == "tanh" ? 0x1p-9 : 0x1p-15;
            history.approximating.raiseTo({size, fmt::format("{}{}", fast ? "fast " : "", expr->name)});
        }
        return history;
    }

    /// Another program may compute in the type that this one widens from.
    static void addNarrowInputs(const Expr& operand, History& history) {
        if (operand->kind == ExprKind::Cast && isFloat(operand->args[0]->type) && !isFp8(operand->args[0]->type)) {
            history.rounding.raiseTo(roundingIn(operand->args[0]->type));
        }
    }

    void learn(const void* holder, const History& history) {
        const History before = m_histories[holder];
        m_histories[holder].add(history);
        m_learnt = m_learnt || m_histories[holder] != before;
    }

    const Module& m_module;
    ReferenceKind m_kind;
    Bindings m_bindings;
    std::unordered_map<const void*, History> m_histories;  // by variable or storage; null has the empty one
    std::unordered_set<Buffer> m_atomicTargets;
    std::int64_t m_blocks = 1;  // of the kernel being traced
    int m_threads = 1;
    bool m_learnt = false;
};

Tolerance toleranceOf(DType type, const History& history, ReferenceKind kind) {
    if (!isFloat(type)) {
        return {.reason = "integers are exact"};
    }
    if (history.total() == 0) {
        return {.reason = "the values are only moved, chosen or converted, which is exact"};
    }
    std::string causes;
    for (const Error& error : {history.summing, history.rounding, history.approximating}) {
        if (error.size >= history.total() / 20) {
            causes += (causes.empty() ? "" : " and ") + error.cause;
        }
    }
    // One step of FP8 is too coarse to forgive everywhere; where the value lies on the edge of one, it is a tie.
    if (isFp8(type) && kind == ReferenceKind::Source) {
        const double share = std::max(history.total(), 0x1p-7);
        return {history.total(), share, 0, fmt::format("{} after {}", nameOf(type), causes)};
    }
    const double smallestStep = type == DType::Float16 ? 0x1p-24 : 0x1p-126;  // float32 subnormals may be flushed
    return {2 * unitRoundoff(type) + history.total(), history.total(), smallestStep,
            fmt::format("one step of {}, after {}", nameOf(type), causes)};
}

}  // namespace

std::vector<Precision> precisionOf(const Module& source, const BoundCall& call, ReferenceKind kind) {
    Tracer tracer(source, call, kind);
    std::vector<Precision> precisions(source.params.size());
    for (std::size_t index = 0; index < precisions.size(); ++index) {
        if (const Buffer& buffer = source.params[index].buffer) {
            const History history = tracer.historyOf(buffer);
            precisions[index] = {toleranceOf(buffer->type, history, kind), history.total(), history.dependsOnSchedule,
                                 tracer.sumsAcrossBlocks(buffer)};
        }
    }
    return precisions;
}

Shape blockTileOf(const Kernel& source, const Buffer& tensor) {
    Shape tile;
    forEachStmt(source.body, [&](const Stmt& stmt) {
        const bool isParallel = isLoop(stmt, LoopKind::Parallel);
        for (const Access& access : isParallel || isTileOp(stmt) ? accessesIn({stmt}) : std::vector<Access>{}) {
            if (!access.writes || access.buffer() != tensor) {
                continue;
            }
            Exprs extents = extentsOf(access.place);
            for (std::size_t dim = 0; dim < extents.size(); ++dim) {
                for (std::size_t var = 0; var < stmt->vars.size(); ++var) {
                    if (usesVar(access.place->args[dim], stmt->vars[var])) {
                        extents[dim] = extents[dim] * stmt->args[var];
                    }
                }
            }
            tile = asShape(extents).value_or(Shape{});
        }
    });
    return tile;
}

}  // namespace tilescope
