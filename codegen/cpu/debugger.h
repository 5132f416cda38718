#pragma once

// Stepping through any snapshot. Runs are repeatable, so every request replays one block from its start, and
// a DebugPosition is all the state that a caller keeps.

#include "codegen/cpu/simulator.h"
#include "core/machine/debug/results.h"

namespace tilescope {

/// Stops before a statement where all the conditions that are set hold.
struct Breakpoint {
    std::uint32_t statement = 0;  // an Origin's id
    int line = 0;                 // in the source; stops once as a warp comes to that line
    std::optional<std::array<std::int64_t, 3>> block;
    std::optional<int> warp;
    std::string variable;  // a loop index or other integer, which has `value` in some active lane
    std::int64_t value = 0;
};

enum class DebugCommand : std::uint8_t {
    Show,            // the position itself, or the warp's next statement if it names another warp than the one there
    Step,            // to the next statement of the position's warp
    StepBack,        // to its previous one
    Continue,        // to the next breakpoint, in this block or a later one
    ContinueBack,    // to the previous one in this block
    RunToNonFinite,  // to the next statement that writes a NaN, or an infinity that the kernel does not spell out
};

struct DebugRequest {
    DebugCommand command = DebugCommand::Step;
    DebugPosition from;
    std::vector<Breakpoint> breakpoints;
};

enum class StopReason : std::uint8_t {
    Step,
    Breakpoint,
    NonFinite,
    Failure,  // a deadlock or a fault; the state is the block's at that moment
    End,      // nothing further was found, or the stop token was used; there is no state
};

struct DebugStop {
    StopReason reason = StopReason::End;
    DebugPosition position;
    Origin origin;
    std::string message;  // "this statement writes NaN to scores[3, 4]", or the failure as text
    std::optional<Diagnostic> failure;
    BlockState state;
};

struct HistoryOptions {
    int depth = 12;
    int sourcesPerEntry = 3;  // one of each operand comes first; a gemm has many
    int entries = 200;

    /// The block to search first for the one that wrote a parameter's element.
    std::optional<std::array<std::int64_t, 3>> likelyBlock;
};

namespace cpu {
class Replayer;
}

class Debugger {
public:
    /// Works in the memory of `arguments`, which must outlive it. After a stop they hold what the earlier kernels
    /// and that one block have written, and when the debugger is destroyed, what they held at first.
    Debugger(const Module& module, const std::vector<Argument>& arguments, SimulationOptions options = {});
    Debugger(const Debugger&) = delete;
    Debugger& operator=(const Debugger&) = delete;
    ~Debugger();

    DebugStop run(const DebugRequest& request);

    /// How an element of a tensor parameter got its final value. Throws a CompileError if there is no such element.
    std::vector<HistoryEntry> history(std::string_view parameter, const Shape& index,
                                      const HistoryOptions& options = {});

    /// The tree below an entry of an earlier answer, with that entry first.
    std::vector<HistoryEntry> expand(const HistoryEntry& entry, const HistoryOptions& options = {});

private:
    std::unique_ptr<cpu::Replayer> m_replayer;
};

}  // namespace tilescope
