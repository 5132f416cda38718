#include "app/gui/model/build.h"

#include <QFileInfo>
#include <algorithm>

#include "core/ir/visit.h"

namespace tilescope::gui {

Listing listingOf(std::string_view text) {
    Listing listing;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find('\n'), text.size());
        listing.add(std::string(text.substr(0, end)));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return listing;
}

Code compare(ListingRef before, ListingRef after, Syntax syntax) {
    auto diff = std::make_shared<const Diff>(diffLines(before->lines, after->lines, syntax));
    return {std::move(before), std::move(after), std::move(diff), syntax};
}

Build::Build(Compiled kernel)
    : compiled(std::move(kernel)),
      lineage(lowering()),
      tiles(tilesOf(lowering())),
      accesses(reportAccesses(lowering())) {
    for (const Snapshot& snapshot : snapshots()) {
        if (!steps.empty() && !snapshot.changed) {
            steps.push_back({.after = steps.back().after});
            continue;
        }
        Module shown = snapshot.module;
        shown.nextPass.clear();  // it would be a change in every diff
        auto listing = std::make_shared<const Listing>(listModule(shown));
        steps.push_back(steps.empty() ? Code{.after = listing} : compare(steps.back().after, listing, Syntax::Python));
        for (const Kernel& launch : snapshot.module.kernels) {
            forEachStmt(launch.body, [&](const Stmt& stmt) {
                if (stmt->kind == StmtKind::Alloc) {
                    bufferNames.insert(stmt->buffer->name);
                }
            });
        }
    }
    for (const Param& param : compiled.source().params) {
        if (param.buffer) {
            bufferNames.insert(param.buffer->name);
        }
    }
    for (std::size_t launch = 0; launch < compiled.source().kernels.size(); ++launch) {
        memory.push_back(mapMemory(lowering(), launch));
    }
    for (const Origin& origin : steps.front().after->origins) {
        if (QFile file(QString::fromUtf8(origin.span.file)); !sources.contains(origin.span.file) &&
                                                             QFileInfo(file).isFile() &&
                                                             file.open(QIODevice::ReadOnly | QIODevice::Text)) {
            sources[origin.span.file] = QString::fromUtf8(file.readAll());
        }
    }
    if (compiled.cuda) {
        cuda = std::make_shared<const Listing>(compiled.cuda->listing);
    }
}

int Build::snapshotNamed(std::string_view pass) const {
    const auto found = std::ranges::find(snapshots(), pass, &Snapshot::pass);
    return found == snapshots().end() ? -1 : static_cast<int>(found - snapshots().begin());
}

const Tile* Build::tileNamed(std::string_view name) const {
    const auto found = std::ranges::find(tiles, name, &Tile::name);
    return found == tiles.end() ? nullptr : &*found;
}

const Tile* Build::tileOf(const AccessSite& site) const {
    const auto found = std::ranges::find_if(tiles, [&](const Tile& tile) { return touches(site, tile); });
    return found == tiles.end() ? nullptr : &*found;
}

std::int64_t Build::baseOf(const Tile& tile) const {
    for (const SharedAllocation& allocation : memory[tile.kernel].allocations) {
        if (tile.buffer && allocation.buffer->name == tile.buffer->name && allocation.origin.span == tile.origin.span) {
            return allocation.offset;
        }
    }
    return 0;
}

}  // namespace tilescope::gui
