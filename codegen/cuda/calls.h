#pragma once

#include "codegen/cuda/expressions.h"

namespace tilescope::cuda {

/// `function(arguments);`
struct CallCode {
    std::string function;  // with the assignment before it, if its result is kept
    std::vector<std::string> arguments;
};

/// The C++ statements for a Call: one, but for the fences around an atomic. Throws a CompileError for a tile
/// operation, and for an instruction that `target` lacks.
std::vector<CallCode> printCall(const Stmt& call, const Target& target, ExprPrinter& printer, Helpers& helpers);

}  // namespace tilescope::cuda
