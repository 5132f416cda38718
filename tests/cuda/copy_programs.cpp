// cp.async, mbarriers and TMA.

#include <fmt/format.h>

#include <numeric>

#include "core/ir/text.h"
#include "tests/cuda/programs.h"

namespace tilescope::conformance {
namespace {

using enum DType;

Program cpAsync() {
    Program program{"cp_async", Arch::Sm80};
    program.addTensor("X", UInt32, {512});
    for (const int words : {1, 2, 4}) {
        program.addTensor(fmt::format("out_{}", words), UInt32, {2, 512});
        program.addKernel(fmt::format("words_{}", words), 1, 128, 4112,
                          fmt::format(R"(    tile = shared(uint32, (1024,), base=arena, offset=0)
    landed = shared(mbarrier, (1,), base=arena, offset=4096)
    if threads(0, 1):
        mbarrier_init(landed[0], 128)
    for i in range(8):
        tile[i * 128 + tid] = uint32(7)
    sync_threads()
    cp_async(X[(127 - tid) * {0}:+{0}], tile[tid * {0}:+{0}], tid % 3 != 0)
    cp_async_commit()
    cp_async(X[tid * {0}:+{0}], tile[512 + tid * {0}:+{0}])
    cp_async_commit()
    cp_async_mbarrier_arrive(landed[0])
    cp_async_wait(1)
    sync_threads()
    move(tile[tid * 4:+4], out_{0}[0, tid * 4:+4])
    mbarrier_wait(landed[0], 0)
    move(tile[512 + tid * 4:+4], out_{0}[1, tid * 4:+4])
)",
                                      words));
    }
    return program;
}

/// A producer warp hands values to a consumer warp through a ring of two slots.
Program mbarrierRing() {
    Program program{"mbarrier_ring", Arch::Sm80};
    program.addTensor("X", UInt32, {7, 32});
    program.addTensor("out", UInt32, {7, 32});
    program.addKernel("ring", 1, 64, 288, R"(    slots = shared(uint32, (64,), base=arena, offset=0)
    full = shared(mbarrier, (2,), base=arena, offset=256)
    empty = shared(mbarrier, (2,), base=arena, offset=272)
    if tid < 2:
        mbarrier_init(full[tid], 32)
        mbarrier_init(empty[tid], 32)
    sync_threads()
    if threads(0, 32):
        for k in range(7):
            mbarrier_wait(empty[k % 2], k // 2 % 2 ^ 1)
            slots[k % 2 * 32 + tid] = X[k, tid]
            mbarrier_arrive(full[k % 2])
    elif threads(32, 64):
        for k in range(7):
            mbarrier_wait(full[k % 2], k // 2 % 2)
            out[k, tid - 32] = slots[k % 2 * 32 + 63 - tid]
            mbarrier_arrive(empty[k % 2])
)");
    return program;
}

struct BoxCopy {
    std::string id;
    DType type = UInt16;
    Shape shape;
    Shape box;
    int swizzleBytes = 0;
    Shape corner;
    int sharedOffset = 0;
};

constexpr int tileBytes = 4096;

/// Declares the tensor and its map, and fills the shared tile. Rows are padded, to show that strides count.
std::string prepare(Program& program, const BoxCopy& copy) {
    const int chunk = 16 / bytesOf(copy.type);
    Shape padded = copy.shape;
    padded.back() = (padded.back() / chunk + 1) * chunk;
    Shape strides(padded.size(), 1);
    std::partial_sum(padded.rbegin(), padded.rend() - 1, strides.rbegin() + 1, std::multiplies());
    program.addTensor("tensor_" + copy.id, copy.type, padded);
    program.addTensor("tile_" + copy.id, copy.type, {256 * chunk});
    program.params += fmt::format("map_{0} = tensor_map(tensor_{0}, {1}, {2}, {3}, box=[{4}], swizzle={5})\n", copy.id,
                                  nameOf(copy.type), toString(copy.shape), toString(strides), fmt::join(copy.box, ", "),
                                  copy.swizzleBytes);
    return fmt::format(R"(    tile = shared({1}, ({2},), base=arena, offset=0)
    landed = shared(mbarrier, (1,), base=arena, offset={4})
    move(tile_{0}[tid * {3}:+{3}], tile[tid * {3}:+{3}])
    if threads(0, 1):
        prefetch_tensor_map(map_{0})
        mbarrier_init(landed[0], 1)
        fence_barrier_init()
    fence_proxy_async()
    sync_threads()
)",
                       copy.id, nameOf(copy.type), 256 * chunk, chunk, tileBytes);
}

std::string boxRegion(const BoxCopy& copy) {
    const std::int64_t rowElements = std::max<std::int64_t>(copy.box.back(), copy.swizzleBytes / bytesOf(copy.type));
    return fmt::format("tile[{}:+{}]", copy.sharedOffset / bytesOf(copy.type),
                       product(copy.box) / copy.box.back() * rowElements);
}

void addLoad(Program& program, const BoxCopy& copy) {
    const std::string body = prepare(program, copy);
    program.addKernel(copy.id, 1, 256, tileBytes + 16,
                      body + fmt::format(R"(    if threads(0, 1):
        mbarrier_expect_tx(landed[0], 16)
        tma_load({1}, landed[0], map_{0}, {2})
        mbarrier_arrive_expect_tx(landed[0], {3})
    mbarrier_wait(landed[0], 0)
    move(tile[tid * {4}:+{4}], tile_{0}[tid * {4}:+{4}])
)",
                                         copy.id, boxRegion(copy), fmt::join(copy.corner, ", "),
                                         product(copy.box) * bytesOf(copy.type) - 16, 16 / bytesOf(copy.type)));
}

void addStore(Program& program, const BoxCopy& copy, std::string_view atomic = "") {
    const std::string body = prepare(program, copy);
    program.addKernel(copy.id, 1, 256, tileBytes + 16,
                      body + fmt::format("    if threads(0, 1):\n        tma_store({}, map_{}, {}{})\n"
                                         "        tma_commit()\n        tma_wait(0, read=1)\n        tma_wait(0)\n",
                                         boxRegion(copy), copy.id, fmt::join(copy.corner, ", "),
                                         atomic.empty() ? "" : fmt::format(", atomic=\"{}\"", atomic)));
}

}  // namespace

void addCopyPrograms(Programs& programs) {
    programs.push_back(cpAsync());
    programs.push_back(mbarrierRing());

    Program loads{"tma_loads"};
    Program stores{"tma_stores"};
    for (const BoxCopy& copy : std::vector<BoxCopy>{
             {"plain", UInt16, {40, 96}, {10, 24}, 0, {3, 8}},
             {"swizzle_32", UInt16, {40, 96}, {24, 16}, 32, {3, 8}},
             {"swizzle_64", Float32, {40, 96}, {24, 16}, 64, {3, 8}},
             {"swizzle_128", UInt8, {40, 192}, {24, 128}, 128, {3, 16}},
             {"within_a_pattern", UInt16, {40, 96}, {16, 64}, 128, {0, 0}, 384},
             {"past_both_ends", UInt16, {20, 72}, {16, 64}, 128, {10, 32}},
             {"wholly_outside", UInt16, {20, 72}, {16, 64}, 128, {20, 0}},
             {"rank_1", Int64, {100}, {64}, 0, {50}},
             {"rank_3", BFloat16, {3, 10, 32}, {2, 8, 32}, 64, {2, 4, 0}},
             {"rank_5", Int32, {3, 3, 3, 5, 8}, {2, 1, 2, 4, 8}, 32, {1, 2, 0, 2, 4}},
         }) {
        addLoad(loads, copy);
        addStore(stores, copy);
    }
    addLoad(loads, {"before_the_start", UInt16, {20, 72}, {16, 64}, 128, {-3, -16}});
    programs.push_back(loads);
    programs.push_back(stores);

    Program ragged{"tma_rows_that_end_within_a_chunk"};
    addLoad(ragged, {"loaded", UInt16, {20, 69}, {16, 64}, 128, {10, 32}});
    programs.push_back(ragged);

    Program narrow{"tma_rows_narrower_than_the_swizzle"};
    addLoad(narrow, {"loaded", UInt16, {40, 96}, {16, 16}, 128, {0, 0}});
    addStore(narrow, {"stored", UInt16, {40, 96}, {16, 16}, 64, {0, 0}});
    programs.push_back(narrow);

    Program reductions{"tma_reductions"};
    for (const DType type : {Int32, UInt32, UInt64, Float16, BFloat16, Float32, Float64}) {
        for (const std::string_view atomic : {"add", "min", "max"}) {
            if (atomic == "add" || (type != Float32 && type != Float64)) {
                const std::string id = fmt::format("{}_{}", atomic, nameOf(type));
                addStore(reductions, {id, type, {12, 40}, {8, 64 / bytesOf(type)}, 64, {6, 16}}, atomic);
            }
        }
    }
    programs.push_back(reductions);
}

}  // namespace tilescope::conformance
