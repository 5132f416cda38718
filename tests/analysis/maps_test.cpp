#include <gmock/gmock.h>

#include "app/session/analysis/data_flow.h"
#include "app/session/analysis/error_map.h"
#include "app/session/analysis/lineage.h"
#include "app/session/analysis/memory_map.h"
#include "app/session/analysis/svg.h"
#include "app/session/analysis/tile_maps.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"
#include "core/launch/element.h"
#include "core/target/multiprocessor.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

const Lowering& gemm() {
    static const Lowering lowering = lower(moduleOf(TestGemm{.m = 256, .n = 256, .k = 256}));
    return lowering;
}

Tile tileNamed(const std::string& name) {
    const std::vector<Tile> tiles = tilesOf(gemm());
    return tiles.at(std::ranges::find(tiles, name, &Tile::name) - tiles.begin());
}

TEST(TileMaps, AnAccumulatorIsWhereWgmmaPutsIt) {
    const TileMaps maps(tileNamed("C_local"));
    EXPECT_EQ(maps.describe({25, 11}), "C_local[25, 11] is in register 7 of thread 37 (warp 1, lane 5)");
    EXPECT_EQ(maps.elementAt({37, 7}), (Shape{25, 11}));
    EXPECT_EQ(elementsOf(maps.tile(), 37).at(7), (Shape{25, 11}));
    EXPECT_EQ(instructionTileOf(gemm(), maps.tile()), (std::array<std::int64_t, 2>{64, 128}));
}

TEST(TileMaps, AStagedTileKeepsItsDeclaredShapeAndNamesItsSwizzle) {
    const Tile tile = tileNamed("A_shared");
    EXPECT_EQ(tile.shape, (Shape{128, 32}));
    EXPECT_EQ(tile.stages, 3);
    EXPECT_EQ(describeLayout(tile), "64-byte swizzle");
    EXPECT_EQ(TileMaps(tile).describe({2, 0}), "A_shared[2, 0] is at byte 144, in bank 4");
}

TEST(TileMaps, ShowEveryReplicaAndAnyRank) {
    const Layout layout({2, 3, 4}, {{0, 1, 2, Axis::Register, 3},
                                    {1, 1, 3, Axis::Register, 1},
                                    {2, 1, 4, Axis::Thread, 2},
                                    {replicaDim, 1, 2, Axis::Thread, 1}});
    const TileMaps maps({.name = "F", .shape = layout.shape(), .layout = std::make_shared<Layout>(layout)});
    EXPECT_THAT(maps.physicalCellsOf({1, 2, 3}), ElementsAre(Cell{6, 5}, Cell{7, 5}));
    const Grid grid = maps.logical(ColorBy::Lane);
    EXPECT_EQ(grid.nameOfRow(5), "1,2");
    EXPECT_EQ(grid.describe({5, 3}), "F[1, 2, 3] is in register 5 of 2 threads: 6, 7");
}

TEST(Grid, FoldsAVectorIntoRows) {
    const Grid grid = gridOver({37});
    EXPECT_EQ(cellOf({37}, {36}), (Cell{2, 4}));
    EXPECT_TRUE(grid.contains({2, 4}));
    EXPECT_FALSE(grid.contains({2, 5}));
    EXPECT_EQ(grid.nameOfRow(2) + grid.nameOfColumn(4), "32+4");
}

TEST(Grid, NamesStayTextInSvg) {
    const Grid grid{
        .rows = 1, .columns = 1, .color = [](Cell, std::int64_t) { return categoryColor(0); }, .title = "<b>&"};
    EXPECT_THAT(toSvg(grid), HasSubstr("&lt;b&gt;&amp;"));
}

TEST(Lineage, FollowsACopyDownToItsInstructionAndBack) {
    const auto callsIn = [](const Snapshot& snapshot, Op op) {
        std::vector<std::uint32_t> ids;
        forEachStmt(snapshot.module.kernels[0].body, [&](const Stmt& stmt) {
            if (isCall(stmt, op)) {
                ids.push_back(stmt->origin.id);
            }
        });
        return ids;
    };
    const auto copies = callsIn(gemm().snapshots.front(), Op::Copy);
    const auto loads = callsIn(gemm().snapshots.back(), Op::TmaLoad);
    const Lineage lineage(gemm());
    EXPECT_TRUE(lineage.relativesOf(copies.at(0))[loads.at(0)]);
    EXPECT_FALSE(lineage.relativesOf(copies.at(0))[loads.back()]);
    EXPECT_TRUE(lineage.relativesOf(loads.back())[copies.at(1)]);
}

TEST(Reasons, FollowTheChainOfDecisions) {
    const Lowering lowering{.snapshots = {{.decisions = {{.subject = "acc", .because = "max"},
                                                         {.subject = "other"},
                                                         {.subject = "max", .because = "acc"}}}}};
    EXPECT_THAT(reasonsFor(lowering, "max"),
                ElementsAre(testing::Field(&Decision::subject, "max"), testing::Field(&Decision::subject, "acc")));
}

TEST(DataFlow, GoesFromGlobalThroughSharedToRegistersInTheFirstAndLastSnapshots) {
    const auto edgesOf = [](const Module& module) {
        const DataFlow flow = dataFlowOf(module, module.kernels[0]);
        std::vector<std::string> edges;
        for (const FlowOperation& operation : flow.operations) {
            for (const int read : operation.reads) {
                edges.push_back(fmt::format("{} {} {}", flow.buffers[read].name, operation.name,
                                            flow.buffers[operation.writes[0]].name));
            }
        }
        return edges;
    };
    EXPECT_THAT(edgesOf(gemm().snapshots.front().module),
                ElementsAre("A copy A_shared", "B copy B_shared", "A_shared gemm C_local", "B_shared gemm C_local",
                            "C_local copy C"));
    const auto last = edgesOf(gemm().snapshots.back().module);
    EXPECT_THAT(last, Contains("A tma_load A_shared"));
    EXPECT_THAT(last, Contains(HasSubstr("B_shared wgmma C_local")));
}

TEST(MemoryMap, IsWhatTheCompilerPlanned) {
    const MemoryMap map = mapMemory(gemm(), 0);
    EXPECT_EQ(map.usedBytes, gemm().snapshots.back().module.kernels[0].attrs.integer("shared_bytes"));
    for (const SharedAllocation& allocation : map.allocations) {
        EXPECT_LE(allocation.first, allocation.last);
        EXPECT_LT(allocation.last, map.steps.size());
    }
}

TEST(Occupancy, NamesTheTightestLimit) {
    const auto tightest = [](int threads, std::int64_t sharedBytes, int registers) {
        const OccupancyLimit limit = occupancyLimits(targetOf(Arch::Sm90a), threads, sharedBytes, registers).front();
        return fmt::format("{} {}", limit.blocks, limit.resource);
    };
    EXPECT_EQ(tightest(128, 100 * 1024, 32), "2 shared memory");
    EXPECT_EQ(tightest(160, 0, 168), "2 registers");
    EXPECT_EQ(tightest(1024, 0, 0), "2 threads");
    EXPECT_EQ(tightest(32, 0, 32), "32 block slots");
}

TEST(ErrorMap, KeepsOneWrongElementVisibleWhenZoomedOut) {
    const HostTensor actual = HostTensor::allocate(DType::Float32, {100, 70});
    writeElement(DType::Float32, actual.address((99 * 70) + 69), 1);
    const Grid grid = errorMap(std::make_shared<Comparison>(
        compareTensors("C", actual, HostTensor::allocate(DType::Float32, {100, 70}), {.relative = 1e-3})));
    EXPECT_THAT(grid.describe({99, 69}), HasSubstr("C[99, 69] is wrong"));
    EXPECT_EQ(grid.color({64, 64}, 64), grid.color({99, 69}, 1));
    EXPECT_EQ(grid.color({0, 0}, 64), grid.color({0, 0}, 1));
    EXPECT_NE(grid.color({0, 0}, 1), grid.color({99, 69}, 1));
}

}  // namespace
}  // namespace tilescope
