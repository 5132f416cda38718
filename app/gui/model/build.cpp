#include "app/gui/model/build.h"

#include <algorithm>
#include <future>

#include "core/ir/visit.h"
#include "core/system/parallel.h"

namespace tilescope::gui {

Code compare(ListingRef before, ListingRef after, Syntax syntax) {
    auto diff = std::make_shared<const Diff>(diffLines(before->lines, after->lines, syntax));
    return {std::move(before), std::move(after), std::move(diff), syntax};
}

namespace {

std::vector<Code> stepsOf(const std::vector<Snapshot>& snapshots) {
    std::vector<Code> steps(snapshots.size());
    forEachInParallel(steps.size(), [&](std::size_t index) {
        if (index == 0 || snapshots[index].changed) {
            Module shown = snapshots[index].module;
            shown.nextPass.clear();  // it would be a change in every diff
            steps[index].after = std::make_shared<const Listing>(listModule(shown));
        }
    });
    std::vector<ListingRef> before(steps.size());
    for (std::size_t index = 1; index < steps.size(); ++index) {
        before[index] = steps[index - 1].after;
        steps[index].after = steps[index].after ? steps[index].after : before[index];
    }
    forEachInParallel(steps.size(), [&](std::size_t index) {
        if (index > 0 && snapshots[index].changed) {
            steps[index] = compare(before[index], steps[index].after, Syntax::Python);
        }
    });
    return steps;
}

}  // namespace

Build::Build(Compiled kernel, const Capture* capture) : compiled(std::move(kernel)), lineage(lowering()) {
    std::future<std::vector<Code>> diffs = std::async(std::launch::async, stepsOf, std::cref(snapshots()));
    tiles = tilesOf(lowering());
    accesses = reportAccesses(lowering());
    for (const Snapshot& snapshot : snapshots()) {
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
    steps = diffs.get();
    const Sources texts = capture != nullptr ? capture->sources : withSourcesOf(compiled.source(), {});
    for (const Origin& origin : steps.front().after->origins) {
        if (const auto text = texts.find(std::string(origin.span.file));
            text != texts.end() && !sources.contains(origin.span.file)) {
            sources[origin.span.file] = QString::fromStdString(text->second).replace("\r\n", "\n");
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
