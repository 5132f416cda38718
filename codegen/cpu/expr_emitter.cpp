#include "codegen/cpu/expr_emitter.h"

#include <algorithm>
#include <numeric>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"

namespace tilescope::cpu {
namespace {

using enum ExprKind;
using machine::Action;
using machine::Instruction;

DType computeType(DType type) {
    return isNarrowFloat(type) ? DType::Float32 : type;
}

/// Whether `expr` is the thread's index over a whole number of warps.
bool countsWarps(const Expr& expr, const Var& thread) {
    const std::int64_t amount = expr->args[0] == thread ? asInt(expr->args[1]).value_or(0) : 0;
    return expr->kind == Shr
               ? amount >= std::countr_zero(unsigned{warpSize})
               : (expr->kind == FloorDiv || expr->kind == TruncDiv) && amount > 0 && amount % warpSize == 0;
}

}  // namespace

bool Location::varies() const {
    return origin.varies() || safeValue.varies() || std::ranges::any_of(indices, &Value::varies);
}

ExprEmitter::ExprEmitter(WarpBuilder& builder, const Module& module, const Kernel& kernel)
    : m_builder(builder), m_module(module), m_kernel(kernel), m_views(planStorage(module, kernel, builder.program())) {
    std::array<std::uint32_t, warpSize> lanes{};
    std::iota(lanes.begin(), lanes.end(), 0);
    bind(kernel.threadIndex, {builder.CreateAdd(builder.splat(builder.firstThread()),
                                                llvm::ConstantDataVector::get(builder.getContext(), lanes))});
    for (int axis = 0; axis < 3; ++axis) {
        bind(kernel.blockIndex[axis], builder.blockIndex(axis, kernel.blockIndex[axis]->type));
    }
    for (std::size_t position = 0; position < module.params.size(); ++position) {
        if (const Var& var = module.params[position].var) {
            bind(var, builder.launchValue(position, var->type));
        }
    }
    for (std::int64_t position = 0; position < std::ssize(module.tensorMaps); ++position) {
        bind(module.tensorMaps[position].var, builder.integer(DType::Int32, position));
    }
    for (const Param& param : module.params) {
        if (param.buffer) {
            declare(param.buffer, 0, builder.launchedLanes());
        }
    }
}

Value ExprEmitter::emit(const Expr& expr, Mask lanes) {
    switch (expr->kind) {
        case IntImm: return m_builder.integer(expr->type, expr->intValue);
        case FloatImm: {
            std::int64_t bits = 0;
            machine::writeNumber(expr->type, &bits, expr->floatValue);
            return {m_builder.CreateBitCast(m_builder.getIntN(bitsOf(expr->type), bits),
                                            m_builder.typeOf(expr->type, false)),
                    expr->type};
        }
        case Variable: {
            const auto found = m_variables.find(expr);
            ensure(found != m_variables.end(), "a variable is bound before it is used");
            return found->second;
        }
        case Load: return emitLoad(expr, lanes);
        case And:
        case Or: return emitLogic(expr, lanes);
        case Neg:
        case Not:
        case BitNot: return emitUnary(expr, lanes);
        case Select: return emitSelect(expr->args[0], expr->args[1], expr->args[2], lanes);
        case Cast: return convert(emit(expr->args[0], lanes), expr->type, lanes);
        case Reinterpret: {
            Value value = emit(expr->args[0], lanes);
            if (value.type == DType::Bool || expr->type == DType::Bool) {
                value.bits = m_builder.CreateZExtOrTrunc(value.bits, m_builder.typeOf(expr->type, value.varies()));
            }
            return {m_builder.CreateBitCast(value.bits, m_builder.typeOf(expr->type, value.varies())), expr->type,
                    value.taints};
        }
        case Math: return emitMath(expr, lanes);
        default: return isBinary(expr->kind) ? emitBinary(expr, lanes) : emitIntrinsic(expr, lanes);
    }
}

Value ExprEmitter::callLanes(Instruction instruction, const std::vector<Value>& operands, DType type, Mask lanes,
                             WarpBuilder::Taints ownTaints) {
    llvm::Value* taints = nullptr;
    for (const Value& operand : operands) {
        taints = m_builder.mergeTaints(taints, operand.taints);
        instruction.values.push_back(m_builder.pass({operand.bits, operand.type}));
    }
    const bool varies = std::ranges::any_of(operands, &Value::varies);
    const Value result = m_builder.callForValue(std::move(instruction), lanes, type, varies, ownTaints);
    return {result.bits, type, m_builder.mergeTaints(taints, result.taints)};
}

Value ExprEmitter::convert(const Value& value, DType type, Mask lanes) {
    const DType from = value.type;
    if (from == type) {
        return value;
    }
    llvm::Type* target = m_builder.typeOf(type, value.varies());
    llvm::Value* bits = nullptr;
    if (!isFloat(from) && type == DType::Bool) {
        bits = m_builder.CreateIsNotNull(value.bits);
    } else if (!isFloat(from) && !isFloat(type)) {
        bits = m_builder.CreateIntCast(value.bits, target, isSigned(from));
    } else if (from == DType::Int32 && !isNarrowFloat(type)) {
        bits = m_builder.CreateSIToFP(value.bits, target);
    } else {
        // The vector units lack most of the others, and their expansions are slow to compile.
        return callLanes(m_builder.instruction(Action::Convert), {value}, type, lanes);
    }
    return {bits, type, value.taints};
}

Value ExprEmitter::emitBinary(const Expr& expr, Mask lanes) {
    const ExprKind kind = expr->kind;
    Value a = countsWarps(expr, m_kernel.threadIndex) ? Value{m_builder.firstThread()} : emit(expr->args[0], lanes);
    Value b = emit(expr->args[1], lanes);
    if (isIntegerDivision(kind) && !isFloat(a.type)) {
        return divide(kind, a, b, lanes);
    }
    llvm::Value* taints = m_builder.mergeTaints(a.taints, b.taints);
    if (kind == Shl || kind == Shr) {
        return {shift(kind, a, b), expr->type, taints};
    }
    a = convert(a, computeType(a.type), lanes);
    b = convert(b, computeType(b.type), lanes);
    m_builder.match(a.bits, b.bits);
    llvm::Value* bits = isFloat(a.type) ? floatOperation(kind, a.bits, b.bits)
                                        : integerOperation(kind, isSigned(a.type), a.bits, b.bits);
    return convert({bits, computeType(expr->type), taints}, expr->type, lanes);
}

llvm::Value* ExprEmitter::floatOperation(ExprKind kind, llvm::Value* a, llvm::Value* b) {
    switch (kind) {
        case Add: return m_builder.CreateFAdd(a, b);
        case Sub: return m_builder.CreateFSub(a, b);
        case Mul: return m_builder.CreateFMul(a, b);
        case Div: return m_builder.CreateFDiv(a, b);
        case Min: return m_builder.CreateMinNum(a, b);
        case Max: return m_builder.CreateMaxNum(a, b);
        case Eq: return m_builder.CreateFCmpOEQ(a, b);
        case Ne: return m_builder.CreateFCmpUNE(a, b);
        case Lt: return m_builder.CreateFCmpOLT(a, b);
        case Le: return m_builder.CreateFCmpOLE(a, b);
        case Gt: return m_builder.CreateFCmpOGT(a, b);
        case Ge: return m_builder.CreateFCmpOGE(a, b);
        default: fail("internal", {}, "an integer operation is applied to floats");
    }
}

llvm::Value* ExprEmitter::integerOperation(ExprKind kind, bool isSigned, llvm::Value* a, llvm::Value* b) {
    using Predicate = llvm::CmpInst::Predicate;
    const auto compare = [&](Predicate predicate) {
        return m_builder.CreateICmp(isSigned ? predicate : llvm::ICmpInst::getUnsignedPredicate(predicate), a, b);
    };
    switch (kind) {
        case Add: return m_builder.CreateAdd(a, b);
        case Sub: return m_builder.CreateSub(a, b);
        case Mul: return m_builder.CreateMul(a, b);
        case Min: return m_builder.CreateSelect(compare(Predicate::ICMP_SLT), a, b);
        case Max: return m_builder.CreateSelect(compare(Predicate::ICMP_SGT), a, b);
        case BitAnd: return m_builder.CreateAnd(a, b);
        case BitOr: return m_builder.CreateOr(a, b);
        case BitXor: return m_builder.CreateXor(a, b);
        case Eq: return m_builder.CreateICmpEQ(a, b);
        case Ne: return m_builder.CreateICmpNE(a, b);
        case Lt: return compare(Predicate::ICMP_SLT);
        case Le: return compare(Predicate::ICMP_SLE);
        case Gt: return compare(Predicate::ICMP_SGT);
        case Ge: return compare(Predicate::ICMP_SGE);
        default: fail("internal", {}, "a float operation is applied to integers");
    }
}

/// As in PTX, a count of the width or more shifts every bit out.
llvm::Value* ExprEmitter::shift(ExprKind kind, const Value& a, const Value& count) {
    llvm::Value* last = llvm::ConstantInt::get(count.bits->getType(), bitsOf(a.type) - 1);
    llvm::Value* inRange = m_builder.CreateICmpULE(count.bits, last);
    llvm::Value* amount = m_builder.CreateZExtOrTrunc(m_builder.CreateSelect(inRange, count.bits, last),
                                                      m_builder.typeOf(a.type, count.varies()));
    llvm::Value* bits = a.bits;
    m_builder.match(bits, amount);
    if (kind == Shr && isSigned(a.type)) {
        return m_builder.CreateAShr(bits, amount);
    }
    llvm::Value* shifted = kind == Shl ? m_builder.CreateShl(bits, amount) : m_builder.CreateLShr(bits, amount);
    return inRange == m_builder.getTrue()
               ? shifted
               : m_builder.CreateSelect(inRange, shifted, llvm::Constant::getNullValue(bits->getType()));
}

Value ExprEmitter::divide(ExprKind kind, const Value& a, const Value& b, Mask lanes) {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(b.bits);
    const std::int64_t divisor = constant != nullptr ? constant->getSExtValue() : 0;
    if (llvm::Value* bits = divisor > 0 ? divideByConstant(kind, a, divisor) : nullptr) {
        return {bits, a.type, a.taints};
    }
    Instruction instruction = m_builder.instruction(Action::Divide);
    instruction.kind = kind;
    const bool mayBeZero = divisor == 0;
    return callLanes(std::move(instruction), {a, b}, a.type, lanes,
                     mayBeZero ? WarpBuilder::Taints::FromMachine : WarpBuilder::Taints::None);
}

/// For a positive divisor. Null where the vector units would be slow at it.
llvm::Value* ExprEmitter::divideByConstant(ExprKind kind, const Value& a, std::int64_t divisor) {
    const bool remainder = kind == FloorMod || kind == TruncMod;
    const bool floors = kind == FloorDiv || kind == FloorMod;
    if (std::has_single_bit(static_cast<std::uint64_t>(divisor)) && (floors || !isSigned(a.type))) {
        const int bits = std::countr_zero(static_cast<std::uint64_t>(divisor));
        return remainder ? m_builder.CreateAnd(a.bits, divisor - 1)
                         : shift(Shr, a, m_builder.integer(DType::Int32, bits));
    }
    if (a.type != DType::Int32) {
        return nullptr;
    }
    llvm::Value* by = llvm::ConstantInt::get(a.bits->getType(), divisor);
    llvm::Value* quotient = nullptr;
    if (floors) {
        // The floor of a negative number's quotient is the complement of its complement's.
        llvm::Value* sign = m_builder.CreateAShr(a.bits, 31);
        quotient = m_builder.CreateXor(m_builder.CreateUDiv(m_builder.CreateXor(a.bits, sign), by), sign);
    } else {
        quotient = m_builder.CreateSDiv(a.bits, by);
    }
    return remainder ? m_builder.CreateSub(a.bits, m_builder.CreateMul(quotient, by)) : quotient;
}

Value ExprEmitter::emitUnary(const Expr& expr, Mask lanes) {
    Value value = emit(expr->args[0], lanes);
    if (expr->kind != Neg) {
        value.bits = m_builder.CreateNot(value.bits);
    } else if (isNarrowFloat(value.type)) {
        value.bits = m_builder.CreateXor(value.bits, std::uint64_t{1} << (bitsOf(value.type) - 1));
    } else {
        value.bits = isFloat(value.type) ? m_builder.CreateFNeg(value.bits) : m_builder.CreateNeg(value.bits);
    }
    return value;
}

Value ExprEmitter::emitSelect(const Expr& condition, const Expr& then, const Expr& otherwise, Mask lanes) {
    const Value chooser = emit(condition, lanes);
    const Mask chosen = m_builder.lanesWhere(chooser, lanes);
    Value a = emit(then, chosen);
    Value b = emit(otherwise, m_builder.CreateXor(lanes, chosen));
    // A choice between vectors is made lane by lane even if all agree, which needs no branch.
    const bool varies = chooser.varies() || a.varies() || b.varies();
    const auto choose = [&](llvm::Value* x, llvm::Value* y, bool vector) {
        return vector ? m_builder.CreateSelect(m_builder.splat(chooser.bits), m_builder.splat(x), m_builder.splat(y))
                      : m_builder.CreateSelect(chooser.bits, x, y);
    };
    Value result{choose(a.bits, b.bits, varies), a.type, chooser.taints};
    if (a.taints != nullptr || b.taints != nullptr) {
        llvm::Value* defined = m_builder.getInt8(0);
        result.taints = m_builder.mergeTaints(result.taints, choose(a.taints != nullptr ? a.taints : defined,
                                                                    b.taints != nullptr ? b.taints : defined, true));
    }
    return result;
}

Value ExprEmitter::emitLogic(const Expr& expr, Mask lanes) {
    const bool isAnd = expr->kind == And;
    if (!isPure(expr->args[1]) || m_builder.program().checked) {
        return isAnd ? emitSelect(expr->args[0], expr->args[1], boolImm(false), lanes)
                     : emitSelect(expr->args[0], boolImm(true), expr->args[1], lanes);
    }
    llvm::Value* a = emit(expr->args[0], lanes).bits;
    llvm::Value* b = emit(expr->args[1], lanes).bits;
    m_builder.match(a, b);
    return {isAnd ? m_builder.CreateAnd(a, b) : m_builder.CreateOr(a, b), DType::Bool};
}

Value ExprEmitter::emitMath(const Expr& expr, Mask lanes) {
    std::vector<Value> operands;
    for (const Expr& arg : expr->args) {
        operands.push_back(convert(emit(arg, lanes), computeType(arg->type), lanes));
    }
    Instruction instruction = m_builder.instruction(Action::Math);
    instruction.routine = machine::findMathRoutine(expr->name, operands[0].type);
    return convert(callLanes(std::move(instruction), operands, computeType(expr->type), lanes), expr->type, lanes);
}

Value ExprEmitter::emitIntrinsic(const Expr& expr, Mask lanes) {
    const Exprs& args = expr->args;
    switch (expr->kind) {
        case ActiveMask: return {lanes, DType::UInt32};
        case InThreads: return emit(both(ge(m_kernel.threadIndex, args[0]), lt(m_kernel.threadIndex, args[1])), lanes);
        case GridDim:
            return m_builder.launchValue(m_module.params.size() + std::clamp<std::int64_t>(args[0]->intValue, 0, 2),
                                         expr->type);
        case SmCount: return m_builder.launchValue(m_module.params.size() + 3, expr->type);
        case SharedAddress: return emitAddress(args[0], lanes);
        case MatrixDescriptor: {
            const Var address = makeVar("address", DType::UInt64);
            bind(address, convert(emitAddress(args[0], lanes), DType::UInt64, lanes));
            const auto field = [&](int position) { return cast(DType::UInt64, args[position]); };
            return emit((address >> 4 & intImm(DType::UInt64, 0x3fff)) | field(1) >> 4 << 16 | field(2) >> 4 << 32 |
                            field(3) << 46,
                        lanes);
        }
        case Region: fail("internal", {}, "the region {} is used as a value", toString(expr));
        default: break;
    }
    std::vector<Value> operands;
    for (const Expr& arg : args) {
        operands.push_back(emit(arg, lanes));
    }
    Instruction instruction = m_builder.instruction(Action::Intrinsic);
    instruction.kind = expr->kind;
    for (const Value& operand : operands) {
        instruction.values.push_back(m_builder.pass(operand));
    }
    const bool acrossLanes = !args.empty();
    return m_builder.callForValue(std::move(instruction), lanes, expr->type, acrossLanes,
                                  acrossLanes ? WarpBuilder::Taints::FromMachine : WarpBuilder::Taints::None);
}

void ExprEmitter::declare(const Buffer& buffer, const Expr& byteOffset, Mask lanes) {
    Location location{.view = m_views.at(buffer), .origin = emit(byteOffset, lanes)};
    const bool hasSafeValue = buffer->safeValue && buffer->scope == Scope::Global;
    location.safeValue =
        hasSafeValue ? emit(cast(buffer->type, buffer->safeValue), lanes) : m_builder.integer(DType::Int64, 0);
    for (const Expr& size : buffer->shape) {
        location.sizes.push_back(emit(size, lanes));
    }
    for (const Expr& stride : stridesOf(buffer)) {
        location.strides.push_back(emit(stride, lanes));
    }
    m_buffers[buffer] = std::move(location);
}

/// The machine takes a vector of indices as int32 or int64.
Value ExprEmitter::asIndex(const Value& value, Mask lanes) {
    const bool fits = value.type == DType::Int32 || bytesOf(value.type) < 4;
    return value.varies() ? convert(value, fits ? DType::Int32 : DType::Int64, lanes) : value;
}

Location ExprEmitter::locate(const Expr& regionOrLoad, Mask lanes) {
    const auto found = m_buffers.find(regionOrLoad->buffer);
    ensure(found != m_buffers.end(), "a buffer is declared before it is used");
    Location location = found->second;
    for (const Expr& index : cornerOf(regionOrLoad)) {
        location.indices.push_back(asIndex(emit(index, lanes), lanes));
    }
    for (const Expr& extent : extentsOf(regionOrLoad)) {
        location.extents.push_back(emit(extent, lanes));
    }
    return location;
}

machine::Place ExprEmitter::placeOf(const Location& location, Writer write) {
    const auto operand = [&](const Value& value) { return (m_builder.*write)(value); };
    machine::Place place{location.view, operand(location.origin), operand(location.safeValue)};
    for (std::size_t dim = 0; dim < location.indices.size(); ++dim) {
        place.dimensions.push_back({operand(location.indices[dim]), operand(location.extents[dim]),
                                    operand(location.sizes[dim]), operand(location.strides[dim])});
    }
    return place;
}

Value ExprEmitter::emitLoad(const Expr& load, Mask lanes) {
    const Location location = locate(load, lanes);
    const bool perThread = m_builder.program().storages[location.view->storage].space == machine::Space::Registers;
    Instruction instruction = m_builder.instruction(Action::Load);
    instruction.places = {placeOf(location)};
    return m_builder.callForValue(std::move(instruction), lanes, load->type, perThread || location.varies(),
                                  WarpBuilder::Taints::FromMachine);
}

Value ExprEmitter::emitAddress(const Expr& load, Mask lanes) {
    const Location location = locate(load, lanes);
    Instruction instruction = m_builder.instruction(Action::AddressOf);
    instruction.places = {placeOf(location)};
    return m_builder.callForValue(std::move(instruction), lanes, DType::UInt32, location.varies());
}

}  // namespace tilescope::cpu
