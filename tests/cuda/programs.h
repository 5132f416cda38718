#pragma once

// Small last-snapshot programs that exercise each instruction and each scalar operation. They have no expected
// values of their own: the simulator and a GPU must agree on them.

#include <fmt/format.h>

#include <ostream>

#include "core/ir/module.h"

namespace tilescope::conformance {

/// What fills each tensor whose name does not start with "out".
enum class Inputs : std::uint8_t {
    SmallIntegers,  // sums of their products are exact in every type
    Fractions,      // from 1/8 to 2
    Edges,          // the first two tensors pair every edge case with every other; then come random values
};

struct Program {
    std::string name;
    Arch arch = Arch::Sm90a;
    Inputs inputs = Inputs::SmallIntegers;
    double tolerance = 0;  // relative; 0 asks for equal values
    std::string options;   // of the module
    std::string params;
    std::string kernels;

    void addTensor(std::string_view tensorName, DType type, const Shape& shape);

    /// `body` is indented by four spaces. With `sharedBytes`, it may make views of the buffer `arena`.
    void addKernel(std::string_view kernelName, int blocks, int threads, int sharedBytes, std::string_view body);

    Module module() const;
};

inline void PrintTo(const Program& program, std::ostream* out) {
    *out << program.name;
}

using Programs = std::vector<Program>;

void addScalarPrograms(Programs& programs);
void addMatrixPrograms(Programs& programs);
void addCopyPrograms(Programs& programs);

/// Element bytes for the tensor at `position` among a program's inputs.
std::vector<std::byte> makeInput(Inputs inputs, DType type, std::int64_t count, int position);

}  // namespace tilescope::conformance
