#include "codegen/cuda/emitter.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "codegen/cuda/nvrtc.h"
#include "passes/pipeline.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr std::string_view twoVectors = "X = tensor(int32, (64,))\nY = tensor(int32, (64,))\nn = scalar(int32)\n";

/// With no options, the kernel's first statement is on line 7.
Module kernelOf(std::string_view body, std::string_view params = twoVectors, std::string_view options = "") {
    return parseModule(
        fmt::format("module(name=\"test\", next_pass=\"done\"{})\n{}@kernel(grid=(1, 1, 1), threads=64)\n"
                    "def main(bx, by, bz, tid):\n    {}\n",
                    options, params, body));
}

std::string cudaOf(const Module& module) {
    return emitCuda(module).listing.text();
}

std::string printed(std::string_view expression) {
    const Listing listing = emitCuda(kernelOf(fmt::format("Y[0] = {}", expression))).listing;
    const std::string& store = listing.lines.end()[-2];
    return store.substr(store.find("= ") + 2, store.size() - store.find("= ") - 3);
}

Diagnostic errorOf(const Module& module) {
    try {
        compileCuda(module, emitCuda(module));
    } catch (const CompileError& error) {
        return error.diagnostic();
    }
    return {};
}

bool succeeds(const std::string& command) {
    return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor): the test's own words
}

Module loweredWgmma(const std::string& accumulator) {
    return loadTestKernel("lowered_wgmma", {{"ACCUMULATOR", accumulator}, {"OUT", "float16"}});
}

TEST(Emitter, ParenthesesGoOnlyWhereTheyHelp) {
    EXPECT_EQ(printed("(n + tid) * 2 + n * (tid * 3) - (n - 1)"), "(n + tid) * 2 + n * (tid * 3) - (n - 1)");
    EXPECT_EQ(printed("n ^ tid ^ tid + 1 << 2"), "n ^ tid ^ ((tid + 1) << 2)");
    EXPECT_EQ(printed("1 if n < 0 or n > 3 and tid != 2 else -(-n * 2)"),
              "n < 0 || (n > 3 && tid != 2) ? 1 : -(-n * 2)");
}

TEST(Emitter, DivisionRoundsDownByTheCheapestMeans) {
    EXPECT_EQ(printed("tid // 3 + tid % 8"), "tid / 3 + tid % 8");
    EXPECT_EQ(printed("n // 8 + n % 8"), "(n >> 3) + (n & 7)");
    EXPECT_EQ(printed("n // 3 + tid % n"), "floor_div(n, 3) + floor_mod(tid, n)");
}

TEST(Emitter, OffsetsAreWideOnlyWhereATensorMayBeLarge) {
    const auto store = [](std::string_view shape) {
        return cudaOf(kernelOf("X[tid, bx] = 1", fmt::format("n = size(int32)\nX = tensor(int8, {})\n", shape)));
    };
    EXPECT_THAT(store("(32768, 32768)"), HasSubstr("X[tid * 32768 + bx]"));
    EXPECT_THAT(store("(65537, 32768)"), HasSubstr("X[int64(tid) * 32768ll + int64(bx)]"));
    EXPECT_THAT(store("(n, 4)"), HasSubstr("X[int64(tid) * 4ll + int64(bx)]"));
}

TEST(Emitter, PointersAreRestrictedOnlyIfNoWriteCanReachThem) {
    EXPECT_THAT(cudaOf(kernelOf("Y[tid] = X[tid]")), HasSubstr("(const int* X, int* Y)"));
    EXPECT_THAT(cudaOf(kernelOf("Y[tid] = X[tid]", twoVectors, ", outputs=[1]")),
                HasSubstr("(const int* __restrict__ X, int* Y)"));
}

TEST(Emitter, AKernelThatStartsEarlyWaitsBeforeItReachesOutside) {
    for (const std::string_view reach : {"m: int32 = X[0]", "if n > 0:\n        return", "print(n, format=\"%d\")"}) {
        Module module = kernelOf(fmt::format("own: int32 = tid + n\n    {}\n    Y[own] = X[1]", reach), twoVectors,
                                 ", outputs=[1]");
        module.kernels[0].attrs = Attrs().withFlag("starts_early");
        EXPECT_THAT(cudaOf(module), AllOf(HasSubstr("own = tid + n;\n    wait_for_previous_kernel();"),
                                          Not(HasSubstr("__restrict__"))));
        EXPECT_EQ(errorOf(module).message, "");
    }
}

TEST(Emitter, AlignedPairsAreNarrowedTogether) {
    const auto narrowing = [](std::string_view index) {
        return kernelOf(fmt::format(R"(small = local(float8_e5m2, (16,))
    for i in unrolled(4):
        small[{}] = float8_e5m2(float32(X[i]))
    Y[tid] = int32(float32(small[4])))",
                                    index));
    };
    EXPECT_THAT(cudaOf(narrowing("i + 2")), HasSubstr("convert_pair(float(X[i]), float(X[i + 1]), &small[i + 2]);"));
    EXPECT_EQ(errorOf(narrowing("i + 2")).message, "");
    EXPECT_THAT(cudaOf(narrowing("i + 1")), Not(HasSubstr("convert_pair")));
    EXPECT_THAT(cudaOf(narrowing("i * 2")), Not(HasSubstr("convert_pair")));
}

TEST(Emitter, TheCompilerLearnsHowManyThreadsThereAre) {
    EXPECT_THAT(cudaOf(kernelOf("Y[tid] = 1")), HasSubstr("__builtin_assume(threadIdx.x < 64);"));
}

TEST(Emitter, OnlyTheHelpersInUseArePasted) {
    EXPECT_THAT(cudaOf(kernelOf("Y[tid] = float16(X[tid])")),
                AllOf(HasSubstr("struct float16"), Not(HasSubstr("bfloat16")), Not(HasSubstr("#include"))));
}

TEST(Emitter, TheUsersTextStaysText) {
    const Module module = kernelOf(R"(größe: int32 = n % 3
    class: float32 = exp(float32(größe))
    expf: float32 = exp(class)
    __global__: int32 = int32(expf) // 3
    floor_div: int32 = n // __global__
    NULL: int32 = floor_div // n
    print(NULL, class, int64(n), format="\"); } 100%% \\ %s %5.2d %x %d\n")
    device_assert(n > 0, message="é */ \" \n"))");
    EXPECT_THAT(cudaOf(module), AllOf(HasSubstr("gru00f6u00dfe"), HasSubstr("const float class_ ="),
                                      HasSubstr(R"(printf("\"); } 100%% \\ %d %5.2g %llx %%d\n", NULL_, )")));
    EXPECT_EQ(errorOf(module).message, "");
}

TEST(Emitter, NvccCompilesTheFileToo) {
    if (!succeeds("nvcc --version > /dev/null 2>&1")) {
        GTEST_SKIP() << "nvcc is not installed";
    }
    const Module module = kernelOf(R"(NAN: float32 = exp10(float32(X[tid]))
    print(NAN, format="%f")
    device_assert(n > 0)
    wgmma_fence()
    sync_grid())");
    const std::string path = testing::TempDir() + fmt::format("tilescope-{}.cu", getpid());
    std::ofstream(path) << cudaOf(module);
    EXPECT_TRUE(succeeds(fmt::format("nvcc -arch=sm_90a -fatbin -o /dev/null '{}'", path)));
    std::filesystem::remove(path);
}

TEST(Emitter, WhatIsNotLoweredIsRefusedAtItsLine) {
    for (const char* body :
         {"copy(X, Y)", "F = fragment(float32, (8,))", "for i in parallel(8):\n        Y[i] = 0", "tc_wait_load()"}) {
        const Diagnostic error = errorOf(kernelOf(body));
        EXPECT_EQ(error.kind, "unsupported") << body;
        EXPECT_EQ(error.span.line, 7) << body;
    }
}

TEST(Nvrtc, AccumulatorsStayInRegistersAndWgmmaIsNotSerialised) {
    for (const char* accumulator : {"float32", "float16"}) {
        const Module module = loweredWgmma(accumulator);
        const CudaBinary binary = compileCuda(module, emitCuda(module));
        EXPECT_THAT(binary.warnings, IsEmpty());
        EXPECT_EQ(binary.kernels.at(0).stackBytes, 0);
        EXPECT_GT(binary.kernels.at(0).registers, 32);
    }
}

TEST(Nvrtc, GuardedStoresOfAResultDoNotSerialiseItsWgmmas) {
    const Module source = moduleOf(TestGemm{.m = 100, .n = 104, .k = 512, .tile = {64, 64, 64}, .stages = 4});
    const Module module = lower(source, {.disabledPasses = {"stage-outputs"}}).snapshots.back().module;
    EXPECT_THAT(cudaOf(module), HasSubstr("wgmma_wait<1>();"));
    EXPECT_THAT(compileCuda(module, emitCuda(module)).warnings, IsEmpty());
}

TEST(Nvrtc, AnArrayWithARunTimeIndexShowsAsStack) {
    const Module module = kernelOf(R"(table = local(int32, (512,))
    for i in range(n):
        table[i] = X[i % 64] * tid
    Y[tid] = table[X[0]])");
    EXPECT_EQ(compileCuda(module, emitCuda(module)).kernels.at(0).stackBytes, 2048);
}

TEST(Nvrtc, SerialisedWgmmaIsReported) {
    const Module module = kernelOf(R"(d = local(float32, (4,))
    wgmma_fence()
    for k in range(n):
        wgmma(uint64(k), uint64(k), d, True, n=8, a_type="float16", b_type="float16")
        d[0] = d[0] + 1.0
        print(k, format="%d")
    wgmma_commit()
    wgmma_wait(0)
    Y[tid] = d[0])");
    const CudaBinary binary = compileCuda(module, emitCuda(module));
    ASSERT_EQ(binary.warnings.size(), 1);
    EXPECT_THAT(binary.warnings[0].message, AllOf(HasSubstr("C75"), HasSubstr("serialized")));
}

TEST(Nvrtc, AssemblerErrorsComeBackAsDiagnostics) {
    const Diagnostic error = errorOf(kernelOf("set_max_registers(7)"));
    EXPECT_EQ(error.kind, "cuda");
    EXPECT_THAT(error.message, HasSubstr("setmaxnreg"));
}

TEST(Nvrtc, PtxLinesLeadBackToTheirStatements) {
    const Module module = loweredWgmma("float32");
    const CudaSource source = emitCuda(module);
    const AssemblyListing ptx = listPtx(compileCuda(module, source), source);
    int waits = 0;
    for (std::size_t i = 0; i < ptx.cudaLines.size(); ++i) {
        if (ptx.listing.lines[i].find("mbarrier.try_wait") != std::string::npos) {
            EXPECT_THAT(source.listing.lines.at(ptx.cudaLines[i] - 1), HasSubstr("mbarrier_wait(&"));
            EXPECT_THAT(ptx.listing.origins[i].span.line, testing::AnyOf(26, 45));
            ++waits;
        }
    }
    EXPECT_EQ(waits, 2);
}

TEST(Nvrtc, SassLinesLeadBackToTheirStatements) {
    const Module module = loweredWgmma("float32");
    const CudaSource source = emitCuda(module);
    const auto sass = listSass(compileCuda(module, source), source);
    if (!sass) {
        GTEST_SKIP() << "nvdisasm is not installed";
    }
    const auto copy = std::ranges::find_if(
        sass->listing.lines, [](const std::string& line) { return line.find("UTMALDG") != std::string::npos; });
    EXPECT_THAT(source.listing.lines.at(sass->cudaLines.at(copy - sass->listing.lines.begin()) - 1),
                HasSubstr("tma_load_2d(&A_shared"));
}

TEST(Nvrtc, TheCacheSurvivesDamage) {
    const std::filesystem::path folder = testing::TempDir() + fmt::format("tilescope-cache-{}", getpid());
    setenv("TILESCOPE_CACHE_DIR", folder.c_str(), 1);
    const Module module = kernelOf("Y[tid] = X[tid]");
    const CudaSource source = emitCuda(module);
    const CudaBinary first = compileCuda(module, source);
    const CudaBinary second = compileCuda(module, source);
    EXPECT_FALSE(first.cached);
    EXPECT_TRUE(second.cached);
    EXPECT_EQ(second.cubin, first.cubin);
    EXPECT_EQ(second.kernels.at(0).registers, first.kernels.at(0).registers);

    const std::filesystem::path entry = *std::filesystem::directory_iterator(folder / "cuda");
    std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 1);
    EXPECT_FALSE(compileCuda(module, source).cached);
    unsetenv("TILESCOPE_CACHE_DIR");
    std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tilescope
