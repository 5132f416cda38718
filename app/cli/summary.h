#pragma once

#include <set>

#include "app/cli/command.h"
#include "app/session/results.h"

namespace tilescope {

/// Prints all that is known of the kernels, and keeps the status that the commands behind it would have given.
class Summary {
public:
    explicit Summary(const CommonOptions& options) : m_options(options) {}

    void add(const ChosenKernel& kernel, const std::string& variant, const Results& results);

    /// Returns the status.
    int finish(const ChosenKernels& chosen) const;

private:
    void addJson(const Compiled& compiled, const std::string& variant, const Results& results);
    void addProblems(const std::vector<Diagnostic>& problems);
    void addTimelines(const Results& results);
    void say(const std::string& line) const;

    const CommonOptions& m_options;
    OrderedJson m_json = OrderedJson::array();
    std::set<std::string> m_printed;  // verifying, checking and modelling may each meet the same problem
    bool m_allWell = true;
};

}  // namespace tilescope
