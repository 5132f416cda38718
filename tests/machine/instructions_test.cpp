// The descriptor values here are those of a GEMM that gave right results on an H100. tests/cuda compares every
// mode with the hardware.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/machine/isa/formats.h"
#include "core/machine/isa/tcgen05.h"
#include "core/machine/isa/tma.h"
#include "core/machine/isa/wgmma.h"

namespace tilescope::isa {
namespace {

using enum DType;

struct Matrix {
    Matrix(int rowCount, int columnCount) : rows(rowCount), columns(columnCount), halves(rows * columns) {
        std::mt19937 random(rows);
        std::ranges::generate(halves, [&] { return encodeFloat(Float16, static_cast<float>(random() % 9) - 4); });
    }

    float at(int row, int column) const { return decodeFloat(Float16, halves[row * columns + column]); }
    TiledTensor tiled(int boxRows, int boxColumns, int swizzleBytes) {
        return {reinterpret_cast<std::byte*>(halves.data()),
                Float16,
                {rows, columns},
                {columns, 1},
                {boxRows, boxColumns},
                swizzleBytes};
    }

    int rows;
    int columns;
    std::vector<std::uint16_t> halves;
};

struct RegisterFile {
    std::vector<float> words = std::vector<float>(128 * laneCount);

    Registers view() { return {reinterpret_cast<std::byte*>(words.data())}; }
    float at(int lane, int index) const { return words[index * laneCount + lane]; }
};

std::uint64_t descriptor(std::uint64_t address, std::uint64_t leading, std::uint64_t stride, std::uint64_t top) {
    return address >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | top;
}

std::string faultOf(const std::function<void()>& instruction) {
    try {
        instruction();
    } catch (const Fault& fault) {
        return fault.kind();
    }
    return "none";
}

/// A[128, 32] at address 0 with 64-byte rows, and B[32, 128] at 8192 as two boxes of 64 columns.
class Tiles : public testing::Test {
protected:
    Tiles() {
        tmaLoad(a.tiled(128, 32, 64), std::array{0, 0}, shared, 0);
        tmaLoad(b.tiled(32, 64, 128), std::array{0, 0}, shared, 8192);
        tmaLoad(b.tiled(32, 64, 128), std::array{0, 64}, shared, 12288);
    }

    float product(int row, int column) const {
        float sum = 0;
        for (int k = 0; k < 32; ++k) {
            sum += a.at(row, k) * b.at(k, column);
        }
        return sum;
    }

    static Wgmma wgmmaStep(int step) {
        return {.n = 128,
                .transposeB = true,
                .accumulate = step > 0,
                .a = descriptor(32 * step, 16, 512, 2ULL << 62),
                .b = descriptor(8192 + 2048 * step, 4096, 1024, 1ULL << 62)};
    }

    static TcMma tcStep(int m, int step) {
        return {.a = descriptor(32 * step, 16, 512, 4ULL << 61 | 1ULL << 46),
                .b = descriptor(8192 + 2048 * step, 4096, 1024, 2ULL << 61 | 1ULL << 46),
                .descriptor = 1U << 4 | 1U << 16 | 128 / 8 << 17 | m / 16 << 24,
                .accumulate = step > 0};
    }

    Matrix a{128, 32};
    Matrix b{32, 128};
    std::vector<std::byte> shared = std::vector<std::byte>(16384);
    RegisterFile d;
    TensorMemory memory;
};

TEST_F(Tiles, WgmmaMultipliesWhatTmaLoaded) {
    for (int warp = 0; warp < 4; ++warp) {
        wgmma(wgmmaStep(0), warp, shared, d.view());
        wgmma(wgmmaStep(1), warp, shared, d.view());
        for (int lane = 0; lane < laneCount; ++lane) {
            for (int i = 0; i < 64; ++i) {
                ASSERT_EQ(d.at(lane, i),
                          product(warp * 16 + lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2));
            }
        }
    }
}

TEST_F(Tiles, MmaSyncMultipliesWhatLdmatrixLoaded) {
    for (int k = 0; k < 32; k += 16) {
        std::array<std::uint32_t, laneCount> aRows{};
        std::array<std::uint32_t, laneCount> bRows{};
        for (int lane = 0; lane < laneCount; ++lane) {
            aRows[lane] = swizzled(lane % 16 * 64 + (k + lane / 16 * 8) * 2, 64);
            bRows[lane] = swizzled(8192 + (k + lane % 16) * 128, 128);
        }
        RegisterFile aRegisters;
        RegisterFile bRegisters;
        ldmatrix(shared, aRows, 4, false, aRegisters.view());
        ldmatrix(shared, bRows, 2, true, bRegisters.view());
        mmaSync({}, aRegisters.view(), bRegisters.view(), d.view());
    }
    for (int i = 0; i < 4 * laneCount; ++i) {
        ASSERT_EQ(d.at(i / 4, i % 4), product(i / 16 + i % 4 / 2 * 8, i / 4 % 4 * 2 + i % 2));
    }
}

TEST_F(Tiles, TcMmaGivesEachWarpAQuarterOfTheRows) {
    for (const int m : {128, 64}) {
        ASSERT_EQ(memory.allocate(128), 0);
        memory.mma(tcStep(m, 0), shared);
        memory.mma(tcStep(m, 1), shared);
        memory.load(6, 64 << 16, 128, d.view());
        for (int lane = 0; lane < laneCount; ++lane) {
            for (int column = 0; column < 128; ++column) {
                const float expected = lane < m / 4 ? product(m / 2 + lane, column) : NAN;
                ASSERT_THAT(d.at(lane, column), testing::NanSensitiveFloatEq(expected));
            }
        }
        memory.deallocate(0, 128);
    }
}

TEST_F(Tiles, FootprintsAreTheBytesThatAreRead) {
    const std::vector<SharedRange> ranges = sharedFootprint(wgmmaStep(1), 3, shared);
    const auto add = [](std::uint32_t sum, SharedRange range) { return sum + range.bytes; };
    EXPECT_EQ(std::accumulate(ranges.begin(), ranges.end(), 0U, add), (16 + 128) * 32);
    EXPECT_EQ(ranges.front().address, 48 * 64 + 32);
    EXPECT_EQ(ranges.back().address, 12288 + 2048);

    const auto rows = globalFootprint(b.tiled(8, 64, 128), std::array{29, 96});
    ASSERT_EQ(rows.size(), 3);
    EXPECT_EQ(static_cast<void*>(rows[1].data()), &b.halves[30 * 128 + 96]);
    EXPECT_EQ(rows[1].size(), 64);
}

TEST_F(Tiles, TmaFillsWithZerosAndClipsItsStores) {
    const Matrix before = b;
    tmaLoad(b.tiled(8, 64, 128), std::array{-2, -8}, shared, 0);
    tmaStore(b.tiled(8, 64, 128), std::array{28, 96}, shared, 0, TmaReduction::Add);
    for (int row = 0; row < 32; ++row) {
        for (int column = 0; column < 128; ++column) {
            const float added = row >= 30 && column >= 104 ? before.at(row - 30, column - 104) : 0;
            ASSERT_EQ(b.at(row, column), before.at(row, column) + added);
        }
    }
}

TEST_F(Tiles, TmaReportsWhatTheHardwareRefuses) {
    const auto load = [&](const TiledTensor& map, int column, std::uint32_t address) {
        return faultOf([&] { tmaLoad(map, std::array{0, column}, shared, address); });
    };
    EXPECT_EQ(load(b.tiled(8, 64, 128), 0, 64), "misaligned");
    EXPECT_EQ(load(b.tiled(8, 64, 128), 4, 0), "misaligned");
    EXPECT_EQ(load(b.tiled(8, 12, 0), 0, 0), "misaligned");
    EXPECT_EQ(load(b.tiled(8, 64, 64), 0, 0), "illegal-instruction");
    EXPECT_EQ(load(b.tiled(257, 8, 0), 0, 0), "illegal-instruction");
    EXPECT_EQ(load(b.tiled(8, 64, 128), 0, 15872), "out-of-bounds");
    EXPECT_EQ(faultOf([&] { tmaStore(b.tiled(8, 64, 0), std::array{-1, 0}, shared, 0); }), "illegal-instruction");
    TiledTensor ragged = b.tiled(8, 64, 128);
    ragged.shape.back() = 69;
    EXPECT_EQ(faultOf([&] { tmaStore(ragged, std::array{0, 0}, shared, 0); }), "none");
    EXPECT_EQ(faultOf([&] { tmaStore(ragged, std::array{0, 64}, shared, 0); }), "out-of-bounds");
}

TEST_F(Tiles, MatrixInstructionsReportIllegalOperands) {
    const auto changed = [&](const std::function<void(Wgmma&)>& change) {
        Wgmma instruction = wgmmaStep(0);
        change(instruction);
        return faultOf([&] { wgmma(instruction, 0, shared, d.view()); });
    };
    EXPECT_EQ(changed([](Wgmma& w) { w.n = 12; }), "illegal-instruction");
    EXPECT_EQ(changed([](Wgmma& w) { w.n = 256; }), "out-of-bounds");
    EXPECT_EQ(changed([](Wgmma& w) { w.bType = BFloat16; }), "illegal-instruction");
    EXPECT_EQ(changed([](Wgmma& w) { w.aType = w.bType = Float8E4M3; }), "illegal-instruction");
    EXPECT_EQ(changed([](Wgmma& w) { w.b = tcStep(128, 0).b; }), "illegal-instruction");
    EXPECT_EQ(faultOf([&] { mmaSync({16, 8, 32}, d.view(), d.view(), d.view()); }), "illegal-instruction");
    EXPECT_EQ(faultOf([&] { ldmatrix(shared, std::array<std::uint32_t, laneCount>{8}, 1, false, d.view()); }),
              "misaligned");
}

TEST_F(Tiles, TensorMemoryKeepsItsRules) {
    EXPECT_EQ(faultOf([&] { memory.mma(tcStep(128, 0), shared); }), "out-of-bounds");
    EXPECT_EQ(faultOf([&] { memory.allocate(48); }), "illegal-instruction");
    EXPECT_EQ(memory.allocate(256), 0);
    EXPECT_EQ(memory.allocate(128), 256);
    EXPECT_EQ(memory.allocate(256), std::nullopt);
    EXPECT_EQ(memory.allocatedColumns(), 384);
    EXPECT_EQ(faultOf([&] { memory.load(1, 0, 8, d.view()); }), "out-of-bounds");
    EXPECT_EQ(faultOf([&] { memory.deallocate(0, 128); }), "illegal-instruction");
    TcMma hopperDescriptor = tcStep(128, 0);
    hopperDescriptor.b = wgmmaStep(0).b;
    EXPECT_EQ(faultOf([&] { memory.mma(hopperDescriptor, shared); }), "illegal-instruction");
    EXPECT_EQ(faultOf([&] { memory.mma(tcStep(32, 0), shared); }), "illegal-instruction");
    memory.relinquish();
    EXPECT_EQ(faultOf([&] { memory.allocate(32); }), "illegal-instruction");
}

}  // namespace
}  // namespace tilescope::isa
