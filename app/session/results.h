#pragma once

#include <map>
#include <memory>

namespace tilescope {

struct Benchmark;
struct CheckReport;
struct SecondOpinion;
struct Verdict;

namespace profile {
struct Measurement;
struct Modelling;
}  // namespace profile

/// What running one compiled kernel has shown. Each part is null until it has been asked for.
struct Results {
    std::shared_ptr<const Verdict> verdict;
    std::shared_ptr<const CheckReport> check;
    std::shared_ptr<const Benchmark> benchmark;
    std::shared_ptr<const SecondOpinion> secondOpinion;

    // By launch.
    std::map<std::size_t, std::shared_ptr<const profile::Modelling>> modellings;
    std::map<std::size_t, std::shared_ptr<const profile::Measurement>> measurements;

    /// Takes the parts that `newer` has, and keeps the others.
    void update(const Results& newer);
};

/// Null if there is none.
template <typename Result>
Result partFor(const std::map<std::size_t, Result>& byLaunch, std::size_t launch) {
    return byLaunch.contains(launch) ? byLaunch.at(launch) : nullptr;
}

/// For a part of the above.
template <typename Result>
std::shared_ptr<const Result> shared(Result result) {
    return std::make_shared<const Result>(std::move(result));
}

}  // namespace tilescope
