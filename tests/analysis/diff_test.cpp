#include "app/session/analysis/diff.h"

#include <gmock/gmock.h>

#include <random>

namespace tilescope {
namespace {

using testing::ElementsAre;

/// One character for each row.
std::string changesOf(const Lines& before, const Lines& after) {
    std::string changes;
    for (const DiffRow& row : diffLines(before, after, Syntax::Python).rows) {
        changes += "=~x-+<>"[static_cast<int>(row.change)];
    }
    return changes;
}

TEST(Diff, PairsAnEditedLineWithTheOneItResembles) {
    EXPECT_EQ(changesOf({"fill(C, 0.0)", "copy(A, S)", "return"},
                        {"fill(C, 0.0)", "sync_threads()", "copy(A, S, instruction=\"tma\")", "return"}),
              "=+~=");
}

TEST(Diff, IgnoresConsistentRenamingAndIndentation) {
    EXPECT_EQ(changesOf({"for i in range(4):", "    x: int32 = i + 1", "    A[i] = x"},
                        {"if threads(0, 32):", "    for i_1 in range(4):", "        y: int32 = i_1 + 1",
                         "        A[i_1] = y"}),
              "+===");
}

TEST(Diff, UsingAnotherVariableOrOperationIsAChange) {
    EXPECT_EQ(changesOf({"i_1: int32 = 1", "i_2: int32 = 2", "A[i_1] = 0", "mma(a, b, c)"},
                        {"i_1: int32 = 1", "i_2: int32 = 2", "A[i_2] = 0", "wgmma(a, b, c)"}),
              "==~~");
}

TEST(Diff, PutsUnrelatedLinesSideBySide) {
    EXPECT_EQ(changesOf({"fill(C, 0.0)", "return"}, {"sync_threads()", "wgmma_fence()", "return"}), "x+=");
}

TEST(Diff, ShowsAMoveAsAMove) {
    const Lines before{"copy(A, S)", "fill(C, 0.0)", "gemm(S, T, C)", "copy(C, D)"};
    const Lines after{"fill(C, 0.0)", "gemm(S, T, C)", "copy(A, S)", "copy(C, D)"};
    EXPECT_EQ(changesOf(before, after), "<==>=");
    const Diff diff = diffLines(before, after, Syntax::Python);
    EXPECT_EQ(diff.rows[0].partner, 2);
    EXPECT_EQ(std::tuple(diff.added, diff.removed, diff.moved), std::tuple(0, 0, 1));
}

TEST(Diff, MarksTheWordsThatChangedWithinALine) {
    const LineEdits edits =
        editsBetween("S = shared(float16, (128, 32))", "S = shared(float32, (3, 128, 32))", Syntax::Python);
    EXPECT_THAT(edits.removed, ElementsAre("float16"));
    EXPECT_THAT(edits.added, ElementsAre("float32", "3,"));
}

TEST(Diff, ListsEveryLineOfBothSidesOnceAndInOrder) {
    const Lines pool{"",      "a = b + 1", "for i in range(4):", "for j in range(4):", "S[i] = a", "S[j] = é",
                     "else:", "f(\"'"};
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    for (int round = 0; round < 200; ++round) {
        std::array<Lines, 2> sides;
        for (Lines& side : sides) {
            std::generate_n(std::back_inserter(side), random() % 12, [&] { return pool[random() % pool.size()]; });
        }
        int before = 0;
        int after = 0;
        for (const DiffRow& row : diffLines(sides[0], sides[1], Syntax::Python).rows) {
            ASSERT_TRUE(row.before < 0 || row.before == before++) << "round " << round;
            ASSERT_TRUE(row.after < 0 || row.after == after++) << "round " << round;
        }
        ASSERT_EQ(before, sides[0].size());
        ASSERT_EQ(after, sides[1].size());
    }
}

}  // namespace
}  // namespace tilescope
