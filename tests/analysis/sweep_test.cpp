#include "app/session/verify/sweep.h"

#include <gmock/gmock.h>

namespace tilescope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Sweep, ParsesListsAndRanges) {
    EXPECT_THAT(parseSweepRange("stages=1..3,8").values, ElementsAre("1", "2", "3", "8"));
    EXPECT_THAT(parseSweepRange("tile=(64,32),float16").values, ElementsAre("(64,32)", "float16"));
    for (const char* wrong :
         {"stages", "=1", "stages=", "stages=1,,2", "stages=4..1", "stages=a..b", "n=0..2000000000"}) {
        EXPECT_THROW(parseSweepRange(wrong), UsageError) << wrong;
    }
}

TEST(Sweep, VerifiesEachCandidateAndExplainsThoseThatDoNotFit) {
    const LoadRequest request{.file = TILESCOPE_SOURCE_DIR "/samples/gemm.py",
                              .arguments = {{"M", "128"}, {"K", "2048"}, {"N", "128"}},
                              .settings = {.device = Device::Sim, .arch = Arch::Sm90a}};
    const std::vector<Factory> factories = loadFile({.file = request.file}).factories;
    const Sweep sweep = sweepKernel(request, factories, {{"block_K", {"64", "1024"}}, {"stages", {"2"}}});
    ASSERT_EQ(sweep.candidates.size(), 2);
    EXPECT_EQ(sweep.describe(sweep.candidates[0]), "block_K=64 stages=2");
    EXPECT_EQ(sweep.candidates[0].outcome(), "verified");
    EXPECT_GE(sweep.candidates[0].sharedBytes, 2 * 2 * 128 * 64 * 2);
    EXPECT_FALSE(sweep.candidates[1].verified);
    EXPECT_THAT(sweep.candidates[1].outcome(), HasSubstr("[shared-memory-limit]"));
    EXPECT_FALSE(sweep.winner);
    EXPECT_EQ(sweep.summary(), "1 of 2 candidates were verified on the simulator; timing them needs a GPU.");

    EXPECT_THROW(sweepKernel(request, factories, {{"no_such_argument", {"1"}}}), UsageError);
}

}  // namespace
}  // namespace tilescope
