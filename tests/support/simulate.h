#pragma once

// Running modules on the simulator, in tests.

#include "codegen/cpu/simulator.h"
#include "core/compare/host_tensor.h"
#include "passes/pipeline.h"

namespace tilescope {

struct InputOptions {
    std::uint64_t seed = 1;
    std::map<std::string, double> scalars;  // a value for each scalar and size parameter, by name
    std::int64_t integerLimit = 8;          // integers are drawn from below this, and floats from -1 to 1
};

/// An argument for each of the module's. Tensors that it only writes are poisoned, and the others are random.
HostArguments makeInputs(const Module& module, const InputOptions& options = {});

/// Runs the module in place. Any finding fails the test.
void simulate(const Module& module, const HostArguments& arguments,
              Instrumentation instrumentation = Instrumentation::None);

/// What the checkers find on seeded inputs.
std::vector<Diagnostic> findingsOf(const Module& module, const InputOptions& inputs = {},
                                   const SimulationOptions& options = {});

/// The elements of a tensor argument, in row-major order.
std::vector<double> valuesOf(const HostArgument& tensor);

/// Says how the written arguments of two runs of `module` differ by more than rounding, or nothing.
std::string differenceOf(const Module& module, const HostArguments& actual, const HostArguments& expected);

/// Expects `changed`, run with the checkers, to give what `source` gives.
void expectSameResults(const Module& source, const Module& changed);

struct AgreementOptions {
    InputOptions inputs;
    bool allSnapshots = false;                    // otherwise only the last runs, unless it is wrong
    bool checked = false;                         // with the checkers on, which must find nothing
    std::function<void(HostArguments&)> prepare;  // changes the inputs
    LowerOptions lowering;
};

/// Lowers `module` and expects the snapshots to give the source's results. A failure names the first pass that
/// does not, and prints its snapshot.
Lowering expectSnapshotsAgree(const Module& module, const AgreementOptions& options = {});

}  // namespace tilescope
