#pragma once

#include "codegen/cpu/storage_plan.h"
#include "codegen/cpu/warp_builder.h"

namespace tilescope::cpu {

/// A Load or a Region, evaluated.
struct Location {
    const machine::View* view = nullptr;
    Value origin;
    Value safeValue;
    std::vector<Value> sizes;
    std::vector<Value> strides;
    std::vector<Value> indices;
    std::vector<Value> extents;

    bool varies() const;
};

/// Expressions. Arithmetic runs in every lane; only memory and the other lanes mind the mask.
class ExprEmitter {
public:
    ExprEmitter(WarpBuilder& builder, const Module& module, const Kernel& kernel);

    Value emit(const Expr& expr, Mask lanes);
    Value convert(const Value& value, DType type, Mask lanes);
    void bind(const Var& var, const Value& value) { m_variables[var] = value; }

    /// Evaluates the buffer's shape and where it starts, for all later accesses.
    void declare(const Buffer& buffer, const Expr& byteOffset, Mask lanes);
    const machine::View* viewOf(const Buffer& buffer) const { return m_views.at(buffer); }
    Location locate(const Expr& regionOrLoad, Mask lanes);

    using Writer = machine::Operand (WarpBuilder::*)(const Value&);
    machine::Place placeOf(const Location& location, Writer write = &WarpBuilder::pass);

private:
    Value emitLoad(const Expr& load, Mask lanes);
    Value emitAddress(const Expr& load, Mask lanes);
    Value emitBinary(const Expr& expr, Mask lanes);
    Value emitUnary(const Expr& expr, Mask lanes);
    Value emitSelect(const Expr& condition, const Expr& then, const Expr& otherwise, Mask lanes);
    Value emitLogic(const Expr& expr, Mask lanes);
    Value emitMath(const Expr& expr, Mask lanes);
    Value emitIntrinsic(const Expr& expr, Mask lanes);

    llvm::Value* floatOperation(ExprKind kind, llvm::Value* a, llvm::Value* b);
    llvm::Value* integerOperation(ExprKind kind, bool isSigned, llvm::Value* a, llvm::Value* b);
    llvm::Value* shift(ExprKind kind, const Value& a, const Value& count);
    Value divide(ExprKind kind, const Value& a, const Value& b, Mask lanes);
    llvm::Value* divideByConstant(ExprKind kind, const Value& a, std::int64_t divisor);
    Value asIndex(const Value& value, Mask lanes);

    /// Has the machine compute a value lane by lane.
    Value callLanes(machine::Instruction instruction, const std::vector<Value>& operands, DType type, Mask lanes,
                    WarpBuilder::Taints ownTaints = WarpBuilder::Taints::None);

    WarpBuilder& m_builder;
    const Module& m_module;
    const Kernel& m_kernel;
    ViewTable m_views;
    std::unordered_map<Var, Value> m_variables;
    std::unordered_map<Buffer, Location> m_buffers;
};

}  // namespace tilescope::cpu
