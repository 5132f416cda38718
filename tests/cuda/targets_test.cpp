#include <gmock/gmock.h>

#include "codegen/cuda/nvrtc.h"
#include "passes/pipeline.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

class Targets : public testing::TestWithParam<std::string> {
protected:
    /// Lowers and assembles a test kernel, and returns its PTX.
    static std::string assemble(const std::string& kernel, std::map<std::string, std::string> values) {
        values["ARCH"] = GetParam();
        const Lowering lowering = lower(loadTestKernel(kernel, values));
        if (lowering.error) {
            throw CompileError(*lowering.error);
        }
        const Module& last = lowering.snapshots.back().module;
        const CudaBinary binary = compileCuda(last, emitCuda(last));
        for (const Diagnostic& warning : binary.warnings) {
            ADD_FAILURE() << toString(warning);
        }
        EXPECT_EQ(binary.kernels.at(0).stackBytes, 0);
        EXPECT_THAT(binary.ptx, testing::HasSubstr(".target " + GetParam()));
        return binary.ptx;
    }
};

TEST_P(Targets, ARaggedGemmAssemblesWithTheTargetsInstructions) {
    const std::string ptx = assemble("gemm", {{"M", "1000"},
                                              {"N", "520"},
                                              {"K", "264"},
                                              {"BM", "128"},
                                              {"BN", "128"},
                                              {"BK", "32"},
                                              {"THREADS", "128"},
                                              {"STAGES", "3"}});
    const Target& target = targetOf(*archNamed(GetParam()));
    EXPECT_EQ(ptx.find("wgmma.mma_async") != std::string::npos, target.hasWgmma);
    EXPECT_THAT(ptx, testing::ContainsRegex("cp\\.async\\.(bulk|cg)"));
}

TEST_P(Targets, AttentionAssembles) {
    assemble("attention", {{"HEADS", "2"},
                           {"LENGTH", "256"},
                           {"DIM", "64"},
                           {"BM", "64"},
                           {"BN", "64"},
                           {"THREADS", "128"},
                           {"STAGES", "2"},
                           {"KEYS", "4"}});
}

INSTANTIATE_TEST_SUITE_P(, Targets, testing::Values("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tilescope
