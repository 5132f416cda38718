#include "tests/instructions/harness.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

struct Blackwell {
    std::string arch = "sm_100a";
    std::string input = "int8";
    std::string accumulator = "int32";
    int rows = 128;
    bool kMajor = true;

    /// Accumulates in tensor memory, and waits for each gemm on a barrier.
    Module module() const {
        const auto operand = [&](int outer, const std::string& k) {
            return kMajor ? fmt::format("{}, {}", outer, k) : fmt::format("{}, {}", k, outer);
        };
        const auto part = [&](int outer) {
            return fmt::format(fmt::runtime(kMajor ? "0:+{}, k * 64:+64" : "k * 64:+64, 0:+{}"), outer);
        };
        return kernelOf(arch, 256,
                        fmt::format("A = tensor({0}, ({1}))\nB = tensor({0}, ({2}))\nC = tensor({3}, ({4}, 64))", input,
                                    operand(rows, "192"), operand(64, "192"), accumulator, rows),
                        fmt::format(R"(
A_shared = shared({0}, ({1}))
B_shared = shared({0}, ({2}))
C_tmem = tmem({3}, ({4}, 64))
done = shared(mbarrier, (1,), arrivals=[1])
C_local = fragment({3}, ({4}, 64))
for k in pipelined(3, num_stages=2):
    copy(A[{5}], A_shared)
    copy(B[{6}], B_shared)
    gemm(A_shared, B_shared, C_tmem, k == 0, done[0], asynchronous=1, {7}=1)
    mbarrier_wait(done[0], k % 2)
copy(C_tmem, C_local)
copy(C_local, C))",
                                    input, operand(rows, "64"), operand(64, "64"), accumulator, rows, part(rows),
                                    part(64), kMajor ? "transpose_b" : "transpose_a"));
    }
};

TEST(TensorMemory, EverySnapshotAgrees) {
    const Module module = Blackwell{}.module();
    const std::string text = textAfter(module, "lower-gemms");
    for (const char* instruction : {"tmem_alloc(", "tc_mma(", "tc_commit(done", "tc_load(", "tmem_dealloc("}) {
        EXPECT_THAT(text, HasSubstr(instruction));
    }
    expectRightAndRaceFree(module, true);
}

TEST(TensorMemory, TakesEachTypeAndMajor) {
    for (const Blackwell& kernel : {Blackwell{.input = "uint8", .kMajor = false},
                                    Blackwell{.input = "float16", .accumulator = "float32", .rows = 256},
                                    Blackwell{.input = "bfloat16", .accumulator = "float32", .kMajor = false},
                                    Blackwell{.input = "float32", .accumulator = "float32"},
                                    Blackwell{.input = "float8_e5m2", .accumulator = "float32"}}) {
        SCOPED_TRACE(kernel.input);
        EXPECT_THAT(textAfter(kernel.module(), "lower-gemms"), HasSubstr("tc_mma("));
        expectRightAndRaceFree(kernel.module());
    }
}

TEST(TensorMemory, MovesToRegistersWhereItCannotStay) {
    for (const Blackwell& kernel :
         {Blackwell{.arch = "sm_90a"}, Blackwell{.arch = "sm_80", .input = "uint8"}, Blackwell{.rows = 64}}) {
        SCOPED_TRACE(kernel.arch);
        EXPECT_THAT(decisionsOf(kernel.module(), "move-accumulators"), HasSubstr("C_tmem: moved to registers"));
        EXPECT_THAT(textAfter(kernel.module(), "move-accumulators"), HasSubstr("mbarrier_arrive(done"));
        expectRightAndRaceFree(kernel.module());
    }
}

const std::string tensors = "A = tensor(float16, (128, 32))\nC = tensor(float16, (128, 128))";

TEST(TensorMemory, FillsAndConvertingCopiesPassThroughRegisters) {
    const Module module = kernelOf("sm_100a", 128, tensors, R"(
S = shared(float16, (128, 32))
sum = tmem(float32, (128, 256))
copy(A, S)
fill(sum[0:+128, 128:+128], 3.0)
for k in range(2):
    gemm(S, S, sum[0:+128, 128:+128], False, transpose_b=1)
copy(sum[0:+128, 128:+128], C))");
    EXPECT_THAT(textAfter(module, "lower-gemms"), HasSubstr("tc_store("));
    expectRightAndRaceFree(module);
}

TEST(TensorMemory, AtomicCopiesKeepWhatTheirDestinationHeld) {
    for (const std::string update :
         {"copy(sum, ones, atomic=\"add\")\ncopy(ones, C)", "copy(ones, sum, atomic=\"add\")\ncopy(sum, C)"}) {
        expectRightAndRaceFree(kernelOf("sm_100a", 128, tensors, R"(
S = shared(float16, (128, 32))
sum = tmem(float32, (128, 128))
ones = fragment(float32, (128, 128))
copy(A, S)
fill(ones, 1.0)
gemm(S, S, sum, True, transpose_b=1)
)" + update));
    }
}

TEST(TensorMemory, AViewMovesWithItsBase) {
    const Module module = kernelOf("sm_100a", 128, tensors, R"(
S = shared(float16, (128, 32))
sum = tmem(float32, (128, 128))
halves = tmem(float32, (2, 64, 128), base=sum, offset=0)
copy(A, S)
gemm(S, S, sum, True, transpose_b=1)
copy(halves[1, 0:+64, 0:+128], C[0:+64, 0:+128])
copy(halves[0, 0:+64, 0:+128], C[64:+64, 0:+128]))");
    EXPECT_THAT(decisionsOf(module, "move-accumulators"), HasSubstr("moved to registers (halves is a view of it)"));
    expectRightAndRaceFree(module);
}

TEST(TensorMemory, OneRoleMultipliesAndAnotherReads) {
    for (const std::string arch : {"sm_100a", "sm_90a"}) {
        const Module module = kernelOf(arch, 160, tensors, R"(
S = shared(float16, (128, 32))
sum = tmem(float32, (128, 128))
done = shared(mbarrier, (1,), arrivals=[1])
copy(A, S)
sync_threads()
if threads(0, 128):
    mbarrier_wait(done[0], 0)
    copy(sum, C)
elif threads(128, 160):
    gemm(S, S, sum, True, done[0], asynchronous=1, transpose_b=1))");
        EXPECT_THAT(decisionsOf(module, "move-accumulators"),
                    HasSubstr(arch == "sm_90a" ? "moved to shared memory" : "stays"));
        expectRightAndRaceFree(module);
    }
}

}  // namespace
}  // namespace tilescope
