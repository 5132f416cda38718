#pragma once

// To run loads apart from the code around them, earlier or in other threads, one must also run whatever decides
// which loads happen and where they point. That is their slice.

#include <functional>

#include "core/ir/effects.h"

namespace tilescope {

using StmtTest = std::function<bool(const Stmt&)>;

struct Slice {
    Block code;                  // the chosen statements, the control flow around them and the values that they need
    std::vector<Access> inputs;  // what it reads from memory, other than locals and mbarriers
    std::string obstacle;        // why it cannot run apart at all; empty if it can
};

enum class Breaks : std::uint8_t {
    Follow,
    Ignore,  // go on as though the loop whose body is being sliced never broke
};

Slice sliceOf(const Block& block, const StmtTest& isChosen, Breaks breaks = Breaks::Follow);

/// Why `slice`, of the body of `loop`, cannot run iterations ahead of the rest; empty if it can.
std::string obstacleToRunningAhead(const Slice& slice, const Stmt& loop, const Kernel& kernel);

/// Why `slice`, of the kernel's body, cannot run in a producer, which never waits for results; empty if it can.
std::string obstacleToProducer(const Slice& slice, const Kernel& kernel);

/// `block` without the chosen statements, nor the Lets and the control flow that served only them.
Block withoutStatements(const Block& block, const StmtTest& isChosen);

}  // namespace tilescope
