#include "tests/support/simulate.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/compare/comparison.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"
#include "core/launch/element.h"

namespace tilescope {
namespace {

Shape evaluateAll(const Exprs& exprs, const Bindings& bindings) {
    Shape values;
    for (const Expr& expr : exprs) {
        const std::optional<std::int64_t> value = evaluate(expr, bindings);
        ensure(value.has_value(), "InputOptions::scalars gives every size");
        values.push_back(*value);
    }
    return values;
}

void randomise(const HostTensor& tensor, std::mt19937_64& random, std::int64_t integerLimit) {
    std::uniform_real_distribution<double> floats(-1, 1);
    std::uniform_int_distribution<std::int64_t> integers(0, tensor.type == DType::Bool ? 1 : integerLimit - 1);
    for (std::int64_t position = 0; position < tensor.size(); ++position) {
        writeElement(tensor.type, tensor.address(position), isFloat(tensor.type) ? floats(random) : integers(random));
    }
}

/// The coarsest float that a result may have been rounded to sets the tolerance.
Tolerance toleranceOf(const Module& module, DType result) {
    if (!isFloat(result)) {
        return {.reason = "integers are exact"};
    }
    int bits = mantissaBits(result);
    for (const Kernel& kernel : module.kernels) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            const bool inRegisters = stmt->buffer && stmt->buffer->scope != Scope::Shared;
            bits = inRegisters && isFloat(stmt->buffer->type) ? std::min(bits, mantissaBits(stmt->buffer->type)) : bits;
        });
    }
    // Sums in float32 gather the errors of many terms.
    return {.relative = std::ldexp(2.0, -bits),
            .ofTypical = std::max(std::ldexp(4.0, -bits), 3e-5),
            .reason = fmt::format("{} bits of mantissa", bits)};
}

std::string describe(const SimulationResult& result) {
    std::string text;
    for (const Diagnostic& finding : result.findings) {
        text += toString(finding) + "\n";
    }
    return text.empty() && !result.complete ? "the run is incomplete" : text;
}

}  // namespace

HostArguments makeInputs(const Module& module, const InputOptions& options) {
    const auto scalarOf = [&](const Var& var) {
        ensure(options.scalars.contains(var->name), "InputOptions::scalars gives every scalar");
        return options.scalars.at(var->name);
    };
    Bindings bindings;
    for (const Param& param : module.params) {
        if (param.var && !isFloat(param.var->type)) {
            bindings[param.var] = std::llround(scalarOf(param.var));
        }
    }
    std::mt19937_64 random(options.seed);
    const std::vector<ParamUse> uses = paramUses(module);
    HostArguments arguments;
    for (std::size_t position = 0; position < module.params.size(); ++position) {
        const auto& [buffer, var, kind] = module.params[position];
        if (kind != ParamKind::Argument) {
            continue;
        }
        if (var) {
            arguments.push_back(isFloat(var->type) ? HostArgument(scalarOf(var)) : HostArgument(bindings.at(var)));
            continue;
        }
        const HostTensor tensor = HostTensor::allocate(buffer->type, evaluateAll(buffer->shape, bindings),
                                                       evaluateAll(buffer->strides, bindings));
        if (uses[position].read) {
            randomise(tensor, random, options.integerLimit);
        } else {
            std::fill_n(tensor.memory->data(), tensor.memory->size(), poisonOf(tensor.type));
        }
        arguments.emplace_back(tensor);
    }
    return arguments;
}

void simulate(const Module& module, const HostArguments& arguments, Instrumentation instrumentation) {
    EXPECT_EQ(describe(Simulator(module, instrumentation).run(refsOf(arguments))), "");
}

std::vector<Diagnostic> findingsOf(const Module& module, const InputOptions& inputs, const SimulationOptions& options) {
    const HostArguments arguments = makeInputs(module, inputs);
    return Simulator(module, Instrumentation::Checks).run(refsOf(arguments), options).findings;
}

std::vector<double> valuesOf(const HostArgument& tensor) {
    std::vector<double> values(std::get<HostTensor>(tensor).size());
    for (std::int64_t position = 0; position < std::ssize(values); ++position) {
        values[position] = std::get<HostTensor>(tensor).at(position);
    }
    return values;
}

std::string differenceOf(const Module& module, const HostArguments& actual, const HostArguments& expected) {
    const std::vector<ParamUse> uses = paramUses(module);
    std::size_t next = 0;
    for (std::size_t position = 0; position < module.params.size(); ++position) {
        const Param& param = module.params[position];
        const std::size_t argument = param.kind == ParamKind::Argument ? next++ : actual.size();
        if (argument == actual.size() || !uses[position].written) {
            continue;
        }
        const Comparison comparison =
            compareTensors(param.buffer->name, std::get<HostTensor>(actual[argument]),
                           std::get<HostTensor>(expected[argument]), toleranceOf(module, param.buffer->type));
        if (comparison.mismatches != 0) {
            const Element& worst = comparison.worst.front();
            return fmt::format("{} of {} elements of {} differ; at {} it holds {}, not {}", comparison.mismatches,
                               comparison.compared, comparison.name,
                               toString(comparison.actual.indexOf(worst.position)), worst.actual, worst.expected);
        }
        if (comparison.compared == comparison.bothNotANumber) {
            return fmt::format("neither run gives {} any number", comparison.name);
        }
    }
    return "";
}

void expectSameResults(const Module& source, const Module& changed) {
    const HostArguments expected = makeInputs(source);
    const HostArguments actual = makeInputs(source);
    simulate(source, expected);
    simulate(changed, actual, Instrumentation::Checks);
    EXPECT_EQ(differenceOf(source, actual, expected), "");
}

Lowering expectSnapshotsAgree(const Module& module, const AgreementOptions& options) {
    Lowering lowering = lower(module, options.lowering);
    if (lowering.error) {
        ADD_FAILURE() << lowering.failedPass << " failed: " << toString(*lowering.error);
    }
    HostArguments expected;
    const auto problemOf = [&](const Module& snapshot) {
        HostArguments arguments = makeInputs(module, options.inputs);
        if (options.prepare) {
            options.prepare(arguments);
        }
        const Simulator simulator(snapshot, options.checked ? Instrumentation::Checks : Instrumentation::None);
        const std::string findings = describe(simulator.run(refsOf(arguments)));
        if (expected.empty()) {
            expected = arguments;
        }
        return findings.empty() ? differenceOf(module, arguments, expected) : findings;
    };
    if (const std::string problem = problemOf(module); !problem.empty()) {
        ADD_FAILURE() << "the source is wrong: " << problem;
        return lowering;
    }
    if (!options.allSnapshots && problemOf(lowering.snapshots.back().module).empty()) {
        return lowering;
    }
    for (const Snapshot& snapshot : lowering.snapshots) {
        if (const std::string problem = snapshot.changed ? problemOf(snapshot.module) : ""; !problem.empty()) {
            ADD_FAILURE() << "the first wrong pass is " << snapshot.pass << ": " << problem << "\n"
                          << listModule(snapshot.module).text();
            break;
        }
    }
    return lowering;
}

}  // namespace tilescope
