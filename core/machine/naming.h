#pragma once

// From addresses and threads back to the names that a user knows.

#include "core/machine/thread_block.h"

namespace tilescope::machine {

/// The buffer through which the instruction reads or writes `memory`, if it names one.
const View* viewFor(const ThreadBlock& block, const Instruction& instruction, const Memory& memory, Mode mode);

struct Element {
    std::string buffer;
    Shape index;
    DType type = DType::UInt8;
    int bytes = 1;  // of address
};

/// What lies at an address. The buffers that the instructions use are tried first, since buffers may share storage.
Element locateElement(const ThreadBlock& block, const Memory& memory, const std::byte* address,
                      std::initializer_list<const Instruction*> users);

/// "A_shared[3, 7]".
std::string describeElement(const ThreadBlock& block, const Memory& memory, const std::byte* address,
                            std::initializer_list<const Instruction*> users);

std::string describeElement(std::string_view buffer, const Shape& index);

/// "thread 5", with its block if the grid has several.
std::string describeThread(const ThreadBlock& block, int thread);

/// Like describeThread, with the iterations of the loops around the warp's instruction.
std::string describeLane(const Warp& warp, int lane);

/// "k = 3, i = 0", or nothing outside loops.
std::string describeIteration(const Warp& warp);

/// " of block (1, 0, 0) at k = 3", or as much of it as there is.
std::string describeWhereabouts(const Warp& warp);

}  // namespace tilescope::machine
