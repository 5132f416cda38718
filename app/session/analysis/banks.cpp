#include "app/session/analysis/banks.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/ir/text.h"
#include "core/system/integers.h"

namespace tilescope {
namespace {

/// A wide load is served in half as many phases when every lane shares its address with its neighbour, or every
/// lane with the one two along.
bool lanesPairUp(const WarpAccess& access) {
    const auto pairsAt = [&](int distance) {
        for (int lane = 0; lane < warpSize; ++lane) {
            const int other = lane ^ distance;
            if (access.isActive(lane) && access.isActive(other) && access.offsets[lane] != access.offsets[other]) {
                return false;
            }
        }
        return true;
    };
    return pairsAt(1) || pairsAt(2);
}

int lanesPerPhase(const AccessSite& site, const WarpAccess& access) {
    const int lanes = wavefrontBytes / std::clamp(site.bytes, bankBytes, wavefrontBytes);
    const bool doubled = site.kind == AccessKind::Plain && !site.write && lanesPairUp(access);
    return std::min(warpSize, doubled ? 2 * lanes : lanes);
}

Phase servePhase(const AccessSite& site, const WarpAccess& access, int firstLane, int laneCount) {
    Phase phase{.firstLane = firstLane, .laneCount = laneCount};
    std::array<int, bankCount> queued{};
    for (int lane = firstLane; lane < std::min(warpSize, firstLane + laneCount); ++lane) {
        const std::int64_t offset = access.offsets[lane];
        for (std::int64_t word = offset / bankBytes; access.isActive(lane) && word * bankBytes < offset + site.bytes;
             ++word) {
            auto served = std::ranges::find(phase.words, word, &BankWord::word);
            if (served == phase.words.end() || site.kind == AccessKind::Atomic) {
                served = phase.words.insert(phase.words.end(), {word, queued[word % bankCount]++});
            }
            served->lanes |= 1U << lane;
        }
    }
    phase.wavefronts = std::ranges::max(queued);
    return phase;
}

Cost sectorsOf(const AccessSite& site, const WarpAccess& access) {
    Shape offsets;
    Shape sectors;
    for (int lane = 0; lane < warpSize; ++lane) {
        if (access.isActive(lane)) {
            offsets.push_back(access.offsets[lane]);
            sectors.push_back(access.offsets[lane] / sectorBytes);  // accesses are aligned, so none straddles two
        }
    }
    const auto distinct = [](Shape& values) {
        std::ranges::sort(values);
        return static_cast<int>(std::unique(values.begin(), values.end()) - values.begin());
    };
    return {distinct(sectors), divideUp(distinct(offsets) * site.bytes, sectorBytes)};
}

/// Row-major with `padding` elements after each row.
Layout paddedLayout(const Shape& shape, std::int64_t padding, std::vector<Swizzle> swizzles) {
    std::vector<Digit> digits;
    std::int64_t stride = 1;
    for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim) {
        digits.push_back({.dim = dim, .radix = shape[dim], .stride = stride});
        stride *= shape[dim] + std::exchange(padding, 0);
    }
    return {shape, std::move(digits), std::move(swizzles)};
}

std::string annotationFor(const Tile& tile, const Layout& layout) {
    Exprs indices;
    std::string parameters;
    for (std::size_t dim = 0; dim < tile.shape.size(); ++dim) {
        indices.push_back(makeVar(std::string(1, static_cast<char>('i' + dim))));
        parameters += (dim == 0 ? "" : ", ") + indices.back()->name;
    }
    return fmt::format("T.annotate_layout({{{}: T.Layout({}, lambda {}: {})}})", tile.buffer->name,
                       toString(tile.shape), parameters, toString(layout.coordinateExpr(Axis::Offset, indices)));
}

struct Arrangement {
    std::int64_t padding = 0;  // elements
    std::vector<Swizzle> swizzles;
};

/// Those that keep runs of `keptBytes` together and aligned.
std::vector<Arrangement> arrangementsFor(const Tile& tile, int keptBytes) {
    const int elementBytes = bytesOf(tile.buffer->type);
    const auto bitOf = [&](std::int64_t bytes) { return std::countr_zero<std::uint64_t>(bytes / elementBytes); };
    const std::int64_t rowBytes = tile.shape.back() * elementBytes;
    const int rowBit = std::max(bitOf(rowBytes), bitOf(wavefrontBytes));
    std::vector<Arrangement> arrangements(1);
    for (int chunkBytes = std::max({keptBytes, elementBytes, bankBytes}); chunkBytes <= 16; chunkBytes *= 2) {
        if (tile.shape.size() > 1) {
            arrangements.push_back({.padding = chunkBytes / elementBytes});
        }
        const int widest = bitOf(wavefrontBytes) - bitOf(chunkBytes);
        for (int bits = chunkBytes == 16 ? 1 : widest; bits <= widest; ++bits) {
            if (product(tile.shape) % (std::int64_t{1} << (rowBit + bits)) == 0) {
                arrangements.push_back({.swizzles = {{bits, rowBit, bitOf(chunkBytes)}}});
            }
        }
    }
    return arrangements;
}

}  // namespace

std::vector<Phase> phasesOf(const AccessSite& site, const WarpAccess& access) {
    std::vector<Phase> phases;
    const int laneCount = lanesPerPhase(site, access);
    for (int firstLane = 0; firstLane < warpSize; firstLane += laneCount) {
        if (Phase phase = servePhase(site, access, firstLane, laneCount); phase.wavefronts > 0) {
            phases.push_back(std::move(phase));
        }
    }
    return phases;
}

Cost costOf(const AccessSite& site, const WarpAccess& access) {
    if (site.buffer->scope == Scope::Global) {
        return sectorsOf(site, access);
    }
    Cost cost;
    for (const Phase& phase : phasesOf(site, access)) {
        cost.actual += phase.wavefronts;
        ++cost.ideal;
    }
    return cost;
}

AccessReport reportOn(const AccessSite& site, const LayoutRef& layout) {
    AccessReport report{.site = site};
    for (const WarpAccess& access : AccessSampler(site, layout).samples()) {
        if (const Cost cost = costOf(site, access); isWorse(cost, report.cost)) {
            report.worst = access;
            report.cost = cost;
        }
    }
    return report;
}

std::vector<AccessReport> reportAccesses(const Lowering& lowering) {
    std::vector<AccessReport> reports;
    for (const AccessSite& site : accessSitesOf(lowering)) {
        reports.push_back(reportOn(site));
    }
    return reports;
}

bool touches(const AccessSite& site, const Tile& tile) {
    const auto isTile = [&](const Buffer& buffer) {
        return buffer->name == tile.buffer->name && buffer->span == tile.buffer->span;
    };
    return tile.buffer && site.kernel == tile.kernel && (isTile(site.buffer) || isTile(storageOf(site.buffer)));
}

std::vector<LayoutTrial> tryLayouts(const Tile& tile, const std::vector<AccessReport>& reports) {
    std::vector<const AccessSite*> sites;
    int keptBytes = 1;
    for (const AccessReport& report : reports) {
        if (touches(report.site, tile)) {
            sites.push_back(&report.site);
            keptBytes = std::max(keptBytes, report.site.bytes);
        }
    }
    const bool seenAsAnotherShape = std::ranges::any_of(
        sites, [&](const AccessSite* site) { return shapeOf(site->buffer) != tile.layout->shape(); });
    const auto attempt = [&](const LayoutRef& layout, std::string annotation) {
        Tile changed = tile;
        changed.layout = layout;
        LayoutTrial trial{describeLayout(changed), layout, std::move(annotation),
                          layout->extent(Axis::Offset) * bytesOf(tile.buffer->type)};
        for (const AccessSite* site : sites) {
            const Cost cost = reportOn(*site, layout == tile.layout ? nullptr : layout).cost;
            trial.cost.actual += cost.actual;
            trial.cost.ideal += cost.ideal;
        }
        return trial;
    };

    std::vector<LayoutTrial> trials{attempt(tile.layout, "")};
    if (tile.shape.empty() || seenAsAnotherShape) {
        return trials;
    }
    for (const auto& [padding, swizzles] : arrangementsFor(tile, keptBytes)) {
        const auto layout = std::make_shared<const Layout>(paddedLayout(tile.layout->shape(), padding, swizzles));
        if (*layout != *tile.layout) {
            trials.push_back(attempt(layout, annotationFor(tile, paddedLayout(tile.shape, padding, swizzles))));
        }
    }
    return trials;
}

}  // namespace tilescope
