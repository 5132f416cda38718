// Seeded random kernels through the whole pipeline. TILESCOPE_RANDOM_COUNT and TILESCOPE_RANDOM_SEED set how many,
// and the first.

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "codegen/cuda/nvrtc.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/launch/element.h"
#include "core/launch/launcher.h"
#include "core/launch/mirror.h"
#include "tests/lowering/random_kernel.h"
#include "tests/support/simulate.h"

namespace tilescope {
namespace {

constexpr double gpuTimeoutSeconds = 10;

std::uint64_t setting(const char* name, std::uint64_t fallback) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::stoull(value) : fallback;
}

/// Outputs get numbers too, since a random condition may leave one unwritten.
void makeIntegers(HostArguments& arguments) {
    std::mt19937_64 random(1);
    for (const HostArgument& argument : arguments) {
        const auto& tensor = std::get<HostTensor>(argument);
        for (std::int64_t position = 0; position < tensor.size(); ++position) {
            writeElement(tensor.type, tensor.address(position), static_cast<double>(random() % 13) - 6);
        }
    }
}

void forEachKernel(std::uint64_t defaultCount,
                   const std::function<void(const Module&, const AgreementOptions&)>& check) {
    const std::uint64_t first = setting("TILESCOPE_RANDOM_SEED", 0);
    for (std::uint64_t seed = first; seed < first + setting("TILESCOPE_RANDOM_COUNT", defaultCount); ++seed) {
        const RandomKernel kernel = randomKernel(seed);
        SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, kernel.text));
        const Module module = parseModule(kernel.text, "random.tile");
        EXPECT_NO_THROW(check(module, {.inputs = {.scalars = kernel.sizes}, .checked = true, .prepare = makeIntegers}));
    }
}

void runOnGpu(const Gpu& gpu, const Module& module, const HostArguments& arguments) {
    const CudaSource source = emitCuda(module);
    const CudaBinary binary = compileCuda(module, source, {.useCache = false});
    const GpuScope scope(gpu);
    const BoundCall call = bindCall(module, refsOf(arguments), gpu.smCount);
    const GpuMirror mirror(module, call);
    const Launcher launcher(gpu, module, source.kernelNames, binary.cubin, binary.ptx);
    mirror.upload();
    launcher.launch(call, mirror.addresses(), nullptr);
    waitFor(nullptr, gpuTimeoutSeconds);
    mirror.download();
}

TEST(RandomKernels, TheFirstAndLastSnapshotsAgree) {
    forEachKernel(40,
                  [](const Module& module, const AgreementOptions& options) { expectSnapshotsAgree(module, options); });
}

TEST(RandomKernels, EverySnapshotAgrees) {
    forEachKernel(8, [](const Module& module, AgreementOptions options) {
        options.allSnapshots = true;
        expectSnapshotsAgree(module, options);
    });
}

TEST(RandomKernels, EverySnapshotParsesBack) {
    forEachKernel(40, [](const Module& module, const AgreementOptions&) {
        const Lowering lowering = lower(module);
        ASSERT_FALSE(lowering.error) << toString(*lowering.error);
        for (const Snapshot& snapshot : lowering.snapshots) {
            if (snapshot.changed) {
                const std::string text = printModule(snapshot.module);
                ASSERT_EQ(printModule(parseModule(text)), text) << "after " << snapshot.pass;
            }
        }
    });
}

TEST(RandomKernels, TheGpuAgreesWithTheSimulatedSource) {
    const Gpu* gpu = findGpu();
    if (gpu == nullptr || !gpu->canRun(Arch::Sm90a)) {
        GTEST_SKIP() << "needs a Hopper GPU";
    }
    forEachKernel(12, [&](const Module& module, const AgreementOptions& options) {
        const Lowering lowering = lower(module);
        ASSERT_FALSE(lowering.error) << toString(*lowering.error);
        HostArguments expected = makeInputs(module, options.inputs);
        HostArguments actual = makeInputs(module, options.inputs);
        options.prepare(expected);
        options.prepare(actual);
        simulate(module, expected);
        runOnGpu(*gpu, lowering.snapshots.back().module, actual);
        EXPECT_EQ(differenceOf(module, actual, expected), "");
    });
}

}  // namespace
}  // namespace tilescope
