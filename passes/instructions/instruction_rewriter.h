#pragma once

#include "core/arith/analyzer.h"

namespace tilescope {

/// What the passes that turn tile operations into instructions have in common.
class InstructionRewriter : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    /// The rewritten kernel, with the declarations that the helpers below made necessary.
    Kernel lowerKernel();

    void rewriteStmt(const Stmt& stmt, Block& out) override;

protected:
    /// The thread's own registers of a fragment.
    Buffer registersOf(const Buffer& fragment);

    /// Keeps the CUDA compiler from moving uses of a fragment's registers across this point.
    void fenceRegisters(const Origin& origin, const Buffer& fragment, Block& out, const Attrs& attrs = {});

    /// `body`, for the role's first thread alone.
    Block byFirstThread(const Origin& origin, Block body) const;

    /// A new mbarrier, and the statements that wait for its next phase each time they are reached.
    struct Signal {
        Expr barrier;
        Block wait;
    };
    Signal makeSignal(const Origin& origin, const std::string& name, int arrivals);

    Block m_prologue;           // goes before the kernel's body
    std::vector<Stmt> m_loops;  // around the current statement, outermost first

private:
    BufferMap m_registers;
    BufferMap m_undeclared;
};

}  // namespace tilescope
