#include "codegen/cuda/instructions.h"

#include <fmt/format.h>

#include "codegen/cuda/names.h"
#include "core/ir/diagnostic.h"

namespace tilescope::cuda {
namespace {

enum class Direction : std::uint8_t { In, Out, InOut };

/// Items joined by commas, `perLine` at a time.
std::string wrapped(const std::vector<std::string>& items, std::size_t perLine, std::string_view lineBreak) {
    std::string text;
    for (std::size_t i = 0; i < items.size(); ++i) {
        text += i == 0 ? "" : i % perLine == 0 ? lineBreak : ", ";
        text += items[i];
    }
    return text;
}

/// A device function around one asm statement. Its outputs must be added before its inputs.
class AsmFunction {
public:
    explicit AsmFunction(std::vector<std::string> parameters) : m_parameters(std::move(parameters)) {}

    /// The function does nothing where `condition` holds.
    void skipIf(std::string_view condition) {
        m_statements += fmt::format("    if ({}) {{\n        return;\n    }}\n", condition);
    }

    /// Returns the operand's placeholder.
    std::string input(char constraint, std::string_view value) { return add(Direction::In, constraint, value); }
    std::string sharedInput(std::string_view pointer) { return input('r', fmt::format("shared_address({})", pointer)); }

    /// The registers of `region`, which the pointer `name` points to, as a vector in braces.
    std::string registers(Direction direction, std::string_view name, const Expr& region, bool asFloats = false) {
        const char constraint = region->type == DType::Float64 && asFloats   ? 'd'
                                : region->type == DType::Float32 && asFloats ? 'f'
                                                                             : 'r';
        const std::string type = fmt::format("{}{}", direction == Direction::In ? "const " : "",
                                             constraint == 'r' ? "uint32" : typeName(region->type));
        m_statements += fmt::format("    {0}* const {1} = static_cast<{0}*>({1}_registers);\n", type, name);
        std::vector<std::string> placeholders(registerCount(region) / (constraint == 'd' ? 2 : 1));
        for (std::size_t i = 0; i < placeholders.size(); ++i) {
            placeholders[i] = add(direction, constraint, fmt::format("{}[{}]", name, i));
        }
        return "{" + wrapped(placeholders, 16, ",\n") + "}";
    }

    /// `instruction` may have several lines. Returns `name`.
    std::string define(Helpers& helpers, const std::string& name, std::string_view instruction,
                       bool touchesMemory = true) const {
        std::string quoted;
        for (const char character : instruction) {
            quoted += character == '\n' ? std::string(" \"\n        \"") : std::string(1, character);
        }
        constexpr std::string_view nextLine = ",\n          ";
        helpers.define(
            name, fmt::format("__device__ __forceinline__ void {}({}) {{\n{}    asm volatile(\n        \"{}\"\n"
                              "        :{}{}\n        : {}{});\n}}",
                              name, fmt::join(m_parameters, ", "), m_statements, quoted, m_outputs.empty() ? "" : " ",
                              wrapped(m_outputs, 8, nextLine), wrapped(m_inputs, 8, nextLine),
                              touchesMemory ? "\n        : \"memory\"" : ""));
        return name;
    }

private:
    std::string add(Direction direction, char constraint, std::string_view value) {
        const std::size_t position = m_outputs.size() + m_inputs.size();
        const std::string_view modifier = direction == Direction::In ? "" : direction == Direction::Out ? "=" : "+";
        (direction == Direction::In ? m_inputs : m_outputs)
            .push_back(fmt::format("\"{}{}\"({})", modifier, constraint, value));
        return fmt::format("%{}", position);
    }

    std::vector<std::string> m_parameters;
    std::string m_statements;
    std::vector<std::string> m_outputs;
    std::vector<std::string> m_inputs;
};

std::string_view accumulatorName(DType type) {
    switch (type) {
        case DType::Float16: return "f16";
        case DType::Float32: return "f32";
        case DType::Float64: return "f64";
        case DType::Int32: return "s32";
        default: fail("unsupported", {}, "tensor cores cannot accumulate in {}", nameOf(type));
    }
}

std::string_view operandName(DType type) {
    switch (type) {
        case DType::Int8: return "s8";
        case DType::UInt8: return "u8";
        case DType::Float8E4M3: return "e4m3";
        case DType::Float8E5M2: return "e5m2";
        case DType::Float16: return "f16";
        case DType::BFloat16: return "bf16";
        case DType::Float32: return "tf32";
        case DType::Float64: return "f64";
        default: fail("unsupported", {}, "tensor cores cannot multiply {}", nameOf(type));
    }
}

std::string defineMatrixMove(const Stmt& call, Helpers& helpers) {
    const bool loads = call->op == Op::Ldmatrix;
    const Expr& registers = call->args[loads ? 1 : 0];
    const int count = registerCount(registers);
    const bool transposed = call->attrs.flag("transposed");
    const std::string_view mnemonic = infoOf(call->op).name;
    AsmFunction function(loads ? std::vector<std::string>{"const void* row", "void* r_registers"}
                               : std::vector<std::string>{"const void* r_registers", "void* row"});
    const std::string vector = function.registers(loads ? Direction::Out : Direction::In, "r", registers);
    const std::string row = "[" + function.sharedInput("row") + "]";
    return function.define(helpers, fmt::format("{}_x{}{}", mnemonic, count, transposed ? "_trans" : ""),
                           fmt::format("{}.sync.aligned.m8n8.x{}{}.shared.b16 {}, {};", mnemonic, count,
                                       transposed ? ".trans" : "", loads ? vector : row, loads ? row : vector));
}

std::string defineMma(const Stmt& call, Helpers& helpers) {
    const Exprs& args = call->args;
    const std::string shape =
        fmt::format("m{}n{}k{}", call->attrs.integer("m"), call->attrs.integer("n"), call->attrs.integer("k"));
    const std::array types{accumulatorName(args[2]->type), operandName(args[0]->type), operandName(args[1]->type)};
    const bool doubles = args[0]->type == DType::Float64;
    AsmFunction function({"const void* a_registers", "const void* b_registers", "void* d_registers"});
    const std::string d = function.registers(Direction::InOut, "d", args[2], true);
    const std::string a = function.registers(Direction::In, "a", args[0], doubles);
    const std::string b = function.registers(Direction::In, "b", args[1], doubles);
    return function.define(helpers, fmt::format("mma_{}_{}", shape, fmt::join(types, "_")),
                           fmt::format("mma.sync.aligned.{}.row.col.{}.{}\n{}, {}, {}, {};", shape,
                                       fmt::join(types, "."), types[0], d, a, b, d),
                           false);
}

DType typeAttribute(const Stmt& call, std::string_view name) {
    const auto type = dtypeNamed(call->attrs.text(name));
    if (!type) {
        fail("type", {}, "'{}' needs a type as its {}", infoOf(call->op).name, name);
    }
    return *type;
}

std::string defineWgmma(const Stmt& call, Helpers& helpers) {
    const Exprs& args = call->args;
    const DType aType = typeAttribute(call, "a_type");
    const std::array types{accumulatorName(args[2]->type), operandName(aType),
                           operandName(typeAttribute(call, "b_type"))};
    const std::string shape = fmt::format("m64n{}k{}", call->attrs.integer("n"), 32 / bytesOf(aType));
    const bool inRegisters = args[0]->kind == ExprKind::Region;
    const bool transposeA = call->attrs.flag("transpose_a");
    const bool transposeB = call->attrs.flag("transpose_b");
    if ((transposeA && inRegisters) || ((transposeA || transposeB) && bytesOf(aType) != 2)) {
        fail("unsupported", {}, "wgmma transposes only 16-bit operands in shared memory");
    }
    std::string immediates = isFloat(aType) ? ", 1, 1" : "";  // the signs of A and B
    if (bytesOf(aType) == 2) {
        immediates +=
            inRegisters ? fmt::format(", {:d}", transposeB) : fmt::format(", {:d}, {:d}", transposeA, transposeB);
    }
    AsmFunction function(
        {inRegisters ? "const void* a_registers" : "uint64 a", "uint64 b", "void* d_registers", "bool accumulate"});
    const std::string d = function.registers(Direction::InOut, "d", args[2], true);
    const std::string a = inRegisters ? function.registers(Direction::In, "a", args[0]) : function.input('l', "a");
    const std::string b = function.input('l', "b");
    return function.define(
        helpers,
        fmt::format("wgmma_{}_{}{}{}", shape, fmt::join(types, "_"),
                    inRegisters  ? "_ra"
                    : transposeA ? "_ta"
                                 : "",
                    transposeB ? "_tb" : ""),
        fmt::format("{{ .reg .pred p; setp.ne.b32 p, {}, 0;\nwgmma.mma_async.sync.aligned.{}.{}\n{},\n{}, {}, p{}; }}",
                    function.input('r', "int(accumulate)"), shape, fmt::join(types, "."), d, a, b, immediates),
        false);
}

std::string defineTmaCopy(const Stmt& call, Helpers& helpers) {
    const bool loads = call->op == Op::TmaLoad;
    std::vector<std::string> parameters{"const void* from", "const TensorMap& map"};
    if (loads) {
        parameters = {"void* to", "mbarrier* barrier", "const TensorMap& map"};
    }
    const std::size_t rank = call->args.size() - parameters.size();
    for (std::size_t dim = 0; dim < rank; ++dim) {
        parameters.push_back(fmt::format("int i{}", dim));
    }
    AsmFunction function(parameters);
    const std::string tile = function.sharedInput(loads ? "to" : "from");
    const std::string map = function.input('l', "&map");
    std::vector<std::string> coordinates;  // PTX lists the innermost first
    for (std::size_t dim = rank; dim-- > 0;) {
        coordinates.push_back(function.input('r', fmt::format("i{}", dim)));
    }
    const std::string box = fmt::format("[{}, {{{}}}]", map, fmt::join(coordinates, ", "));
    if (call->attrs.has("multicast_by")) {
        const std::int64_t loader = call->attrs.integer("multicast_by");
        function.skipIf(fmt::format("cluster_rank() != {}", loader));
        const std::string barrier = function.sharedInput("barrier");
        const std::string bothBlocks = function.input('h', "uint16(0b11)");
        return function.define(
            helpers, fmt::format("tma_load_{}d_multicast_by_{}", rank, loader),
            fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
                        ".multicast::cluster\n[{}], {}, [{}], {};",
                        rank, tile, box, barrier, bothBlocks));
    }
    if (loads) {
        return function.define(
            helpers, fmt::format("tma_load_{}d", rank),
            fmt::format("cp.async.bulk.tensor.{}d.shared::cta.global.mbarrier::complete_tx::bytes\n[{}], {}, [{}];",
                        rank, tile, box, function.sharedInput("barrier")));
    }
    const std::string atomic = call->attrs.text("atomic");
    if (atomic.empty()) {
        return function.define(
            helpers, fmt::format("tma_store_{}d", rank),
            fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {}, [{}];", rank, box, tile));
    }
    if (atomic != "add" && atomic != "min" && atomic != "max") {
        fail("unsupported", {}, "TMA has no reduction '{}'", atomic);
    }
    return function.define(helpers, fmt::format("tma_store_{}_{}d", atomic, rank),
                           fmt::format("cp.reduce.async.bulk.tensor.{}d.global.shared::cta.{}.bulk_group {}, [{}];",
                                       rank, atomic, box, tile));
}

std::string defineTcMma(const Stmt& call, Helpers& helpers) {
    const std::string kind = call->attrs.text("kind");
    if (kind != "f16" && kind != "tf32" && kind != "f8f6f4" && kind != "i8") {
        fail("unsupported", {}, "tcgen05.mma has no kind '{}'", kind);
    }
    AsmFunction function({"uint32 accumulator", "uint64 a", "uint64 b", "uint32 instruction", "bool accumulate"});
    const std::array operands{"[" + function.input('r', "accumulator") + "]", function.input('l', "a"),
                              function.input('l', "b"), function.input('r', "instruction")};
    return function.define(
        helpers, "tc_mma_" + kind,
        fmt::format("{{ .reg .pred p; setp.ne.b32 p, {}, 0;\ntcgen05.mma.cta_group::1.kind::{} {}, p; }}",
                    function.input('r', "int(accumulate)"), kind, fmt::join(operands, ", ")));
}

std::string defineTcMove(const Stmt& call, Helpers& helpers) {
    const bool loads = call->op == Op::TcLoad;
    const Expr& registers = call->args[loads ? 1 : 0];
    const int count = registerCount(registers);
    AsmFunction function(loads ? std::vector<std::string>{"uint32 address", "void* r_registers"}
                               : std::vector<std::string>{"const void* r_registers", "uint32 address"});
    const std::string vector = function.registers(loads ? Direction::Out : Direction::In, "r", registers);
    const std::string address = "[" + function.input('r', "address") + "]";
    return function.define(helpers, fmt::format("{}_x{}", infoOf(call->op).name, count),
                           fmt::format("tcgen05.{}.sync.aligned.32x32b.x{}.b32\n{}, {};", loads ? "ld" : "st", count,
                                       loads ? vector : address, loads ? address : vector));
}

}  // namespace

int registerCount(const Expr& region) {
    const std::int64_t bytes = elementCount(region) * bytesOf(region->type);
    if (bytes % 4 != 0 || bytes > 4 * maxRegistersPerThread) {
        fail("shape", {}, "{} has {} bytes, which is not a number of registers", toString(region), bytes);
    }
    return static_cast<int>(bytes / 4);
}

std::string defineInstruction(const Stmt& call, Helpers& helpers) {
    switch (call->op) {
        case Op::Ldmatrix:
        case Op::Stmatrix: return defineMatrixMove(call, helpers);
        case Op::Mma: return defineMma(call, helpers);
        case Op::Wgmma: return defineWgmma(call, helpers);
        case Op::TmaLoad:
        case Op::TmaStore: return defineTmaCopy(call, helpers);
        case Op::TcMma: return defineTcMma(call, helpers);
        default: return defineTcMove(call, helpers);
    }
}

}  // namespace tilescope::cuda
