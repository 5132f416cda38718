#include "codegen/cuda/calls.h"

#include <fmt/format.h>

#include "codegen/cuda/instructions.h"
#include "codegen/cuda/names.h"
#include "core/ir/diagnostic.h"

namespace tilescope::cuda {
namespace {

bool isAvailable(const Stmt& call, const Target& target) {
    const Op op = call->op;
    if (op == Op::Mma) {
        return target.hasFp8 || !isFloat(call->args[0]->type) || bytesOf(call->args[0]->type) != 1;
    }
    if (op >= Op::TmemAlloc) {
        return target.hasTensorMemory;
    }
    if (op >= Op::Wgmma && op <= Op::WgmmaWait) {
        return target.hasWgmma;
    }
    const bool needsTma = (op >= Op::TmaLoad && op <= Op::PrefetchTensorMap) || op == Op::Stmatrix ||
                          op == Op::MbarrierExpectTx || op == Op::MbarrierArriveExpectTx || op == Op::SetMaxRegisters;
    return target.hasTma || !needsTma;
}

std::vector<std::string> textsOf(const Exprs& exprs, ExprPrinter& printer) {
    std::vector<std::string> texts;
    for (const Expr& expr : exprs) {
        texts.push_back(printer.text(expr));
    }
    return texts;
}

/// The function that performs this atomic in one instruction. Empty if there is none.
std::string nativeAtomic(const std::string& kind, DType type) {
    const bool word = isInteger(type) && bytesOf(type) >= 4;
    if (kind == "add" && Helpers::isSection(fmt::format("atomic_add_{}", nameOf(type)))) {
        return fmt::format("atomic_add_{}", nameOf(type));
    }
    if (kind == "add") {
        return bytesOf(type) >= 4 ? "atomicAdd" : "";
    }
    if (Helpers::isSection("atomic_" + kind)) {
        return "atomic_" + kind;
    }
    return word ? fmt::format("atomic{}{}", static_cast<char>(kind[0] - 'a' + 'A'), kind.substr(1)) : "";
}

CallCode atomicOperation(const Stmt& call, ExprPrinter& printer) {
    const std::string kind = call->attrs.text("kind");
    const DType type = call->args[0]->type;
    const Expr value = cast(type, call->args[1]);
    CallCode code{nativeAtomic(kind, type), {printer.address(call->args[0])}};
    if (code.function.empty()) {
        static const std::map<std::string, ExprKind> operators{{"add", ExprKind::Add},  {"max", ExprKind::Max},
                                                               {"min", ExprKind::Min},  {"and", ExprKind::BitAnd},
                                                               {"or", ExprKind::BitOr}, {"xor", ExprKind::BitXor}};
        const Var old = makeVar("old", type);
        const Var operand = makeVar("value", type);
        const std::string operandText = printer.text(value);  // evaluated once, however often the update is retried
        code.function = "atomic_update";
        code.arguments.push_back(fmt::format("[value = {}]({} old) {{ return {}; }}", operandText, typeName(type),
                                             printer.text(binary(operators.at(kind), old, operand))));
    } else if (kind != "load") {
        code.arguments.push_back(printer.text(value));
    }
    if (kind == "compare_exchange") {
        code.arguments.push_back(printer.text(cast(type, call->args[3])));
    }
    if (call->args.size() > 2 && kind != "store") {
        code.function = printer.element(call->args[2]) + " = " + code.function;
    }
    return code;
}

/// In PTX's memory model, a relaxed access releases with a fence before it, and acquires with one after it.
std::vector<CallCode> printAtomic(const Stmt& call, ExprPrinter& printer) {
    const std::string order = call->attrs.text("order");
    std::vector<CallCode> statements;
    if (order == "release" || order == "acq_rel" || order == "seq_cst") {
        statements.push_back({order == "seq_cst" ? "fence_seq_cst" : "fence_acq_rel"});
    }
    statements.push_back(atomicOperation(call, printer));
    if (order == "acquire" || order == "acq_rel" || order == "seq_cst") {
        statements.push_back({"fence_acq_rel"});
    }
    return statements;
}

/// The conversion of a field that asked for `asked`, and the type to pass for it.
std::pair<std::string, DType> conversionFor(DType type, char asked) {
    const auto keptIn = [asked](std::string_view suitable, char fallback) {
        return std::string(1, suitable.find(asked) == std::string_view::npos ? fallback : asked);
    };
    if (isFloat(type)) {
        return {keptIn("fFeEgGaA", 'g'), DType::Float64};
    }
    const bool wide = bytesOf(type) == 8;
    const std::string conversion = keptIn(wide ? "xXo" : "xXoc", isUnsigned(type) ? 'u' : 'd');
    return {(wide ? "ll" : "") + conversion, bytesOf(type) >= 4 ? type : DType::Int32};
}

CallCode printPrint(const Stmt& call, ExprPrinter& printer) {
    const std::string format = call->attrs.text("format");
    std::string converted;
    std::vector<std::string> arguments{""};
    for (std::size_t at = 0; at < format.size(); ++at) {
        converted += format[at];
        if (format[at] != '%') {
            continue;
        }
        const std::size_t length = format.find_first_not_of("-+ #.0123456789", at + 1);
        const std::size_t conversion = format.find_first_not_of("hlLjzt", length);
        if (conversion == std::string::npos || format[conversion] == '%' || arguments.size() > call->args.size()) {
            converted += '%';  // no field, or no value for it: it stays text
            at += conversion == at + 1 && format[conversion] == '%' ? 1 : 0;
            continue;
        }
        const Expr& value = call->args[arguments.size() - 1];
        const auto [letters, passed] = conversionFor(value->type, format[conversion]);
        converted += format.substr(at + 1, length - at - 1) + letters;
        arguments.push_back(printer.text(cast(passed, value)));
        at = conversion;
    }
    arguments[0] = stringLiteral(converted);
    return {"printf", arguments};
}

CallCode printAssert(const Stmt& call, ExprPrinter& printer) {
    const SourceSpan& span = call->origin.span;
    const std::string_view file = span.file.substr(span.file.find_last_of('/') + 1);
    return {"device_assert",
            {printer.text(cast(DType::Bool, call->args[0])),
             stringLiteral(call->attrs.text("message", toString(call->args[0]))), stringLiteral(file),
             std::to_string(span.line)}};
}

/// The function for an operation that takes the call's operands as they are.
std::string functionFor(const Stmt& call, Helpers& helpers) {
    const auto bytes = [&] { return elementCount(call->args[0]) * bytesOf(call->args[0]->type); };
    switch (call->op) {
        case Op::SyncThreads: return "__syncthreads";
        case Op::SyncWarp: return "__syncwarp";
        case Op::MbarrierArrive: return call->attrs.flag("multicast") ? "mbarrier_arrive_multicast" : "mbarrier_arrive";
        case Op::ThreadFence: {
            const std::string scope = call->attrs.text("scope");
            return scope == "block" || scope == "system" ? "__threadfence_" + scope : "__threadfence";
        }
        case Op::Move: return fmt::format("move_{}_byte{}", bytes(), bytes() == 1 ? "" : "s");
        case Op::CpAsync: return fmt::format("cp_async<{}>", bytes());
        case Op::FenceRegisters:
            return fmt::format("{}_registers<{}>", call->attrs.flag("redefine") ? "redefine" : "fence",
                               registerCount(call->args[0]));
        case Op::Ldmatrix:
        case Op::Stmatrix:
        case Op::Mma:
        case Op::Wgmma:
        case Op::TmaLoad:
        case Op::TmaStore:
        case Op::TcMma:
        case Op::TcLoad:
        case Op::TcStore: return defineInstruction(call, helpers);
        default:
            ensure(Helpers::isSection(infoOf(call->op).name), "every other operation has a helper of its own name");
            return std::string(infoOf(call->op).name);
    }
}

}  // namespace

std::vector<CallCode> printCall(const Stmt& call, const Target& target, ExprPrinter& printer, Helpers& helpers) {
    const std::string_view name = infoOf(call->op).name;
    if (isTileOp(call->op)) {
        fail("unsupported", {}, "this '{}' has not been lowered to instructions", name);
    }
    if (!isAvailable(call, target)) {
        fail("unsupported", {}, "{} has no instruction for this '{}'", target.name, name);
    }
    const auto withConstant = [&](std::string_view function) {
        return std::vector<CallCode>{{fmt::format("{}<{}>", function, call->args[0]->intValue)}};
    };
    switch (call->op) {
        case Op::Atomic: return printAtomic(call, printer);
        case Op::Print: return {printPrint(call, printer)};
        case Op::Assert: return {printAssert(call, printer)};
        case Op::Assume: return {{"// assume", textsOf(call->args, printer)}};
        case Op::CpAsyncWait:
        case Op::WgmmaWait: return withConstant(name);
        case Op::TmaWait: return withConstant(call->attrs.flag("read") ? "tma_wait_read" : "tma_wait");
        case Op::SetMaxRegisters:
            return withConstant(call->attrs.flag("increase") ? "increase_max_registers" : "decrease_max_registers");
        default: return {{functionFor(call, helpers), textsOf(call->args, printer)}};
    }
}

}  // namespace tilescope::cuda
