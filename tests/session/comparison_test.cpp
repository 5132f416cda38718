#include "core/compare/comparison.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "core/launch/element.h"

namespace tilescope {
namespace {

using enum ElementState;
using testing::ElementsAre;

HostTensor tensorOf(DType type, const std::vector<double>& values, Shape shape = {}, const Shape& strides = {}) {
    const HostTensor tensor = HostTensor::allocate(type, shape.empty() ? Shape{std::ssize(values)} : shape, strides);
    for (std::int64_t position = 0; position < tensor.size(); ++position) {
        writeElement(type, tensor.address(position), values[position]);
    }
    return tensor;
}

void poison(const HostTensor& tensor, std::int64_t position) {
    std::fill_n(tensor.address(position), bytesOf(tensor.type), poisonOf(tensor.type));
}

TEST(Comparison, TellsTheKindsOfMismatchApart) {
    const HostTensor actual = tensorOf(DType::Float16, {1, 2.5, NAN, 0, NAN, INFINITY, 0, 9});
    const HostTensor expected = tensorOf(DType::Float32, {1.0001, 2, 3, 4, NAN, INFINITY, 0, 5});
    poison(actual, 3);
    poison(actual, 6);
    poison(expected, 6);
    const Comparison result = compareTensors("C", actual, expected, {.relative = 1e-3});
    EXPECT_THAT(result.states, ElementsAre(Right, Wrong, NotANumber, NeverWritten, Right, Right, NotCompared, Wrong));
    EXPECT_EQ(result.compared, 7);
    EXPECT_EQ(result.mismatches, 4);
    EXPECT_EQ(result.bothNotANumber, 1);
    EXPECT_EQ(result.largestError, 4);
    ASSERT_EQ(result.worst.size(), 4);
    EXPECT_EQ(result.worst[2].position, 7);
    EXPECT_EQ(result.worst[3].position, 1);
}

TEST(Comparison, FollowsStrides) {
    const std::vector<double> values{1, 2, 3, 4, 5, 6};
    const HostTensor columnMajor = tensorOf(DType::Int32, values, {2, 3}, {1, 4});
    EXPECT_EQ(compareTensors("C", columnMajor, tensorOf(DType::Int64, values, {2, 3}), {}).mismatches, 0);
}

TEST(Comparison, SeesTheLastBitOfWideIntegers) {
    const HostTensor actual = tensorOf(DType::Int64, {0x1p60});
    actual.address(0)[0] = std::byte{1};
    EXPECT_EQ(compareTensors("C", actual, tensorOf(DType::Int64, {0x1p60}), {}).mismatches, 1);
}

TEST(Comparison, HugeMaskedValuesDoNotWidenTheTolerance) {
    std::vector<double> values(64, 1);
    std::fill_n(values.begin(), 40, -1e38);
    const HostTensor expected = tensorOf(DType::Float32, values);
    values[50] = 1.5;
    EXPECT_EQ(compareTensors("C", tensorOf(DType::Float32, values), expected, {.ofTypical = 1e-3}).mismatches, 1);
}

TEST(Comparison, AnOverflowIsATieOnlyAmongValuesThatGrowToIt) {
    const auto statesBeside = [](double first, double growth) {
        std::vector<double> actual{2e38, 5, NAN, INFINITY, NAN, 2e38};
        std::vector<double> expected{INFINITY, INFINITY, -INFINITY, 1e35, 7, 0};
        for (int step = 0; step < 32; ++step) {
            expected.push_back(actual.emplace_back(first * std::pow(growth, step)));
        }
        const HostTensor reference = tensorOf(DType::Float32, expected);
        poison(reference, 5);
        auto states = compareTensors("C", tensorOf(DType::Float32, actual), reference, {.ofTypical = 1e-3}).states;
        states.resize(6);
        return states;
    };
    EXPECT_THAT(statesBeside(1e20, 3), ElementsAre(Tie, Wrong, Tie, Tie, NotANumber, Wrong));
    for (const auto& states : {statesBeside(1, 1.1), statesBeside(-1e30, 1)}) {
        EXPECT_THAT(states, ElementsAre(Wrong, Wrong, NotANumber, NotANumber, NotANumber, Wrong));
    }
}

TEST(Comparison, AReferenceThatMayOverflowExcusesNoSmallValue) {
    const HostTensor expected = tensorOf(DType::Float32, {3e38, 3e38});
    Comparison result = compareTensors("C", tensorOf(DType::Float32, {NAN, 0}), expected, {.relative = 1e-3});
    markTies(result, expected, tensorOf(DType::Float32, {INFINITY, INFINITY}));
    EXPECT_THAT(result.states, ElementsAre(Tie, Wrong));
}

TEST(Comparison, ASampleCountsOnlyWhatTheReferenceWrote) {
    const HostTensor before = tensorOf(DType::Float32, {1, 1, 1});
    const Comparison result = compareTensors("C", tensorOf(DType::Float32, {2, 3, 4}),
                                             tensorOf(DType::Float32, {2, 1, 5}), {}, {.changedFrom = &before});
    EXPECT_THAT(result.states, ElementsAre(Right, NotCompared, Wrong));
}

TEST(Comparison, AnIndexIsATieOnlyIfTheReferenceFlipsToIt) {
    const HostTensor expected = tensorOf(DType::Int32, {10, 10, 10});
    Comparison result = compareTensors("C", tensorOf(DType::Int32, {40, 20, 11}), expected, {});
    markTies(result, expected, tensorOf(DType::Int32, {40, 40, 10}));
    EXPECT_THAT(result.states, ElementsAre(Tie, Wrong, Wrong));
    EXPECT_EQ(result.ties, 1);
    EXPECT_EQ(result.mismatches, 2);
}

}  // namespace
}  // namespace tilescope
