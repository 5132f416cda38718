#pragma once

#include <unordered_map>

#include "core/ir/module.h"
#include "core/machine/program.h"

namespace tilescope::cpu {

using ViewTable = std::unordered_map<Buffer, const machine::View*>;

/// Gives every buffer of the kernel a place in `program`'s memory, and returns the view of each.
ViewTable planStorage(const Module& module, const Kernel& kernel, machine::Program& program);

}  // namespace tilescope::cpu
