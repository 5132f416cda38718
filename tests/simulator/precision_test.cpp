#include "core/compare/precision.h"

#include "tests/simulator/small_kernels.h"

namespace tilescope {
namespace {

/// Of the result of a loop that makes `total` the value of `step` 4096 times.
double roundoffOf(std::string_view step) {
    constexpr auto loop = R"(
total = local(float32, ())
total = 0.0
for k in range(4096):
    total = {}
Y[tid] = total)";
    const Module module =
        kernelOf(fmt::format(loop, step), {"X = tensor(float32, (4096,))\nY = tensor(float32, (128,))"});
    const HostArguments arguments = makeInputs(module);
    const BoundCall call = bindCall(module, refsOf(arguments), simulatedSmCount);
    return precisionOf(module, call, ReferenceKind::Source).back().roundoff;
}

TEST(Precision, ALongSumHasOneErrorHoweverItIsWritten) {
    const double ofSum = roundoffOf("total + X[k] * X[tid]");
    EXPECT_GT(ofSum, 10 * roundoffOf("X[k] * X[tid]"));
    EXPECT_EQ(roundoffOf("total - X[k] * X[tid]"), ofSum);
    EXPECT_GE(roundoffOf("fma(X[k], X[tid], total)"), ofSum);
}

}  // namespace
}  // namespace tilescope
