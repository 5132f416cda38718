#pragma once

#include "app/session/compile.h"
#include "app/session/load/script.h"

namespace tilescope {

struct Finding {
    Diagnostic diagnostic;
    std::string snapshot;  // the first in which it showed: "source" or a pass
};

struct CheckOptions {
    Settings settings;
    std::string at;                                 // see snapshotsAt; empty means the first and the last
    std::function<void(const Finding&)> onFinding;  // as each is found, on the caller's thread
};

struct CheckReport {
    std::vector<Finding> findings;       // a compile error is one too
    std::vector<std::string> snapshots;  // those that were simulated
    bool complete = true;                // every block of each ran to its end
    double leastShare = 1;               // of the blocks that any of the runs reached
    bool cancelled = false;
    std::string summary;  // one sentence
};

/// Simulates the recorded calls, or random inputs, with all checkers on. Given the `report` of the same kernel's
/// earlier calls, it adds to that, and takes no random inputs.
CheckReport checkKernel(const Compiled& compiled, const Evidence& evidence, const CheckOptions& options,
                        const Job& job = {}, CheckReport report = {});

}  // namespace tilescope
