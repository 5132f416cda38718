#pragma once

// LLVM IR for one warp: values that are scalars or vectors of 32 lanes, and calls into the machine.

#include <llvm/IR/IRBuilder.h>

#include "core/machine/program.h"

namespace tilescope::cpu {

/// A bool is an i1, and a float narrower than float32 is the integer that holds its bits.
struct Value {
    llvm::Value* bits = nullptr;  // a scalar where all lanes agree
    DType type = DType::Int32;
    llvm::Value* taints = nullptr;  // <32 x i8>, or null if the value is certainly defined

    bool varies() const { return bits->getType()->isVectorTy(); }
};

/// The lanes that run, as an i32.
using Mask = llvm::Value*;

class WarpBuilder : public llvm::IRBuilder<> {
public:
    WarpBuilder(llvm::Module& code, const std::string& symbol, machine::Program& program);

    machine::Program& program() const { return m_program; }

    // The parameters of machine::Entry.
    Value launchValue(std::size_t position, DType type);
    Value blockIndex(int axis, DType type);
    llvm::Value* firstThread() const { return m_function->getArg(4); }
    Mask launchedLanes() const { return m_function->getArg(5); }

    llvm::Type* typeOf(DType type, bool varies);
    Value integer(DType type, std::int64_t value);
    llvm::Value* splat(llvm::Value* value);

    /// Makes both vectors if either is one.
    void match(llvm::Value*& a, llvm::Value*& b);
    llvm::Value* mergeTaints(llvm::Value* a, llvm::Value* b);
    Mask lanesWhere(const Value& condition, Mask lanes);

    llvm::BasicBlock* newBlock();
    llvm::AllocaInst* newVariable(llvm::Type* type);

    /// Writes an operand of the next call into the frame. Evaluate all of them first, since that may make calls too.
    machine::Operand pass(const Value& value);

    /// Writes a value where it stays.
    machine::Operand keep(const Value& value);

    /// Gives instructions their origin, role and loops.
    machine::Instruction& context() { return m_context; }
    machine::Instruction instruction(machine::Action action) const;

    void call(machine::Instruction instruction, Mask lanes);

    enum class Taints : std::uint8_t { None, FromMachine };
    Value callForValue(machine::Instruction instruction, Mask lanes, DType type, bool varies,
                       Taints taints = Taints::None);

private:
    machine::Operand reserve(int& end, DType type, bool varies, bool tainted);
    machine::Operand write(int& end, const Value& value);
    llvm::Value* inFrame(int offset);
    Value read(llvm::Value* address, DType type, bool varies);

    machine::Program& m_program;
    llvm::Function* m_function;
    machine::Instruction m_context;
    int m_operandsEnd = 0;
};

}  // namespace tilescope::cpu
