#pragma once

// From an instruction's places to addresses. An address outside its buffer becomes null, with a finding
// unless the access is guarded.

#include "core/machine/thread_block.h"

namespace tilescope::machine {

using LaneAddresses = std::array<std::byte*, warpSize>;

/// From an element's number by the view's strides to its bytes from the start of the storage.
std::int64_t byteOffset(const View& view, std::int64_t element, std::int64_t origin);

/// The usual case, which needs no work for each lane: all have the same offset in their storage, and it is valid.
std::optional<std::int64_t> commonOffset(const Warp& warp, const Place& place, int bytes);

/// For each of `lanes`, the corner of the place, where `bytes` are accessed. Null in the other lanes.
/// Returns the lanes that have an address.
LaneMask addressLanes(Warp& warp, const Place& place, LaneMask lanes, int bytes, LaneAddresses& addresses);

/// The corner of the place in one lane. Ends the block if it is outside its buffer.
std::byte* addressOf(Warp& warp, const Place& place, int lane, int bytes);

/// The bytes of a place whose extents are constant.
int bytesOf(const Place& place);

struct Tile {
    const View* view = nullptr;
    const Memory* memory = nullptr;
    Shape extents;
    std::vector<std::byte*> addresses;  // in row-major order; of a fragment, the first replica's
    int thread = 0;                     // for whom it is accessed
};

/// Every element of a region. Those outside the buffer are legal if `clipped`.
Tile addressTile(Warp& warp, const Place& place, int lane, bool clipped);

/// A tile seen as lines along one of its dimensions.
struct Lines {
    std::int64_t count = 1;
    std::int64_t length = 1;
    std::int64_t step = 1;

    Lines(const Shape& extents, std::int64_t dim);
    std::int64_t at(std::int64_t line, std::int64_t along) const {
        return (line / step * length + along) * step + line % step;
    }
};

}  // namespace tilescope::machine
