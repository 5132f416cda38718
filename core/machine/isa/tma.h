#pragma once

// cp.async.bulk.tensor in tile mode. Dimensions and coordinates are listed outermost first.

#include <vector>

#include "core/ir/dtype.h"
#include "core/machine/isa/state.h"

namespace tilescope::isa {

struct TiledTensor {
    std::byte* data = nullptr;
    DType type = DType::Float16;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;  // in elements; the last is 1
    std::vector<std::int64_t> box;
    int swizzleBytes = 0;
};

using Coordinates = std::span<const std::int32_t>;

enum class TmaReduction : std::uint8_t { None, Add, Min, Max };

/// Throws a Fault for a tensor map that the driver would refuse to encode.
void checkTensorMap(const TiledTensor& map);

/// What a load adds to its mbarrier's transaction count: the whole box, the part outside the tensor included.
std::uint32_t boxBytes(const TiledTensor& map);

/// Elements outside the tensor arrive as zeros.
void tmaLoad(const TiledTensor& map, Coordinates corner, SharedMemory shared, std::uint32_t address);

/// Elements outside the tensor are skipped.
void tmaStore(const TiledTensor& map, Coordinates corner, SharedMemory shared, std::uint32_t address,
              TmaReduction reduction = TmaReduction::None);

SharedRange sharedFootprint(const TiledTensor& map, SharedMemory shared, std::uint32_t address);

/// The part of each row of the box that lies inside the tensor.
std::vector<std::span<std::byte>> globalFootprint(const TiledTensor& map, Coordinates corner);

}  // namespace tilescope::isa
