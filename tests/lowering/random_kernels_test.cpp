// Seeded random kernels through the whole pipeline. TILESCOPE_RANDOM_COUNT and TILESCOPE_RANDOM_SEED set how many,
// and the first.

#include <gtest/gtest.h>

#include <random>

#include "core/ir/text.h"
#include "core/launch/element.h"
#include "tests/lowering/random_kernel.h"
#include "tests/support/gpu_run.h"
#include "tests/support/seeds.h"

namespace tilescope {
namespace {

/// Outputs get numbers too, since a random condition may leave one unwritten.
void makeIntegers(const HostArguments& arguments, unsigned seed) {
    std::mt19937_64 random(seed);
    for (const HostArgument& argument : arguments) {
        const auto& tensor = std::get<HostTensor>(argument);
        for (std::int64_t position = 0; position < tensor.size(); ++position) {
            writeElement(tensor.type, tensor.address(position), static_cast<double>(random() % 13) - 6);
        }
    }
}

void forEachKernel(unsigned defaultCount, const std::function<void(const Module&, const AgreementOptions&)>& check) {
    for (const unsigned seed : randomSeeds(defaultCount)) {
        const RandomKernel kernel = randomKernel(seed);
        SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, kernel.text));
        const Module module = parseModule(kernel.text, "random.tile");
        const auto prepare = [&](const HostArguments& arguments) { makeIntegers(arguments, seed); };
        EXPECT_NO_THROW(check(module, {.inputs = {.scalars = kernel.sizes}, .checked = true, .prepare = prepare}));
    }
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
