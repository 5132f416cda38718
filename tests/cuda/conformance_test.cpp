#include <gmock/gmock.h>

#include "codegen/cuda/nvrtc.h"
#include "tests/cuda/programs.h"

namespace tilescope::conformance {
namespace {

Programs allPrograms() {
    Programs programs;
    addScalarPrograms(programs);
    addMatrixPrograms(programs);
    addCopyPrograms(programs);
    return programs;
}

class Conformance : public testing::TestWithParam<Program> {};

TEST_P(Conformance, Assembles) {
    const Module module = GetParam().module();
    const CudaBinary binary = compileCuda(module, emitCuda(module));
    for (const Diagnostic& warning : binary.warnings) {
        ADD_FAILURE() << toString(warning);
    }
    for (const KernelResources& kernel : binary.kernels) {
        EXPECT_GT(kernel.registers, 0) << kernel.name;
    }
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(allPrograms()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace tilescope::conformance
