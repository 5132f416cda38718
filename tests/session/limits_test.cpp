#include "core/ir/limits.h"

#include <gmock/gmock.h>

#include "app/session/compile.h"
#include "core/compare/host_tensor.h"
#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/system/memory.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

/// Why the kernel is refused, when it is read or compiled. Its first statement is on line 6.
std::string refusalOf(const std::string& body, std::string_view shape = "(1024,)") {
    try {
        const Compiled compiled = compile(parseModule(
            fmt::format("module(name=\"test\", arch=\"sm_80\")\nY = tensor(float32, {})\n\n"
                        "@kernel(grid=(1, 1, 1), threads=32, implicit_ordering=1)\ndef main(bx, by, bz, tid):\n{}",
                        shape, body),
            "k.tile"));
        return compiled.lowering.error ? toString(*compiled.lowering.error) : "";
    } catch (const CompileError& error) {
        return error.what();
    }
}

TEST(Limits, UnrollingCountsAllTheLoopsAroundAStatement) {
    const auto nest = [](std::int64_t inner) {
        return fmt::format("    for i in unrolled(128):\n        for j in unrolled({}):\n            Y[i] = Y[j]\n",
                           inner);
    };
    EXPECT_EQ(refusalOf(nest(limits::unrolledCopies / 128)), "");
    EXPECT_THAT(refusalOf(nest(limits::unrolledCopies / 128 + 1)), HasSubstr("k.tile:7:9: error: [limit] unrolling"));
}

TEST(Limits, WhatThePassesUnrollCountsToo) {
    EXPECT_THAT(refusalOf("    F = fragment(float32, (2048, 2048))\n    fill(F, 1.0)\n"
                          "    for i in unrolled(64):\n        copy(F, Y)\n",
                          "(2048, 2048)"),
                HasSubstr("use smaller tiles or more threads"));
}

TEST(Limits, SizesAreRefusedBeforeTheyOverflow) {
    EXPECT_THAT(refusalOf("    F = fragment(float32, (4096, 4096))\n"), HasSubstr("[limit] 'F' has the shape"));
    EXPECT_THAT(refusalOf("    for i, j in parallel(65536, 65536):\n        Y[0] = 1.0\n"), HasSubstr("[limit]"));
    EXPECT_THAT(refusalOf("    pass\n", "(1073741824, 131072)"), HasSubstr("more than 256 TiB"));
}

TEST(Limits, StatementsAreCounted) {
    std::string body;
    for (int count = 0; count <= limits::statements; ++count) {
        body += "    return\n";
    }
    EXPECT_THAT(refusalOf(body), HasSubstr("more than 20000 statements"));
}

/// An analysis that takes each loop's body twice, at every level, would never end.
TEST(Limits, LoopsMayBeNestedDeeply) {
    std::string body = "    S = shared(float32, (1024,))\n";
    std::string indent = "    ";
    for (int level = 0; level < 40; ++level) {
        body += fmt::format("{0}for i{1} in range(2):\n{0}    copy(Y, S)\n{0}    copy(S, Y)\n", indent, level);
        indent += "    ";
    }
    EXPECT_EQ(refusalOf(body), "");
}

TEST(Limits, ATensorThatWouldExhaustTheMachineIsRefused) {
    EXPECT_THAT([] { HostTensor::allocate(DType::Float64, {availableMemory()}); },
                testing::ThrowsMessage<CompileError>(HasSubstr("MiB are free")));
}

}  // namespace
}  // namespace tilescope
