// Each tile-N folder holds text of version N, which every later release must read. Never edit a released one.

#include <gmock/gmock.h>

#include "core/ir/limits.h"
#include "core/ir/math.h"
#include "core/ir/syntax.h"
#include "core/ir/visit.h"
#include "core/system/files.h"
#include "tests/formats/fixtures.h"
#include "tests/formats/tile_property.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string repeated(const std::string& text, int count) {
    std::string result;
    for (int i = 0; i < count; ++i) {
        result += text;
    }
    return result;
}

std::string errorOf(const std::string& text) {
    try {
        parseModule(text, "k");
    } catch (const CompileError& error) {
        return error.what();
    }
    return "no error";
}

std::string errorInKernel(const std::string& body) {
    return errorOf("module()\nA = tensor(float32, (8, 8))\n@kernel()\ndef f(bx, by, bz, tid):\n " + body + "\n");
}

std::string everyForm() {
    return readFile(formatsFolder / fmt::format("tile-{}/every_form.tile", syntax::version));
}

TEST(TileFormat, EveryVersionOpens) {
    for (int version = 1; version <= syntax::version; ++version) {
        for (const auto& file : fixturesIn(fmt::format("tile-{}", version), ".tile")) {
            EXPECT_TRUE(isModuleText(readFile(file))) << file;
            EXPECT_EQ(errorOf(readFile(file)), "no error") << file;
        }
    }
}

TEST(TileFormat, TheCurrentVersionPrintsAsItsFixtureIsWritten) {
    const std::string text = everyForm();
    std::string bare;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        bare += line.starts_with('#') ? "" : line.substr(0, line.find("  # @")) + "\n";
    }
    const Module module = parseModule(text);
    EXPECT_EQ(listModule(module).text(), bare);
    EXPECT_THAT(printModule(module), StartsWith(text.substr(0, text.find('\n') + 1)));
    EXPECT_EQ(module.kernels[0].body[0]->origin.span, (SourceSpan{"dir with space/\"k\".py", 5, 9, 6}));
    EXPECT_EQ(module.kernels[0].body[1]->origin.span.file, "hélper.py");
}

TEST(TileFormat, TheFixtureHasAllOfTheSyntax) {
    std::vector<std::string_view> calls(std::begin(syntax::loopNames), std::end(syntax::loopNames));
    std::ranges::copy(syntax::allocatorNames, std::back_inserter(calls));
    std::ranges::transform(allOps(), std::back_inserter(calls), &OpInfo::name);
    std::ranges::transform(mathFunctions(), std::back_inserter(calls), &MathFunction::name);
    for (auto type = DType::Bool; type < DType::MBarrier; type = static_cast<DType>(static_cast<int>(type) + 1)) {
        calls.push_back(nameOf(type));
    }
    const std::string text = everyForm();
    for (const std::string_view call : calls) {
        EXPECT_TRUE(text.find(fmt::format(" {}(", call)) != std::string::npos ||
                    text.find(fmt::format("({}(", call)) != std::string::npos)
            << "add a use of " << call << " to every_form.tile";
    }
    for (const syntax::Spelling& spelling : syntax::spellings) {
        EXPECT_NE(text.find(spelling.text), std::string::npos) << "add a use of " << spelling.text;
    }
}

TEST(TileFormat, TextWithNoVersionIsOfTheFirst) {
    const std::string text = readFile(formatsFolder / "tile-1/every_form.tile");
    EXPECT_EQ(listModule(parseModule(text.substr(text.find('\n') + 1))).text(), listModule(parseModule(text)).text());
}

TEST(TileFormat, ANewerVersionIsRefusedAndNotTakenForPython) {
    const std::string text = "# tile format 99\nanything { may \" follow\n";
    EXPECT_TRUE(isModuleText(text));
    EXPECT_THAT(errorOf(text), StartsWith("k:1:1: error: [unsupported] this is version 99 of the text form"));
}

TEST(TileFormat, InvisibleCharactersAreNamed) {
    EXPECT_EQ(errorInKernel("while\u00a0tid:"),
              "k:5:7: error: [syntax] the invisible character U+00A0 cannot stand here");
    EXPECT_THAT(errorInKernel("\x1b[1mpass"), HasSubstr("U+001B"));
    EXPECT_THAT(errorInKernel("pa\u200bss"), HasSubstr("U+200B"));
    EXPECT_EQ(errorInKernel("print(format=\"\u00a0\")  # \u00a0"), "no error");
}

TEST(TileLimits, DepthIsRefusedBeforeTheStackEnds) {
    constexpr int many = 30'000;
    for (const std::string& value : {repeated("(", many) + "1" + repeated(")", many), "tid" + repeated(" + tid", many),
                                     repeated("-", many) + "tid", repeated("tid if tid else ", many) + "tid",
                                     repeated("(", 40) + "tid" + repeated(repeated(" + tid", 40) + ")", 40)}) {
        EXPECT_THAT(errorInKernel("print(" + value + ")"), HasSubstr("[limit] this expression is more than"));
    }
    EXPECT_THAT(errorInKernel("if tid:\n  pass" + repeated("\n elif tid:\n  pass", 1000)),
                HasSubstr("[limit] statements are nested"));
    const auto nested = [](int depth) {
        std::string text;
        for (int level = 1; level <= depth; ++level) {
            text += "while tid:\n " + repeated(" ", level);
        }
        return text + "pass";
    };
    EXPECT_THAT(errorInKernel(nested(1000)), HasSubstr("[limit] statements are nested"));
    // Each declaration holds on to the one before.
    EXPECT_THAT(errorInKernel("x = local(int8, ())" + repeated("\n x = local(int8, (), safe_value=x)", 2000)),
                HasSubstr("[limit] this expression is more than"));

    EXPECT_EQ(errorInKernel(nested(limits::blockDepth)), "no error");
    EXPECT_EQ(errorInKernel("print(tid" + repeated(" + tid", limits::exprDepth - 1) + ")"), "no error");
}

TEST(TileLimits, NumbersNeitherOverflowNorWrap) {
    for (const char* line :
         {"S = shared(int8, (4294967296, 4294967296))", "fill(A[0:+4294967296, 0:+4294967296], 0)",
          "for i, j in parallel(4294967296, 4294967296):\n  pass", "S = shared(int8, (4,), alignment=4294967312)",
          "S = shared(int8, (4,), layout=([offset(4, 9223372036854775807)],))",
          "S = shared(int8, (4,), layout=([offset(65536, 1), offset(65536, 1)],))",
          "S = shared(int8, (4,), layout=([offset(4, 1)], swizzle(2147483647, 2147483647, 0)))",
          "if threads(-2147483648, 2147483647):\n  pass", "print(18446744073709551616)"}) {
        EXPECT_THAT(errorInKernel(line), HasSubstr("[limit]")) << line;
    }
    EXPECT_THAT(errorOf("module()\n@kernel(threads=4294967424)\n"), HasSubstr("4294967424 is out of range"));

    const Module module = parseModule(
        "# file \"a\"\nmodule()\n@kernel()\ndef f(x, y, z, t):\n return  # @0:99999999999:1-1 4294967295<0\n");
    EXPECT_EQ(module.kernels[0].body[0]->origin.id, 1U);
    EXPECT_EQ(module.kernels[0].body[0]->origin.span.line, 5);
}

TEST(TileLimits, WhatTheFuzzerFoundStaysMended) {
    for (const auto& file : fixturesIn("found", ".tile")) {
        EXPECT_NO_THROW(exerciseTile(readFile(file))) << file;
    }
}

}  // namespace
}  // namespace tilescope
