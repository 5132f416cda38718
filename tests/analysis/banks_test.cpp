#include <gmock/gmock.h>

#include "app/session/analysis/access_map.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

/// A kernel of two warps that is already written for threads, so it needs no pass.
Lowering kernelWith(const std::string& body) {
    const std::string text = R"(module(name="k", arch="sm_90a")
n = scalar(int32)
G = tensor(float32, (4096,))
Rows = tensor(int32, (64,))

@kernel(grid=(4, 1, 1), threads=64)
def main(bx, by, bz, tid):
    S = shared(float32, (64, 32))
    H = shared(float16, (64, 64))
    f = local(float32, (4,))
    h = local(float16, (8,))
    )" + body + "\n";
    return {.snapshots = {{.pass = "source", .module = parseModule(text)}}};
}

Cost costOfLast(const std::string& body) {
    return reportAccesses(kernelWith(body)).back().cost;
}

TEST(Banks, FourByteAccessesTakeOnePhase) {
    EXPECT_EQ(costOfLast("f[0] = S[0, tid % 32]"), (Cost{1, 1}));
    EXPECT_EQ(costOfLast("f[0] = S[tid, 0]"), (Cost{32, 1}));
    EXPECT_EQ(costOfLast("f[0] = S[tid // 16, tid % 16 * 2]"), (Cost{2, 1}));
    EXPECT_EQ(costOfLast("f[0] = S[3, 5]"), (Cost{1, 1})) << "a broadcast";
    EXPECT_EQ(costOfLast("H[0, tid] = h[0]"), (Cost{1, 1})) << "two lanes in each word";
}

TEST(Banks, WideAccessesAreServedInPhases) {
    EXPECT_EQ(costOfLast("move(S[tid // 16, tid % 16 * 2:+2], f[0:+2])"), (Cost{2, 2}));
    EXPECT_EQ(costOfLast("move(S[tid // 8, tid % 8 * 4:+4], f[0:+4])"), (Cost{4, 4}));
    EXPECT_EQ(costOfLast("move(f[0:+4], S[tid, 0:+4])"), (Cost{32, 4}));
    EXPECT_EQ(costOfLast("move(S[0, tid % 32 // 4 * 4:+4], f[0:+4])"), (Cost{2, 2})) << "neighbours pair up";
}

TEST(Banks, LdmatrixTakesAPhaseForEachMatrix) {
    EXPECT_EQ(costOfLast("ldmatrix(H[tid % 16, tid % 32 // 16 * 8:+8], h[0:+8])"), (Cost{32, 4}));
    EXPECT_EQ(costOfLast("ldmatrix(H[tid % 8, tid % 8 * 8:+8], h[0:+4])"), (Cost{2, 2}));
}

TEST(Banks, OnlyLanesThatTakePartCount) {
    EXPECT_EQ(costOfLast("if tid < 4 and bx > 2:\n        S[tid, 0] = 1.0"), (Cost{4, 1}));
    EXPECT_EQ(costOfLast("if tid >= 3:\n        return\n    S[tid, 0] = 1.0"), (Cost{3, 1}));
}

TEST(Banks, FindsTheWorstWarpAndIteration) {
    const auto report =
        reportAccesses(kernelWith("for k in range(3):\n        S[tid % 32 * (k // 2) * (tid // 32), 0] = 1.0")).back();
    EXPECT_EQ(report.cost, (Cost{32, 1}));
    EXPECT_EQ(report.worst.warp, 1);
    EXPECT_EQ(report.worst.iteration, Shape{2});
}

TEST(Banks, FollowsLetsVariablesAndViews) {
    EXPECT_EQ(costOfLast("row: int32 = tid % 8\n    at = local(int32, ())\n    at = row * 2\n    S[at, 0] = 1.0"),
              (Cost{8, 1}));
    EXPECT_EQ(costOfLast("V = shared(float32, (32,), base=S, offset=tid % 4 * 128)\n    V[0] = 1.0"), (Cost{4, 1}));
}

TEST(Banks, AddressesFromMemoryAreNotPredicted) {
    const AccessReport gathered = reportAccesses(kernelWith("S[Rows[tid], 0] = 1.0")).back();
    EXPECT_EQ(describeCost(gathered.site, gathered.cost), "depends on the data");
    EXPECT_EQ(costOfLast("S[Rows[bx], tid % 32] = 1.0"), (Cost{1, 1})) << "all lanes get the same row";
    EXPECT_EQ(costOfLast("S[Rows[bx] * tid, 0] = 1.0"), Cost{}) << "the stride comes from memory";
    EXPECT_EQ(costOfLast("if tid < Rows[bx]:\n        S[tid, 0] = 1.0"), (Cost{32, 1})) << "any lane may take part";
}

TEST(Sectors, CountsThoseTouchedAgainstThoseNeeded) {
    EXPECT_EQ(costOfLast("G[bx * 64 + tid] = 1.0"), (Cost{4, 4}));
    EXPECT_EQ(costOfLast("G[tid + 1] = 1.0"), (Cost{5, 4}));
    EXPECT_EQ(costOfLast("G[tid * n] = 1.0"), (Cost{32, 4}));
}

TEST(LayoutTrials, OfferAPaddingAndASwizzleThatEndTheConflict) {
    const Lowering lowering = kernelWith("S[0, tid % 32] = 1.0\n    f[0] = S[tid, 0]");
    std::map<std::string, Cost> costs;
    for (const LayoutTrial& trial : tryLayouts(tilesOf(lowering).front(), reportAccesses(lowering))) {
        costs[trial.annotation] = trial.cost;
    }
    EXPECT_EQ(costs.at(""), (Cost{33, 2}));
    EXPECT_EQ(costs.at("T.annotate_layout({S: T.Layout((64, 32), lambda i, j: i * 33 + j)})"), (Cost{2, 2}));
    EXPECT_THAT(costs, testing::Contains(testing::Pair(testing::HasSubstr("^"), Cost{2, 2})));
}

TEST(LayoutTrials, KeepWideAccessesWhole) {
    const Lowering lowering = kernelWith("move(f[0:+4], S[tid, 0:+4])");
    const auto reports = reportAccesses(lowering);
    const auto trials = tryLayouts(tilesOf(lowering).front(), reports);
    ASSERT_GT(trials.size(), 2);
    for (const LayoutTrial& trial : trials) {
        for (const std::int64_t offset : reportOn(reports[0].site, trial.layout).worst.offsets) {
            EXPECT_EQ(offset % 16, 0) << trial.name;
        }
    }
}

TEST(AccessMap, HasARowForEachWavefront) {
    const AccessReport report = reportAccesses(kernelWith("f[0] = S[tid % 32 // 16, tid % 16 * 2]")).back();
    const AccessMap map = mapAccess(report.site, report.worst, 16);
    ASSERT_EQ(map.grid.rows, 2);
    EXPECT_EQ(map.grid.label({0, 4}), "0") << "the tile starts in bank 4";
    EXPECT_EQ(map.grid.label({1, 4}), "16");
    EXPECT_EQ(map.lanesAt({1, 5}), 0);
}

}  // namespace
}  // namespace tilescope
