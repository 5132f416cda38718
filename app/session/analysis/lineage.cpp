#include "app/session/analysis/lineage.h"

#include <algorithm>

#include "core/ir/visit.h"
#include "passes/passes.h"

namespace tilescope {

const Snapshot& snapshotAfter(const Lowering& lowering, const Pass& pass) {
    const auto passes = pipeline();
    const auto wanted = std::ranges::find(passes, &pass);
    const Snapshot* nearest = &lowering.snapshots.front();
    for (const Snapshot& snapshot : lowering.snapshots) {
        if (std::ranges::find(passes, snapshot.pass, &Pass::name) <= wanted) {
            nearest = &snapshot;
        }
    }
    return *nearest;
}

Lineage::Lineage(const Lowering& lowering) {
    for (const Snapshot& snapshot : lowering.snapshots) {
        const bool first = &snapshot == &lowering.snapshots.front();
        if (!first && !snapshot.changed) {
            continue;
        }
        for (const Kernel& kernel : snapshot.module.kernels) {
            forEachStmt(kernel.body, [&](const Stmt& stmt) {
                m_parents.resize(std::max<std::size_t>(m_parents.size(), stmt->origin.id + 1));
                m_parents[stmt->origin.id] = stmt->origin.parent;
                if (first && stmt->body.empty() && stmt->orElse.empty()) {
                    m_simpleStatements.push_back(stmt->origin.span);
                }
            });
        }
    }
}

std::vector<bool> Lineage::relativesOf(std::uint32_t id) const {
    std::vector<bool> related(m_parents.size());
    if (id == 0 || id >= related.size()) {
        return related;
    }
    // A statement is numbered after its parent.
    related[id] = true;
    for (std::size_t later = id + 1; later < related.size(); ++later) {
        related[later] = m_parents[later] < later && related[m_parents[later]];
    }
    for (; m_parents[id] != 0 && m_parents[id] < id; id = m_parents[id]) {
        related[m_parents[id]] = true;
    }
    return related;
}

int Lineage::statementLine(std::string_view file, int line) const {
    int start = 0;
    for (const SourceSpan& span : m_simpleStatements) {
        if (span.file == file && span.line <= line && line <= std::max(span.line, span.endLine)) {
            start = std::max(start, span.line);
        }
    }
    return start == 0 ? line : start;
}

Decisions reasonsFor(const Lowering& lowering, const std::string& subject) {
    // Inference tells the story. Other passes that place things are heard only on a buffer that it says nothing about.
    std::vector<const Snapshot*> snapshots{&snapshotAfter(lowering, inferLayoutsPass)};
    for (const Snapshot* other = lowering.snapshots.data(); other <= &snapshotAfter(lowering, pipelinePass); ++other) {
        if (other != snapshots.front()) {
            snapshots.push_back(other);
        }
    }
    Decisions chain;
    std::vector<std::string> subjects{subject};
    for (std::size_t next = 0; next < subjects.size(); ++next) {
        for (const Snapshot* snapshot : snapshots) {
            for (const Decision& decision : snapshot->decisions) {
                if (decision.subject != subjects[next]) {
                    continue;
                }
                chain.push_back(decision);
                if (!decision.because.empty() && std::ranges::find(subjects, decision.because) == subjects.end()) {
                    subjects.push_back(decision.because);
                }
            }
            if (snapshot == snapshots.front() && !chain.empty() && chain.back().subject == subjects[next]) {
                break;
            }
        }
    }
    return chain;
}

}  // namespace tilescope
