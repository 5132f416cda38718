#pragma once

#include "core/ir/module.h"

namespace tilescope::frontend {

/// Adds a Size parameter for each variable that a call can read from its tensors' shapes and strides. A size that
/// only appears as `a * n + b` is solved for. Any other variable that nothing declares is an error.
Module declareSizes(Module module);

}  // namespace tilescope::frontend
