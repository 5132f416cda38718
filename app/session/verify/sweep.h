#pragma once

// Tries a kernel factory with every combination of some of its arguments.

#include "app/session/verify/verify.h"

namespace tilescope {

struct SweepRange {
    std::string name;
    std::vector<std::string> values;  // Python expressions or bare words
};

/// From "NAME=64,128,256" or "NAME=1..4". Commas within brackets do not separate. Throws a UsageError.
SweepRange parseSweepRange(std::string_view text);

struct Candidate {
    std::vector<std::string> values;           // one for each range
    std::shared_ptr<const Compiled> compiled;  // null if the factory gave no kernel
    int registers = 0;
    std::int64_t sharedBytes = 0;
    bool verified = false;
    std::optional<Timing> timing;  // only of a verified candidate, on a GPU
    std::string remark;            // why it has no timing, or what ptxas warned of

    /// "verified", with the remark if there is one; or else the remark alone.
    std::string outcome() const;
};

struct Sweep {
    std::string factory;
    std::vector<SweepRange> ranges;
    std::vector<std::pair<std::string, std::string>> fixedArguments;
    std::string deviceName;
    std::vector<Candidate> candidates;  // the last range varies fastest
    std::optional<std::size_t> winner;

    /// All of the factory's arguments for one candidate.
    std::vector<std::pair<std::string, std::string>> argumentsOf(const Candidate& candidate) const;

    std::string describe(const Candidate& candidate) const;  // "block_M=128 num_stages=3"
    std::string summary() const;
};

constexpr std::size_t sweepLimit = 1024;

/// Loads and compiles the candidates in parallel, then verifies and times one at a time. On the simulator they are
/// verified only. The factory is the request's, or the first of `factories` that takes all the names; its other
/// arguments are the request's, or else the script's. Throws a UsageError if there is none.
Sweep sweepKernel(const LoadRequest& request, const std::vector<Factory>& factories, std::vector<SweepRange> ranges,
                  const Job& job = {});

}  // namespace tilescope
