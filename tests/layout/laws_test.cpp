// The algebra against the forward map alone, at every point of seeded random layouts.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "core/arith/evaluate.h"
#include "core/layout/algebra.h"
#include "core/layout/fit.h"
#include "core/layout/inverse.h"

namespace tilescope {
namespace {

constexpr int seeds = 150;

struct Traits {
    bool shared = false;  // offsets and a swizzle, rather than threads, registers and replicas
    bool dense = false;   // no padding and no gaps
    int rank = 2;
};

class Random {
public:
    explicit Random(int seed) : m_engine(seed) {}

    std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(m_engine() % limit); }

    Layout layout(const Traits& traits, std::int64_t largest = 200) {
        Shape shape(traits.rank, 1);
        std::vector<Digit> digits;
        for (std::int64_t count = 2 + below(4); count > 0; --count) {
            const auto dim = static_cast<int>(below(traits.rank));
            const std::int64_t radix = Shape{2, 2, 3, 4, 4, 5, 8}[below(7)];
            if (product(shape) * radix <= largest) {
                const Axis axis = traits.shared ? Axis::Offset : below(2) == 0 ? Axis::Thread : Axis::Register;
                digits.push_back({dim, shape[dim], radix, axis});
                shape[dim] *= radix;
            }
        }
        if (!traits.shared && below(2) == 0) {
            digits.push_back({replicaDim, 1, 2 + below(2), Axis::Thread});
        }
        std::ranges::shuffle(digits, m_engine);
        Coordinates strides{1, 1, 1, 1, 1};
        for (Digit& digit : digits) {
            digit.stride = strides[digit.axis] + (!traits.dense && below(4) == 0 ? below(3) : 0);
            strides[digit.axis] = digit.stride * digit.radix;
        }
        if (!traits.dense && shape[0] > 2) {
            shape[0] -= below(2);
        }
        std::vector<Swizzle> swizzles;
        if (traits.shared && !traits.dense && below(2) == 0) {
            swizzles.push_back(
                {static_cast<int>(1 + below(2)), static_cast<int>(3 + below(2)), static_cast<int>(below(2))});
        }
        return {shape, digits, swizzles, traits.shared || traits.dense ? 0 : static_cast<int>(below(3))};
    }

private:
    std::mt19937_64 m_engine;
};

void forEachIndex(const Shape& shape, const std::function<void(const Shape&)>& visit) {
    Shape index(shape.size());
    do {
        visit(index);
    } while (nextIndex(index, shape) && !testing::Test::HasFailure());
}

void forEachSeed(const std::function<void(Random&, bool shared)>& check) {
    for (int seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Random random(seed);
        check(random, seed % 2 == 0);
    }
}

std::set<std::int64_t> threadsOf(const Layout& layout, const Shape& index) {
    std::set<std::int64_t> threads;
    for (const Coordinates& owner : ownersOf(layout, index)) {
        threads.insert(owner.thread);
    }
    return threads;
}

TEST(LayoutLaws, EveryPlaceHoldsAtMostOneElementAndEveryOwnerInverts) {
    forEachSeed([](Random& random, bool shared) {
        const Layout layout = random.layout({shared});
        forEachIndex(layout.shape(), [&](const Shape& index) {
            for (const Coordinates& owner : ownersOf(layout, index)) {
                EXPECT_EQ(elementAt(layout, owner), index);
            }
        });
        std::int64_t held = 0;
        const Shape places{layout.firstThread() + layout.extent(Axis::Thread) + 2, layout.extent(Axis::Register),
                           layout.extent(Axis::Offset)};
        forEachIndex(places, [&](const Shape& at) { held += elementAt(layout, {at[0], at[1], at[2]}) ? 1 : 0; });
        EXPECT_EQ(held, product(layout.shape()) * layout.replicas());
    });
}

TEST(LayoutLaws, TheSymbolicInverseIsTheNumericOne) {
    forEachSeed([](Random& random, bool) {
        const Layout layout = random.layout({});
        const Var thread = makeVar("thread");
        const Var reg = makeVar("reg");
        const HeldElement held = heldElement(layout, thread, reg);
        forEachIndex({layout.firstThread() + layout.extent(Axis::Thread) + 2, layout.extent(Axis::Register)},
                     [&](const Shape& at) {
                         const Bindings bindings{{thread, at[0]}, {reg, at[1]}};
                         const std::optional<Shape> element = elementAt(layout, {at[0], at[1]});
                         ASSERT_EQ(evaluate(held.valid, bindings), element ? 1 : 0);
                         if (element) {
                             EXPECT_EQ((Shape{*evaluate(held.index[0], bindings), *evaluate(held.index[1], bindings)}),
                                       *element);
                             EXPECT_EQ(layout.coordinate(Axis::Thread, *element, *evaluate(held.replica, bindings)),
                                       at[0]);
                         }
                     });
    });
}

TEST(LayoutLaws, ComposingScalesTheOuterCoordinatesAndIsAssociative) {
    forEachSeed([](Random& random, bool shared) {
        const Layout outer = random.layout({shared, true}, 12);
        const Layout inner = random.layout({shared, true}, 12);
        const Layout third = random.layout({shared, true}, 12);
        const Layout whole = compose(outer, inner);
        EXPECT_EQ(compose(whole, third), compose(outer, compose(inner, third)));
        EXPECT_EQ(whole.replicas(), outer.replicas() * inner.replicas());
        forEachIndex(whole.shape(), [&](const Shape& index) {
            const Shape& tile = inner.shape();
            for (const Axis axis : {Axis::Thread, Axis::Register, Axis::Offset}) {
                EXPECT_EQ(whole.coordinate(axis, index),
                          outer.coordinate(axis, {index[0] / tile[0], index[1] / tile[1]}) * inner.extent(axis) +
                              inner.coordinate(axis, {index[0] % tile[0], index[1] % tile[1]}));
            }
        });
    });
}

TEST(LayoutLaws, AReducedRowIsHeldByAllWhoHeldPartOfIt) {
    forEachSeed([](Random& random, bool) {
        const Layout layout = random.layout({});
        const Layout rows = reduceDim(layout, 1);
        for (std::int64_t row = 0; row < layout.shape()[0]; ++row) {
            std::set<std::int64_t> threads;
            for (std::int64_t column = 0; column < layout.shape()[1]; ++column) {
                threads.merge(threadsOf(layout, {row, column}));
            }
            EXPECT_EQ(threadsOf(rows, {row, 0}), threads);
        }
    });
}

TEST(LayoutLaws, PermutingAndStagingKeepEachElementsPlace) {
    forEachSeed([](Random& random, bool) {
        const Layout layout = random.layout({.shared = true, .rank = 3});
        const Layout permuted = permute(layout, {2, 0, 1});
        const Layout staged = withStages(layout, 3, 2);
        const std::int64_t stride = staged.coordinate(Axis::Offset, {1, 0, 0, 0});
        EXPECT_EQ(stride * 2 % 128, 0);
        forEachIndex(layout.shape(), [&](const Shape& i) {
            const std::int64_t offset = layout.coordinate(Axis::Offset, i);
            EXPECT_EQ(permuted.coordinate(Axis::Offset, {i[2], i[0], i[1]}), offset);
            EXPECT_EQ(staged.coordinate(Axis::Offset, {2, i[0], i[1], i[2]}), 2 * stride + offset);
        });
    });
}

TEST(LayoutLaws, ASliceCountsFromItsCorner) {
    int sliced = 0;
    forEachSeed([&](Random& random, bool shared) {
        const Layout layout = random.layout({shared});
        const Shape corner{random.below(layout.shape()[0]), random.below(2) * random.below(layout.shape()[1])};
        const Shape extents{1 + random.below(layout.shape()[0] - corner[0]),
                            1 + random.below(layout.shape()[1] - corner[1])};
        if (const std::optional<Layout> part = slice(layout, corner, extents)) {
            ++sliced;
            const Coordinates start = coordinatesOf(layout, corner);
            forEachIndex(extents, [&](const Shape& index) {
                Coordinates place = coordinatesOf(*part, index);
                place.reg += start.reg;
                place.offset += start.offset;
                EXPECT_EQ(place, coordinatesOf(layout, {corner[0] + index[0], corner[1] + index[1]}));
            });
        }
    });
    EXPECT_GT(sliced, seeds / 3);
}

TEST(LayoutLaws, ReshapingPairsElementsInRowMajorOrder) {
    int reshaped = 0;
    forEachSeed([&](Random& random, bool shared) {
        const Layout layout = random.layout({shared});
        const std::int64_t size = product(layout.shape());
        const std::int64_t last = std::gcd(size, 1 + random.below(8));
        const std::int64_t middle = std::gcd(size / last, 1 + random.below(6));
        const Shape shape{size / last / middle, middle, last};
        if (const std::optional<Layout> other = reshape(layout, shape)) {
            ++reshaped;
            for (std::int64_t position = 0; position < size; ++position) {
                ASSERT_EQ(ownersOf(*other, indexAt(shape, position)),
                          ownersOf(layout, indexAt(layout.shape(), position)));
            }
        }
    });
    EXPECT_GT(reshaped, seeds / 2);
}

TEST(LayoutLaws, NarrowerElementsLieInsideTheWiderOnes) {
    forEachSeed([](Random& random, bool shared) {
        const Layout layout = random.layout({shared, true});
        const Axis axis = shared ? Axis::Offset : Axis::Register;
        const std::optional<Layout> bytes = reshape(layout, {layout.shape()[0], layout.shape()[1] * 4}, 4, 1);
        ASSERT_TRUE(bytes);
        forEachIndex(bytes->shape(), [&](const Shape& index) {
            EXPECT_EQ(bytes->coordinate(axis, index),
                      layout.coordinate(axis, {index[0], index[1] / 4}) * 4 + index[1] % 4);
        });
        EXPECT_EQ(reshape(*bytes, layout.shape(), 1, 4), layout);
    });
    EXPECT_FALSE(reshape(columnMajor({8, 8}), {8, 4}, 2, 4));
}

TEST(LayoutLaws, VectorsAreContiguousAndAligned) {
    forEachSeed([](Random& random, bool) {
        const Layout layout = random.layout({true});
        const std::int64_t width = vectorWidth(layout, 1);
        forEachIndex(layout.shape(), [&](const Shape& index) {
            const std::int64_t first = layout.coordinate(Axis::Offset, {index[0], index[1] / width * width});
            EXPECT_EQ(first % width, 0);
            EXPECT_EQ(layout.coordinate(Axis::Offset, index), first + index[1] % width);
        });
    });
    EXPECT_EQ(vectorWidth(swizzledTile({64, 128}, 2, 128), 1), 8);
    EXPECT_EQ(vectorWidth(Layout::rowMajor({5, 72}), 1), 8);
}

TEST(LayoutLaws, TheFitterRecoversAFragmentFromItsExpressions) {
    forEachSeed([](Random& random, bool) {
        const Layout layout = random.layout({});
        FragmentFunction function{
            .indices = {makeVar("i"), makeVar("j")}, .replica = makeVar("replica"), .replicas = layout.replicas()};
        function.thread = layout.coordinateExpr(Axis::Thread, function.indices, function.replica);
        function.reg = {layout.coordinateExpr(Axis::Register, function.indices)};
        const std::optional<Layout> fitted = fitFragmentLayout(layout.shape(), function);
        ASSERT_TRUE(fitted);
        forEachIndex(layout.shape(),
                     [&](const Shape& index) { EXPECT_EQ(ownersOf(*fitted, index), ownersOf(layout, index)); });
    });
}

TEST(Swizzles, The128ByteModeXorsTheChunkWithTheRow) {
    const Layout layout = swizzledTile({96, 128}, 2, 128);
    forEachIndex(layout.shape(), [&](const Shape& index) {
        const auto [row, column] = std::pair(index[0], index[1]);
        EXPECT_EQ(layout.coordinate(Axis::Offset, index),
                  column / 64 * 96 * 64 + row * 64 + (column % 64 / 8 ^ row % 8) * 8 + column % 8);
    });
    EXPECT_EQ(swizzleName(layout, 2), "128-byte swizzle");
    EXPECT_EQ(swizzleName(layout, 4), "address bits 8-10 XORed into 5-7");
    EXPECT_EQ(swizzleName(Layout::rowMajor({4, 4}), 2), "no swizzle");
}

class Fitter : public testing::Test {
protected:
    Var i = makeVar("i");
    Var j = makeVar("j");
};

TEST_F(Fitter, FindsEveryHardwareSwizzle) {
    for (const int elementBytes : {1, 2, 4}) {
        for (const int bytes : {32, 64, 128}) {
            const Layout layout = swizzledTile({24, 2 * bytes / elementBytes}, elementBytes, bytes);
            EXPECT_EQ(fitSharedLayout(layout.shape(), {i, j}, {layout.coordinateExpr(Axis::Offset, {i, j})}), layout);
        }
    }
}

TEST_F(Fitter, TellsPaddingFromASwizzle) {
    const std::optional<Layout> padded = fitSharedLayout({16, 64}, {i, j}, {i * 72 + j});
    ASSERT_TRUE(padded);
    EXPECT_TRUE(padded->swizzles().empty());
    EXPECT_EQ(fitSharedLayout({16, 64}, {i, j}, {i, j ^ i % 8 * 8}), swizzledTile({16, 64}, 2, 128));
}

TEST_F(Fitter, RefusesWhatDiffersAtASinglePoint) {
    const Expr swapped = select(both(eq(i, 5), ge(j, 14)), j ^ 1, j);
    EXPECT_FALSE(fitSharedLayout({16, 16}, {i, j}, {i, swapped}));
    EXPECT_FALSE(fitSharedLayout({16, 16}, {i, j}, {i, (i + j) % 16}));
    EXPECT_FALSE(firstCollision({16, 16}, {i, j}, {i, (i + j) % 16}));
}

TEST_F(Fitter, NamesTwoElementsThatCollide) {
    const std::optional<Collision> collision = firstCollision({4, 4}, {i, j}, {i * 3 + j});
    ASSERT_TRUE(collision);
    EXPECT_EQ(collision->first, (Shape{0, 3}));
    EXPECT_EQ(collision->second, (Shape{1, 0}));
}

TEST_F(Fitter, NumbersTheRegistersItself) {
    const std::optional<Layout> layout = fitFragmentLayout({8, 16}, {{i, j}, i * 2 + j / 4 % 2});
    ASSERT_TRUE(layout);
    EXPECT_EQ(coordinatesOf(*layout, {3, 13}), (Coordinates{.thread = 7, .reg = 5}));
}

}  // namespace
}  // namespace tilescope
