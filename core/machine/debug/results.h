#pragma once

// What the debugger shows, as plain values.

#include <array>

#include "core/ir/diagnostic.h"
#include "core/ir/expr.h"

namespace tilescope {

/// A moment of a run: a warp of one block is about to run a statement.
struct DebugPosition {
    std::size_t kernel = 0;
    std::array<std::int64_t, 3> block{};
    std::int64_t step = -1;  // statements that the block's warps have begun; -1 is before the first
    int warp = 0;

    bool operator==(const DebugPosition&) const = default;
};

struct WarpState {
    Origin origin;  // of the statement that it is at; none before it starts and after it ends
    std::uint32_t activeLanes = 0;
    std::string status;  // "running", "ended", "waits for phase 1 (parity 1) of full[0], which has ..."
};

struct ScalarState {
    std::string name;
    DType type = DType::Int32;
    std::vector<std::string> lanes;  // one value if all lanes share it, else 32; empty text in an inactive lane
};

struct BarrierState {
    std::string name;        // "full[2]", or "barrier 1" for a named barrier
    std::int64_t phase = 0;  // those completed
    std::int64_t arrivals = 0;
    std::int64_t expectedArrivals = 0;
    std::int64_t bytes = 0;
    std::int64_t expectedBytes = 0;
};

/// A buffer on the chip. A local one has the block's threads as an extra first dimension.
struct BufferState {
    std::string name;
    Scope scope = Scope::Shared;
    DType type = DType::Float32;
    Shape shape;
    std::vector<double> values;  // in logical, row-major order

    /// Where each value lies in physical order: its place in a grid with rows of `physicalWidth` elements.
    /// A row is one thread's registers, or 128 bytes of shared memory.
    std::vector<std::int32_t> physical;
    std::int64_t physicalWidth = 1;
};

struct BlockState {
    std::vector<WarpState> warps;
    std::vector<ScalarState> scalars;  // these and the buffers are those in scope in the stopped warp
    std::vector<BarrierState> barriers;
    std::vector<BufferState> buffers;
};

/// A value that an element held, and the statement that put it there.
struct HistoryEntry {
    int depth = 0;  // entries are a tree in pre-order: the children of one are the values that it was made from
    std::string buffer;
    Shape index;
    double value = 0;

    /// "copy", "gemm", "store", "wgmma"...; or "input", "uninitialized", "never written", "earlier kernel" or "other
    /// block".
    std::string operation;
    Origin origin;
    int thread = 0;
    std::string iteration;                  // "k = 3, i = 0"
    std::optional<DebugPosition> position;  // of the statement, to go there
    std::int64_t omittedSources = 0;        // those that are not listed below it

    /// Names this value for Debugger::expand.
    struct Reference {
        std::size_t kernel = 0;
        std::vector<std::array<std::int64_t, 3>> blocks;  // those that add to the element; the last is traced
        int memory = 0;
        std::int64_t offset = 0;
        int bytes = 0;
        std::int64_t write = 0;  // counts the block's writes from 1; 0 is none, and -1 is its last
    } reference;
};

}  // namespace tilescope
