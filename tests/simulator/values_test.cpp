#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "core/ir/fold.h"
#include "core/ir/math.h"
#include "core/ir/text.h"
#include "core/machine/scalars.h"
#include "tests/simulator/small_kernels.h"

namespace tilescope {
namespace {

using testing::Each;
using testing::ElementsAre;

const KernelFrame implicit{.implicit = true};

/// The values of expressions, each computed once for the warp and once in every lane from `zero`.
std::vector<double> evaluateAll(const std::vector<std::string>& expressions) {
    std::string body = "zero: int32 = bx + (tid // 31 - tid // 31)\n";
    for (std::size_t position = 0; position < expressions.size(); ++position) {
        body += fmt::format("Y[{}] = float64({})\n", position, expressions[position]);
    }
    const KernelFrame frame{fmt::format("Y = tensor(float64, ({},))", expressions.size()), 32};
    const std::vector<double> varying = outputOf(kernelOf(body, frame));
    EXPECT_EQ(outputOf(kernelOf("zero: int32 = bx" + body.substr(body.find('\n')), frame)), varying);
    return varying;
}

TEST(SimulatedValues, DivisionRoundsAsItsKindSays) {
    const Module module = kernelOf(R"(
a: int32 = (tid - 64) * 33554431
d: int32 = tid % 7 * 2 - 7
Y[0, tid] = a // 8
Y[1, tid] = a % 8
Y[2, tid] = a // 7
Y[3, tid] = a % 7
Y[4, tid] = a // d
Y[5, tid] = a % d
Y[6, tid] = truncdiv(a, 8)
Y[7, tid] = truncmod(a, d)
Y[8, tid] = tid // 64)",
                                   {"Y = tensor(int32, (9, 128))"});
    EXPECT_EQ(outputOf(module), tabulate(9 * 128, [](int position) {
                  const std::int64_t thread = position % 128;
                  const std::int64_t a = (thread - 64) * 33554431;
                  const std::int64_t d = thread % 7 * 2 - 7;
                  return Shape{floorDiv(a, 8), floorMod(a, 8), floorDiv(a, 7), floorMod(a, 7), floorDiv(a, d),
                               floorMod(a, d), a / 8,          a % d,          thread / 64}[position / 128];
              }));
}

TEST(SimulatedValues, IntegersWrapAndShiftOut) {
    EXPECT_THAT(evaluateAll({"int8(zero + 200)", "uint8(zero - 1)", "uint32(zero - 1) >> 28", "(zero - 16) >> 2",
                             "(zero + 1) << (zero + 40)", "(zero - 5) >> (zero + 99)", "uint32(zero - 1) > uint32(1)",
                             "(zero - 2147483647 - 1) // (zero - 1)", "int64(zero + 3) * 4000000000 // 7"}),
                ElementsAre(-56, 255, 15, -4, 0, -1, 1, -2147483648.0, 1714285714));
}

TEST(SimulatedValues, ConversionsRoundOnceAndSaturate) {
    EXPECT_THAT(evaluateAll({"bfloat16(zero + 16842753)", "bfloat16(zero + 257)", "float16(float32(zero) + 2049.0)",
                             "float8_e4m3fn(float32(zero) + 1000.0)", "int8(float32(zero) + 300.5)",
                             "uint8(float32(zero) - 3.0)", "int32(float32(zero) / float32(zero))",
                             "int32(float32(zero) - 2.9)", "float16(zero + 2048) + float16(1.0)", "-float16(zero + 2)",
                             "reinterpret(float32, zero + 1065353216)", "max(float32(zero) / float32(zero), 2.0)"}),
                ElementsAre(16908288, 256, 2048, 448, 127, 0, 0, -2, 2048, -2, 1, 2));
}

TEST(SimulatedValues, MathFunctionsGiveKnownValues) {
    EXPECT_THAT(
        evaluateAll({"exp2(float16(zero + 3))", "rsqrt(float32(zero + 16))", "pow(float64(zero + 2), 10.0)",
                     "round(float32(zero) + 2.5)", "nearbyint(float32(zero) + 2.5)", "isinf(1.0 / float32(zero))",
                     "fma(float32(zero + 2), 3.0, 4.0)", "abs(zero - 7)", "popcount(int8(zero - 1))",
                     "clz(int16(zero + 1))", "ffs(zero + 8)", "brev(uint32(zero + 1))", "mulhi(zero - 2, 3)",
                     "byte_perm(zero + 67305985, 134678021, 1796)", "dp4a(zero + 511, 515, 10)"}),
        ElementsAre(8, 0.25, 1024, 3, 2, 1, 10, 7, 8, 15, 4, 2147483648.0, -1, 0x01080105, 9));
}

TEST(SimulatedValues, EveryMathFunctionHasARoutine) {
    for (const MathFunction& function : mathFunctions()) {
        const bool takesFloats = function.kind != MathClass::BitCount && function.kind != MathClass::Bits;
        EXPECT_NE(machine::findMathRoutine(function.name, takesFloats ? DType::Float32 : DType::Int32), nullptr);
    }
}

TEST(SimulatedValues, LanesLeaveLoopsOnTheirOwn) {
    const Module module = kernelOf(R"(
total = local(int32, ())
total = 0
Y[tid] = -1
for i in range(tid % 9):
    if i == 2:
        continue
    if i == 6:
        break
    total = total + i
while total < tid:
    total = total + 10
    if tid == 77:
        return
Y[tid] = total)");
    EXPECT_EQ(outputOf(module), tabulate(128, [](int thread) {
                  int total = 0;
                  for (int i = 0; i < std::min(thread % 9, 6); ++i) {
                      total += i == 2 ? 0 : i;
                  }
                  while (total < thread) {
                      total += 10;
                  }
                  return thread == 77 ? -1 : total;
              }));
}

TEST(SimulatedValues, AnUnchosenOperandIsNotRead) {
    const Module module = kernelOf("Y[tid] = 5 if tid >= 64 or X[tid + 64] < 0 else X[tid + 64] * 0");
    EXPECT_EQ(outputOf(module), tabulate(128, [](int thread) { return thread >= 64 ? 5 : 0; }));
}

TEST(SimulatedValues, WarpsShuffleAndVote) {
    const Module module = kernelOf(R"(
all: uint32 = uint32(4294967295)
Y[0, tid] = shuffle_xor(all, tid, 5, 32)
Y[1, tid] = shuffle_up(all, tid, 3, 8)
Y[2, tid] = shuffle_down(all, tid, 3, 16)
Y[3, tid] = shuffle(all, tid, 9, 8)
Y[4, tid] = popcount(ballot(all, tid % 4 == 0)) + int32(vote_any(all, tid == 3)) + int32(vote_all(all, tid > 3)))",
                                   {"Y = tensor(int32, (5, 32))", 32});
    EXPECT_EQ(outputOf(module), tabulate(5 * 32, [](int position) {
                  const int lane = position % 32;
                  return std::array{lane ^ 5, lane % 8 >= 3 ? lane - 3 : lane, lane % 16 < 13 ? lane + 3 : lane,
                                    lane / 8 * 8 + 1, 9}[position / 32];
              }));
}

TEST(SimulatedValues, ImplicitOrderingAndGuardsHold) {
    const Module module = kernelOf(R"(
S = shared(int32, (128,))
S[tid] = tid
for k in range(3):
    other: int32 = S[127 - tid]
    S[tid] = other + 1
Y[tid + 100] = 7
Y[tid] = S[(tid + 1) % 128] + X[tid - 500])",
                                   implicit);
    EXPECT_EQ(outputOf(module), tabulate(128, [](int thread) { return 127 - (thread + 1) % 128 + 3; }));
}

TEST(SimulatedValues, ImplicitOrderingReachesIntoBranches) {
    const Module module = kernelOf(R"(
S = shared(int32, (128,))
if tid < 96:
    S[tid] = tid
    for k in range(3):
        other: int32 = S[95 - tid]
        if tid >= 16:
            S[tid] = other + 1000
else:
    S[tid] = S[tid - 32]
Y[tid] = S[tid])",
                                   implicit);
    std::vector<double> expected = tabulate(128, [](int thread) { return thread; });
    for (int k = 0; k < 3; ++k) {
        expected = tabulate(128, [&](int thread) {
            return thread >= 16 && thread < 96 ? expected[95 - thread] + 1000 : expected[thread];
        });
    }
    std::copy_n(expected.begin() + 64, 32, expected.begin() + 96);
    EXPECT_EQ(outputOf(module), expected);
}

TEST(SimulatedValues, AFragmentStoredOutsideParallelChangesOnce) {
    for (const char* layout : {"", ", layout=([register(2, 1)], replica[thread(128, 1)])"}) {
        const Module module = kernelOf(fmt::format(R"(
F = fragment(int32, (2,){})
fill(F, 10)
for k in range(3):
    F[0] = F[0] + 1
for i in parallel(128):
    Y[i] = F[0] + F[1])",
                                                   layout),
                                       implicit);
        EXPECT_THAT(outputOf(module), Each(23));
    }
}

TEST(SimulatedValues, AFragmentWithNoLayoutIsOneTile) {
    const Module module = kernelOf(R"(
F = fragment(int32, (128,))
F[127 - tid] = tid
for i in parallel(32, layout=([thread(32, 4)], replica[thread(4, 1)])):
    F[i] = F[i] + 1000
copy(F, Y))",
                                   implicit);
    EXPECT_EQ(outputOf(module),
              tabulate(128, [](int position) { return 127 - position + (position < 32 ? 1000 : 0); }));
}

TEST(SimulatedValues, ReplicasUpdateTheirRegistersButMemoryOnce) {
    const Module module = kernelOf(R"(
F = fragment(int32, (32,), layout=([thread(32, 4)], replica[thread(4, 1)]))
R = local(int32, (1,), base=F, offset=0)
S = shared(int32, (32,))
fill(F, 1)
fill(S, 0)
for i in parallel(32, layout=([thread(32, 4)], replica[thread(4, 1)])):
    F[i] = F[i] + i
    atomic(S[i], 1000, kind="add")
Y[tid] = R[0] + S[tid // 4])",
                                   implicit);
    EXPECT_EQ(outputOf(module), tabulate(128, [](int thread) { return 1001 + thread / 4; }));
}

TEST(SimulatedValues, ReductionsAndScansFollowTheirDimension) {
    const Module module = kernelOf(R"(
F = fragment(int32, (3, 4))
Columns = fragment(int32, (4,))
for i, j in parallel(3, 4):
    F[i, j] = (i + 1) * (j - 2)
fill(Columns, 100)
reduce(F, Columns, kind="abssum", dim=0, accumulate=1)
scan(F, F, kind="sum", dim=1, reverse=1)
copy(Columns, Y[0, 0:+4])
copy(F[2, 0:+4], Y[1, 0:+4]))",
                                   {.tensors = "Y = tensor(int32, (2, 4))", .implicit = true});
    EXPECT_THAT(outputOf(module), ElementsAre(112, 106, 100, 106, -6, 0, 3, 3));
}

TEST(SimulatedValues, AnExtremeOfNothingButNaNsIsWhereItStarted) {
    const Module module = kernelOf(R"(
F = fragment(float32, (1, 2))
R = fragment(float32, (1,))
fill(F, float32("nan"))
reduce(F, R, kind="min", dim=1)
copy(R, Y[0:+1])
scan(F, F, kind="max", dim=1)
copy(F[0, 0:+2], Y[1:+2]))",
                                   {.tensors = "Y = tensor(float32, (3,))", .implicit = true});
    EXPECT_THAT(outputOf(module), ElementsAre(INFINITY, -INFINITY, -INFINITY));
    expectSnapshotsAgree(module);
}

TEST(SimulatedValues, ASumIntoANarrowFloatRoundsOnlyItsResult) {
    const Module module = kernelOf(R"(
F = fragment(float32, (1, 64))
R = fragment(float16, (1,))
for i, j in parallel(1, 64):
    F[i, j] = 1000.25 if j % 2 == 0 else -1000.0
reduce(F, R, kind="sum", dim=1)
copy(R, Y))",
                                   {.tensors = "Y = tensor(float16, (1,))", .implicit = true});
    EXPECT_THAT(outputOf(module), ElementsAre(8));
    expectSnapshotsAgree(module);
}

TEST(SimulatedValues, AViewFollowsTheLayoutOfItsBase) {
    const Module module = kernelOf(R"(
S = shared(int32, (16, 8), layout=([offset(16, 1)], [offset(8, 16)]))
V = shared(int32, (128,), base=S, offset=0)
S[tid // 8, tid % 8] = tid
Y[tid] = V[tid])",
                                   implicit);
    EXPECT_EQ(outputOf(module), tabulate(128, [](int thread) { return thread; }));
}

TEST(SimulatedValues, UninitialisedMemoryIsNotANumber) {
    const Module module =
        kernelOf("S = shared(float16, (128,))\nY[tid] = float32(S[tid])", {"Y = tensor(float32, (128,))"});
    const HostArguments arguments = makeInputs(module);
    std::fill_n(std::get<HostTensor>(arguments[0]).address(0), 128 * 4, std::byte{0});
    simulate(module, arguments);
    EXPECT_THAT(valuesOf(arguments[0]), Each(testing::IsNan()));
}

TEST(SimulatedValues, AnAsynchronousCopyLandsOnlyAtItsWait) {
    const Module module = kernelOf(R"(
S = shared(int32, (2, 128))
for k in range(2):
    S[k, tid] = -7
    cp_async(X[tid], S[k, tid])
    cp_async_commit()
cp_async_wait(1)
Y[tid] = S[0, tid] - X[tid] + S[1, tid])");
    const HostArguments arguments = makeInputs(module);
    simulate(module, arguments);
    EXPECT_THAT(valuesOf(arguments[1]), Each(-7));
}

TEST(SimulatedValues, BlocksMeetAtAGridBarrier) {
    const Module module = kernelOf(R"(
W[bx, tid] = bx * 32 + tid
sync_grid()
Y[bx * 32 + tid] = W[3 - bx, tid])",
                                   {"W = scratch(int32, (4, 32))\nY = tensor(int32, (128,))", 32, 4});
    EXPECT_EQ(outputOf(module), tabulate(128, [](int position) { return (3 - position / 32) * 32 + position % 32; }));
}

TEST(SimulatedValues, ABlockMaySpinOnALaterOne) {
    const Module module = kernelOf(R"(
flag = local(int32, ())
flag = 0
if tid == 0 and bx < 2:
    while flag != -5:
        atomic(X[bx + 1], 0, flag, kind="load", order="acquire")
sync_threads()
Y[bx, tid] = Y[bx + 1, 63 - tid] + 1 if bx < 2 else tid
sync_threads()
if tid == 0:
    atomic(X[bx], -5, kind="store", order="release"))",
                                   {"X = tensor(int32, (3,))\nY = tensor(int32, (3, 64))", 64, 3});
    EXPECT_EQ(outputOf(module), tabulate(3 * 64, [](int position) {
                  return std::array{position + 2, 128 - position, position - 128}[position / 64];
              }));
}

TEST(SimulatedValues, LanesOfOneWarpTakeALockInTurn) {
    const Module module = kernelOf(R"(
S = shared(int32, (2,))
held = local(int32, ())
if tid < 2:
    S[tid] = 0
sync_threads()
held = 1
while held != 0:
    atomic(S[0], 1, held, 0, kind="compare_exchange", order="acquire")
S[1] = S[1] + 1
atomic(S[0], 0, kind="store", order="release")
sync_threads()
Y[tid] = S[1])");
    EXPECT_THAT(outputOf(module), Each(128));
}

TEST(SimulatedValues, FloatAtomicsAddUpInTheOrderOfTheBlocks) {
    const Module module = kernelOf("atomic(Y[0], X[bx] * 1000.0, kind=\"add\")",
                                   {"X = tensor(float32, (300,))\nY = tensor(float32, (1,))", 1, 300});
    const HostArguments arguments = makeInputs(module);
    auto total = static_cast<float>(valuesOf(arguments[1])[0]);
    for (const double value : valuesOf(arguments[0])) {
        const float term = static_cast<float>(value) * 1000.0F;
        total += term;
    }
    simulate(module, arguments);
    EXPECT_THAT(valuesOf(arguments[1]), ElementsAre(total));
}

TEST(SimulatedValues, PrintSuitsEachFieldToItsValue) {
    const Module module =
        kernelOf(R"(print(tid, float16(tid) + float16(0.5), 255, format="%3d: %d %#x 100%%\n"))", {.threads = 2});
    const HostArguments arguments = makeInputs(module);
    std::string text;
    Simulator(module).run(refsOf(arguments), {.print = [&](std::string_view line) { text += line; }});
    EXPECT_EQ(text, "  0: 0.500000 0xff 100%\n  1: 1.500000 0xff 100%\n");
}

TEST(SimulatedValues, FilteredBlocksDoNotRunAndAStoppedRunIsIncomplete) {
    const Module module = kernelOf("Y[bx] = 9", {.threads = 1, .blocks = 128});
    const Simulator simulator(module);
    const HostArguments arguments = makeInputs(module);
    EXPECT_TRUE(
        simulator.run(refsOf(arguments), {.blockFilter = [](auto, auto block) { return block[0] == 2; }}).complete);
    EXPECT_EQ(std::ranges::count(valuesOf(arguments[1]), 9), 1);

    std::stop_source stop;
    stop.request_stop();
    EXPECT_FALSE(simulator.run(refsOf(arguments), {.stop = stop.get_token()}).complete);
}

}  // namespace
}  // namespace tilescope
