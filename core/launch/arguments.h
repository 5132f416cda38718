#pragma once

// A call's arguments, checked against a module and turned into numbers. The GPU launcher and the
// simulator both start from a BoundCall.

#include <array>
#include <variant>

#include "core/arith/evaluate.h"
#include "core/ir/module.h"

namespace tilescope {

/// Memory that someone else owns, on the host or on the GPU.
struct TensorRef {
    void* data = nullptr;  // null, with no shape, stands for a tensor that the kernel never touches
    DType type = DType::Float32;
    Shape shape;
    Shape strides;  // in elements
};

/// From the start of the first element to the end of the last. No stride is negative.
std::int64_t spannedBytes(const TensorRef& tensor);

using Argument = std::variant<TensorRef, std::int64_t, double>;

struct BoundTensorMap {
    std::size_t param = 0;  // whose memory it describes
    DType type = DType::Float16;
    Shape shape;    // outermost first
    Shape strides;  // in elements
    Shape box;
    int swizzleBytes = 0;
};

struct BoundCall {
    /// One for each of module.params. A Scratch tensor has its shape here, and no data until someone allocates it.
    std::vector<Argument> values;
    std::vector<BoundTensorMap> tensorMaps;
    std::vector<std::array<std::int64_t, 3>> grids;  // one for each kernel; a grid with no blocks is skipped
    int smCount = 0;
};

/// `arguments` has one entry for each parameter of kind Argument. Throws a CompileError if a rank, type, shape,
/// stride or alignment is not what the module declares.
BoundCall bindCall(const Module& module, const std::vector<Argument>& arguments, int smCount);

}  // namespace tilescope
