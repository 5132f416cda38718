#pragma once

// From an instruction's places to addresses. An address outside its buffer becomes null, with a finding
// unless the access is guarded.

#include "core/machine/thread_block.h"

namespace tilescope::machine {

using LaneAddresses = std::array<std::byte*, warpSize>;

/// For each of `lanes`, the corner of the place, where `bytes` are accessed. Null in the other lanes.
void addressLanes(Warp& warp, const Place& place, LaneMask lanes, int bytes, LaneAddresses& addresses);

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

/// The index of the view's element that lies at `address`, if there is one and the view's shape is known.
std::optional<Shape> indexAt(const View& view, const Memory& memory, const std::byte* address);

/// "A_shared[3, 7]". The views that the instructions use are tried first, since buffers may share storage.
std::string describeElement(const ThreadBlock& block, const Memory& memory, const std::byte* address,
                            std::initializer_list<const Instruction*> users);

std::string describeElement(std::string_view buffer, const Shape& index);

}  // namespace tilescope::machine
