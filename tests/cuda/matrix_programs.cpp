// ldmatrix, stmatrix, mma.sync, wgmma and tcgen05. Registers and shared memory are filled with random values and
// dumped as they are, so any disagreement about a position shows.

#include <bit>

#include "core/machine/isa/warp_matrix.h"
#include "tests/cuda/programs.h"

namespace tilescope::conformance {
namespace {

using enum DType;
using isa::MmaForm;

std::string nameOf(const MmaForm& form) {
    return fmt::format("m{}n{}k{}_{}_{}_{}", form.m, form.n, form.k, tilescope::nameOf(form.a),
                       tilescope::nameOf(form.b), tilescope::nameOf(form.accumulator));
}

/// Declares the tensor `name`_`id`, and the registers `name` that each thread fills from its row of it.
std::string loadRegisters(Program& program, std::string_view id, std::string_view name, DType type, int threads,
                          int count) {
    program.addTensor(fmt::format("{}_{}", name, id), type, {threads, count});
    return fmt::format("    {1} = local({2}, ({3},))\n    for i in unrolled({3}):\n        {1}[i] = {1}_{0}[tid, i]\n",
                       id, name, tilescope::nameOf(type), count);
}

std::string storeRegisters(std::string_view id, std::string_view name, int count) {
    return fmt::format("    for i in unrolled({2}):\n        {1}_{0}[tid, i] = {1}[i]\n", id, name, count);
}

/// Declares the tensor `name`_`id`, and the shared buffer `name` that 128 threads fill from it.
std::string loadShared(Program& program, std::string_view id, std::string_view name, DType type, int offset,
                       int bytes) {
    program.addTensor(fmt::format("{}_{}", name, id), type, {bytes / bytesOf(type)});
    return fmt::format(R"(    {1} = shared({2}, ({3},), base=arena, offset={4})
    for i in range({5}):
        move({1}_{0}[(i * 128 + tid) * {6}:+{6}], {1}[(i * 128 + tid) * {6}:+{6}])
)",
                       id, name, tilescope::nameOf(type), bytes / bytesOf(type), offset, bytes / 16 / 128,
                       16 / bytesOf(type));
}

Program matrixMoves(bool stores) {
    Program program{stores ? "stmatrix" : "ldmatrix", stores ? Arch::Sm90a : Arch::Sm80};
    for (const int matrices : {1, 2, 4}) {
        for (const int transposed : {0, 1}) {
            const std::string id = fmt::format("x{}_t{}", matrices, transposed);
            const std::string row = "tile[(tid // 32 * 32 + tid * 13 % 32) * 8:+8]";
            const std::string body = loadShared(program, id, "tile", UInt16, 0, 2048) + "    sync_threads()\n" +
                                     loadRegisters(program, id, "r", UInt16, 128, 2 * matrices) +
                                     (stores ? fmt::format("    stmatrix(r, {}, transposed={})\n    sync_threads()\n"
                                                           "    move(tile[tid * 8:+8], tile_{}[tid * 8:+8])\n",
                                                           row, transposed, id)
                                             : fmt::format("    ldmatrix({}, r, transposed={})\n", row, transposed) +
                                                   storeRegisters(id, "r", 2 * matrices));
            program.addKernel(id, 1, 128, 2048, body);
        }
    }
    return program;
}

Program mmaSync(Program program, const std::vector<MmaForm>& forms) {
    for (const MmaForm& form : forms) {
        const std::string id = nameOf(form);
        std::string body = loadRegisters(program, id, "a", form.a, 32, form.m * form.k / 32);
        body += loadRegisters(program, id, "b", form.b, 32, form.n * form.k / 32);
        body += loadRegisters(program, id, "d", form.accumulator, 32, form.m * form.n / 32);
        body += fmt::format("    mma(a, b, d, m={}, n={}, k={})\n", form.m, form.n, form.k);
        program.addKernel(id, 1, 32, 0, body + storeRegisters(id, "d", form.m * form.n / 32));
    }
    return program;
}

/// How one operand lies in its 32 KB of shared memory.
struct Placement {
    int swizzleBytes = 128;
    bool mnMajor = false;
    bool inRegisters = false;

    std::string id() const { return inRegisters ? "r" : fmt::format("{}{}", mnMajor ? "mn" : "k", swizzleBytes); }

    /// The offsets differ from those of a dense tile, so that mixing them up shows.
    std::string descriptor(std::string_view buffer, DType type, int mode) const {
        const int atomBytes = 8 * std::max(swizzleBytes, 16);
        const bool swapped = mnMajor && swizzleBytes > 0;
        const int start = mnMajor ? atomBytes : std::max(swizzleBytes - 32, 0);
        return fmt::format("matrix_descriptor({}[{}], {}, {}, {})", buffer, start / bytesOf(type),
                           swapped ? 5 * atomBytes : atomBytes,
                           swapped || swizzleBytes == 0 ? 2 * atomBytes : atomBytes, mode);
    }

    /// Bits 46 and up of a descriptor.
    int wgmmaMode() const { return (swizzleBytes == 0 ? 0 : 8 - std::countr_zero<unsigned>(swizzleBytes)) << 16; }
    int tcgen05Mode() const { return wgmmaMode() | 1; }
};

constexpr int operandBytes = 32768;

std::string loadOperands(Program& program, std::string_view id, const MmaForm& form, bool aInRegisters) {
    std::string body = loadShared(program, id, "b", form.b, 0, operandBytes);
    body += aInRegisters ? loadRegisters(program, id, "a", form.a, 128, form.k / 2)
                         : loadShared(program, id, "a", form.a, operandBytes, operandBytes);
    return body + "    fence_proxy_async()\n    sync_threads()\n";
}

void addWgmma(Program& program, const MmaForm& form, Placement a, Placement b, bool accumulate = true) {
    const std::string id = fmt::format("{}_{}_{}", nameOf(form), a.id(), b.id());
    std::string body = loadOperands(program, id, form, a.inRegisters);
    body += loadRegisters(program, id, "d", form.accumulator, 128, form.n / 2);
    body += fmt::format(R"(    fence_registers({})
    fence_registers(d)
    wgmma_fence()
    wgmma({}, {}, d, {}, n={}, a_type="{}", b_type="{}", transpose_a={:d}, transpose_b={:d})
    wgmma_commit()
    wgmma_wait(0)
    fence_registers(d)
)",
                        a.inRegisters ? "a" : "d", a.inRegisters ? "a" : a.descriptor("a", form.a, a.wgmmaMode()),
                        b.descriptor("b", form.b, b.wgmmaMode()), accumulate ? "True" : "False", form.n,
                        tilescope::nameOf(form.a), tilescope::nameOf(form.b), a.mnMajor, b.mnMajor);
    program.addKernel(id, 1, 128, 2 * operandBytes, body + storeRegisters(id, "d", form.n / 2));
}

Program wgmmaLayouts() {
    Program program{"wgmma_layouts"};
    for (const int swizzleBytes : {0, 32, 64, 128}) {
        for (const bool mnMajor : {false, true}) {
            addWgmma(program, {64, 80, 16}, {swizzleBytes, mnMajor}, {swizzleBytes, mnMajor});
        }
    }
    addWgmma(program, {64, 8, 16}, {32, true}, {128, false}, false);
    addWgmma(program, {64, 256, 16}, {.inRegisters = true}, {128, true});
    return program;
}

Program wgmmaTypes() {
    Program program{"wgmma_types"};
    for (const MmaForm& form : std::vector<MmaForm>{{64, 24, 16, Float16, Float16, Float16},
                                                    {64, 24, 16, BFloat16, BFloat16, Float32},
                                                    {64, 24, 8, Float32, Float32, Float32},
                                                    {64, 24, 32, Float8E4M3, Float8E5M2, Float32},
                                                    {64, 24, 32, Float8E5M2, Float8E4M3, Float16},
                                                    {64, 48, 32, Int8, Int8, Int32},
                                                    {64, 16, 32, UInt8, UInt8, Int32}}) {
        addWgmma(program, form, {64}, {128});
        addWgmma(program, form, {.inRegisters = true}, {0});
    }
    return program;
}

/// Inexact operands: a float32 rounded to TF32, rather than truncated, would be off by about 2e-4.
Program tf32Truncation() {
    Program program =
        mmaSync({"tf32_truncation", Arch::Sm90a, Inputs::Fractions, 2e-6}, {{16, 8, 8, Float32, Float32}});
    addWgmma(program, {64, 16, 8, Float32, Float32}, {}, {});
    return program;
}

void addTcMma(Program& program, const MmaForm& form, std::string_view kind, int typeCodes, Placement placement) {
    const std::string id = fmt::format("{}_{}", nameOf(form), placement.id());
    const int descriptor = (form.accumulator == Int32 ? 2 : 1) << 4 | typeCodes << 7 |
                           (placement.mnMajor ? 3 : 0) << 15 | form.n / 8 << 17 | form.m / 16 << 24;
    std::string body = loadOperands(program, id, form, false);
    body += loadRegisters(program, id, "d", form.accumulator, 128, form.n);
    body += fmt::format(R"(    done = shared(mbarrier, (1,), base=arena, offset=65536)
    slot = shared(uint32, (1,), base=arena, offset=65544)
    if threads(0, 32):
        tmem_alloc(slot[0], 32)
        tmem_relinquish()
    elif threads(32, 33):
        mbarrier_init(done[0], 1)
    tc_fence_before()
    sync_threads()
    tc_fence_after()
    own: uint32 = slot[0] + uint32(tid // 32 << 21)
    tc_store(d, own)
    tc_wait_store()
    tc_fence_before()
    sync_threads()
    tc_fence_after()
    if threads(0, 1):
        tc_mma(slot[0], {}, {}, uint32({}), True, kind="{}")
        tc_commit(done[0])
    mbarrier_wait(done[0], 0)
    tc_fence_after()
    tc_load(own, d)
    tc_wait_load()
    tc_fence_before()
    sync_threads()
    if threads(0, 32):
        tmem_dealloc(slot[0], 32)
)",
                        placement.descriptor("a", form.a, placement.tcgen05Mode()),
                        placement.descriptor("b", form.b, placement.tcgen05Mode()), descriptor, kind);
    program.addKernel(id, 1, 128, 2 * operandBytes + 16, body + storeRegisters(id, "d", form.n));
}

Program tcgen05() {
    Program program{"tcgen05", Arch::Sm100a};
    addTcMma(program, {128, 32, 16}, "f16", 0, {128});
    addTcMma(program, {64, 32, 16, BFloat16, BFloat16}, "f16", 1 | 1 << 3, {64, true});
    addTcMma(program, {128, 16, 8, Float32, Float32}, "tf32", 2 | 2 << 3, {32});
    addTcMma(program, {128, 32, 32, Float8E4M3, Float8E5M2}, "f8f6f4", 1 << 3, {0});
    addTcMma(program, {128, 32, 32, Int8, Int8, Int32}, "i8", 1 | 1 << 3, {128, true});
    return program;
}

}  // namespace

void addMatrixPrograms(Programs& programs) {
    programs.push_back(matrixMoves(false));
    programs.push_back(matrixMoves(true));
    programs.push_back(mmaSync({"mma_on_sm_80", Arch::Sm80}, {{16, 8, 16},
                                                              {16, 8, 8},
                                                              {16, 8, 16, Float16, Float16, Float16},
                                                              {16, 8, 8, Float16, Float16, Float16},
                                                              {16, 8, 16, BFloat16, BFloat16},
                                                              {16, 8, 8, BFloat16, BFloat16},
                                                              {16, 8, 8, Float32, Float32},
                                                              {16, 8, 4, Float32, Float32},
                                                              {16, 8, 32, Int8, Int8, Int32},
                                                              {16, 8, 32, UInt8, Int8, Int32},
                                                              {16, 8, 16, UInt8, UInt8, Int32},
                                                              {8, 8, 16, Int8, UInt8, Int32},
                                                              {8, 8, 4, Float64, Float64, Float64}}));
    programs.push_back(mmaSync({"mma_on_sm_90a"}, {{16, 8, 32, Float8E4M3, Float8E4M3},
                                                   {16, 8, 32, Float8E5M2, Float8E4M3},
                                                   {16, 8, 32, Float8E4M3, Float8E5M2, Float16},
                                                   {16, 8, 16, Float8E5M2, Float8E5M2},
                                                   {16, 8, 4, Float64, Float64, Float64},
                                                   {16, 8, 8, Float64, Float64, Float64},
                                                   {16, 8, 16, Float64, Float64, Float64}}));
    programs.push_back(wgmmaLayouts());
    programs.push_back(wgmmaTypes());
    programs.push_back(tf32Truncation());
    programs.push_back(tcgen05());
}

}  // namespace tilescope::conformance
