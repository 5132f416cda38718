// What the layout passes choose for small kernels, and that every snapshot still gives the source's values.

#include "core/ir/text.h"
#include "passes/layouts/remap_buffer.h"
#include "passes/layouts/role_fragments.h"
#include "tests/lowering/small_kernels.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const auto staysInRegisters = AllOf(Not(HasSubstr("converted")), Not(HasSubstr("memory")));

TEST(InferLayouts, AttentionNeedsNoConversion) {
    for (const std::string arch : {"sm_80", "sm_90a"}) {
        const Lowering lowering = lower(loadTestKernel("attention", {{"ARCH", arch},
                                                                     {"HEADS", "1"},
                                                                     {"LENGTH", "256"},
                                                                     {"DIM", "64"},
                                                                     {"BM", "128"},
                                                                     {"BN", "64"},
                                                                     {"THREADS", "256"},
                                                                     {"STAGES", "2"},
                                                                     {"KEYS", "4"}}));
        EXPECT_THAT(decisionsOf(lowering, "infer-layouts"),
                    AllOf(staysInRegisters, HasSubstr("each held by 4 threads <- scores")));
        EXPECT_THAT(decisionsOf(lowering, "lower-reductions"), AllOf(staysInRegisters, HasSubstr("by 2 shuffles")));
    }
}

TEST(InferLayouts, ATransposeGoesThroughSharedMemory) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (32, 32))\nB = tensor(float32, (32, 32))", 128, R"(
    x = fragment(float32, (32, 32))
    y = fragment(float32, (32, 32))
    copy(A, x)
    for i, j in parallel(32, 32):
        y[i, j] = x[i, j] + x[j, i]
    copy(y, B))"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"),
                testing::ContainsRegex("x: (converted through|moved to shared memory,) 4 KB"));
}

TEST(InferLayouts, ASerialLoopOverARowKeepsTheRowInOneThread) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (96, 8))\nB = tensor(float32, (96,))", 96, R"(
    x = fragment(float32, (96, 8))
    copy(A, x)
    for i in parallel(96):
        total = local(float32, ())
        total = 0.0
        for k in range(8):
            total = total * 0.5 + x[i, k]
        B[i] = total)"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"), staysInRegisters);
    EXPECT_THAT(textAfter(lowering, "partition-loops"), HasSubstr("for k in unrolled(8)"));
}

TEST(InferLayouts, AReplicatedLoopMakesEachAtomicOnce) {
    const Lowering lowering =
        lowered(kernelOf("A = tensor(int32, (8, 128))\nB = tensor(int32, (8, 128))\nSum = tensor(int32, (1,))", 128, R"(
    x = fragment(int32, (8, 128))
    peak = fragment(int32, (8,))
    copy(A, x)
    reduce(x, peak, kind="max", dim=1)
    for i in parallel(8):
        peak[i] = peak[i] + i
        atomic(Sum[0], peak[i], kind="add")
    for i, j in parallel(8, 128):
        B[i, j] = x[i, j] - peak[i])"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"), AllOf(staysInRegisters, HasSubstr("each held by")));
}

TEST(InferLayouts, ALoopThatAddsToAVariableIsNotReplicated) {
    lowered(kernelOf("A = tensor(int32, (8, 128))\nB = tensor(int32, (8, 128))\nSum = tensor(int32, (1,))", 128, R"(
    x = fragment(int32, (8, 128))
    peak = fragment(int32, (8,))
    own = local(int32, ())
    own = 0
    copy(A, x)
    reduce(x, peak, kind="max", dim=1)
    for i in parallel(8):
        peak[i] = peak[i] + i
        own = own + peak[i]
    atomic(Sum[0], own, kind="add")
    for i, j in parallel(8, 128):
        B[i, j] = x[i, j] - peak[i])"));
}

TEST(InferLayouts, AScalarFragmentServesPerThreadCode) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (576,))\nB = tensor(float32, (384,))", 384, R"(
    x = fragment(float32, (576,))
    total = fragment(float32, (1,))
    copy(A, x)
    reduce(x, total, kind="sum", dim=0)
    total[0] = total[0] * 0.5 + 1.0
    B[tid] = total[0] + x[575 - tid])"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"),
                HasSubstr("total: 1 element in each of threads 0 to 383, each held by 384"));
}

TEST(InferLayouts, ThreadsKeepTheirOwnValuesInAFragmentThatTheyUseAsALocal) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (64, 4))\nB = tensor(float32, (64,))", 64, R"(
    sums = fragment(float32, (2,))
    for i in parallel(2):
        sums[i] = 1.0
    for k in range(tid % 5):
        sums[1] = sums[1] + A[tid, k]
    B[tid] = sums[tid % 2])"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"), HasSubstr("each held by 64 threads"));
}

TEST(InferLayouts, AViewSharesItsBasesRegisters) {
    const Lowering lowering = lowered(
        kernelOf("A = tensor(float16, (16, 128))\nB = tensor(float32, (16, 4))\nC = tensor(uint32, (16, 64))", 64, R"(
    x = fragment(float16, (16, 128))
    groups = fragment(float16, (16, 4, 32), base=x)
    pairs = fragment(uint32, (16, 64), base=x)
    scale = fragment(float32, (16, 4))
    copy(A, x)
    reduce(groups, scale, kind="absmax", dim=2)
    copy(scale, B)
    copy(pairs, C))"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"), staysInRegisters);
    EXPECT_THAT(decisionsOf(lowering, "lower-reductions"), staysInRegisters);
}

TEST(InferLayouts, AFragmentThatTwoRolesUseMovesToSharedMemory) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (64,))\nB = tensor(float32, (64,))", 128, R"(
    x = fragment(float32, (64,))
    if threads(0, 64):
        copy(A, x)
    sync_threads()
    if threads(64, 128):
        copy(x, B))"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"), HasSubstr("x: moved to shared memory"));
}

TEST(RoleFragments, RolesThatUseOneNameEachGetTheirOwn) {
    const Module source = kernelOf("A = tensor(float32, (2, 64))\nB = tensor(float32, (2, 8, 8))", 128, R"(
    x = fragment(float32, (64,))
    square = fragment(float32, (8, 8), base=x)
    fill(x, 1.0)
    if threads(0, 32):
        for i in parallel(64):
            x[i] = x[i] + A[0, i]
        copy(square, B[0, 0:+8, 0:+8])
    elif threads(32, 128):
        copy(x, A[1, 0:+64])
        fill(x, 5.0)
        copy(square, B[1, 0:+8, 0:+8]))");
    const Module module = mapKernels(source, separateFragmentsByRole);
    EXPECT_THAT(decisionsOf(lowered(module), "infer-layouts"), AllOf(staysInRegisters, HasSubstr("square_1")));
    const HostArguments arguments = makeInputs(module);
    simulate(module, arguments);
    EXPECT_EQ(valuesOf(arguments[0])[64], 1);
    EXPECT_FLOAT_EQ(valuesOf(arguments[1])[3], valuesOf(arguments[0])[3] + 1);
    EXPECT_EQ(valuesOf(arguments[1])[64], 5);
}

TEST(InferLayouts, ATransposedSharedTileIsSwizzled) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (64, 64))\nB = tensor(float32, (64, 64))", 256, R"(
    tile = shared(float32, (64, 64))
    copy(A, tile)
    for i, j in parallel(64, 64):
        B[j, i] = tile[i, j])"));
    EXPECT_THAT(decisionsOf(lowering, "infer-layouts"), HasSubstr("tile: address bits"));
    EXPECT_THAT(decisionsOf(lowering, "vectorize"),
                AllOf(HasSubstr("A: 16-byte loads"), HasSubstr("B: 16-byte stores")));
}

TEST(ExpandCopies, LoopsThatDealOutOneTensorDifferentlyAreOrdered) {
    const Lowering lowering =
        lowered(kernelOf("n = scalar(int32)\nA = tensor(float32, (512,))\nB = tensor(float32, (512,))", 256, R"(
    for i in parallel(512):
        B[i] = 0.0
    for i in parallel(512):
        B[i] = B[i] + 1.0
    for i in parallel(min(n, 512)):
        B[i] = A[i] - 1.0)"),
                {.scalars = {{"n", 200}}});
    EXPECT_EQ(decisionsOf(lowering, "expand-copies"), "B: a barrier <- \n");
}

TEST(LowerReductions, ThreadCountsWithNoShufflesMeetInSharedMemory) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (3, 72))\nB = tensor(float32, (3,))", 72, R"(
    x = fragment(float32, (3, 72))
    copy(A, x)
    reduce(x, B, kind="min", dim=1))"));
    EXPECT_THAT(decisionsOf(lowering, "lower-reductions"),
                AllOf(HasSubstr("through shared memory"), Not(HasSubstr("shuffle"))));
}

TEST(LowerReductions, ANarrowSumIsRoundedOnce) {
    const Module module = kernelOf("B = tensor(bfloat16, (32,))", 32, R"(
    x = fragment(bfloat16, (32, 64))
    for i, j in parallel(32, 64):
        x[i, j] = 256.0 if j % 32 == 0 else 1.0
    reduce(x, B, kind="sum", dim=1))");
    const HostArguments arguments = makeInputs(module);
    simulate(lower(module).snapshots.back().module, arguments);
    EXPECT_THAT(valuesOf(arguments[0]), testing::Each(576));  // 574, to the nearest multiple of 4
}

TEST(LowerReductions, AScanIntoANarrowFragmentRoundsOnlyItsResults) {
    const Module module = kernelOf("B = tensor(float16, (64,))", 32, R"(
    x = fragment(float32, (64,))
    y = fragment(float16, (64,))
    for i in parallel(64):
        x[i] = 1000.25 if i % 2 == 0 else -1000.0
    scan(x, y, kind="sum", dim=0)
    copy(y, B))");
    const HostArguments arguments = makeInputs(module);
    simulate(lower(module).snapshots.back().module, arguments);
    EXPECT_EQ(valuesOf(arguments[0]).back(), 8);
}

TEST(LowerReductions, ScansRunByWarpsAlongRowsAndByThreadsDownColumns) {
    const Lowering lowering = lowered(kernelOf("A = tensor(int32, (5, 72))\nB = tensor(int32, (5, 72))", 64, R"(
    x = fragment(int32, (5, 72))
    copy(A, x)
    scan(x, x, kind="sum", dim=1, reverse=1)
    scan(x, x, kind="max", dim=0)
    copy(x, B))"));
    EXPECT_THAT(decisionsOf(lowering, "lower-reductions"),
                AllOf(HasSubstr("one warp for each"), HasSubstr("one thread for each")));
}

TEST(LowerReductions, LongScansCarryTheirTotalFromChunkToChunk) {
    for (const int length : {1024, 2 * 32 * 3 + 5}) {
        for (const int reverse : {0, 1}) {
            const Lowering lowering =
                lowered(kernelOf(fmt::format("A = tensor(int32, (3, {0}))\nB = tensor(int32, (3, {0}))", length), 64,
                                 fmt::format("\n    scan(A, B, kind=\"sum\", dim=1, reverse={})", reverse)));
            EXPECT_EQ(decisionsOf(lowering, "vectorize").empty(), length != 1024);
        }
    }
}

TEST(Vectorize, CastsAndPackedElementsKeepTheirAccessesWide) {
    const Lowering lowering = lowered(kernelOf("A = tensor(uint8, (32, 64))\nB = tensor(float16, (32, 128))", 128, R"(
    for i, j in parallel(32, 128):
        B[i, j] = float16(int32(A[i, j // 2]) >> j % 2 * 4 & 15))"));
    EXPECT_THAT(decisionsOf(lowering, "vectorize"),
                AllOf(HasSubstr("A: 4-byte loads"), HasSubstr("B: 16-byte stores")));
}

TEST(Vectorize, AWiderScaleDoesNotNarrowTheData) {
    const Lowering lowering = lowered(kernelOf(
        "A = tensor(float16, (32, 128))\nS = tensor(float32, (32, 16))\nB = tensor(float16, (32, 128))", 128, R"(
    for i, j in parallel(32, 128):
        B[i, j] = A[i, j] * S[i, j // 8])"));
    EXPECT_THAT(decisionsOf(lowering, "vectorize"),
                AllOf(HasSubstr("A: 16-byte loads"), HasSubstr("B: 16-byte stores")));
}

TEST(Vectorize, RunTimeSizesGetACheckedWidePath) {
    const Module module =
        kernelOf("m = size(int32)\nn = size(int32)\nA = tensor(float32, (m, n))\nB = tensor(float32, (m, n))", 64, R"(
    for i, j in parallel(m, n):
        if j >= 5:
            B[i, j] = A[i, j] * 2.0)");
    for (const double columns : {7, 40, 131}) {
        const Lowering lowering = lowered(module, {.scalars = {{"m", 9}, {"n", columns}}});
        EXPECT_THAT(textAfter(lowering, "vectorize"), AllOf(HasSubstr("n % 4 == 0"), HasSubstr("move(")));
    }
}

TEST(Vectorize, ATensorPassedTwiceIsReadAfterItIsWritten) {
    const Lowering lowering =
        lower(kernelOf("A = tensor(int32, (512,))\nB = tensor(int32, (512,))\nC = tensor(int32, (512,))", 64, R"(
    for i in parallel(512):
        B[i] = i
        C[i] = A[i] + 1)"));
    EXPECT_THAT(decisionsOf(lowering, "vectorize"),
                AllOf(HasSubstr("A: 16-byte"), HasSubstr("B: 16-byte"), HasSubstr("C: 16-byte")));
    HostArguments arguments = makeInputs(lowering.snapshots[0].module);
    arguments[1] = arguments[0];
    simulate(lowering.snapshots.back().module, arguments);
    EXPECT_EQ(valuesOf(arguments[2])[300], 301);
}

TEST(Vectorize, MisalignedRowsAreNotWidened) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (8, 131))\nB = tensor(float32, (8, 131))", 64, R"(
    copy(A[0:+8, 0:+128], B[0:+8, 0:+128]))"));
    EXPECT_EQ(decisionsOf(lowering, "vectorize"), "");
    EXPECT_THAT(decisionsOf(lowering, "partition-loops"), HasSubstr("A: accesses of at most 4 bytes"));
}

TEST(Vectorize, AConditionOnAHashOfManyRoundsIsNotWrittenOut) {
    std::string body = "\n    for i in parallel(1024):\n        h0: uint32 = uint32(i) * uint32(2654435761)\n";
    for (int round = 0; round < 60; ++round) {
        body += fmt::format("        h{1}: uint32 = h{0} ^ h{0} >> uint32({2})\n", round, round + 1, 3 + round % 7);
    }
    const Lowering lowering = lowered(kernelOf("A = tensor(float32, (1024,))\nB = tensor(float32, (1024,))", 64,
                                               body + "        B[i] = A[i] if h60 > uint32(1000000000) else 0.0"));
    EXPECT_THAT(decisionsOf(lowering, "vectorize"), HasSubstr("B: 16-byte stores"));
}

TEST(Vectorize, NoStoreIsPutOffPastARelease) {
    const auto storeThen = [](const std::string& signal) {
        const Module module = kernelOf("B = scratch(float32, (256,))\nFlag = scratch(int32, (256,))", 64, R"(
    for i in vectorized(4):
        B[tid * 4 + i] = 1.0
        )" + signal);
        return decisionsOf(lower(module), "vectorize");
    };
    EXPECT_THAT(storeThen(R"(atomic(Flag[tid * 4 + i], 1, kind="add"))"), HasSubstr("B: 16-byte stores"));
    EXPECT_EQ(storeThen(R"(atomic(Flag[tid * 4 + i], 1, kind="add", order="release"))"), "");
    EXPECT_EQ(storeThen("thread_fence()"), "");
}

TEST(RemapBuffer, ALayoutThatFitsNoDigitsKeepsTheValues) {
    const Module module = kernelOf("A = tensor(float32, (12, 12))\nB = tensor(float32, (12, 12))", 32, R"(
    tile = shared(float32, (12, 12))
    copy(A, tile)
    for i, j in parallel(12, 12):
        B[i, j] = tile[j, i])");
    Module skewed = module;
    const Block& body = module.kernels[0].body;
    const auto skew = [](const Exprs& index) { return Exprs{index[0] * 12 + (index[0] + index[1]) % 12}; };
    skewed.kernels[0].body =
        *remapBuffer(body, body[0]->buffer, makeBuffer("tile", DType::Float32, Scope::Shared, {144}), skew);
    EXPECT_THAT(listModule(skewed).text(), HasSubstr("tile[j * 12 + (j + i) % 12]"));
    const HostArguments expected = makeInputs(module);
    const HostArguments actual = makeInputs(module);
    simulate(module, expected);
    simulate(skewed, actual);
    EXPECT_EQ(differenceOf(module, actual, expected), "");
}

TEST(FragmentsOutsideLoops, OneThreadsStoreAtItsOwnIndexReachesEveryReader) {
    lowered(kernelOf("Out = tensor(float32, (64, 8))", 64, R"(
    F = fragment(float32, (8,))
    fill(F, 1.0)
    if tid == 3:
        F[tid] = 5.0
    for i, j in parallel(64, 8):
        Out[i, j] = F[j])"));
}

TEST(FragmentsOutsideLoops, ReplicasUnderAStrideThatTheyDoNotDivideAreEachThreadsOwn) {
    lowered(kernelOf("Out = tensor(float32, (2,))", 128, R"(
    F = fragment(float32, (2,), layout=([thread(2, 64)], replica[thread(19, 2)]))
    fill(F, 1.0)
    for i in parallel(2):
        F[i] = F[i] + 2.0
    copy(F, Out))"));
}

}  // namespace
}  // namespace tilescope
