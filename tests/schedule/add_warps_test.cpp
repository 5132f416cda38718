#include "tests/schedule/support.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

/// A product whose accumulator takes `columns` registers in each of 128 threads.
Module wideProduct(int columns, const std::string& more = "") {
    return parseKernel(
        {.params = fmt::format("X = tensor(float16, (256, 256))\nY = tensor(float32, (128, {}))", columns),
         .body = fmt::format(R"(
    A = shared(float16, (128, 32))
    B = shared(float16, (32, {0}))
    C = fragment(float32, (128, {0}))
    fill(C, 0.0)
    for k in pipelined(2, num_stages=2):
        copy(X[0:+128, k * 32:+32], A)
        copy(X[k * 32:+32, 0:+{0}], B)
        gemm(A, B, C, False){1}
    copy(C, Y))",
                             columns, more)});
}

int threadsAfter(const Snapshot& snapshot) {
    return snapshot.module.kernels.front().threads;
}

TEST(AddWarps, SharesAnAccumulatorThatWouldSpill) {
    const Lowering lowering = lowerAndCheck(wideProduct(256));
    const Snapshot& snapshot = snapshotAfter(lowering, "add-warps");
    EXPECT_EQ(threadsAfter(snapshot), 256);
    EXPECT_THAT(decisionsOf(snapshot), HasSubstr("each of 128 threads would need about 288 registers"));
}

TEST(AddWarps, KeepsTheStatedThreadsWhenTheTilesFit) {
    EXPECT_EQ(threadsAfter(runPass("add-warps", wideProduct(128))), 128);
}

TEST(AddWarps, KeepsTheThreadsOfAKernelThatCanTell) {
    for (const std::string more :
         {"\n    Y[0, tid] = 1.0", "\n    atomic(Y[0, 0], 1.0, kind=\"add\")", "\n    Y[0, 0] = Y[0, 0] + 1.0", R"(
    seen = local(float32, ())
    seen = 0.0
    for i, j in parallel(128, 256):
        seen = seen + 1.0
        C[i, j] = C[i, j] + seen)"}) {
        const Snapshot snapshot = runPass("add-warps", wideProduct(256, more));
        EXPECT_EQ(threadsAfter(snapshot), 128) << more;
        EXPECT_THAT(decisionsOf(snapshot), HasSubstr("depends on their number")) << more;
    }
}

}  // namespace
}  // namespace tilescope
