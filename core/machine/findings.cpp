#include "core/machine/findings.h"

#include <algorithm>

namespace tilescope::machine {

void Findings::add(std::vector<Diagnostic> findings) {
    // Causes come first: a barrier that some threads skip makes races, and any mistake makes undefined values.
    const auto isUndefined = [](const Diagnostic& finding) { return finding.kind == "uninitialized"; };
    std::ranges::stable_sort(findings, {}, [&](const Diagnostic& finding) {
        return finding.kind == "divergent-barrier" ? 0 : isUndefined(finding) ? 2 : 1;
    });

    const std::scoped_lock lock(m_mutex);
    for (Diagnostic& finding : findings) {
        std::set<int> lines{finding.span.line};
        if (finding.kind == "race") {
            if (!finding.notes.empty()) {
                lines.insert(finding.notes.front().span.line);
            }
            m_racingLines.insert(lines.begin(), lines.end());
        }
        const bool explained = isUndefined(finding) && m_racingLines.contains(finding.span.line);
        if (!explained && m_seen.emplace(finding.kind, std::move(lines)).second) {
            m_findings.push_back(std::move(finding));
            if (m_listener) {
                m_listener(m_findings.back());
            }
        }
    }
}

std::vector<Diagnostic> Findings::all() const {
    const std::scoped_lock lock(m_mutex);
    return m_findings;
}

void Findings::clear() {
    const std::scoped_lock lock(m_mutex);
    m_findings.clear();
    m_seen.clear();
    m_racingLines.clear();
}

Taint Findings::blame(const Instruction& reader, const std::function<std::string()>& describe) {
    const std::scoped_lock lock(m_mutex);
    Taint& taint = m_taints[&reader];
    if (taint == 0) {
        // The last taint is kept for all the reads that come after the others are taken.
        constexpr std::size_t lastTaint = neverWritten - 1;
        if (m_reads.size() < lastTaint - 1) {
            m_reads.push_back({reader.origin.span, describe()});
        } else if (m_reads.size() < lastTaint) {
            m_reads.push_back({reader.origin.span, "this or a later statement reads an undefined value"});
        }
        taint = m_reads.size();
    }
    return taint;
}

Note Findings::readBehind(Taint taint) const {
    const std::scoped_lock lock(m_mutex);
    return m_reads.at(taint - 1);
}

}  // namespace tilescope::machine
