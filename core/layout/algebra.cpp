#include "core/layout/algebra.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/ir/diagnostic.h"
#include "core/layout/inverse.h"
#include "core/system/integers.h"
#include "core/target/multiprocessor.h"

namespace tilescope {
namespace {

Swizzle hardwareSwizzle(int elementBytes, int swizzleBytes) {
    return {highestBit(swizzleBytes / chunkBytes), highestBit(wavefrontBytes / elementBytes),
            highestBit(chunkBytes / elementBytes)};
}

/// The indices that the digits of `dim` can express: its extent, and the padding.
std::int64_t reach(const Layout& layout, int dim) {
    std::int64_t span = 1;
    for (const Digit& digit : layout.digits()) {
        span *= digit.dim == dim ? digit.radix : 1;
    }
    return span;
}

/// The axis along which a layout's elements are stored side by side.
Axis storageAxis(const Layout& layout) {
    if (layout.extent(Axis::Lane) > 1 || layout.extent(Axis::Column) > 1) {
        return Axis::Column;
    }
    return layout.extent(Axis::Offset) > 1 ? Axis::Offset : Axis::Register;
}

/// The digits of dimensions [begin, end) as those of a single one, lowest first.
std::optional<std::vector<Digit>> mergedDigits(const Layout& layout, int begin, int end) {
    std::vector<Digit> digits;
    std::int64_t below = 1;
    for (int dim = end - 1; dim >= begin; --dim) {
        const std::int64_t extent = layout.shape()[dim];
        if (dim != begin && reach(layout, dim) != extent) {
            return std::nullopt;
        }
        for (Digit digit : layout.digits()) {
            if (digit.dim == dim) {
                digit.dim = 0;
                digit.divisor *= below;
                digits.push_back(digit);
            }
        }
        below *= extent;
    }
    std::vector<Digit> merged = Layout({below}, std::move(digits)).digits();
    std::ranges::sort(merged, {}, &Digit::divisor);
    return merged;
}

/// Deals the digits of one long dimension out to dimensions [begin, end) of `shape`.
bool splitDigits(const std::vector<Digit>& digits, const Shape& shape, int begin, int end, std::vector<Digit>& out) {
    int dim = end - 1;
    std::int64_t divisor = 1;
    for (Digit digit : digits) {
        const bool highest = digit == digits.back();
        while (digit.radix > 1) {
            while (dim > begin && divisor == shape[dim]) {
                --dim;
                divisor = 1;
            }
            const std::int64_t radix = dim == begin ? digit.radix : std::min(digit.radix, shape[dim] / divisor);
            if ((dim != begin && shape[dim] % (divisor * radix) != 0) || (!highest && digit.radix % radix != 0)) {
                return false;
            }
            out.push_back({dim, divisor, radix, digit.axis, digit.stride});
            divisor *= radix;
            digit.stride *= radix;
            digit.radix = divideUp(digit.radix, radix);
        }
    }
    return true;
}

std::optional<Layout> reshapeElements(const Layout& layout, const Shape& shape) {
    const Shape& from = layout.shape();
    if (product(from) != product(shape) || product(shape) == 0) {
        return std::nullopt;
    }
    std::vector<Digit> digits;
    std::ranges::copy_if(layout.digits(), std::back_inserter(digits),
                         [](const Digit& digit) { return digit.dim == replicaDim; });
    // Each round takes the fewest dimensions of either shape that hold the same elements.
    int fromEnd = static_cast<int>(from.size());
    int toEnd = static_cast<int>(shape.size());
    while (true) {
        while (fromEnd > 0 && from[fromEnd - 1] == 1) {
            --fromEnd;
        }
        while (toEnd > 0 && shape[toEnd - 1] == 1) {
            --toEnd;
        }
        if (fromEnd == 0) {
            return tryLayout(shape, std::move(digits), layout.swizzles(), layout.firstThread());
        }
        int fromBegin = fromEnd - 1;
        int toBegin = toEnd - 1;
        for (std::int64_t have = from[fromBegin], want = shape[toBegin]; have != want;) {
            have < want ? have *= from[--fromBegin] : want *= shape[--toBegin];
        }
        const auto merged = mergedDigits(layout, fromBegin, fromEnd);
        if (!merged || !splitDigits(*merged, shape, toBegin, toEnd, digits)) {
            return std::nullopt;
        }
        fromEnd = fromBegin;
        toEnd = toBegin;
    }
}

/// Each element becomes `parts` neighbours along a new last dimension.
Layout splitElements(const Layout& layout, std::int64_t parts) {
    Shape outer = layout.shape();
    outer.push_back(1);
    Shape inner(outer.size(), 1);
    inner.back() = parts;
    return compose(Layout(outer, layout.digits(), layout.swizzles(), layout.firstThread()),
                   Layout::rowMajor(inner, storageAxis(layout)));
}

/// The inverse of splitElements.
std::optional<Layout> joinElements(const Layout& layout) {
    Shape shape = layout.shape();
    const std::int64_t parts = shape.back();
    shape.pop_back();
    const int last = static_cast<int>(shape.size());
    const Axis axis = storageAxis(layout);
    if (vectorWidth(layout, last, axis) < parts) {
        return std::nullopt;
    }
    std::vector<Digit> digits = layout.digits();
    std::erase_if(digits, [&](const Digit& digit) { return digit.dim == last; });
    for (Digit& digit : digits) {
        digit.stride /= digit.axis == axis ? parts : 1;
    }
    std::vector<Swizzle> swizzles = layout.swizzles();
    for (Swizzle& swizzle : swizzles) {
        swizzle.from -= highestBit(parts);
        swizzle.to -= highestBit(parts);
    }
    return tryLayout(shape, std::move(digits), std::move(swizzles), layout.firstThread());
}

/// The digits of [corner, corner + extent) of one dimension. False if the range cuts one unevenly.
bool sliceDim(const Layout& layout, int dim, std::int64_t corner, std::int64_t extent, std::vector<Digit>& out) {
    for (Digit digit : layout.digits()) {
        if (digit.dim != dim) {
            continue;
        }
        const std::int64_t first = corner / digit.divisor;
        const std::int64_t count = (corner + extent - 1) / digit.divisor - first + 1;
        if (count == 1) {
            continue;
        }
        const bool wraps = first % digit.radix + count > digit.radix;
        if (corner % digit.divisor != 0 || (wraps && first % digit.radix != 0)) {
            return false;
        }
        digit.radix = std::min(digit.radix, count);
        out.push_back(digit);
    }
    return true;
}

}  // namespace

Layout compose(const Layout& outer, const Layout& inner) {
    ensure(outer.shape().size() == inner.shape().size(), "composed layouts have one rank");
    Shape shape = inner.shape();
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        shape[dim] *= outer.shape()[dim];
    }
    std::vector<Digit> digits = inner.digits();
    for (Digit digit : outer.digits()) {
        digit.divisor *= digit.dim == replicaDim ? 1 : inner.shape()[digit.dim];
        digit.stride *= inner.extent(digit.axis);
        digits.push_back(digit);
    }
    std::vector<Swizzle> swizzles = inner.swizzles();
    for (const Swizzle& swizzle : outer.swizzles()) {
        const std::int64_t scale = inner.extent(Axis::Offset);
        ensure(std::has_single_bit(static_cast<std::uint64_t>(scale)), "a swizzle moves tiles of a power of two");
        swizzles.push_back({swizzle.bits, swizzle.from + highestBit(scale), swizzle.to + highestBit(scale)});
    }
    return {std::move(shape), std::move(digits), std::move(swizzles), outer.firstThread() + inner.firstThread()};
}

Layout columnMajor(const Shape& shape, Axis axis) {
    std::vector<int> reversed(shape.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return permute(Layout::rowMajor(Shape(shape.rbegin(), shape.rend()), axis), reversed);
}

Layout replicatedElement(std::size_t rank, std::int64_t threads) {
    return {Shape(rank, 1), {Digit{replicaDim, 1, threads, Axis::Thread, 1}}};
}

Layout withFirstThread(const Layout& layout, int firstThread) {
    return {layout.shape(), layout.digits(), layout.swizzles(), firstThread};
}

Layout withoutReplicas(const Layout& layout) {
    std::vector<Digit> digits = layout.digits();
    std::erase_if(digits, [](const Digit& digit) { return digit.dim == replicaDim; });
    return {layout.shape(), std::move(digits), layout.swizzles(), layout.firstThread()};
}

Layout compactRegisters(const Layout& layout) {
    std::vector<Digit> digits = layout.digits();
    std::ranges::sort(digits, {}, &Digit::stride);
    std::int64_t stride = 1;
    for (Digit& digit : digits) {
        if (digit.axis == Axis::Register) {
            digit.stride = stride;
            stride *= digit.radix;
        }
    }
    return {layout.shape(), std::move(digits), layout.swizzles(), layout.firstThread()};
}

Layout reduceDim(const Layout& layout, int dim) {
    Shape shape = layout.shape();
    shape[dim] = 1;
    std::vector<Digit> digits = layout.digits();
    std::erase_if(digits, [&](const Digit& digit) { return digit.dim == dim && digit.axis != Axis::Thread; });
    for (Digit& digit : digits) {
        digit.dim = digit.dim == dim ? replicaDim : digit.dim;
    }
    return compactRegisters({std::move(shape), std::move(digits), {}, layout.firstThread()});
}

Layout permute(const Layout& layout, const std::vector<int>& order) {
    ensure(order.size() == layout.shape().size(), "a permutation names every dimension");
    Shape shape;
    for (const int dim : order) {
        shape.push_back(layout.shape()[dim]);
    }
    std::vector<Digit> digits = layout.digits();
    for (Digit& digit : digits) {
        if (digit.dim != replicaDim) {
            digit.dim = static_cast<int>(std::ranges::find(order, digit.dim) - order.begin());
        }
    }
    return {std::move(shape), std::move(digits), layout.swizzles(), layout.firstThread()};
}

std::optional<Layout> slice(const Layout& layout, const Shape& corner, const Shape& extents) {
    std::vector<Digit> digits;
    std::ranges::copy_if(layout.digits(), std::back_inserter(digits),
                         [](const Digit& digit) { return digit.dim == replicaDim; });
    for (int dim = 0; dim < std::ssize(corner); ++dim) {
        const bool inside = corner[dim] >= 0 && extents[dim] > 0 && corner[dim] + extents[dim] <= layout.shape()[dim];
        if (!inside || !sliceDim(layout, dim, corner[dim], extents[dim], digits)) {
            return std::nullopt;
        }
    }
    const Coordinates start = coordinatesOf(layout, corner);
    if (start.offset % swizzlePeriod(layout) != 0) {
        return std::nullopt;
    }
    return tryLayout(extents, std::move(digits), layout.swizzles(), static_cast<int>(start.thread));
}

std::optional<Layout> reshape(const Layout& layout, const Shape& shape, int fromBytes, int toBytes) {
    if (fromBytes >= toBytes) {
        return reshapeElements(fromBytes == toBytes ? layout : splitElements(layout, fromBytes / toBytes), shape);
    }
    Shape parts = shape;
    parts.push_back(toBytes / fromBytes);
    const std::optional<Layout> split = reshapeElements(layout, parts);
    return split ? joinElements(*split) : std::nullopt;
}

Layout withStages(const Layout& layout, std::int64_t stages, int elementBytes) {
    const std::int64_t alignment = std::max<std::int64_t>(swizzlePeriod(layout), wavefrontBytes / elementBytes);
    Shape shape = layout.shape();
    shape.insert(shape.begin(), stages);
    std::vector<Digit> digits = layout.digits();
    for (Digit& digit : digits) {
        ++digit.dim;
    }
    digits.push_back({0, 1, stages, Axis::Offset, roundUp(layout.extent(Axis::Offset), alignment)});
    return {std::move(shape), std::move(digits), layout.swizzles()};
}

std::int64_t vectorWidth(const Layout& layout, int dim, Axis axis) {
    const std::vector<Digit> digits = digitsOn(layout, axis);
    if (digits.empty() || digits[0].dim != dim || digits[0].divisor != 1 || digits[0].stride != 1) {
        return 1;
    }
    // The highest digit of a dimension never wraps, so its radix need not be a multiple of the width.
    const auto radix = static_cast<std::uint64_t>(digits[0].radix);
    auto multiples = digits[0].radix >= layout.shape()[dim] ? std::bit_floor(radix) : radix;
    for (std::size_t i = 1; i < digits.size(); ++i) {
        multiples |= static_cast<std::uint64_t>(digits[i].stride);
    }
    for (const Swizzle& swizzle : layout.swizzles()) {
        multiples |= std::uint64_t{1} << swizzle.to;
    }
    return std::int64_t{1} << std::countr_zero(multiples);
}

Layout swizzledTile(const Shape& shape, int elementBytes, int swizzleBytes) {
    if (swizzleBytes == 0) {
        return Layout::rowMajor(shape);
    }
    ensure(shape.size() >= 2, "a swizzled tile has rows and columns");
    const int columns = static_cast<int>(shape.size()) - 1;
    const int rows = columns - 1;
    const std::int64_t width = swizzleBytes / elementBytes;
    const std::int64_t blocks = divideUp(shape[columns], width);
    std::int64_t stride = roundUp(shape[rows], 8) * width;
    std::vector<Digit> digits{{columns, 1, width, Axis::Offset, 1},
                              {rows, 1, shape[rows], Axis::Offset, width},
                              {columns, width, blocks, Axis::Offset, stride}};
    stride *= blocks;
    for (int dim = rows - 1; dim >= 0; --dim) {
        digits.push_back({dim, 1, shape[dim], Axis::Offset, stride});
        stride *= shape[dim];
    }
    return {shape, std::move(digits), {hardwareSwizzle(elementBytes, swizzleBytes)}};
}

std::optional<int> swizzleBytesOf(const Layout& layout, int elementBytes) {
    if (layout.swizzles().empty()) {
        return 0;
    }
    for (const int bytes : {32, 64, 128}) {
        if (layout.swizzles() == std::vector{hardwareSwizzle(elementBytes, bytes)}) {
            return bytes;
        }
    }
    return std::nullopt;
}

std::int64_t swizzlePeriod(const Layout& layout) {
    int bits = 0;
    for (const Swizzle& swizzle : layout.swizzles()) {
        bits = std::max(bits, swizzle.from + swizzle.bits);
    }
    return std::int64_t{1} << bits;
}

std::string swizzleName(const Layout& layout, int elementBytes) {
    if (const std::optional<int> bytes = swizzleBytesOf(layout, elementBytes)) {
        return *bytes == 0 ? "no swizzle" : fmt::format("{}-byte swizzle", *bytes);
    }
    std::string name;
    for (const Swizzle& swizzle : layout.swizzles()) {
        const auto bitsFrom = [&](int first) {
            first += highestBit(elementBytes);
            return swizzle.bits == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + swizzle.bits - 1);
        };
        name += fmt::format("{}address bit{} {} XORed into {}", name.empty() ? "" : ", ", swizzle.bits == 1 ? "" : "s",
                            bitsFrom(swizzle.from), bitsFrom(swizzle.to));
    }
    return name;
}

std::vector<Digit> digitsOn(const Layout& layout, Axis axis) {
    std::vector<Digit> digits = layout.digits();
    std::erase_if(digits, [&](const Digit& digit) { return digit.axis != axis; });
    std::ranges::sort(digits, {}, &Digit::stride);
    return digits;
}

}  // namespace tilescope
