#include <algorithm>

#include "core/ir/expr_parser.h"
#include "core/ir/text.h"
#include "core/ir/verify.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

template <typename Enum, std::size_t Count>
std::optional<Enum> enumNamed(const std::string_view (&names)[Count], const Token& token) {
    const auto* found = std::ranges::find(names, token.text);
    return found == std::end(names) ? std::nullopt : std::optional(static_cast<Enum>(found - names));
}

class Parser : ExprParser {
public:
    Parser(std::string_view text, std::string_view fileName)
        : m_lines(tokenize(text, fileName)), m_span{internFileName(fileName), 1, 1, 1} {}

    Module run() {
        try {
            parseHeader();
            declareScalars();
            while (m_next < m_lines.size()) {
                takeLine();
                accept("@") ? parseKernel() : parseParam();
            }
        } catch (const CompileError& error) {
            throw error.placedAt(m_span);
        }
        return std::move(m_module);
    }

private:
    const TokenLine& takeLine() {
        if (m_next == m_lines.size()) {
            fail("syntax", m_span, "the text ends too early");
        }
        const TokenLine& line = m_lines[m_next++];
        startLine(line);
        m_span = line.tokens.front().span;
        return line;
    }

    const TokenLine& currentLine() const { return m_lines[m_next - 1]; }

    /// Reads `(...)` with keyword arguments alone. `special` takes the values that are not plain attributes.
    template <typename Special>
    Attrs parseKeywords(const Special& special) {
        Attrs attrs;
        parseList(")", [&] {
            const auto name = parseKeyword();
            if (!name) {
                expected("a keyword argument");
            }
            if (!special(*name)) {
                attrs = attrs.with(*name, parseAttrValue());
            }
        });
        return attrs;
    }

    Attrs parseKeywords() {
        return parseKeywords([](const std::string&) { return false; });
    }

    void parseHeader() {
        takeLine();
        expect("module");
        expect("(");
        const Attrs attrs = parseKeywords();
        expectEnd();
        const std::string archName = attrs.text("arch", targetOf(m_module.arch).name);
        if (!archNamed(archName)) {
            fail("unsupported", m_span, "there is no target '{}'", archName);
        }
        m_module.name = attrs.text("name", "main");
        m_module.arch = *archNamed(archName);
        m_module.nextPass = attrs.text("next_pass");
        m_module.options = attrs.without("name").without("arch").without("next_pass");
    }

    /// A tensor's shape may name a scalar that comes after it.
    void declareScalars() {
        for (const TokenLine& line : m_lines) {
            startLine(line);
            if (line.indent == 0 && peek(1).is("=") && (peek(2).is("scalar") || peek(2).is("size"))) {
                const std::string name = *parseKeyword();
                next();
                expect("(");
                declare(makeVar(name, parseType()));
            }
        }
    }

    Var declare(const Var& var) { return (m_scopes.back()[var->name] = {var, nullptr}).var; }

    void parseParam() {
        const std::string name = parseName();
        expect("=");
        if (peek().is("scalar") || peek().is("size")) {
            const ParamKind kind = next().is("size") ? ParamKind::Size : ParamKind::Argument;
            expect("(");
            parseType();
            expect(")");
            ensure(find(name) != nullptr, "a scalar parameter starts in the first column");
            m_module.params.push_back({nullptr, find(name)->var, kind});
        } else if (peek().is("tensor") || peek().is("scratch")) {
            const ParamKind kind = next().is("scratch") ? ParamKind::Scratch : ParamKind::Argument;
            m_module.params.push_back({parseAlloc(name, Scope::Global)->buffer, {}, kind});
        } else if (accept("tensor_map")) {
            parseTensorMap(name);
        } else {
            expected("scalar, size, tensor, scratch or tensor_map");
        }
        expectEnd();
    }

    void parseTensorMap(const std::string& name) {
        TensorMap map{.var = declare(makeVar(name, DType::TensorMap))};
        expect("(");
        map.tensor = parseBufferName();
        expect(",");
        map.type = parseType();
        expect(",");
        map.shape = parseTuple();
        expect(",");
        map.strides = parseTuple();
        expect(",");
        const Attrs attrs = parseKeywords();
        map.box = attrs.list("box");
        map.swizzleBytes = static_cast<int>(attrs.integer("swizzle"));
        m_module.tensorMaps.push_back(std::move(map));
    }

    void parseKernel() {
        Kernel kernel{.origin = currentLine().origin, .grid = {1, 1, 1}};
        expect("kernel");
        expect("(");
        const Attrs attrs = parseKeywords([&](const std::string& name) {
            if (name == "grid") {
                const Exprs grid = parseTuple();
                if (grid.size() > kernel.grid.size()) {
                    fail("syntax", m_span, "a grid has at most 3 dimensions");
                }
                std::ranges::copy(grid, kernel.grid.begin());
            }
            return name == "grid";
        });
        expectEnd();
        kernel.threads = static_cast<int>(attrs.integer("threads", kernel.threads));
        kernel.implicitOrdering = attrs.flag("implicit_ordering");
        kernel.implicitGuards = attrs.flag("implicit_guards");
        kernel.attrs = attrs.without("threads").without("implicit_ordering").without("implicit_guards");

        takeLine();
        expect("def");
        kernel.name = parseName();
        expect("(");
        m_scopes.emplace_back();
        for (Var& index : kernel.blockIndex) {
            index = declare(makeVar(parseName()));
            expect(",");
        }
        kernel.threadIndex = declare(makeVar(parseName()));
        expect(")");
        kernel.body = parseSuite();
        m_scopes.pop_back();
        m_module.kernels.push_back(std::move(kernel));
    }

    /// The colon that ends this line, and the indented lines below it.
    Block parseSuite() {
        expect(":");
        expectEnd();
        const int outer = currentLine().indent;
        if (m_next == m_lines.size() || m_lines[m_next].indent <= outer) {
            fail("syntax", m_span, "expected an indented block after this line");
        }
        const int indent = m_lines[m_next].indent;
        Block block;
        m_scopes.emplace_back();
        while (m_next < m_lines.size() && m_lines[m_next].indent > outer) {
            if (takeLine().indent != indent) {
                fail("syntax", m_span, "this line's indentation matches no block");
            }
            parseStmt(block);
        }
        m_scopes.pop_back();
        return block;
    }

    void parseStmt(Block& block) {
        const Origin origin = currentLine().origin;
        if (accept("if")) {
            block.push_back(parseIf());
        } else if (accept("for")) {
            block.push_back(parseFor());
        } else if (accept("while")) {
            const Expr condition = parseExpr();
            block.push_back(makeWhile(origin, condition, parseSuite()));
        } else {
            if (!accept("pass")) {
                block.push_back(parseSimpleStmt(origin));
            }
            expectEnd();
        }
    }

    Stmt parseIf() {
        const TokenLine& line = currentLine();
        const Expr condition = parseExpr();
        Block body = parseSuite();
        Block orElse;
        if (m_next < m_lines.size() && m_lines[m_next].indent == line.indent) {
            const Token& first = m_lines[m_next].tokens.front();
            if (first.is("elif") || first.is("else")) {
                takeLine();
                orElse = next().is("elif") ? Block{parseIf()} : parseSuite();
            }
        }
        return makeIf(line.origin, condition, std::move(body), std::move(orElse));
    }

    /// `(operands..., keywords...)` of a call or a loop.
    void parseArguments(StmtNode& node) {
        expect("(");
        parseList(")", [&] {
            const auto name = parseKeyword();
            if (!name) {
                node.args.push_back(parseExpr());
            } else if (*name == "layout" && node.kind == StmtKind::For) {
                node.layout = parseLayout(node.loop == LoopKind::Parallel ? &node.args : nullptr);
            } else {
                node.attrs = node.attrs.with(*name, parseAttrValue());
            }
        });
    }

    Stmt parseFor() {
        StmtNode node{.kind = StmtKind::For, .origin = currentLine().origin};
        std::vector<std::string> names;
        if (accept("(")) {
            expect(")");
        }
        parseList("in", [&] { names.push_back(parseName()); });
        const auto kind = enumNamed<LoopKind>(syntax::loopNames, peek());
        if (!kind) {
            expected("range, unrolled, vectorized, pipelined or parallel");
        }
        next();
        node.loop = *kind;
        parseArguments(node);
        if (names.size() != node.args.size()) {
            fail("syntax", m_span, "this loop has {} variables but {} extents", names.size(), node.args.size());
        }
        m_scopes.emplace_back();
        for (std::size_t i = 0; i < names.size(); ++i) {
            node.vars.push_back(declare(makeVar(names[i], node.args[i]->type)));
        }
        node.body = parseSuite();
        m_scopes.pop_back();
        return makeStmt(std::move(node));
    }

    Stmt parseAlloc(const std::string& name, Scope scope) {
        const Origin origin = currentLine().origin;
        BufferNode node{.name = name, .scope = scope, .span = origin.span};
        Expr offset = 0;
        expect("(");
        node.type = parseType();
        expect(",");
        node.shape = parseTuple();
        accept(",");
        const Attrs attrs = parseKeywords([&](const std::string& keyword) {
            if (keyword == "strides") {
                node.strides = parseTuple();
            } else if (keyword == "layout") {
                node.layout = parseLayout(&node.shape);
            } else if (keyword == "safe_value") {
                node.safeValue = cast(node.type, parseExpr());
            } else if (keyword == "alignment") {
                node.alignment = static_cast<int>(parseInteger());
            } else if (keyword == "base") {
                node.base = parseBufferName();
            } else if (keyword == "offset") {
                offset = parseExpr();
            } else {
                return false;
            }
            return true;
        });
        const Buffer buffer = makeBuffer(std::move(node));
        m_scopes.back()[name] = {{}, buffer};
        return withAttrs(buffer->base ? makeView(origin, buffer, offset) : makeAlloc(origin, buffer), attrs);
    }

    Stmt parseSimpleStmt(const Origin& origin) {
        for (const auto& [word, kind] :
             {std::pair{"break", StmtKind::Break}, {"continue", StmtKind::Continue}, {"return", StmtKind::Return}}) {
            if (accept(word)) {
                return makeJump(origin, kind);
            }
        }
        if (peek(1).is(":")) {
            const std::string name = parseName();
            next();
            const DType type = parseType();
            expect("=");
            const Expr value = parseExpr();
            return makeLet(origin, declare(makeVar(name, type)), value);
        }
        if (peek(1).is("(")) {
            const OpInfo* info = findOp(peek().text);
            if (info == nullptr) {
                fail("unsupported", m_span, "there is no operation '{}'", peek().text);
            }
            next();
            StmtNode node{.kind = StmtKind::Call, .origin = origin, .op = info->op};
            parseArguments(node);
            return makeStmt(std::move(node));
        }
        if (const auto scope = enumNamed<Scope>(syntax::allocatorNames, peek(2));
            scope && peek(1).is("=") && peek(3).is("(")) {
            const std::string name = *parseKeyword();
            next();
            return parseAlloc(name, *scope);
        }
        const Expr target = parseExpr();
        if (target->kind != ExprKind::Load) {
            fail("syntax", m_span, "{} cannot be assigned to", toString(target));
        }
        expect("=");
        return makeStore(origin, target->buffer, target->args, parseExpr());
    }

    std::vector<TokenLine> m_lines;
    std::size_t m_next = 0;
    SourceSpan m_span;  // of the line being read
    Module m_module;
};

}  // namespace

Module parseModule(std::string_view text, std::string_view fileName) {
    const Module module = Parser(text, fileName).run();
    verify(module);
    return numberStatements(module, module);  // only lines written by hand lack an id
}

}  // namespace tilescope
