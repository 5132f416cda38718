#pragma once

#include <QString>
#include <set>

#include "app/gui/widgets/code_rows.h"
#include "app/session/analysis/banks.h"
#include "app/session/analysis/lineage.h"
#include "app/session/analysis/memory_map.h"
#include "app/session/capture/capture.h"

namespace tilescope::gui {

/// A compiled kernel with all that the panels show of it. It is made off the UI thread and never changes.
struct Build {
    /// Given the capture that the kernel is from, it reads no file.
    explicit Build(Compiled kernel, const Capture* capture = nullptr);

    const Lowering& lowering() const { return compiled.lowering; }
    const std::vector<Snapshot>& snapshots() const { return compiled.lowering.snapshots; }
    int snapshotNamed(std::string_view pass) const;  // -1 if there is none
    const Tile* tileNamed(std::string_view name) const;
    const Tile* tileOf(const AccessSite& site) const;

    /// Where the tile starts in its kernel's shared memory.
    std::int64_t baseOf(const Tile& tile) const;

    Compiled compiled;
    std::vector<Code> steps;  // for each snapshot, its difference from the one before
    ListingRef cuda;
    Lineage lineage;
    std::vector<Tile> tiles;
    std::vector<AccessReport> accesses;
    std::vector<MemoryMap> memory;  // for each launch
    std::set<std::string, std::less<>> bufferNames;
    std::map<std::string_view, QString> sources;  // the files that the kernel has code in
};

using BuildRef = std::shared_ptr<const Build>;

Code compare(ListingRef before, ListingRef after, Syntax syntax);

}  // namespace tilescope::gui
