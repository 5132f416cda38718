#pragma once

// Which operation reads and writes which buffer, in any snapshot.

#include "core/ir/module.h"

namespace tilescope {

struct FlowBuffer {
    std::string name;
    std::string type;  // "float16 (128, 32)"
    Scope scope = Scope::Global;
    SourceSpan span;
};

/// The statements of one source line and one role that write the same buffers.
struct FlowOperation {
    std::string name;  // "copy", "wgmma", "compute"
    std::string instruction;
    Origin origin;
    ThreadRange role;
    std::vector<int> reads;  // positions in DataFlow::buffers
    std::vector<int> writes;
};

struct DataFlow {
    std::vector<FlowBuffer> buffers;
    std::vector<FlowOperation> operations;
};

/// Barriers and scalar variables are left out; data that passes through a variable goes straight to its user.
DataFlow dataFlowOf(const Module& module, const Kernel& kernel);

}  // namespace tilescope
