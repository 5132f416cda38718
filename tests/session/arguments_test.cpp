#include <gmock/gmock.h>

#include "core/compare/host_tensor.h"
#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/launch/mirror.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Module& scale() {
    static const Module module = parseModule(R"(module(name="scale", arch="sm_90a", outputs=[3])
n = size(int32)
pitch = size(int32)
X = tensor(float32, (n, 8), strides=(pitch, 1))
Unused = tensor(int32, (n,))
factor = scalar(float16)
Y = tensor(float32, (n * 2, 8))

@kernel(grid=(min(n, sm_count()), 1, 1), threads=32, implicit_ordering=1, implicit_guards=1)
def main(bx, by, bz, tid):
    Y[bx, tid] = X[bx, tid] * float32(factor)
)");
    return module;
}

TensorRef tensorOf(DType type, const Shape& shape, const Shape& strides = {}, int offset = 0) {
    alignas(256) static std::array<std::byte, 1024> memory;
    return {memory.data() + offset, type, shape, strides.empty() ? rowMajorStrides(shape) : strides};
}

auto refuses(const std::string& text) {
    return ThrowsMessage<CompileError>(HasSubstr(text));
}

TEST(Arguments, SizesStridesAndGridsComeFromTheCall) {
    const BoundCall call = bindInputs(scale(), {tensorOf(DType::Float32, {5, 8}, {12, 1}), TensorRef{}, 0.1}, 3);
    EXPECT_EQ(std::get<std::int64_t>(call.values[0]), 5);
    EXPECT_EQ(std::get<std::int64_t>(call.values[1]), 12);
    EXPECT_EQ(std::get<double>(call.values[4]), 0.0999755859375);
    EXPECT_THAT(std::get<TensorRef>(call.values[5]).shape, ElementsAre(10, 8));
    EXPECT_THAT(call.grids[0], ElementsAre(3, 1, 1));
}

TEST(Arguments, AWrongCallIsRefusedWithItsValues) {
    const TensorRef x = tensorOf(DType::Float32, {5, 8});
    const auto calling = [](const std::vector<Argument>& inputs) { return [=] { bindInputs(scale(), inputs, 1); }; };
    EXPECT_THAT(calling({x}), refuses("takes 3 arguments, but the call has 1"));
    EXPECT_THAT(calling({x, tensorOf(DType::Int32, {6}), 1.0}),
                refuses("here (5,), but the call passes a tensor of shape (6,)"));
    EXPECT_THAT(calling({x, tensorOf(DType::Int64, {5}), 1.0}),
                refuses("holds int32, but the call passes a tensor of int64"));
    EXPECT_THAT(calling({tensorOf(DType::Float32, {5, 8}, {1, 5}), TensorRef{}, 1.0}), refuses("strides (1, 5)"));
    EXPECT_THAT(calling({tensorOf(DType::Float32, {5, 8}, {}, 4), TensorRef{}, 1.0}), refuses("multiple of 16 bytes"));
    EXPECT_THAT(calling({TensorRef{}, TensorRef{}, 1.0}), refuses("None for 'X', which the kernel reads"));
    EXPECT_THAT(calling({x, TensorRef{}, x}), refuses("'factor' is a scalar"));
}

TEST(Arguments, GridsAndTensorMapsStayWithinCudasLimits) {
    const Module module = parseModule(R"(module(name="rows", arch="sm_90a")
n = size(int32)
pitch = size(int64)
X = tensor(float32, (n, 8), strides=(pitch, 1))
map = tensor_map(X, float32, (n, 8), (pitch, 1), box=[1, 8], swizzle=0)

@kernel(grid=(1, n, 1), threads=32)
def main(bx, by, bz, tid):
    pass
)");
    const auto calling = [&](std::int64_t rows, std::int64_t pitch) {
        return [=] { bindCall(module, {tensorOf(DType::Float32, {rows, 8}, {pitch, 1})}, 1); };
    };
    EXPECT_NO_THROW(calling(65535, 8)());
    EXPECT_THAT(calling(65536, 8), refuses("65536 blocks along y, and CUDA allows 65535"));
    EXPECT_THAT(calling(2, 9), refuses("multiples of 16 bytes, but 'X' has 36"));
    EXPECT_THAT(calling(2, std::int64_t{1} << 38), refuses("below 2^40 bytes"));
}

TEST(Arguments, OverlappingTensorsShareOneRange) {
    const std::vector<Argument> values{tensorOf(DType::Float32, {8}, {}, 48), 7.0,
                                       tensorOf(DType::Float32, {4}, {}, 80),
                                       tensorOf(DType::Float32, {2, 2}, {8, 1}, 16)};
    const std::vector<MemoryRange> ranges = memoryRangesOf(values);
    ASSERT_EQ(ranges.size(), 2);
    EXPECT_THAT(ranges[0].members, ElementsAre(3, 0));
    EXPECT_EQ(ranges[0].bytes, 64);
    EXPECT_EQ(ranges[0].offsetOf(std::get<TensorRef>(values[0])), 48);
    EXPECT_THAT(ranges[1].members, ElementsAre(2));
    EXPECT_EQ(ranges[1].offsetOf(std::get<TensorRef>(values[2])), 0);
}

}  // namespace
}  // namespace tilescope
