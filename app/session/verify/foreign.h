#pragma once

// Expected values that do not come from the source: the script's own, .npy files, a function of the user's.

#include "app/session/verify/trial.h"

namespace tilescope {

struct ForeignReference {
    std::string name;
    std::map<std::size_t, ExpectedTensor> expected;  // by the position of the argument
    bool fromScript = false;
};

/// Throws a UsageError for a file or a function that does not fit the kernel.
std::vector<ForeignReference> foreignReferences(const Module& source, const RecordedCall& call,
                                                const VerifyOptions& options, const Job& job);

/// `trial` has results. `ownCheck` is the script's own opinion of them.
std::vector<Comparison> compareWithForeign(const Module& source, const ForeignReference& reference, const Trial& trial,
                                           const CallState& start, OwnCheck ownCheck, const VerifyOptions& options);

}  // namespace tilescope
