#include "app/session/analysis/access_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

namespace tilescope {
namespace {

constexpr int wordsPerSector = sectorBytes / bankBytes;
const Color servedColor = categoryColor(0);
const Color wasteColor = categoryColor(1);

struct Row {
    std::string name;
    bool extra = false;  // a wavefront that a conflict made necessary
    std::array<std::uint32_t, bankCount> lanes{};
    std::array<std::int64_t, bankCount> offsets{};
};

using Rows = std::vector<Row>;

Rows wavefrontRows(const AccessSite& site, const WarpAccess& access, std::int64_t baseBytes) {
    Rows rows;
    for (const Phase& phase : phasesOf(site, access)) {
        const std::size_t first = rows.size();
        rows.push_back({fmt::format("lanes {}-{}", phase.firstLane, phase.firstLane + phase.laneCount - 1)});
        for (int wavefront = 2; wavefront <= phase.wavefronts; ++wavefront) {
            rows.push_back({fmt::format("wavefront {}", wavefront), true});
        }
        for (const BankWord& word : phase.words) {
            const int bank = bankOf(baseBytes + (word.word * bankBytes));
            rows[first + word.wavefront].lanes[bank] = word.lanes;
            rows[first + word.wavefront].offsets[bank] = word.word * bankBytes;
        }
    }
    return rows;
}

Rows lineRows(const AccessSite& site, const WarpAccess& access) {
    std::map<std::int64_t, Row> lines;
    for (int lane = 0; lane < warpSize; ++lane) {
        for (int byte = 0; access.isActive(lane) && byte < site.bytes; byte += bankBytes) {
            const std::int64_t word = (access.offsets[lane] + byte) / bankBytes;
            Row& row = lines[word / bankCount];
            row.name = fmt::format("byte {}", word / bankCount * bankCount * bankBytes);
            row.lanes[word % bankCount] |= 1U << lane;
            row.offsets[word % bankCount] = word * bankBytes;
        }
    }
    Rows rows;
    for (auto& [line, row] : lines) {
        rows.push_back(std::move(row));
    }
    return rows;
}

std::string lanesText(std::uint32_t lanes) {
    std::string text = std::has_single_bit(lanes) ? "lane " : "lanes ";
    for (; lanes != 0; lanes &= lanes - 1) {
        text += fmt::format("{}{}", std::countr_zero(lanes), std::has_single_bit(lanes) ? "" : ", ");
    }
    return text;
}

}  // namespace

AccessMap mapAccess(const AccessSite& site, const WarpAccess& access, std::int64_t baseBytes) {
    const bool shared = site.buffer->scope == Scope::Shared;
    const auto rows =
        std::make_shared<const Rows>(shared ? wavefrontRows(site, access, baseBytes) : lineRows(site, access));
    const auto lanesAt = [rows](Cell cell) { return (*rows)[cell.row].lanes[cell.column]; };

    Grid grid{.rows = std::ssize(*rows), .columns = bankCount, .labelLength = 3};
    grid.rowName = [rows](std::int64_t row) { return (*rows)[row].name; };
    grid.color = [=](Cell cell, std::int64_t) {
        const Row& row = (*rows)[cell.row];
        if (lanesAt(cell) != 0) {
            // Odd lanes are lighter, which shows where one lane's bytes end.
            return laneColor((row.extra ? 4 : 0) + (std::countr_zero(lanesAt(cell)) % 2 * 2));
        }
        const auto sector = std::span(row.lanes).subspan(cell.column / wordsPerSector * wordsPerSector, wordsPerSector);
        return !shared && std::ranges::max(sector) != 0 ? wasteColor : emptyColor;
    };
    grid.label = [=](Cell cell) {
        const std::uint32_t lanes = lanesAt(cell);
        return lanes == 0 ? "" : fmt::format("{}{}", std::countr_zero(lanes), std::has_single_bit(lanes) ? "" : "+");
    };
    grid.describe = [=](Cell cell) {
        return lanesAt(cell) == 0 ? ""
                                  : fmt::format("The word at byte {}, for {}", (*rows)[cell.row].offsets[cell.column],
                                                lanesText(lanesAt(cell)));
    };
    if (shared) {
        grid.title = "Banks across, wavefronts down; each cell shows the lane that it serves";
        grid.legend = {{servedColor, "served in the phase's first wavefront"}, {wasteColor, "delayed by a conflict"}};
    } else {
        grid.title = "4-byte words across, 128-byte lines down; each cell shows the lane that uses it";
        grid.legend = {{servedColor, "used"}, {wasteColor, "moved with its 32-byte sector, but not used"}};
        grid.borderEvery = {0, wordsPerSector};
    }
    return {std::move(grid), lanesAt};
}

std::vector<std::pair<Shape, int>> elementsReached(const Tile& tile, const AccessSite& site, const WarpAccess& access) {
    const int elementBytes = bytesOf(tile.buffer->type);
    std::vector<std::pair<Shape, int>> elements;
    for (int lane = 0; lane < warpSize; ++lane) {
        for (int byte = 0; access.isActive(lane) && byte < site.bytes; byte += elementBytes) {
            if (auto index = elementAt(tile, {.offset = (access.offsets[lane] + byte) / elementBytes})) {
                elements.emplace_back(std::move(*index), lane);
            }
        }
    }
    return elements;
}

std::string describeCost(const AccessSite& site, const Cost& cost) {
    if (cost.actual == 0) {
        return site.dependsOnData ? "depends on the data" : "no lane takes part in the sampled iterations";
    }
    const bool shared = site.buffer->scope == Scope::Shared;
    const std::string spent =
        fmt::format("{} {}{}", cost.actual, shared ? "wavefront" : "sector", cost.actual == 1 ? "" : "s");
    if (cost.excess() == 0) {
        return spent + (shared ? ", no conflict" : ", none wasted");
    }
    return fmt::format("{} where {} would do", spent, cost.ideal);
}

}  // namespace tilescope
