#include "core/machine/addressing.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "core/machine/naming.h"
#include "core/machine/transfer.h"
#include "core/system/wide_vectors.h"

namespace tilescope::machine {
namespace {

/// Far outside all memory, yet safe to add to.
constexpr std::int64_t nowhere = std::numeric_limits<std::int64_t>::min() / 16;

/// In elements. Each takes some twenty bytes while a tile operation runs.
constexpr std::int64_t largestTile = 1 << 26;

/// Products of a user's indices may wrap, which must not be undefined here.
std::int64_t multiplyAdd(std::int64_t a, std::int64_t b, std::int64_t sum) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b) + sum);
}

/// The offsets at which `bytes` lie within one thread's reach.
struct Bounds {
    std::int64_t last;

    Bounds(const View& view, const Memory& memory, int bytes)
        : last((view.scope == Scope::Local ? memory.storage->bytes : memory.bytes) - bytes) {}
    bool hold(std::int64_t offset) const { return offset >= 0 && offset <= last; }
};

void reportOutside(Warp& warp, const Place& place, int lane, const Shape& step = {}) {
    if (!warp.block.isFirstReport(*warp.current, "out-of-bounds")) {
        return;
    }
    Shape index;
    Shape shape;
    std::string reason;
    for (const Dimension& dimension : place.dimensions) {
        const std::size_t position = index.size();
        index.push_back(warp.integer(dimension.index, lane) + (step.empty() ? 0 : step[position]));
        shape.push_back(warp.integer(dimension.size, lane));
        const std::int64_t extent = step.empty() ? warp.integer(dimension.extent, lane) : 1;
        if (reason.empty() && (index.back() < 0 || index.back() > shape.back() - extent)) {
            const std::string subject = extent == 1 ? fmt::format("index {} is", index.back())
                                                    : fmt::format("{} elements from {} reach", extent, index.back());
            reason = fmt::format("{} outside dimension {}, which has extent {}", subject, position, shape.back());
        }
    }
    if (reason.empty()) {
        reason = fmt::format("it lies outside the memory of {}", warp.block.memoryOf(*place.view).storage->name);
    }
    warp.block.report(
        {"out-of-bounds",
         warp.current->origin.span,
         fmt::format("{} is out of bounds: {}", describeElement(place.view->name, index), reason),
         {{warp.current->origin.span, fmt::format("accessed by {}; {} has shape ({})", describeLane(warp, lane),
                                                  place.view->name, fmt::join(shape, ", "))}}});
    if (warp.block.memoryOf(*place.view).traps) {
        throw BlockAborted{};
    }
}

using LaneOffsets = std::array<std::int64_t, warpSize>;

/// Adds one dimension's share to each lane's element, and returns the lanes whose index is not below `limit`.
template <typename Index>
[[gnu::always_inline]] inline LaneMask addIndices(const std::byte* source, std::int64_t stride, std::int64_t limit,
                                                  LaneOffsets& elements) {
    const auto indices = readAs<std::array<Index, warpSize>>(source);
    std::make_unsigned_t<Index> largest = 0;
    for (int lane = 0; lane < warpSize; ++lane) {
        elements[lane] = multiplyAdd(indices[lane], stride, elements[lane]);
        largest = std::max<decltype(largest)>(largest, indices[lane]);
    }
    LaneMask outside = 0;
    if (static_cast<Index>(largest) < 0 || static_cast<Index>(largest) >= limit) {
        for (int lane = 0; lane < warpSize; ++lane) {
            outside |= indices[lane] < 0 || indices[lane] >= limit ? 1U << lane : 0;
        }
    }
    return outside;
}

TILESCOPE_WIDE_VECTORS LaneMask addDimension(const Warp& warp, const Operand& index, std::int64_t stride,
                                             std::int64_t limit, LaneOffsets& elements) {
    return index.type == DType::Int32 ? addIndices<std::int32_t>(warp.at(index, 0), stride, limit, elements)
                                      : addIndices<std::int64_t>(warp.at(index, 0), stride, limit, elements);
}

/// Sets each address to `data` plus an offset of `start` plus the lane's element. False if an offset passes `last`.
TILESCOPE_WIDE_VECTORS bool addressAll(const LaneOffsets& elements, int elementBytes, std::int64_t start,
                                       std::int64_t last, std::byte* data, LaneAddresses& addresses) {
    const int shift = std::countr_zero(static_cast<unsigned>(elementBytes));
    std::uint64_t signs = 0;
    for (int lane = 0; lane < warpSize; ++lane) {
        const std::uint64_t offset = (static_cast<std::uint64_t>(elements[lane]) << shift) + start;
        signs |= offset | (last - offset);
        writeAs(static_cast<void*>(&addresses[lane]), reinterpret_cast<std::uintptr_t>(data) + offset);
    }
    return signs >> 63 == 0;
}

/// The indices below this are inside the dimension, with all that the access takes along it.
std::int64_t limitOf(const Warp& warp, const View& view, const Dimension& dimension, int bytes) {
    const int lane = warp.firstLane();
    const std::int64_t reach = view.guarded || bytes <= view.elementBytes ? 1 : warp.integer(dimension.extent, lane);
    return warp.integer(dimension.size, lane) - reach + 1;
}

void requireDefinedIndices(Warp& warp, const Place& place, LaneMask lanes) {
    requireDefined(warp, place.origin, lanes, "an address");
    for (const Dimension& dimension : place.dimensions) {
        requireDefined(warp, dimension.index, lanes, "an address");
    }
}

TILESCOPE_WIDE_VECTORS void addressEvenly(std::byte* start, std::int64_t step, std::int64_t count,
                                          std::byte** addresses) {
    for (std::int64_t index = 0; index < count; ++index) {
        addresses[index] = start + index * step;
    }
}

/// False, with nothing done, if an offset from `data + origin` is outside `last`.
TILESCOPE_WIDE_VECTORS bool addressByTable(const std::int32_t* offsets, std::int64_t count, std::byte* data,
                                           std::int64_t origin, std::int64_t last, std::byte** addresses) {
    std::int64_t signs = 0;
    for (std::int64_t index = 0; index < count; ++index) {
        signs |= (origin + offsets[index]) | (last - origin - offsets[index]);
    }
    for (std::int64_t index = 0; signs >= 0 && index < count; ++index) {
        addresses[index] = data + origin + offsets[index];
    }
    return signs >= 0;
}

/// Addresses a run of consecutive elements with one check for all, as most rows of a tile allow. False if it cannot.
bool addressRun(const View& view, const Bounds& bounds, std::byte* data, std::int64_t origin, std::int64_t first,
                std::span<std::byte*> addresses) {
    const std::int64_t count = std::ssize(addresses);
    if (const Placement* placement = view.placement.get()) {
        return !view.placementIsBases && first >= 0 && first <= std::ssize(placement->offsets) - count &&
               addressByTable(&placement->offsets[first], count, data, origin, bounds.last, addresses.data());
    }
    const std::int64_t start = byteOffset(view, first, origin);
    if (!bounds.hold(start) || !bounds.hold(start + (count - 1) * view.elementBytes)) {
        return false;
    }
    addressEvenly(data + start, view.elementBytes, count, addresses.data());
    return true;
}

}  // namespace

std::int64_t byteOffset(const View& view, std::int64_t element, std::int64_t origin) {
    const Placement* placement = view.placement.get();
    if (placement == nullptr) {
        return multiplyAdd(element, view.elementBytes, origin);
    }
    if (!view.placementIsBases) {
        const bool inside = static_cast<std::uint64_t>(element) < placement->offsets.size();
        return inside ? placement->offsets[element] + origin : nowhere;
    }
    const auto bytes = static_cast<std::uint64_t>(multiplyAdd(element, view.elementBytes, origin));
    const std::uint64_t baseElement = bytes / placement->elementBytes;
    return baseElement < placement->offsets.size()
               ? placement->offsets[baseElement] + static_cast<std::int64_t>(bytes % placement->elementBytes)
               : nowhere;
}

std::optional<std::int64_t> commonOffset(const Warp& warp, const Place& place, int bytes) {
    const auto isSimple = [&](const Operand& operand) {
        const Taint* taints = warp.taintsOf(operand);
        return operand.spread != Spread::Varying && (taints == nullptr || taints[warp.firstLane()] == 0);
    };
    const View& view = *place.view;
    std::int64_t element = 0;
    for (const Dimension& dimension : place.dimensions) {
        const std::int64_t index = warp.integer(dimension.index, 0);
        if (!isSimple(dimension.index) || index < 0 || index >= limitOf(warp, view, dimension, bytes)) {
            return std::nullopt;
        }
        element = multiplyAdd(index, warp.integer(dimension.stride, warp.firstLane()), element);
    }
    const std::int64_t offset = byteOffset(view, element, warp.integer(place.origin, 0));
    const bool holds = isSimple(place.origin) && Bounds(view, warp.block.memoryOf(view), bytes).hold(offset);
    return holds ? std::optional(offset) : std::nullopt;
}

LaneMask addressLanes(Warp& warp, const Place& place, LaneMask lanes, int bytes, LaneAddresses& addresses) {
    const View& view = *place.view;
    const Memory& memory = warp.block.memoryOf(view);
    const bool checked = warp.block.program().checked;
    if (checked) {
        requireDefinedIndices(warp, place, lanes);
    }

    const int first = warp.firstLane();
    LaneOffsets elements{};
    std::int64_t common = 0;
    LaneMask outside = 0;
    for (const Dimension& dimension : place.dimensions) {
        const Operand& index = dimension.index;
        const std::int64_t stride = warp.integer(dimension.stride, first);
        const std::int64_t limit = limitOf(warp, view, dimension, bytes);
        if (index.spread != Spread::Varying) {
            const std::int64_t value = warp.integer(index, 0);
            common = multiplyAdd(value, stride, common);
            outside |= value < 0 || value >= limit ? allLanes : 0;
        } else {
            outside |= addDimension(warp, index, stride, limit, elements);
        }
    }

    // The hardware knows no dimensions, so an unchecked run only minds the storage's ends.
    LaneMask wild = checked && !view.guarded ? lanes & outside : 0;
    const LaneMask reached = checked || view.guarded ? lanes & ~outside : lanes;
    const Bounds bounds(view, memory, bytes);
    const std::int64_t threadStride = view.scope == Scope::Local ? memory.storage->threadStride : 0;
    const std::int64_t origin = warp.integer(place.origin, first);
    const bool originVaries = place.origin.spread == Spread::Varying;
    std::byte* const data = memory.data + warp.firstThread * threadStride;
    const bool isPlain = !view.placement && !originVaries && threadStride == 0 &&
                         addressAll(elements, view.elementBytes, multiplyAdd(common, view.elementBytes, origin),
                                    bounds.last, data, addresses);
    forEachLane(isPlain ? ~reached : allLanes, [&](int lane) { addresses[lane] = nullptr; });
    forEachLane(isPlain ? 0 : reached, [&](int lane) {
        const std::int64_t offset = byteOffset(view, multiplyAdd(1, elements[lane], common),
                                               originVaries ? warp.integer(place.origin, lane) : origin);
        if (bounds.hold(offset)) {
            addresses[lane] = data + lane * threadStride + offset;
        } else {
            wild |= 1U << lane;
        }
    });
    if (wild != 0) {
        reportOutside(warp, place, std::countr_zero(wild));
    }
    return reached & ~wild;
}

std::byte* addressOf(Warp& warp, const Place& place, int lane, int bytes) {
    if (const std::optional<std::int64_t> offset = commonOffset(warp, place, bytes)) {
        const Memory& memory = warp.block.memoryOf(*place.view);
        return memory.data + *offset +
               (place.view->scope == Scope::Local ? (warp.firstThread + lane) * memory.storage->threadStride : 0);
    }
    LaneAddresses addresses;
    addressLanes(warp, place, 1U << lane, bytes, addresses);
    if (addresses[lane] == nullptr) {
        throw BlockAborted{};
    }
    return addresses[lane];
}

int bytesOf(const Place& place) {
    std::int64_t bytes = place.view->elementBytes;
    for (const Dimension& dimension : place.dimensions) {
        bytes *= dimension.extent.bits;
    }
    return static_cast<int>(bytes);
}

Tile addressTile(Warp& warp, const Place& place, int lane, bool clipped) {
    const View& view = *place.view;
    const Memory& memory = warp.block.memoryOf(view);
    requireDefinedIndices(warp, place, 1U << lane);
    Tile tile{.view = &view, .memory = &memory, .thread = warp.firstThread + lane};

    // For each dimension, what each step along it adds to the element's number.
    std::vector<Shape> terms;
    Shape firstOutside(place.dimensions.size());
    bool overhangs = false;
    double count = 1;
    for (const Dimension& dimension : place.dimensions) {
        const std::int64_t corner = warp.integer(dimension.index, lane);
        const std::int64_t size = warp.integer(dimension.size, lane);
        const std::int64_t stride = warp.integer(dimension.stride, lane);
        tile.extents.push_back(std::max<std::int64_t>(0, warp.integer(dimension.extent, lane)));
        count *= static_cast<double>(tile.extents.back());
        if (count > largestTile) {
            warp.block.abort(
                {"limit", warp.current->origin.span,
                 fmt::format("a region of {} has extents ({}), and the simulator takes {} elements at most", view.name,
                             fmt::join(tile.extents, ", "), largestTile)});
        }
        Shape& along = terms.emplace_back();
        for (std::int64_t step = 0; step < tile.extents.back(); ++step) {
            const bool inside = corner >= -step && corner < size - step;
            along.push_back(inside ? multiplyAdd(corner + step, stride, 0) : nowhere);
            if (!inside && !std::exchange(overhangs, true)) {
                firstOutside[terms.size() - 1] = step;
            }
        }
    }
    if (terms.empty()) {
        terms.push_back({0});
    }
    Shape rows{0};
    for (const Shape& along : std::span(terms).first(terms.size() - 1)) {
        Shape product;
        for (const std::int64_t row : rows) {
            for (const std::int64_t term : along) {
                product.push_back(row == nowhere || term == nowhere ? nowhere : multiplyAdd(1, row, term));
            }
        }
        rows = std::move(product);
    }

    const Bounds bounds(view, memory, view.elementBytes);
    const std::int64_t origin = warp.integer(place.origin, lane);
    std::byte* const data = memory.data + (view.scope == Scope::Local ? tile.thread * memory.storage->threadStride : 0);
    bool wild = overhangs && !clipped && count > 0;
    tile.addresses.resize(rows.size() * terms.back().size());
    std::byte** address = tile.addresses.data();
    const Shape& columns = terms.back();
    const bool consecutive = !columns.empty() && std::ranges::count(columns, nowhere) == 0 &&
                             (columns.size() == 1 || multiplyAdd(-1, columns[0], columns[1]) == 1);
    for (const std::int64_t row : rows) {
        if (consecutive && row != nowhere &&
            addressRun(view, bounds, data, origin, multiplyAdd(1, row, columns[0]), {address, columns.size()})) {
            address += columns.size();
            continue;
        }
        for (const std::int64_t term : columns) {
            if (row != nowhere && term != nowhere) {
                const std::int64_t offset = byteOffset(view, multiplyAdd(1, row, term), origin);
                *address = bounds.hold(offset) ? data + offset : nullptr;
                wild = wild || *address == nullptr;
            }
            ++address;
        }
    }
    if (wild) {
        reportOutside(warp, place, lane, firstOutside);
    }
    return tile;
}

Lines::Lines(const Shape& extents, std::int64_t dim) {
    for (std::int64_t other = 0; other < std::ssize(extents); ++other) {
        (other == dim ? length : count) *= extents[other];
        step *= other > dim ? extents[other] : 1;
    }
}

}  // namespace tilescope::machine
