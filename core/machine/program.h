#pragma once

// A kernel as the simulated GPU sees it. Compiled code does the arithmetic and the control flow. For everything else
// it writes operands into its warp's frame and calls `execute` with an Instruction that says where they are.

#include <bit>
#include <deque>

#include "core/ir/stmt.h"
#include "core/machine/scalars.h"
#include "core/target/target.h"

namespace tilescope::machine {

using LaneMask = std::uint32_t;
constexpr LaneMask allLanes = ~LaneMask{0};

/// The lanes of the warp that starts at `firstThread` which are among `threads`.
LaneMask lanesIn(ThreadRange threads, int firstThread);

template <typename Visit>
void forEachLane(LaneMask lanes, const Visit& visit) {
    for (; lanes != 0; lanes &= lanes - 1) {
        visit(std::countr_zero(lanes));
    }
}

/// Zero in a defined value. A checked run keeps one for each byte of memory and each lane of a value. Reading
/// `neverWritten` gives a number that stands for that read, and results inherit it from their operands.
using Taint = std::uint8_t;
constexpr Taint neverWritten = 0xff;

enum class Spread : std::uint8_t {
    Constant,
    Uniform,  // one value for the warp
    Varying,  // one for each lane
};

struct Operand {
    Spread spread = Spread::Constant;
    DType type = DType::Int64;
    int laneStride = 0;
    int offset = 0;         // in the frame
    int taintOffset = -1;   // of 32 taints in the frame, if the value may be undefined
    std::int64_t bits = 0;  // of a constant
};

enum class Space : std::uint8_t {
    Global,
    Shared,
    Tile,       // one copy for the block: a fragment with no layout, or a buffer in tensor memory
    Registers,  // one copy for each thread
    Tensor,     // the tensor memory that instructions address
};

/// One allocation.
struct Storage {
    std::string name;
    Space space = Space::Global;
    std::int64_t address = 0;  // in the block's memory
    std::int64_t bytes = 0;    // of one copy
    std::int64_t threadStride = 0;
};

/// A layout as tables of byte offsets.
struct Placement {
    int elementBytes = 1;
    std::vector<std::int32_t> offsets;     // of each element's first replica, in row-major order
    std::vector<std::int32_t> replicas;    // from the first replica to each; only in a fragment
    std::vector<std::int32_t> ownReplica;  // for each thread, the one of those that it would hold
};

Placement placeInMemory(const Layout& layout, int elementBytes);
Placement placeInRegisters(const Layout& layout, int elementBytes, std::int64_t threadStride, int threads);

/// A buffer: a name for some of a storage.
struct View {
    std::string name;
    DType type = DType::Float32;
    Scope scope = Scope::Global;
    int elementBytes = 4;
    int storage = 0;
    Shape shape;                         // empty if it is only known at run time
    Shape strides;                       // likewise
    std::optional<std::int64_t> origin;  // in bytes from the storage's start, if constant
    std::shared_ptr<const Placement> placement;
    bool placementIsBases = false;  // the view reinterprets the elements of a base that has a layout
    bool guarded = false;           // accesses outside it are legal
};

struct Dimension {
    Operand index;
    Operand extent;  // of the region
    Operand size;    // of the buffer
    Operand stride;
};

/// An operand that is memory.
struct Place {
    const View* view = nullptr;
    Operand origin;
    Operand safeValue;
    std::vector<Dimension> dimensions;
};

/// What compiled code asks of the machine.
enum class Action : std::uint8_t {
    Call,  // the instruction's `op`
    Load,
    Store,
    StoreAsync,  // in a Parallel loop that stands for cp.async
    AddressOf,
    Declare,        // the place's storage is uninitialised again
    InitBarriers,   // [arrivals]
    Order,          // a point of implicit ordering among the role's threads
    OrderInBranch,  // the same, among those of them that are in a branch
    Branch,         // the value decides where control goes
    Iterate,        // (count) the top of a loop that may be long
    Exit,
    Step,  // a statement is about to run
    Convert,
    Math,
    Divide,     // by `kind`
    Intrinsic,  // `kind`, from ShuffleIndex on
};

/// Which copies a store to a fragment with a layout updates.
enum class Copies : std::uint8_t {
    All,
    OwnOrAll,   // the thread's own, or all if it holds none
    OwnOrNone,  // the thread's own, if it holds one
};

/// A variable that is kept in the frame.
struct Variable {
    std::string name;
    Operand value;
};

struct Warp;
using Handler = void (*)(Warp&);

struct Instruction {
    Handler handler = nullptr;
    Action action = Action::Call;
    Op op = Op::SyncThreads;
    ExprKind kind = ExprKind::IntImm;
    std::vector<Place> places;
    std::vector<Operand> values;
    Operand result;
    std::vector<const View*> described;  // the buffers that its matrix descriptors point into

    Attrs attrs;
    Combine combine = Combine::Store;
    MathRoutine routine = nullptr;
    Copies copies = Copies::All;
    bool sharedIsReadOnly = false;  // between the barriers around it, so the race detector need not see its loads
    bool openEnded = false;         // a while loop
    bool polls = false;             // a loop that may be waiting for another thread
    int role = 0;                   // in Program::roles

    int index = 0;  // in Program::instructions
    Origin origin;
    std::vector<Variable> loops;      // around it, outermost first
    std::vector<Variable> variables;  // of a Step: those in scope
    std::vector<Place> buffers;       // of a Step: likewise
    std::vector<int> lets;            // of a Step: the Steps of the Lets whose values its statement uses
};

/// The operands of the instruction in progress take the start of a frame.
constexpr int operandBytes = 16384;

/// `launchValues` holds the bits of each scalar parameter at its position, then the extents of the grid, then
/// the number of SMs.
using Entry = void (*)(Warp* warp, std::byte* frame, const std::int64_t* launchValues, const std::int64_t* blockIndex,
                       int firstThread, LaneMask lanes);

/// The hardware keeps the start of shared memory for itself, so address 0 is never a buffer's.
constexpr int firstSharedAddress = 1024;

struct Program {
    std::string name;
    SourceSpan span;
    Entry entry = nullptr;
    int threads = 0;
    int frameBytes = operandBytes;
    std::size_t spillBytes = 0;  // the most stack that the compiled code can take

    // A block's memory holds shared memory, then tiles, then registers.
    std::int64_t sharedEnd = 0;
    std::int64_t tilesEnd = 0;
    std::int64_t memoryBytes = 0;
    int smallestElement = 16;  // in bytes, of shared memory and tiles

    std::vector<Storage> storages;  // first one for each parameter, at its position
    std::deque<View> views;
    std::deque<Instruction> instructions;
    std::vector<ThreadRange> roles;

    bool checked = false;
    bool debugged = false;
    bool blocksCommunicate = false;   // they may wait for each other, so all must be resident together
    bool blocksAreUnordered = false;  // nothing can order one after another
    bool hasClusters = false;
    bool lanesCommunicate = false;   // lanes of one warp may wait for each other, so each needs a fiber
    bool fencesAreImplicit = false;  // the pass that inserts proxy fences has not run

    bool uses(Op op) const;
};

Handler handlerOf(Action action, Op op);

/// What compiled code calls.
void execute(Warp* warp, const Instruction* instruction, LaneMask lanes);

}  // namespace tilescope::machine
