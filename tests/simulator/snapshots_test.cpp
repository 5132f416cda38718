#include <gtest/gtest.h>

#include "tests/support/kernels.h"
#include "tests/support/simulate.h"

namespace tilescope {
namespace {

Module gemm(const std::string& arch) {
    return moduleOf(TestGemm{.m = 136, .n = 72, .k = 168, .tile = {128, 64, 32}, .arch = arch});
}

TEST(SimulatedSnapshots, TheSourceOfAGemmGivesThePlainProduct) {
    const Module module = gemm("sm_90a");
    const HostArguments arguments = makeInputs(module);
    simulate(module, arguments);
    const std::vector<double> a = valuesOf(arguments[0]);
    const std::vector<double> b = valuesOf(arguments[1]);
    const std::vector<double> c = valuesOf(arguments[2]);
    for (std::size_t position = 0; position < c.size(); ++position) {
        double sum = 0;
        for (int k = 0; k < 168; ++k) {
            sum += a[position / 72 * 168 + k] * b[k * 72 + position % 72];
        }
        ASSERT_NEAR(c[position], sum, 1e-4 + std::abs(sum) / 2048) << position;
    }
}

TEST(SimulatedSnapshots, EverySnapshotOfAGemmAgreesAndHasNoFinding) {
    for (const char* arch : {"sm_80", "sm_90a"}) {
        SCOPED_TRACE(arch);
        expectSnapshotsAgree(gemm(arch), {.allSnapshots = true, .checked = true});
    }
    expectSnapshotsAgree(loadTestKernel("tensor_memory_gemm"), {.allSnapshots = true, .checked = true});
}

}  // namespace
}  // namespace tilescope
