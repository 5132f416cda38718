#include "core/ir/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

constexpr std::string_view everyForm =
    R"tile(module(name="a \"name\"\n", arch="sm_80", fast_math=1, outputs=[1], next_pass="pipeline")
A = tensor(float16, (n, 64), strides=(128, 1), safe_value=float16(1.5))
größe = tensor(float32, (4,))
n = size(int32)
scale = scalar(float32)
W = scratch(int64, (n,))
A_map = tensor_map(A, float16, (n, 64), (128, 1), box=[8, 64], swizzle=128)

@kernel(grid=((n + 7) // 8, 1, 1), threads=160, implicit_ordering=1, min_blocks=2)
def main(bx, by, bz, tid):
    S = shared(float16, (8, 64), layout=([offset(8, 64)], [offset(64, 1)], swizzle(3, 6, 3)), alignment=1024)
    V = shared(uint32, (128,), base=S, offset=512)
    F = fragment(float32, (16,), layout=([register(2, 1), thread(8, 4)], replica[thread(4, 1)], first_thread(32)))
    full = shared(mbarrier, (2,), arrivals=[1, 128])
    total = local(float32, ())
    total = float32("-inf")
    x: int64 = int64(tid) * int64(-5) - (int64(bx) - int64(5000000000))
    y: uint32 = shuffle_xor(uint32(0xffffffff), reinterpret(uint32, total), 1, 32) >> uint32(3)
    z: bool = not (tid < 3 or tid >= 9) and (tid + 1) ^ 2 == truncdiv(tid, 3)
    if threads(0, 128):
        for i, j in parallel(8, 64):
            S[i, j] = float16(exp2(scale * 0.1) if z else -total if i == j else 1e-30)
    elif threads(128, 160):
        tma_load(S, full[1], A_map, bx * 8, 0)
    for k in pipelined(n, num_stages=2):
        copy(A[k * 8:+8, 0:+64], S, instruction="tma")
        if k > 2:
            break
        elif z:
            continue
        else:
            print(k, total, format="k=%d \"%f\" # not a comment\n")
    while total < 3.0:
        pass
    atomic(größe[1], 2.0, total, kind="add")
    return
)tile";

std::string errorOf(const std::string& body) {
    try {
        parseModule("module()\nA = tensor(float32, (8, 8))\n@kernel(threads=64)\ndef f(bx, by, bz, tid):\n" + body,
                    "k");
    } catch (const CompileError& error) {
        return error.what();
    }
    return "no error";
}

TEST(Text, EveryFormPrintsAsItWasWritten) {
    EXPECT_EQ(listModule(parseModule(everyForm)).text(), everyForm);
}

TEST(Text, OriginsSurviveTheRoundTrip) {
    const std::string printed = printModule(parseModule(everyForm, "dir with space/\"k\".py"));
    const Module parsed = parseModule(printed, "other.tile");
    EXPECT_EQ(printModule(parsed), printed);
    const Origin origin = parsed.kernels[0].body[1]->origin;
    EXPECT_EQ(origin.span, (SourceSpan{"dir with space/\"k\".py", 12, 5, 12}));
    EXPECT_EQ(origin.id, 2U);
}

TEST(Text, ReadsFilesAsWindowsSavesThem) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char c : everyForm) {
        saved += c == '\n' ? "\r\n" : std::string(1, c);
    }
    EXPECT_TRUE(isModuleText(saved));
    EXPECT_FALSE(isModuleText("import tilelang\n"));
    EXPECT_EQ(listModule(parseModule(saved)).text(), everyForm);
}

TEST(Text, ShadowedNamesAreKeptApart) {
    const Module module = parseModule(R"(module()
@kernel()
def f(bx, by, bz, tid):
    x: int32 = tid
    x: int32 = x + 1
    print(x)
)");
    EXPECT_EQ(toString(module.kernels[0].body), "x: int32 = tid\nx_1: int32 = x + 1\nprint(x_1)\n");
}

TEST(Text, MistakesAreReportedWithTheirPlace) {
    EXPECT_EQ(errorOf("    A[0, 0] = y\n"), "k:5:15: error: [syntax] 'y' is not declared here");
    EXPECT_THAT(errorOf("    A[0] = 1.0\n"), HasSubstr("k:5:5: error: [shape] 'A' has shape (8, 8)"));
    EXPECT_THAT(errorOf("    A[0, 0] = (1.0\n"), HasSubstr("k:5:5: error: [syntax] a bracket"));
    EXPECT_THAT(errorOf("    frobnicate(A)\n"), HasSubstr("[unsupported] there is no operation 'frobnicate'"));
    EXPECT_THAT(errorOf("    A[0, 0] = tid / 2\n"), HasSubstr("[type] '/' needs a float"));
    EXPECT_THAT(errorOf("    break\n"), HasSubstr("need a loop"));
    EXPECT_THAT(errorOf("    if threads(32, 96):\n        pass\n"), HasSubstr("threads 32 to 95 are not among"));
    EXPECT_THAT(errorOf("    S = shared(float32, (8, 4))\n    copy(A, S)\n"),
                HasSubstr("k:6:5: error: [shape] 'copy' of 'A' gives the shape (8, 8)"));
    EXPECT_THAT(errorOf("    for i in parallel(4):\n        fill(A, 0)\n"), HasSubstr("k:6:9: error: [unsupported]"));
    EXPECT_THAT(errorOf("    S = shared(float32, (8,), layout=([offset(2, 1), offset(4, 1)],))\n"),
                HasSubstr("two elements share a place"));
}

TEST(Text, ANameIsFreeAgainOnceItsBlockEnds) {
    const Module module = parseModule(R"(module()
@kernel()
def f(bx, by, bz, tid):
    x: int32 = 0
    if tid < 3:
        x: int32 = 1
        x_2: int32 = 2
        x: int32 = 3
    x: int32 = 4
    x: int32 = 5
)");
    EXPECT_THAT(toString(module.kernels[0].body),
                testing::EndsWith("    x_2: int32 = 2\n    x_3: int32 = 3\nx_1: int32 = 4\nx_2: int32 = 5\n"));
}

TEST(Text, AnAtomicNeedsOperandsThatSuitIt) {
    EXPECT_THAT(errorOf(R"(    atomic(A[0, 0], 1.0, kind="compare_exchange"))"),
                HasSubstr("the value that it expects"));
    EXPECT_THAT(errorOf(R"(    atomic(A[0, 0:+4], 1.0, kind="add"))"), HasSubstr("works on one element"));
    EXPECT_THAT(errorOf("    old = local(int32, ())\n    atomic(A[0, 0], 1.0, old, kind=\"add\")"),
                HasSubstr("an atomic on float32 cannot return int32"));
}

TEST(Effects, FollowTensorMapsAndAtomics) {
    const Module module = parseModule(everyForm);
    const std::vector<ParamUse> uses = paramUses(module);
    EXPECT_TRUE(uses[0].read && !uses[0].written);
    EXPECT_TRUE(uses[1].read && uses[1].written);
    EXPECT_FALSE(uses[4].read || uses[4].written);
    const KernelInputs inputs = inputsOf(module, module.kernels[0]);
    EXPECT_THAT(inputs.params, testing::ElementsAre(0, 1, 2, 3));
    EXPECT_THAT(inputs.tensorMaps, testing::ElementsAre(0));
}

TEST(Effects, VariablesSetUnderAThreadConditionVary) {
    const Module module = parseModule(R"(module()
@kernel()
def f(bx, by, bz, tid):
    a = local(int32, ())
    b = local(int32, ())
    c = local(int32, ())
    for k in range(4):
        c = b
        a = a + bx
        if tid < 3:
            b = 1
    print(a, b, c)
)");
    const Uniformity uniformity(module.kernels[0]);
    const Exprs& values = module.kernels[0].body.back()->args;
    EXPECT_TRUE(uniformity.isUniform(values[0]));
    EXPECT_FALSE(uniformity.isUniform(values[1]));
    EXPECT_FALSE(uniformity.isUniform(values[2]));
}

}  // namespace
}  // namespace tilescope
