#include <boost/algorithm/string/replace.hpp>

#include "passes/schedule/merged_kernel.h"
#include "tests/schedule/support.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

struct Product {
    int columns = 64;  // of tiles
    int rows = 64;
    int tile = 64;
    std::string epilogue = "copy(C, Y[row:+TILE, bx * TILE:+TILE])";
};

/// The last row of tiles is ragged.
Module moduleOf(const Product& product) {
    std::string body = R"(
    A = shared(float16, (TILE, 32))
    B = shared(float16, (32, TILE))
    C = fragment(float32, (TILE, TILE))
    row: int32 = by * TILE
    fill(C, 0.0)
    for k in pipelined(3, num_stages=2):
        copy(X[row:+TILE, k * 32:+32], A)
        copy(W[k * 32:+32, bx * TILE:+TILE], B)
        gemm(A, B, C, False)
    )" + product.epilogue;
    boost::replace_all(body, "TILE", std::to_string(product.tile));
    return parseKernel({.params = fmt::format("X = tensor(float16, ({0}, 96))\nW = tensor(float16, (96, {1}))\n"
                                              "Y = tensor(float32, ({0}, {1}))",
                                              product.rows * product.tile - 9, product.columns * product.tile),
                        .grid = fmt::format("{}, {}, 1", product.columns, product.rows),
                        .body = body});
}

std::string decisionFor(const Product& product) {
    return decisionsOf(runPass("merge-blocks", moduleOf(product)));
}

TEST(MergeBlocks, SmallTilesAreMergedUntilTheLoadsKeepUp) {
    const Lowering lowering = lowerWhole(moduleOf({}));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "merge-blocks")),
                HasSubstr("merged, 2 along bx by 2 along by (the tensor cores would wait for the loads, and an "
                          "iteration now loads 16 KB in place of 32 KB)"));
    const std::string body = bodyOf(snapshotAfter(lowering, "pipeline"));
    EXPECT_EQ(occurrences(body, "gemm("), 4);
    EXPECT_EQ(occurrences(body, "awaits="), 1);
}

TEST(MergeBlocks, OnlyAlongAnAxisThatDividesAndWhileBlocksRemain) {
    EXPECT_THAT(decisionFor({.columns = 63}), HasSubstr("merged, 4 along by ("));
    EXPECT_THAT(decisionFor({.columns = 32, .rows = 32}), HasSubstr("merged, 2 along bx ("));
    EXPECT_EQ(decisionFor({.columns = 16, .rows = 16}), "");
    EXPECT_EQ(decisionFor({.tile = 128}), "");
    EXPECT_EQ(decisionFor({.epilogue = "if row > 64:\n        return\n    " + Product().epilogue}), "");
}

TEST(MergeBlocks, MergedBlocksGiveTheSourcesValues) {
    // A variable that differs only later, a branch that differs, and an atomic that does not but counts the blocks.
    const Module source = moduleOf({.columns = 2, .rows = 4, .epilogue = R"(scale = local(float32, ())
    scale = 1.0
    for step in range(2):
        for i, j in parallel(TILE, TILE):
            C[i, j] = C[i, j] * scale
        if bx == 1:
            scale = float32(by)
    copy(C, Y[row:+TILE, bx * TILE:+TILE], atomic="add")
    atomic(Y[0, 0], 1.0, kind="add"))"});
    ASSERT_TRUE(canMergeBlocks(source.kernels.front()));
    const Module merged =
        mapKernels(source, [](const Kernel& kernel) { return mergeAlong(mergeAlong(kernel, 0, 2), 1, 2); });
    lowerAndCheck(merged);
    expectSameResults(source, merged);
}

}  // namespace
}  // namespace tilescope
