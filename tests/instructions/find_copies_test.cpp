#include "tests/instructions/harness.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string defaultLoad = "copy(X[0, 0:+64, k * 32:+32], A)";

/// A 64x64 product, with `load` to fill A and `epilogue` to store C.
Module productWith(const std::string& load, const std::string& epilogue, const std::string& arch = "sm_90a") {
    return kernelOf(arch, 128,
                    "X = tensor(float16, (3, 64, 64))\nW = tensor(float16, (96, 64))\n"
                    "Y = tensor(float32, (100, 64))\nH = tensor(float16, (100, 64))",
                    fmt::format(R"(A = shared(float16, (64, 32))
B = shared(float16, (32, 64))
C = fragment(float32, (64, 64))
fill(C, 0.0)
for k in pipelined(3, num_stages=2):
    {}
    copy(W[k * 32:+32, 0:+64], B)
    gemm(A, B, C, False)
{})",
                                load, epilogue));
}

std::string overResult(const std::string& body) {
    return "for i, j in parallel(64, 64):\n    " + body;
}

TEST(FindCopies, AtomicsOnAResultBecomeOneReductionByTma) {
    const Module module = productWith(defaultLoad, overResult("atomic(Y[i + 48, j], C[i, j], kind=\"add\")"));
    EXPECT_THAT(decisionsOf(module, "choose-instructions"), HasSubstr("reduced into Y by TMA"));
    expectRightAndRaceFree(module);
}

TEST(FindCopies, APaddedRowOfAnImageIsLoadedByTma) {
    const Module module = productWith(R"(for i, j in parallel(64, 32):
        pixel: int32 = 64 + i
        A[i, j] = X[pixel // 64 + k, pixel % 64 + k - 1, j + 32])",
                                      "copy(C, Y[0:+64, 0:+64])");
    EXPECT_THAT(textAfter(module, "find-copies"), HasSubstr("copy(X[k + 1, k - 1:+64, 32:+32], A)"));
    EXPECT_THAT(decisionsOf(module, "pipeline"), Not(HasSubstr("cp.async")));
    expectRightAndRaceFree(module);
}

TEST(FindCopies, AnEpilogueComputesAndThenCopies) {
    for (const std::string arch : {"sm_90a", "sm_80"}) {
        const Module module =
            productWith(defaultLoad, overResult("H[i + 48, j] = float16(max(C[i, j] + Y[0, j], 0.0))"), arch);
        EXPECT_THAT(decisionsOf(module, "stage-outputs"), HasSubstr("H_result: staged through H_staged"));
        expectRightAndRaceFree(module);
    }
}

TEST(FindCopies, AResultThatIsReadBackIsStoredByTheThreads) {
    for (const std::string& store : {overResult("Y[i, j] = C[i, j]"), std::string("copy(C, Y[0:+64, 0:+64])")}) {
        const Module module =
            productWith(defaultLoad, store + "\n" + overResult("H[i, j] = float16(Y[i, j] + C[i, j])"));
        EXPECT_THAT(decisionsOf(module, "stage-outputs"), HasSubstr("may read Y afterwards"));
        expectRightAndRaceFree(module);
    }
}

TEST(FindCopies, LeavesLoopsThatAreNoCopies) {
    for (const std::string body : {"Y[j, i] = C[i, j]", "Y[i, 63 - j] = C[i, j]", "Y[i, j] = Y[i, j] + C[i, j]",
                                   "atomic(Y[0, j], C[i, j], kind=\"add\")", "if i < 9:\n        Y[i, j] = C[i, j]",
                                   "shift: float32 = float32(sm_count()) * 0.1\n    Y[int32(shift) + i, j] = C[i, j]",
                                   "atomic(Y[i, j], C[i, j], kind=\"add\", order=\"release\")"}) {
        EXPECT_EQ(decisionsOf(productWith(defaultLoad, overResult(body)), "find-copies"), "") << body;
    }
    for (const std::string body :
         {"A[i, j] = X[i % 3, i, j]", "A[i, j] = X[0, i, j + 1]", "A[i + 1, j] = X[0, i, j]"}) {
        const Module module = productWith("for i, j in parallel(64, 32):\n        " + body, "copy(C, Y[0:+64, 0:+64])");
        EXPECT_EQ(decisionsOf(module, "find-copies"), "") << body;
    }
}

}  // namespace
}  // namespace tilescope
