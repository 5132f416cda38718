#pragma once

// The simulated source, which is what a snapshot is held against.

#include "app/session/verify/call_state.h"
#include "app/session/verify/simulation.h"

namespace tilescope {

struct Reference {
    CallState state;  // what the run left
    SimulatedRun run;
};

/// `source` has one kernel, and its scratch tensors as arguments.
Reference simulateReference(const Module& source, const CallState& start, const SimulationRequest& request,
                            const std::string& stage, const Job& job);

/// The same, but the latest are kept by source and inputs: one serves every snapshot, and every edit of a later one.
Reference cachedReference(const Module& source, const CallState& start, const SimulationRequest& request,
                          const Job& job);

/// The newest reference is kept whatever its size, until this is called or another is made.
void forgetLargeReferences();

}  // namespace tilescope
