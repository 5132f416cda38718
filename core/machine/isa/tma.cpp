#include "core/machine/isa/tma.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/machine/isa/formats.h"
#include "core/machine/isa/support.h"

namespace tilescope::isa {
namespace {

constexpr std::size_t maxRank = 5;
constexpr std::int64_t maxBoxExtent = 256;
constexpr std::uint32_t boxAlignment = 128;

/// One run of the box along its innermost dimension.
struct BoxRow {
    std::uint32_t offset;         // from the box's start, before the swizzle
    std::uint32_t bytesBefore;    // those that lie before the tensor
    std::span<std::byte> inside;  // empty where the row misses the tensor
};

std::uint32_t rowBytes(const TiledTensor& map) {
    return map.box.back() * bytesOf(map.type);
}

/// A row that is narrower than its swizzle mode still takes the mode's whole width.
std::uint32_t rowPitch(const TiledTensor& map) {
    return std::max<std::uint32_t>(rowBytes(map), map.swizzleBytes);
}

void checkCorner(const TiledTensor& map, Coordinates corner) {
    if (corner.size() != map.shape.size()) {
        illegal("a TMA copy has {} coordinates for a tensor map of rank {}", corner.size(), map.shape.size());
    }
    if (std::int64_t{corner.back()} * bytesOf(map.type) % chunkBytes != 0) {
        fault("misaligned", "a TMA box must start at a multiple of 16 bytes along its row, not at element {} of {}",
              corner.back(), nameOf(map.type));
    }
}

template <typename Visit>
void forEachRow(const TiledTensor& map, Coordinates corner, const Visit& visit) {
    checkCorner(map, corner);
    const std::size_t last = map.shape.size() - 1;
    const int elementBytes = bytesOf(map.type);
    const std::int64_t first = std::max(corner[last], 0);
    const std::int64_t end = std::min(corner[last] + map.box[last], map.shape[last]);
    const std::uint32_t rows = boxBytes(map) / rowBytes(map);
    const std::uint32_t pitch = rowPitch(map);
    std::array<std::int64_t, maxRank> position{};
    for (std::uint32_t row = 0; row < rows; ++row) {
        bool inside = first < end;
        std::int64_t element = first;
        for (std::size_t dim = 0; dim < last; ++dim) {
            const std::int64_t index = corner[dim] + position[dim];
            inside = inside && index >= 0 && index < map.shape[dim];
            element += index * map.strides[dim];
        }
        BoxRow boxRow{row * pitch, 0, {}};
        if (inside) {
            boxRow.bytesBefore = (first - corner[last]) * elementBytes;
            boxRow.inside = {map.data + element * elementBytes, static_cast<std::size_t>(end - first) * elementBytes};
        }
        visit(boxRow);
        for (std::size_t dim = last; dim-- > 0;) {
            if (++position[dim] < map.box[dim]) {
                break;
            }
            position[dim] = 0;
        }
    }
}

/// Calls `visit(shared, global, bytes)` for each chunk of the row that has elements inside the tensor.
template <typename Visit>
void forEachChunk(const BoxRow& row, SharedMemory shared, std::uint32_t address, int swizzleBytes, const Visit& visit) {
    const auto chunkAt = [&](std::size_t byte) {
        return &shared[swizzled(address + row.offset + row.bytesBefore + byte, swizzleBytes)];
    };
    std::size_t byte = 0;
    for (; byte + chunkBytes <= row.inside.size(); byte += chunkBytes) {
        visit(chunkAt(byte), &row.inside[byte], chunkBytes);
    }
    if (byte < row.inside.size()) {
        visit(chunkAt(byte), &row.inside[byte], row.inside.size() - byte);
    }
}

template <typename Value>
Value combine(TmaReduction reduction, Value a, Value b) {
    if constexpr (std::is_floating_point_v<Value>) {
        return reduction == TmaReduction::Add   ? a + b
               : reduction == TmaReduction::Min ? std::fmin(a, b)
                                                : std::fmax(a, b);
    } else {
        const Value sum = static_cast<std::make_unsigned_t<Value>>(a) + b;
        return reduction == TmaReduction::Add ? sum : reduction == TmaReduction::Min ? std::min(a, b) : std::max(a, b);
    }
}

template <typename Value, typename Combine>
void update(std::byte* target, const std::byte* source, const Combine& combined) {
    Value total;
    Value value;
    std::memcpy(&total, target, sizeof total);
    std::memcpy(&value, source, sizeof value);
    total = combined(total, value);
    std::memcpy(target, &total, sizeof total);
}

void reduceElement(DType type, TmaReduction reduction, std::byte* target, const std::byte* source) {
    const auto plain = [=](auto a, auto b) { return combine(reduction, a, b); };
    const auto narrow = [=](std::uint16_t a, std::uint16_t b) {
        return encodeFloat(type, combine(reduction, decodeFloat(type, a), decodeFloat(type, b)));
    };
    switch (type) {
        case DType::Int32: return update<std::int32_t>(target, source, plain);
        case DType::UInt32: return update<std::uint32_t>(target, source, plain);
        case DType::Int64: return update<std::int64_t>(target, source, plain);
        case DType::UInt64: return update<std::uint64_t>(target, source, plain);
        case DType::Float32: return update<float>(target, source, plain);
        case DType::Float64: return update<double>(target, source, plain);
        default: return update<std::uint16_t>(target, source, narrow);
    }
}

bool canReduce(DType type, TmaReduction reduction) {
    using enum DType;
    switch (type) {
        case Int32:
        case UInt32:
        case UInt64:
        case Float16:
        case BFloat16: return true;
        case Float32:
        case Float64: return reduction == TmaReduction::Add;
        case Int64: return reduction != TmaReduction::Add;
        default: return false;
    }
}

}  // namespace

void checkTensorMap(const TiledTensor& map) {
    const std::size_t rank = map.shape.size();
    if (rank == 0 || rank > maxRank || map.strides.size() != rank || map.box.size() != rank ||
        map.strides.back() != 1) {
        illegal("a tensor map has 1 to 5 dimensions, of which the last is contiguous");
    }
    if (reinterpret_cast<std::uintptr_t>(map.data) % chunkBytes != 0) {
        fault("misaligned", "the tensor of a tensor map must start at a multiple of 16 bytes");
    }
    for (std::size_t dim = 0; dim < rank; ++dim) {
        const std::int64_t strideBytes = map.strides[dim] * bytesOf(map.type);
        // The driver refuses an extent of 0, for which the launcher makes up.
        if (map.shape[dim] < 0 || map.shape[dim] > std::int64_t{1} << 32) {
            illegal("dimension {} of a tensor map has extent {}, outside 0 to 2^32", dim, map.shape[dim]);
        }
        if (map.box[dim] < 1 || map.box[dim] > maxBoxExtent) {
            illegal("dimension {} of a TMA box has extent {}, outside 1 to 256", dim, map.box[dim]);
        }
        if (dim + 1 < rank && (strideBytes % chunkBytes != 0 || strideBytes < 0 || strideBytes >> 40 != 0)) {
            fault("misaligned",
                  "dimension {} of a tensor map has a stride of {} bytes, not a multiple of 16 below 2^40", dim,
                  strideBytes);
        }
    }
    const int swizzle = map.swizzleBytes;
    if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128) {
        illegal("TMA has no swizzle mode of {} bytes", swizzle);
    }
    if (rowBytes(map) % chunkBytes != 0) {
        fault("misaligned", "the rows of a TMA box have {} bytes, not a multiple of 16", rowBytes(map));
    }
    if (swizzle != 0 && rowBytes(map) > static_cast<std::uint32_t>(swizzle)) {
        illegal("the rows of a TMA box have {} bytes, more than its swizzle mode of {}", rowBytes(map), swizzle);
    }
}

std::uint32_t boxBytes(const TiledTensor& map) {
    std::int64_t bytes = bytesOf(map.type);
    for (const std::int64_t extent : map.box) {
        bytes *= extent;
    }
    return std::min<std::int64_t>(bytes, std::int64_t{1} << 28);  // far more than any block has
}

SharedRange sharedFootprint(const TiledTensor& map, SharedMemory shared, std::uint32_t address) {
    checkTensorMap(map);
    const SharedRange range{address, boxBytes(map) / rowBytes(map) * rowPitch(map)};
    checkShared(shared, range, boxAlignment, "a TMA copy");
    return range;
}

std::vector<std::span<std::byte>> globalFootprint(const TiledTensor& map, Coordinates corner) {
    checkTensorMap(map);
    std::vector<std::span<std::byte>> rows;
    forEachRow(map, corner, [&](const BoxRow& row) {
        if (!row.inside.empty()) {
            rows.push_back(row.inside);
        }
    });
    return rows;
}

void tmaLoad(const TiledTensor& map, Coordinates corner, SharedMemory shared, std::uint32_t address) {
    sharedFootprint(map, shared, address);
    const std::uint32_t bytes = rowBytes(map);
    forEachRow(map, corner, [&](const BoxRow& row) {
        for (std::uint32_t byte = 0; row.inside.size() != bytes && byte < bytes; byte += chunkBytes) {
            std::memset(&shared[swizzled(address + row.offset + byte, map.swizzleBytes)], 0, chunkBytes);
        }
        forEachChunk(row, shared, address, map.swizzleBytes,
                     [](std::byte* to, const std::byte* from, std::size_t count) { std::memcpy(to, from, count); });
    });
}

void tmaStore(const TiledTensor& map, Coordinates corner, SharedMemory shared, std::uint32_t address,
              TmaReduction reduction) {
    sharedFootprint(map, shared, address);
    if (std::ranges::any_of(corner, [](std::int32_t coordinate) { return coordinate < 0; })) {
        illegal("a TMA store cannot start at a negative coordinate");
    }
    // An H100 clips a store to whole chunks, so it overwrites what follows a row that ends within one.
    const std::int64_t tail = map.shape.back() * bytesOf(map.type) % chunkBytes;
    if (tail != 0 && corner.back() + map.box.back() > map.shape.back() && !globalFootprint(map, corner).empty()) {
        fault("out-of-bounds", "a TMA store writes whole 16-byte chunks, and so {} bytes past the end of each row",
              chunkBytes - tail);
    }
    if (reduction != TmaReduction::None && !canReduce(map.type, reduction)) {
        illegal("TMA has no such reduction on {}", nameOf(map.type));
    }
    const auto storeChunk = [&](const std::byte* from, std::byte* to, std::size_t count) {
        if (reduction == TmaReduction::None) {
            std::memcpy(to, from, count);
            return;
        }
        for (std::size_t byte = 0; byte < count; byte += bytesOf(map.type)) {
            reduceElement(map.type, reduction, to + byte, from + byte);
        }
    };
    forEachRow(map, corner,
               [&](const BoxRow& row) { forEachChunk(row, shared, address, map.swizzleBytes, storeChunk); });
}

}  // namespace tilescope::isa
