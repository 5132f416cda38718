#pragma once

#include <array>

#include "core/ir/stmt.h"
#include "core/target/target.h"

namespace tilescope {

enum class ParamKind : std::uint8_t {
    Argument,  // given by the caller, in order
    Size,      // a scalar that is a whole extent or stride of some tensor argument, and is read from it
    Scratch,   // a tensor that lives for one call, and starts uninitialised
};

/// A tensor (`buffer`) or a scalar (`var`) that every kernel of the module may use.
struct Param {
    Buffer buffer;
    Var var;
    ParamKind kind = ParamKind::Argument;
};

/// A descriptor for TMA, built before each launch. Dimensions are listed outermost first.
struct TensorMap {
    Var var;        // of type TensorMap
    Buffer tensor;  // the parameter whose first element is the map's
    DType type = DType::Float16;
    Exprs shape;
    Exprs strides;  // in elements of `type`; the last is 1
    Shape box;
    int swizzleBytes = 0;  // 0, 32, 64 or 128
};

struct Kernel {
    std::string name;
    Origin origin;
    std::array<Expr, 3> grid;  // x, y, z; from constants, scalar parameters and SmCount
    std::array<Var, 3> blockIndex;
    int threads = 128;  // blocks are one-dimensional
    Var threadIndex;
    Block body;

    /// Synchronous shared-memory and fragment accesses of one statement are ordered before the next
    /// statement's, among the threads of one role. insert-barriers makes that explicit and clears this.
    bool implicitOrdering = true;

    /// A read outside a global buffer, in any dimension, gives its safe value, and a write is skipped.
    /// guard-accesses makes that explicit and clears this. Tile copies behave so either way.
    bool implicitGuards = true;

    /// [min_blocks: per SM, for the launch bounds; shared_bytes: set by plan-shared-memory;
    /// swizzle_panel, swizzle_order: the block order that the source asks for;
    /// starts_early: its blocks may set up while the kernel before it ends; cluster: blocksPerCluster].
    Attrs attrs;
};

/// A cluster is two blocks that run at once and can reach each other's shared memory: x and x + 1, for an even x.
/// Their ranks are 0 and 1.
constexpr int blocksPerCluster = 2;

inline bool hasClusters(const Kernel& kernel) {
    return kernel.attrs.has("cluster");
}

/// One function of the user's: its parameters and its launch plan, which is `tensorMaps`, then `kernels` in order.
struct Module {
    std::string name;
    Arch arch = Arch::Sm90a;
    std::vector<Param> params;
    std::vector<TensorMap> tensorMaps;
    std::vector<Kernel> kernels;

    /// [fast_math; disable_warp_specialization; disable_tma; disable_wgmma; disable_vectorize;
    /// outputs: the positions, among the Argument parameters, of those that a call allocates and returns].
    Attrs options;

    std::string nextPass;  // the first pass that has not run; empty in the source, "done" in the last snapshot
};

/// `module` with `transform`, a function from Kernel to Kernel, applied to each kernel.
template <typename Transform>
Module mapKernels(Module module, const Transform& transform) {
    for (Kernel& kernel : module.kernels) {
        kernel = transform(kernel);
    }
    return module;
}

/// Gives each statement of `lowered` that is not one of `previous` a new id, with the id it carried as its parent.
/// For a source module, pass an empty `previous`.
Module numberStatements(Module lowered, const Module& previous);

}  // namespace tilescope
