#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "core/ir/layout.h"
#include "core/ir/syntax.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

using syntax::Precedence;
using Words = std::vector<std::string>;

std::string join(const Words& words) {
    return fmt::format("{}", fmt::join(words, ", "));
}

std::string tuple(const Words& words) {
    return fmt::format("({}{})", join(words), words.size() == 1 ? "," : "");
}

std::string call(std::string_view name, const Words& arguments) {
    return fmt::format("{}({})", name, join(arguments));
}

std::string quote(std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void addAttrs(Words& words, const Attrs& attrs) {
    for (const auto& [name, value] : attrs.entries()) {
        if (const auto* number = std::get_if<std::int64_t>(&value)) {
            words.push_back(fmt::format("{}={}", name, *number));
        } else if (const auto* text = std::get_if<std::string>(&value)) {
            words.push_back(fmt::format("{}={}", name, quote(*text)));
        } else {
            words.push_back(fmt::format("{}=[{}]", name, fmt::join(std::get<Shape>(value), ", ")));
        }
    }
}

std::string layoutText(const Layout& layout) {
    const auto digitsOf = [&](int dim) {
        Words words;
        for (const Digit& digit : layout.digits()) {
            if (digit.dim == dim) {
                words.insert(words.begin(), fmt::format("{}({}, {})", nameOf(digit.axis), digit.radix, digit.stride));
            }
        }
        return "[" + join(words) + "]";
    };
    Words parts;
    for (int dim = 0; dim < std::ssize(layout.shape()); ++dim) {
        parts.push_back(digitsOf(dim));
    }
    if (layout.replicas() > 1) {
        parts.push_back("replica" + digitsOf(replicaDim));
    }
    for (const Swizzle& swizzle : layout.swizzles()) {
        parts.push_back(fmt::format("swizzle({}, {}, {})", swizzle.bits, swizzle.from, swizzle.to));
    }
    if (layout.firstThread() != 0) {
        parts.push_back(fmt::format("first_thread({})", layout.firstThread()));
    }
    return "layout=" + tuple(parts);
}

std::string intText(const Expr& expr) {
    const std::int64_t value = expr->intValue;
    if (expr->type == DType::Bool) {
        return value != 0 ? "True" : "False";
    }
    if (expr->type == DType::Int32) {
        return std::to_string(value);
    }
    const bool bitPattern = isUnsigned(expr->type) && static_cast<std::uint64_t>(value) >= 0xffff;
    return call(nameOf(expr->type),
                {bitPattern ? fmt::format("{:#x}", static_cast<std::uint64_t>(value)) : std::to_string(value)});
}

std::string floatText(const Expr& expr) {
    const double value = expr->floatValue;
    if (!std::isfinite(value)) {
        return call(nameOf(expr->type), {quote(std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf")});
    }
    std::string text =
        expr->type == DType::Float64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
    if (text.find_first_of(".e") == std::string::npos) {
        text += ".0";
    }
    return expr->type == DType::Float32 ? text : call(nameOf(expr->type), {text});
}

/// What the parser reads as one name. Front ends may hand over anything.
std::string spellable(std::string name) {
    std::ranges::replace_if(name, [](char c) { return !syntax::isNameCharacter(c); }, '_');
    const bool startsBadly = name.empty() || (name[0] >= '0' && name[0] <= '9');
    return startsBadly ? "_" + name : name;
}

class Printer {
public:
    Printer() {
        for (const std::string_view keyword : syntax::keywords) {
            m_names.reserve(std::string(keyword));
        }
    }

    Listing take() { return std::move(m_listing); }

    void printModule(const Module& module) {
        Words header{"name=" + quote(module.name), "arch=" + quote(targetOf(module.arch).name)};
        addAttrs(header, module.options);
        if (!module.nextPass.empty()) {
            header.push_back("next_pass=" + quote(module.nextPass));
        }
        line(call("module", header), {});
        printParams(module.params);
        for (const TensorMap& map : module.tensorMaps) {
            Words words{name(map.tensor), std::string(nameOf(map.type)), tuple(texts(map.shape)),
                        tuple(texts(map.strides))};
            addAttrs(words, {{"box", map.box}, {"swizzle", std::int64_t{map.swizzleBytes}}});
            line(declare(map.var) + " = " + call("tensor_map", words), {});
        }
        for (const Kernel& kernel : module.kernels) {
            printKernel(kernel);
        }
    }

    void printBlock(const Block& block) {
        for (const Stmt& stmt : block) {
            printStmt(stmt);
        }
    }

    std::string text(const Expr& expr, Precedence context = Precedence::Select) const {
        switch (expr->kind) {
            case ExprKind::IntImm: return intText(expr);
            case ExprKind::FloatImm: return floatText(expr);
            case ExprKind::Variable: return m_names.nameOf(expr.get(), expr->name);
            case ExprKind::Load:
                return name(expr->buffer) + (expr->args.empty() ? "" : "[" + join(texts(expr->args)) + "]");
            case ExprKind::Region: return regionText(expr);
            case ExprKind::Select:
                return enclosed(fmt::format("{} if {} else {}", text(expr->args[1], Precedence::Or),
                                            text(expr->args[0], Precedence::Or), text(expr->args[2])),
                                Precedence::Select, context);
            case ExprKind::Cast: return call(nameOf(expr->type), texts(expr->args));
            case ExprKind::Reinterpret:
                return call("reinterpret", {std::string(nameOf(expr->type)), text(expr->args[0])});
            case ExprKind::Math: return call(expr->name, texts(expr->args));
            default: return operatorText(expr, context);
        }
    }

    Words texts(const Exprs& exprs) const {
        Words words;
        for (const Expr& expr : exprs) {
            words.push_back(text(expr));
        }
        return words;
    }

private:
    static std::string enclosed(const std::string& text, Precedence level, Precedence context) {
        return level < context ? "(" + text + ")" : text;
    }

    std::string operatorText(const Expr& expr, Precedence context) const {
        const auto& spelling = *std::ranges::find(syntax::spellings, expr->kind, &syntax::Spelling::kind);
        const Precedence level = spelling.level;
        if (level == Precedence::Atom) {
            return call(spelling.text, texts(expr->args));
        }
        if (expr->args.size() == 1) {
            const std::string_view gap = expr->kind == ExprKind::Not ? " " : "";
            return enclosed(fmt::format("{}{}{}", spelling.text, gap, text(expr->args[0], level)), level, context);
        }
        // Few readers know where bit operators bind, so sums under them get parentheses that Python does not need.
        const bool bitwise = level >= Precedence::BitOr && level <= Precedence::Shift;
        const Precedence right = bitwise ? Precedence::Product : syntax::tighter(level);
        const Precedence left = bitwise || level == Precedence::Compare ? right : level;
        return enclosed(fmt::format("{} {} {}", text(expr->args[0], left), spelling.text, text(expr->args[1], right)),
                        level, context);
    }

    std::string regionText(const Expr& region) const {
        if (isWholeRegion(region)) {
            return name(region->buffer);
        }
        const Exprs extents = extentsOf(region);
        Words words = texts(cornerOf(region));
        for (std::size_t dim = 0; dim < words.size(); ++dim) {
            if (!isInt(extents[dim], 1)) {
                words[dim] += ":+" + text(extents[dim], Precedence::Unary);
            }
        }
        return name(region->buffer) + "[" + join(words) + "]";
    }

    std::string name(const Buffer& buffer) const { return m_names.nameOf(buffer.get(), buffer->name); }
    std::string declare(const Var& var) { return m_names.declare(var.get(), spellable(var->name)); }
    std::string declare(const Buffer& buffer) { return m_names.declare(buffer.get(), spellable(buffer->name)); }

    void line(const std::string& text, const Origin& origin) {
        m_listing.add(std::string(4 * m_depth, ' ') + text, origin);
    }

    Words bufferArguments(const Buffer& buffer) const {
        Words words{std::string(nameOf(buffer->type)), tuple(texts(buffer->shape))};
        if (!buffer->strides.empty()) {
            words.push_back("strides=" + tuple(texts(buffer->strides)));
        }
        if (buffer->layout) {
            words.push_back(layoutText(*buffer->layout));
        }
        if (buffer->safeValue) {
            words.push_back("safe_value=" + text(buffer->safeValue));
        }
        if (buffer->alignment != BufferNode().alignment) {
            words.push_back(fmt::format("alignment={}", buffer->alignment));
        }
        if (buffer->base) {
            words.push_back("base=" + name(buffer->base));
        }
        return words;
    }

    void printParams(const std::vector<Param>& params) {
        // A tensor's shape may name a scalar that comes after it.
        Words names;
        for (const Param& param : params) {
            names.push_back(param.buffer ? declare(param.buffer) : declare(param.var));
        }
        for (std::size_t i = 0; i < params.size(); ++i) {
            const Param& param = params[i];
            if (param.buffer) {
                const char* kind = param.kind == ParamKind::Scratch ? "scratch" : "tensor";
                line(names[i] + " = " + call(kind, bufferArguments(param.buffer)), {param.buffer->span});
            } else {
                const char* kind = param.kind == ParamKind::Size ? "size" : "scalar";
                line(fmt::format("{} = {}({})", names[i], kind, nameOf(param.var->type)), {});
            }
        }
    }

    void printKernel(const Kernel& kernel) {
        Words settings{"grid=" + tuple(texts({kernel.grid.begin(), kernel.grid.end()})),
                       fmt::format("threads={}", kernel.threads)};
        addAttrs(settings, Attrs().withFlag("implicit_ordering", kernel.implicitOrdering));
        addAttrs(settings, Attrs().withFlag("implicit_guards", kernel.implicitGuards));
        addAttrs(settings, kernel.attrs);
        line("", {});
        line(call("@kernel", settings), kernel.origin);
        m_names.enterScope();
        Words indices;
        for (const Var& index : kernel.blockIndex) {
            indices.push_back(declare(index));
        }
        indices.push_back(declare(kernel.threadIndex));
        printSuite("def " + call(spellable(kernel.name), indices), kernel.origin, kernel.body);
        m_names.leaveScope();
    }

    void printSuite(const std::string& header, const Origin& origin, const Block& body) {
        line(header + ":", origin);
        ++m_depth;
        m_names.enterScope();
        printBlock(body);
        if (body.empty()) {
            line("pass", {});
        }
        m_names.leaveScope();
        --m_depth;
    }

    void printIf(const Stmt& stmt, std::string_view keyword) {
        printSuite(fmt::format("{} {}", keyword, text(stmt->args[0])), stmt->origin, stmt->body);
        if (stmt->orElse.size() == 1 && stmt->orElse[0]->kind == StmtKind::If) {
            printIf(stmt->orElse[0], "elif");
        } else if (!stmt->orElse.empty()) {
            printSuite("else", stmt->origin, stmt->orElse);
        }
    }

    void printFor(const Stmt& stmt) {
        Words arguments = texts(stmt->args);
        if (stmt->layout) {
            arguments.push_back(layoutText(*stmt->layout));
        }
        addAttrs(arguments, stmt->attrs);
        m_names.enterScope();
        Words vars;
        for (const Var& var : stmt->vars) {
            vars.push_back(declare(var));
        }
        const std::string range = call(syntax::loopNames[static_cast<int>(stmt->loop)], arguments);
        printSuite(fmt::format("for {} in {}", vars.empty() ? "()" : join(vars), range), stmt->origin, stmt->body);
        m_names.leaveScope();
    }

    std::string simpleStatement(const Stmt& stmt) {
        Words words = texts(stmt->args);
        switch (stmt->kind) {
            case StmtKind::Let:
                return fmt::format("{}: {} = {}", declare(stmt->vars[0]), nameOf(stmt->vars[0]->type), words[0]);
            case StmtKind::Store: return words[0] + " = " + words[1];
            case StmtKind::Alloc: {
                Words arguments = bufferArguments(stmt->buffer);
                if (!words.empty() && !isInt(stmt->args[0], 0)) {
                    arguments.push_back("offset=" + words[0]);
                }
                addAttrs(arguments, stmt->attrs);
                return declare(stmt->buffer) + " = " +
                       call(syntax::allocatorNames[static_cast<int>(stmt->buffer->scope)], arguments);
            }
            case StmtKind::Call: addAttrs(words, stmt->attrs); return call(infoOf(stmt->op).name, words);
            case StmtKind::Break: return "break";
            case StmtKind::Continue: return "continue";
            default: return "return";
        }
    }

    void printStmt(const Stmt& stmt) {
        switch (stmt->kind) {
            case StmtKind::If: printIf(stmt, "if"); break;
            case StmtKind::For: printFor(stmt); break;
            case StmtKind::While: printSuite("while " + text(stmt->args[0]), stmt->origin, stmt->body); break;
            default: line(simpleStatement(stmt), stmt->origin);
        }
    }

    NameTable m_names;
    Listing m_listing;
    std::size_t m_depth = 0;
};

}  // namespace

const std::string& NameTable::declare(const void* identity, const std::string& wanted) {
    int& suffix = m_nextSuffixes[wanted];
    const int suffixBefore = suffix;
    std::string name;
    do {
        name = suffix == 0 ? wanted : fmt::format("{}_{}", wanted, suffix);
        ++suffix;
    } while (!m_taken.insert(name).second);
    m_scopes.back().push_back({name, wanted, suffixBefore});
    return m_names[identity] = std::move(name);
}

void NameTable::reserve(const std::string& name) {
    m_taken.insert(name);
}

const std::string& NameTable::nameOf(const void* identity, const std::string& fallback) const {
    const auto found = m_names.find(identity);
    return found == m_names.end() ? fallback : found->second;
}

void NameTable::enterScope() {
    m_scopes.emplace_back();
}

void NameTable::leaveScope() {
    for (const Declaration& declaration : std::views::reverse(m_scopes.back())) {
        m_taken.erase(declaration.name);
        m_nextSuffixes[declaration.wanted] = declaration.suffixBefore;
    }
    m_scopes.pop_back();
}

void Listing::add(std::string line, const Origin& origin) {
    lines.push_back(std::move(line));
    origins.push_back(origin);
}

std::string Listing::text() const {
    std::string result;
    for (const std::string& line : lines) {
        result += line;
        result += '\n';
    }
    return result;
}

Listing listModule(const Module& module) {
    Printer printer;
    printer.printModule(module);
    return printer.take();
}

std::string printModule(const Module& module) {
    Listing listing = listModule(module);
    std::vector<std::string_view> files;
    for (std::size_t i = 0; i < listing.lines.size(); ++i) {
        const Origin& origin = listing.origins[i];
        if (origin.span.line == 0 && origin.id == 0) {
            continue;
        }
        const auto file = std::ranges::find(files, origin.span.file) - files.begin();
        if (file == std::ssize(files)) {
            files.push_back(origin.span.file);
        }
        listing.lines[i] += fmt::format("  # @{}:{}:{}-{} {}<{}", file, origin.span.line, origin.span.column,
                                        origin.span.endLine, origin.id, origin.parent);
    }
    std::string header = fmt::format("{}{}\n", syntax::versionComment, syntax::version);
    for (const std::string_view file : files) {
        header += fmt::format("# file {}\n", quote(file));
    }
    return header + listing.text();
}

std::string toString(const Expr& expr) {
    return Printer().text(expr);
}

std::string toString(const Exprs& exprs) {
    return tuple(Printer().texts(exprs));
}

std::string toString(const Shape& shape) {
    return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string toString(const Block& block) {
    Printer printer;
    printer.printBlock(block);
    return printer.take().text();
}

}  // namespace tilescope
