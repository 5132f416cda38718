#pragma once

// The calls that a kernel is tried on.

#include "app/session/load/script.h"
#include "app/session/verify/call_state.h"

namespace tilescope {

struct TrialCall {
    RecordedCall call;
    std::string description;  // "the script's call with A (64, 32), B (32,)"
};

/// The recorded calls. With none, or with given inputs, one call whose other inputs are random for the seed.
/// All who hold the same random inputs share their memory. Throws a UsageError for a given input that does not fit.
std::vector<TrialCall> trialCalls(const Module& source, const Evidence& evidence, const Settings& settings);

/// The position among the arguments of the parameter with that name. Throws a UsageError.
std::size_t argumentNamed(const Module& source, const std::string& name);

}  // namespace tilescope
