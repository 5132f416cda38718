// Arithmetic, casts, math, shuffles, atomics and control flow.

#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "core/ir/math.h"
#include "tests/cuda/programs.h"

namespace tilescope::conformance {
namespace {

using enum DType;

constexpr std::array valueTypes{Bool,   Int8,       Int16,      Int32,   Int64,    UInt8,   UInt16, UInt32,
                                UInt64, Float8E4M3, Float8E5M2, Float16, BFloat16, Float32, Float64};
constexpr int elementCount = 2048;

/// A program that computes expressions of x, y and z at every element.
class Elementwise {
public:
    Elementwise(Program program, DType type) : m_program(std::move(program)), m_type(type) {
        for (const char* input : {"X", "Y", "Z"}) {
            m_program.addTensor(input, type, {elementCount});
        }
        m_body = fmt::format("    i: int32 = bx * 128 + tid\n    x: {0} = X[i]\n    y: {0} = Y[i]\n    z: {0} = Z[i]\n",
                             nameOf(type));
    }

    /// `$T` in the expression stands for the operands' type.
    void add(std::string_view name, std::string expression, std::optional<DType> result = std::nullopt) {
        boost::replace_all(expression, "$T", nameOf(m_type));
        m_program.addTensor(fmt::format("out_{}", name), result.value_or(m_type), {elementCount});
        m_body += fmt::format("    out_{}[i] = {}\n", name, expression);
    }

    Program finish() {
        m_program.addKernel("elementwise", elementCount / 128, 128, 0, m_body);
        return m_program;
    }

private:
    Program m_program;
    DType m_type;
    std::string m_body;
};

void addIntegerOperations(Elementwise& operations, DType type) {
    // Division by zero, and the lowest value divided by -1, have no defined result.
    const std::string divisor = isSigned(type) ? "($T(5) if y == $T(0) or y == $T(-1) else y)" : "max(y, $T(1))";
    operations.add("floor_div", "x // " + divisor);
    operations.add("floor_mod", "x % " + divisor);
    operations.add("trunc_div", "truncdiv(x, " + divisor + ")");
    operations.add("trunc_mod", "truncmod(x, " + divisor + ")");
    operations.add("by_constants", "(x // $T(8) ^ x % $T(16)) ^ (y // $T(3) ^ y % $T(7))");
    operations.add("bits", "(x & y | ~z) ^ x");
    operations.add("shift_left", "x << y");
    operations.add("shift_right", "x >> y");
    operations.add("constant_shifts", "x << 3 ^ y >> 5");
    operations.add("popcount", "popcount(x)", Int32);
    operations.add("clz", "clz(x)", Int32);
    operations.add("ffs", "ffs(x)", Int32);
    if (bytesOf(type) >= 4) {
        operations.add("brev", "brev(x)");
        operations.add("mulhi", "mulhi(x, y)");
    }
    if (bytesOf(type) == 4) {
        operations.add("byte_perm", "byte_perm(x, y, z)");
        operations.add("dp4a", "dp4a(x, y, z)");
        operations.add("dp4a_mixed", "dp4a(uint32(x), int32(y), z)");
    }
}

void addFloatOperations(Elementwise& operations, DType type) {
    operations.add("divide", "x / y");
    operations.add("bits", fmt::format("reinterpret(uint{}, $T(1.0) if isnan(x) else -x)", bitsOf(type)), UInt64);
    for (const char* name : {"isnan", "isinf", "isfinite"}) {
        operations.add(name, fmt::format("{}(x)", name), Bool);
    }
    for (const char* name : {"floor", "ceil", "trunc", "round", "nearbyint", "sqrt"}) {
        operations.add(name, fmt::format("{}(x)", name));
    }
    operations.add("copysign", "copysign(x, $T(-1.0) if isnan(y) else y)");
    operations.add("fmod", "fmod(x, y)");
    operations.add("fma", "fma(x, y, z)");
    if (bytesOf(type) > 1) {
        operations.add("nextafter", "nextafter(x, y)");
    }
}

/// Everything here has exactly one right result.
Program exactOperations(DType type, Arch arch) {
    Elementwise operations({fmt::format("{}_on_{}", nameOf(type), targetOf(arch).name), arch, Inputs::Edges}, type);
    for (const DType target : valueTypes) {
        operations.add(fmt::format("to_{}", nameOf(target)), fmt::format("{}(x)", nameOf(target)), target);
    }
    operations.add("compare",
                   "int32(x == y) + 2 * int32(x != y) + 4 * int32(x < y) + 8 * int32(x <= y) + 16 * int32(x > y) + "
                   "32 * int32(x >= y) + 64 * int32(x < y and not y < z or x == z)",
                   Int32);
    operations.add("select", "x if y < z else y");
    operations.add("shuffle", "shuffle(-1, x, tid * 7 + 3, 32)");
    operations.add("shuffle_in_eights", "shuffle(-1, x, tid * 5, 8)");
    operations.add("shuffle_up", "shuffle_up(-1, x, 3, 16)");
    operations.add("shuffle_down", "shuffle_down(-1, x, 5, 8)");
    operations.add("shuffle_xor", "shuffle_xor(-1, x, 18, 16)");
    operations.add("ballot", "ballot(-1, x < y)", UInt32);
    operations.add("votes", "int32(vote_any(-1, x == y)) + 2 * int32(vote_all(-1, x != y))", Int32);
    if (type == Bool) {
        operations.add("logic", "(x & y | ~z) ^ x");
        return operations.finish();
    }
    operations.add("add", "x + y");
    operations.add("subtract", "x - y");
    operations.add("multiply", "x * y");
    operations.add("negate", "-x");
    operations.add("abs", "abs(x)");
    operations.add("min", "min(x, y)");
    operations.add("max", "max(x, y)");
    if (bytesOf(type) < 4) {
        operations.add("rounded_at_each_step", "x * y + z - x");
    }
    isFloat(type) ? addFloatOperations(operations, type) : addIntegerOperations(operations, type);
    return operations.finish();
}

Program mathFunctionsOf(DType type, bool fast) {
    // CUDA documents errors of up to 6 units in the last place. The fast functions' errors are absolute.
    const double tolerance = fast ? 1e-5 : std::ldexp(bytesOf(type) >= 4 ? 8 : 1, -mantissaBits(type));
    Elementwise operations({fmt::format("{}math_{}", fast ? "fast_" : "", nameOf(type)), Arch::Sm90a,
                            fast ? Inputs::Fractions : Inputs::Edges, tolerance, fast ? ", fast_math=1" : ""},
                           type);
    for (const MathFunction& function : mathFunctions()) {
        if (function.kind == MathClass::Float && function.arity < 3 && function.name != "copysign") {
            operations.add(function.name, fmt::format("{}{}({}){}", fast ? "abs(" : "", function.name,
                                                      function.arity == 1 ? "x" : "x, y", fast ? ") + $T(4.0)" : ""));
        }
    }
    operations.add("divide", "x / y");
    return operations.finish();
}

/// Many threads update each cell, in ways whose outcome does not depend on their order.
void addAtomics(Program& program, DType type) {
    const std::string_view name = nameOf(type);
    program.addTensor(fmt::format("values_{}", name), type, {256});
    program.addTensor(fmt::format("cells_{}", name), type, {8, 32});
    program.addTensor(fmt::format("own_{}", name), type, {256});
    program.addTensor(fmt::format("out_{}", name), type, {5, 256});
    std::string body = fmt::format(R"(    i: int32 = bx * 128 + tid
    value: {0} = values_{0}[i]
    previous = local({0}, (1,))
    atomic(own_{0}[i], value, previous[0], kind="exchange", order="acq_rel")
    out_{0}[0, i] = previous[0]
    atomic(own_{0}[i], {0}(2), previous[0], value if i % 2 == 0 else {0}(1), kind="compare_exchange")
    out_{0}[1, i] = previous[0]
    atomic(own_{0}[i], value, previous[0], kind="load", order="acquire")
    out_{0}[2, i] = previous[0]
    atomic(out_{0}[3, i], value, kind="store", order="release")
    sums = shared({0}, (32,), base=arena, offset=0)
    if tid < 32:
        sums[tid] = {0}(0)
    sync_threads()
    atomic(sums[tid % 32], value, kind="add")
    sync_threads()
    out_{0}[4, i] = sums[tid % 32]
)",
                                   name);
    const std::vector<std::string> kinds{"add", "max", "min", "and", "or", "xor"};
    for (int row = 0; row < (isFloat(type) ? 3 : 6); ++row) {
        body += fmt::format("    atomic(cells_{}[{}, i % 32], value, kind=\"{}\")\n", name, row, kinds[row]);
    }
    program.addKernel(fmt::format("atomics_{}", name), 2, 128, 256, body);
}

Program controlFlow() {
    Program program{"control_flow", Arch::Sm80};
    program.addTensor("X", UInt32, {256});
    program.addTensor("out_steps", Int32, {256});
    program.addTensor("out_views", UInt32, {256});
    program.addTensor("out_handed", UInt32, {256});
    program.addTensor("out_first", UInt32, {256});
    program.addTensor("out_second", UInt32, {256});
    program.addKernel("loops", 2, 128, 0, R"(    i: int32 = bx * 128 + tid
    rest = local(int32, ())
    steps = local(int32, ())
    rest = int32(X[i] % uint32(50))
    steps = 0
    for j in range(rest):
        rest = rest - 1
        if j % 3 == 0:
            continue
        elif j > 40:
            break
        steps = steps + j
    while steps % 7 != 0:
        steps = steps + 1
    if steps == 14:
        return
    out_steps[i] = steps + 1000 * grid_dim(0) + 10000 * int32(sm_id() < sm_count())
    words = local(uint32, (2,))
    bytes = local(uint8, (4,), base=words, offset=2)
    words[0] = X[i]
    words[1] = X[255 - i]
    bytes[tid % 4] = uint8(7)
    out_views[i] = words[0] ^ words[1] << 1
)");
    program.addKernel("roles", 2, 128, 256, R"(    handed = shared(uint32, (64,), base=arena, offset=0)
    if threads(0, 64):
        handed[tid] = X[bx * 128 + tid]
        barrier_arrive(3, 128)
    elif threads(64, 128):
        barrier_sync(3, 128)
        out_handed[bx * 128 + tid] = handed[127 - tid]
)");
    program.addKernel("whole_grid", 2, 128, 0, R"(    i: int32 = bx * 128 + tid
    out_first[i] = X[i] + uint32(1)
    sync_grid()
    out_second[i] = out_first[255 - i]
    sync_grid()
    out_first[i] = out_second[(i + 100) % 256]
)");
    return program;
}

}  // namespace

void addScalarPrograms(Programs& programs) {
    Program atomics{"atomics"};
    for (const DType type : valueTypes) {
        programs.push_back(exactOperations(type, Arch::Sm90a));
        if (type != Bool && type != Float8E4M3 && type != Float8E5M2) {
            addAtomics(atomics, type);
        }
    }
    programs.push_back(atomics);

    // Ampere has no instructions for these, so the helpers take another way.
    Program ampereAtomics{"atomics_on_sm_80", Arch::Sm80};
    addAtomics(ampereAtomics, BFloat16);
    programs.push_back(ampereAtomics);
    for (const DType type : {Float8E4M3, Float8E5M2, Float32}) {
        programs.push_back(exactOperations(type, Arch::Sm80));
    }

    for (const DType type : {Float16, Float32, Float64}) {
        programs.push_back(mathFunctionsOf(type, false));
    }
    programs.push_back(mathFunctionsOf(Float32, true));
    programs.push_back(controlFlow());
}

}  // namespace tilescope::conformance
