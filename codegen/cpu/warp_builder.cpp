#include "codegen/cpu/warp_builder.h"

#include <llvm/IR/Module.h>

#include "core/ir/diagnostic.h"

namespace tilescope::cpu {

using machine::Instruction;
using machine::Operand;
using machine::Spread;

constexpr int callsPerBlock = 32;

WarpBuilder::WarpBuilder(llvm::Module& code, const std::string& symbol, machine::Program& program)
    : IRBuilder(code.getContext()), m_program(program) {
    llvm::Type* pointer = getPtrTy();
    auto* type =
        llvm::FunctionType::get(getVoidTy(), {pointer, pointer, pointer, pointer, getInt32Ty(), getInt32Ty()}, false);
    m_function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, code);
    // A block that fails unwinds its warps through this code.
    m_function->setUWTableKind(llvm::UWTableKind::Sync);
    SetInsertPoint(newBlock());
}

Value WarpBuilder::launchValue(std::size_t position, DType type) {
    return read(CreateConstGEP1_64(getInt64Ty(), m_function->getArg(2), position), type, false);
}

Value WarpBuilder::blockIndex(int axis, DType type) {
    return read(CreateConstGEP1_64(getInt64Ty(), m_function->getArg(3), axis), type, false);
}

llvm::Type* WarpBuilder::typeOf(DType type, bool varies) {
    llvm::Type* scalar = type == DType::Bool      ? getInt1Ty()
                         : type == DType::Float32 ? getFloatTy()
                         : type == DType::Float64 ? getDoubleTy()
                                                  : getIntNTy(bitsOf(type));
    return varies ? llvm::FixedVectorType::get(scalar, warpSize) : scalar;
}

Value WarpBuilder::integer(DType type, std::int64_t value) {
    return {llvm::ConstantInt::get(typeOf(type, false), value, isSigned(type)), type};
}

llvm::Value* WarpBuilder::splat(llvm::Value* value) {
    return value->getType()->isVectorTy() ? value : CreateVectorSplat(warpSize, value);
}

void WarpBuilder::match(llvm::Value*& a, llvm::Value*& b) {
    if (a->getType()->isVectorTy() || b->getType()->isVectorTy()) {
        a = splat(a);
        b = splat(b);
    }
}

llvm::Value* WarpBuilder::mergeTaints(llvm::Value* a, llvm::Value* b) {
    if (a == nullptr || b == nullptr || a == b) {
        return a != nullptr ? a : b;
    }
    return CreateBinaryIntrinsic(llvm::Intrinsic::umax, a, b);
}

Mask WarpBuilder::lanesWhere(const Value& condition, Mask lanes) {
    return CreateAnd(lanes, condition.varies() ? CreateBitCast(condition.bits, getInt32Ty())
                                               : CreateSExt(condition.bits, getInt32Ty()));
}

llvm::BasicBlock* WarpBuilder::newBlock() {
    return llvm::BasicBlock::Create(getContext(), "", m_function);
}

llvm::AllocaInst* WarpBuilder::newVariable(llvm::Type* type) {
    llvm::BasicBlock& entry = m_function->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::Value* WarpBuilder::inFrame(int offset) {
    return CreateConstGEP1_32(getInt8Ty(), m_function->getArg(1), offset);
}

Value WarpBuilder::read(llvm::Value* address, DType type, bool varies) {
    llvm::Value* bits =
        CreateAlignedLoad(typeOf(type == DType::Bool ? DType::UInt8 : type, varies), address, llvm::Align(1));
    return {type == DType::Bool ? CreateIsNotNull(bits) : bits, type};
}

Operand WarpBuilder::reserve(int& end, DType type, bool varies, bool tainted) {
    Operand operand{varies ? Spread::Varying : Spread::Uniform, type, varies ? bytesOf(type) : 0, end};
    end += varies ? warpSize * bytesOf(type) : warpSize;
    if (tainted) {
        operand.taintOffset = std::exchange(end, end + warpSize);
    }
    return operand;
}

Operand WarpBuilder::write(int& end, const Value& value) {
    if (!value.varies() && value.taints == nullptr) {
        if (const auto* number = llvm::dyn_cast<llvm::ConstantFP>(value.bits)) {
            return {.type = value.type, .bits = number->getValueAPF().bitcastToAPInt().getSExtValue()};
        }
        if (const auto* whole = llvm::dyn_cast<llvm::ConstantInt>(value.bits)) {
            return {.type = value.type,
                    .bits = isSigned(value.type) ? whole->getSExtValue()
                                                 : static_cast<std::int64_t>(whole->getZExtValue())};
        }
    }
    const Operand operand = reserve(end, value.type, value.varies(), value.taints != nullptr);
    llvm::Value* bits =
        value.type == DType::Bool ? CreateZExt(value.bits, typeOf(DType::UInt8, value.varies())) : value.bits;
    CreateAlignedStore(bits, inFrame(operand.offset), llvm::Align(1));
    if (value.taints != nullptr) {
        CreateAlignedStore(value.taints, inFrame(operand.taintOffset), llvm::Align(1));
    }
    return operand;
}

Operand WarpBuilder::pass(const Value& value) {
    return write(m_operandsEnd, value);
}

Operand WarpBuilder::keep(const Value& value) {
    return write(m_program.frameBytes, value);
}

Instruction WarpBuilder::instruction(machine::Action action) const {
    Instruction instruction = m_context;
    instruction.action = action;
    return instruction;
}

void WarpBuilder::call(Instruction instruction, Mask lanes) {
    if (std::exchange(m_operandsEnd, 0) > machine::operandBytes) {
        fail("unsupported", instruction.origin.span, "this statement has too many operands to simulate");
    }
    instruction.handler = machine::handlerOf(instruction.action, instruction.op);
    instruction.index = static_cast<int>(m_program.instructions.size());
    const Instruction& kept = m_program.instructions.emplace_back(std::move(instruction));
    // Instruction selection takes time in the square of a block's length.
    if (kept.index % callsPerBlock == callsPerBlock - 1) {
        llvm::BasicBlock* next = newBlock();
        CreateBr(next);
        SetInsertPoint(next);
    }
    const auto pointerTo = [&](auto* target) {
        return CreateIntToPtr(getInt64(reinterpret_cast<std::uintptr_t>(target)), getPtrTy());
    };
    CreateCall(llvm::FunctionType::get(getVoidTy(), {getPtrTy(), getPtrTy(), getInt32Ty()}, false),
               pointerTo(&machine::execute), {m_function->getArg(0), pointerTo(&kept), lanes});
}

Value WarpBuilder::callForValue(Instruction instruction, Mask lanes, DType type, bool varies, Taints taints) {
    const Operand result = reserve(m_operandsEnd, type, varies, taints == Taints::FromMachine && m_program.checked);
    instruction.result = result;
    call(std::move(instruction), lanes);
    Value value = read(inFrame(result.offset), type, varies);
    if (result.taintOffset >= 0) {
        value.taints = read(inFrame(result.taintOffset), DType::UInt8, true).bits;
    }
    return value;
}

}  // namespace tilescope::cpu
