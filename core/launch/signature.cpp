#include "core/launch/signature.h"

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

bool mentions(const Param& param, const Var& size) {
    const auto uses = [&](const Expr& expr) { return usesVar(expr, size); };
    return param.buffer &&
           (std::ranges::any_of(param.buffer->shape, uses) || std::ranges::any_of(param.buffer->strides, uses));
}

void checkSizesAreGiven(const Module& module, const Param& output) {
    for (const Param& size : module.params) {
        const auto gives = [&](const Param& input) {
            return input.kind == ParamKind::Argument && mentions(input, size.var);
        };
        if (size.kind == ParamKind::Size && mentions(output, size.var) && std::ranges::none_of(module.params, gives)) {
            fail("shape", output.buffer->span, "'{}' cannot be allocated, because no input gives its size '{}'",
                 output.buffer->name, size.var->name);
        }
    }
}

}  // namespace

std::vector<std::size_t> argumentParams(const Module& module) {
    std::vector<std::size_t> positions;
    for (std::size_t index = 0; index < module.params.size(); ++index) {
        if (module.params[index].kind == ParamKind::Argument) {
            positions.push_back(index);
        }
    }
    return positions;
}

std::vector<std::size_t> outputParams(const Module& module) {
    const std::vector<std::size_t> arguments = argumentParams(module);
    std::vector<std::size_t> positions;
    for (const std::int64_t output : module.options.list("outputs")) {
        if (output < 0 || output >= std::ssize(arguments) || !module.params[arguments[output]].buffer) {
            fail("type", {}, "output {} of '{}' is not one of its tensors", output, module.name);
        }
        positions.push_back(arguments[output]);
    }
    return positions;
}

BoundCall bindInputs(const Module& module, const std::vector<Argument>& inputs, int smCount) {
    Module allocating = module;
    for (const std::size_t output : outputParams(module)) {
        allocating.params[output].kind = ParamKind::Scratch;
    }
    for (const std::size_t output : outputParams(module)) {
        checkSizesAreGiven(allocating, module.params[output]);
    }
    return bindCall(allocating, inputs, smCount);
}

std::vector<Argument> argumentsOf(const Module& module, const BoundCall& call) {
    std::vector<Argument> arguments;
    for (const std::size_t index : argumentParams(module)) {
        arguments.push_back(call.values[index]);
    }
    return arguments;
}

Bindings scalarBindings(const Module& module, const BoundCall& call) {
    Bindings bindings;
    for (std::size_t index = 0; index < module.params.size(); ++index) {
        if (const auto* value = std::get_if<std::int64_t>(&call.values[index])) {
            bindings.emplace(module.params[index].var, *value);
        }
    }
    return bindings;
}

}  // namespace tilescope
