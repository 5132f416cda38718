#pragma once

// How the user's text and the IR's types are spelled in CUDA.

#include <string>
#include <string_view>

#include "core/ir/dtype.h"

namespace tilescope::cuda {

bool isNameCharacter(char character);

/// An ASCII identifier that is not a keyword, a macro or anything that generated code calls.
std::string safeName(std::string_view name);

/// In quotes, and all on one line.
std::string stringLiteral(std::string_view text);

std::string_view typeName(DType type);

}  // namespace tilescope::cuda
