#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "core/ir/diagnostic.h"
#include "core/machine/program.h"

namespace tilescope::machine {

/// What the blocks of one run have found. Safe to use from any thread.
class Findings {
public:
    using Listener = std::function<void(const Diagnostic&)>;

    explicit Findings(Listener listener = nullptr) : m_listener(std::move(listener)) {}

    /// Takes one block's findings. Those of a kind and place that were seen before are dropped, and so is an
    /// uninitialised read that a race explains.
    void add(std::vector<Diagnostic> findings);
    std::vector<Diagnostic> all() const;
    void clear();

    /// The taint that stands for the undefined values that `reader` reads or makes.
    /// `describe` says how the first of them came about.
    Taint blame(const Instruction& reader, const std::function<std::string()>& describe);
    Note readBehind(Taint taint) const;

private:
    mutable std::mutex m_mutex;
    Listener m_listener;
    std::vector<Diagnostic> m_findings;
    std::set<std::pair<std::string, std::set<int>>> m_seen;  // kinds and lines
    std::set<int> m_racingLines;
    std::map<const Instruction*, Taint> m_taints;
    std::vector<Note> m_reads;
};

}  // namespace tilescope::machine
