#pragma once

// Questions about a lowering as a whole.

#include "passes/pipeline.h"

namespace tilescope {

/// The program as `pass` left it: that pass's snapshot, or the nearest that the lowering has.
const Snapshot& snapshotAfter(const Lowering& lowering, const Pass& pass);

/// Which statement was lowered from which, over all snapshots.
class Lineage {
public:
    Lineage() = default;
    explicit Lineage(const Lowering& lowering);

    /// By statement id: true for `id`, what it came from, and all that it became.
    std::vector<bool> relativesOf(std::uint32_t id) const;

    /// The line that starts the innermost source statement that covers `line`, or `line` if there is none.
    int statementLine(std::string_view file, int line) const;

private:
    std::vector<std::uint32_t> m_parents;
    std::vector<SourceSpan> m_simpleStatements;
};

/// The decisions about `subject`, then those that they follow from, and so on.
Decisions reasonsFor(const Lowering& lowering, const std::string& subject);

}  // namespace tilescope
