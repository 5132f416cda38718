#pragma once

// A module's parameters as a caller sees them.

#include "core/launch/arguments.h"

namespace tilescope {

/// The positions in module.params of those of kind Argument.
std::vector<std::size_t> argumentParams(const Module& module);

/// The positions in module.params of the tensors that a call allocates, in the order that it returns them.
std::vector<std::size_t> outputParams(const Module& module);

/// As bindCall, where `inputs` leaves out the outputs. Those are bound like scratch tensors: a shape and no data.
BoundCall bindInputs(const Module& module, const std::vector<Argument>& inputs, int smCount);

/// The values of `call` for the parameters of kind Argument.
std::vector<Argument> argumentsOf(const Module& module, const BoundCall& call);

/// The integer scalars and sizes of `call`.
Bindings scalarBindings(const Module& module, const BoundCall& call);

}  // namespace tilescope
