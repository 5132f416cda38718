// `tilescope layout`: where a buffer's elements live, and what its accesses cost.

#include <fmt/format.h>

#include "app/cli/command.h"
#include "app/session/analysis/access_map.h"
#include "app/session/analysis/lineage.h"
#include "app/session/analysis/svg.h"
#include "app/session/analysis/tile_maps.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

constexpr std::int64_t printedRows = 16;
constexpr std::int64_t printedColumns = 16;

struct LayoutOptions {
    std::string buffer;
    std::string svg;
};

/// A global or local buffer has no tile of its own. It is shown by its shape and accesses alone.
struct Subject {
    Buffer buffer;
    std::optional<Tile> tile;
};

Subject findSubject(const Lowering& lowering, const std::string& name) {
    std::vector<std::string> names;
    for (const Tile& tile : tilesOf(lowering)) {
        if (names.emplace_back(tile.name) == name) {
            return {tile.buffer, tile};
        }
    }
    std::vector<Buffer> others;
    const Module& source = lowering.snapshots.front().module;
    for (const Param& param : source.params) {
        others.push_back(param.buffer);
    }
    for (const Kernel& kernel : source.kernels) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) { others.push_back(stmt->buffer); });
    }
    for (const Buffer& buffer : others) {
        if (buffer && buffer->name == name) {
            return {buffer};
        }
        if (buffer && buffer->scope == Scope::Global) {
            names.push_back(buffer->name);
        }
    }
    throw UsageError(fmt::format("{}; choose from: {}",
                                 name.empty() ? "--buffer is needed" : "there is no buffer named " + name,
                                 fmt::join(names, ", ")));
}

/// The worst load and the worst store of each line.
std::vector<AccessReport> accessesTo(const Lowering& lowering, const Subject& subject) {
    std::vector<AccessReport> lines;
    for (const AccessSite& site : accessSitesOf(lowering)) {
        const bool named =
            site.buffer->name == subject.buffer->name || storageOf(site.buffer)->name == subject.buffer->name;
        if (subject.tile ? !touches(site, *subject.tile) : !named) {
            continue;
        }
        AccessReport report = reportOn(site);
        const auto known = std::ranges::find_if(lines, [&](const AccessReport& line) {
            return line.site.origin.span.line == site.origin.span.line && line.site.write == site.write;
        });
        if (known == lines.end()) {
            lines.push_back(std::move(report));
        } else if (isWorse(report.cost, known->cost)) {
            *known = std::move(report);
        }
    }
    return lines;
}

OrderedJson jsonOfElement(const Tile& tile, const Shape& index) {
    OrderedJson element{{"index", index}};
    for (const Coordinates& place : placesOf(tile, index)) {
        if (tile.kind == TileKind::Shared) {
            element["offset"] = place.offset * bytesOf(tile.buffer->type);
        } else if (tile.kind == TileKind::TensorMemory) {
            element.update({{"lane", place.lane}, {"column", place.column}});
        } else {
            element["owners"].push_back({{"thread", place.thread}, {"register", place.reg}});
        }
    }
    return element;
}

OrderedJson jsonOfAccess(const AccessReport& report) {
    const std::string unit = report.site.buffer->scope == Scope::Shared ? "wavefronts" : "sectors";
    const auto count = [&](int value) { return report.cost.actual == 0 ? OrderedJson() : OrderedJson(value); };
    return {{"line", report.site.origin.span.line},
            {"write", report.site.write},
            {"instruction", instructionOf(report.site)},
            {unit, count(report.cost.actual)},
            {"ideal_" + unit, count(report.cost.ideal)}};
}

OrderedJson jsonOfLayout(const Subject& subject, const std::vector<AccessReport>& accesses) {
    const std::optional<Tile>& tile = subject.tile;
    OrderedJson json{{"scope", tile ? nameOf(tile->kind) : nameOf(subject.buffer->scope)},
                     {"shape", OrderedJson::array()},
                     {"elements", OrderedJson::array()},
                     {"accesses", OrderedJson::array()}};
    for (const Expr& extent : tile ? toExprs(tile->shape) : subject.buffer->shape) {
        json["shape"].push_back(asInt(extent) ? OrderedJson(*asInt(extent)) : OrderedJson(toString(extent)));
    }
    for (std::int64_t position = 0; tile && position < product(tile->shape); ++position) {
        json["elements"].push_back(jsonOfElement(*tile, indexAt(tile->shape, position)));
    }
    for (const AccessReport& report : accesses) {
        json["accesses"].push_back(jsonOfAccess(report));
    }
    if (tile) {
        json.update({{"description", describeLayout(*tile)}, {"stages", tile->stages}});
    }
    return json;
}

Grid pictureOf(const Tile& tile) {
    Grid grid = TileMaps(tile).logical(coloringsFor(tile.kind).front());
    grid.title = fmt::format("{} {}: {}", tile.name, toString(tile.shape), describeLayout(tile));
    return grid;
}

void printCorner(const Tile& tile) {
    const Grid grid = pictureOf(tile);
    const int width = tile.kind == TileKind::Shared ? 4 : 10;
    fmt::print("\n{:>6}", "");
    for (std::int64_t column = 0; column < std::min(grid.columns, printedColumns); ++column) {
        fmt::print("{:>{}}", grid.nameOfColumn(column), width);
    }
    for (std::int64_t row = 0; row < std::min(grid.rows, printedRows); ++row) {
        fmt::print("\n{:>6}", grid.nameOfRow(row));
        for (std::int64_t column = 0; column < printedColumns && grid.contains({row, column}); ++column) {
            std::string label = grid.label({row, column});
            std::ranges::replace(label, '\n', ':');
            fmt::print("{:>{}}", label, width);
        }
    }
    constexpr std::array keys{"T is the thread and r the register", "b is the bank", "L is the lane and c the column",
                              "T is the thread and # its step"};
    fmt::print("\n\n{}.{}\n", keys[static_cast<std::size_t>(tile.kind)],
               grid.rows > printedRows || grid.columns > printedColumns ? " --json and --svg have all elements." : "");
}

void printLayout(const Lowering& lowering, const Subject& subject, const std::vector<AccessReport>& accesses) {
    if (const std::optional<Tile>& tile = subject.tile) {
        fmt::print("{}: {} {}, {}{}\n", tile->name, nameOf(tile->kind), toString(tile->shape), describeLayout(*tile),
                   tile->stages > 1 ? fmt::format(", {} stages", tile->stages) : "");
        printCorner(*tile);
    } else {
        fmt::print("{}: {} {}\n", subject.buffer->name, nameOf(subject.buffer->scope), toString(subject.buffer->shape));
    }
    const Decisions reasons = subject.buffer ? reasonsFor(lowering, subject.buffer->name) : Decisions{};
    for (const Decision& decision : reasons) {
        fmt::print("{}  {}\n", &decision == reasons.data() ? "\nWhy:\n" : "", describe(decision));
    }
    for (const AccessReport& report : accesses) {
        fmt::print("{}  line {}: {}: {}\n", &report == accesses.data() ? "\nAccesses, by their worst warp:\n" : "",
                   report.site.origin.span.line, instructionOf(report.site), describeCost(report.site, report.cost));
    }
}

void writeSvg(const Subject& subject, const std::string& path) {
    if (!subject.tile) {
        throw UsageError(fmt::format("{} has no layout to draw", subject.buffer->name));
    }
    writeFile(path, toSvg(pictureOf(*subject.tile)));
}

int showLayout(const CommonOptions& common, const LayoutOptions& options) {
    const Compiled compiled = compileChosenKernel(common);
    const Subject subject = findSubject(compiled.lowering, options.buffer);
    const auto accesses = subject.buffer ? accessesTo(compiled.lowering, subject) : std::vector<AccessReport>{};
    if (!options.svg.empty()) {
        writeSvg(subject, options.svg);
    }
    if (common.json) {
        printJson(jsonOfLayout(subject, accesses));
    } else {
        printLayout(compiled.lowering, subject, accesses);
    }
    return exitSuccess;
}

CommandAction setUp(CLI::App& app) {
    const auto options = std::make_shared<LayoutOptions>();
    app.add_option("--buffer", options->buffer, "A buffer, or loop@LINE for a Parallel loop or a task mapping")
        ->type_name("NAME");
    app.add_option("--svg", options->svg, "Also draws the layout into this file")->type_name("OUT");
    addExamples(app, {{"tilescope layout samples/transpose.py --buffer tile",
                       "A shared tile's swizzle, and what each access costs"},
                      {"tilescope layout samples/gemm.py --buffer total --svg total.svg",
                       "Draws which thread holds each element of the accumulator"}});
    return [options](const CommonOptions& common) { return showLayout(common, *options); };
}

const RegisterCommand registration("layout", "Shows a buffer's layout, and its accesses' bank conflicts", setUp);

}  // namespace
}  // namespace tilescope
