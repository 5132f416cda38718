#pragma once

// One call of one snapshot, held against the simulated source.

#include "app/session/verify/gpu_run.h"
#include "app/session/verify/inputs.h"
#include "app/session/verify/simulation.h"
#include "app/session/verify/verify.h"

namespace tilescope {

struct Trial {
    std::vector<Comparison> tensors;
    std::vector<Diagnostic> findings;  // these end the trial
    bool sourceFaulted = false;        // the findings are the reference's

    bool complete = true;  // every block was compared
    bool ranWhole = true;  // every block of the tested snapshot ran
    std::vector<std::string> notes;
    std::optional<bool> repeatable;
    std::optional<CallState> results;  // of the tested snapshot, if all its kernels ran

    bool failed() const;
};

/// Each kernel of the launch plan is compared on its own, and both sides start from what the tested side's earlier
/// kernels left. So an error is blamed on the kernel that makes it, and a later kernel can be sampled.
/// With `program`, the last snapshot runs on the GPU.
Trial runTrial(const Compiled& compiled, std::size_t snapshot, const GpuProgram* program, const CallState& start,
               const VerifyOptions& options, const Job& job);

/// The same judgement of `results`, which another compiler's whole launch plan left of `start` on a GPU with `smCount`
/// SMs. Its scratch tensors are not seen. `blocks`, for a source with one kernel, are the only ones to compare.
Trial judgeResults(const Compiled& compiled, const CallState& start, const CallState& results, int smCount,
                   const std::optional<std::vector<BlockIndex>>& blocks, const VerifyOptions& options, const Job& job);

}  // namespace tilescope
