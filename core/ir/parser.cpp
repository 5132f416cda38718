#include <algorithm>

#include "core/ir/expr_parser.h"
#include "core/ir/limits.h"
#include "core/ir/text.h"
#include "core/ir/verify.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

constexpr std::size_t mostAttributes = 64;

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

    void parseAttribute(Attrs& attrs, const std::string& name) {
        if (attrs.entries().size() == mostAttributes) {
            fail("limit", m_span, "a line has at most {} attributes", mostAttributes);
        }
        attrs = attrs.with(name, parseAttrValue());
    }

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
                parseAttribute(attrs, *name);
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
                const std::string name = parseName();
                expect("=");
                next();
                expect("(");
                if (find(name) != nullptr) {
                    fail("syntax", line.tokens.front().span, "there are two parameters named '{}'", name);
                }
                declare(makeVar(name, parseType()));
            }
        }
    }

    Var declare(const Var& var) { return (m_scopes.back()[var->name] = {var, nullptr}).var; }

    void parseParam() {
        const std::string name = parseName();
        expect("=");
        const bool isScalar = peek().is("scalar") || peek().is("size");
        if (currentLine().indent != 0) {
            fail("syntax", m_span, "a parameter starts in the first column");
        }
        if (!isScalar && find(name) != nullptr) {
            fail("syntax", m_span, "there are two parameters named '{}'", name);
        }
        if (isScalar) {
            const ParamKind kind = next().is("size") ? ParamKind::Size : ParamKind::Argument;
            expect("(");
            parseType();
            expect(")");
            m_module.params.push_back({nullptr, find(name)->var, kind});
        } else if (peek().is("tensor") || peek().is("scratch")) {
            const ParamKind kind = next().is("scratch") ? ParamKind::Scratch : ParamKind::Argument;
            m_module.params.push_back({parseAlloc(name, Scope::Global)->buffer, {}, kind});
            if (m_module.params.back().buffer->base) {
                fail("syntax", m_span, "a parameter cannot be a view");
            }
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
        map.swizzleBytes = narrowed(attrs.integer("swizzle"), "a swizzle");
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
        kernel.threads = narrowed(attrs.integer("threads", kernel.threads), "a count of threads");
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
        nest();
        m_scopes.emplace_back();
        while (m_next < m_lines.size() && m_lines[m_next].indent > outer) {
            if (takeLine().indent != indent) {
                fail("syntax", m_span, "this line's indentation matches no block");
            }
            parseStmt(block);
        }
        m_scopes.pop_back();
        --m_blockDepth;
        return block;
    }

    void nest() {
        if (++m_blockDepth > parsedBlockDepth) {
            fail("limit", m_span, "statements are nested more than {} deep here; each elif counts as a level",
                 parsedBlockDepth);
        }
    }

    Block parseElif() {
        nest();
        Block block{parseIf()};
        --m_blockDepth;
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
        for (const Expr& end : condition->kind == ExprKind::InThreads ? condition->args : Exprs{}) {
            narrowed(end->intValue, "a thread");
        }
        Block body = parseSuite();
        Block orElse;
        if (m_next < m_lines.size() && m_lines[m_next].indent == line.indent) {
            const Token& first = m_lines[m_next].tokens.front();
            if (first.is("elif") || first.is("else")) {
                takeLine();
                orElse = next().is("elif") ? parseElif() : parseSuite();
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
                parseAttribute(node.attrs, *name);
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
        if (node.loop == LoopKind::Parallel) {
            checkExtents(node.args);
        }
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
        checkExtents(node.shape);
        accept(",");
        const Attrs attrs = parseKeywords([&](const std::string& keyword) {
            if (keyword == "strides") {
                node.strides = parseTuple();
            } else if (keyword == "layout") {
                node.layout = parseLayout(&node.shape);
            } else if (keyword == "safe_value") {
                node.safeValue = cast(node.type, parseExpr());
            } else if (keyword == "alignment") {
                node.alignment = narrowed(parseInteger(), "an alignment");
            } else if (keyword == "base") {
                node.base = parseBufferName();
            } else if (keyword == "offset") {
                offset = parseExpr();
            } else {
                return false;
            }
            return true;
        });
        if (node.base && node.base->base) {
            fail("type", m_span, "'{}' is itself a view, so it cannot be the base of one", node.base->name);
        }
        const Buffer buffer = makeBuffer(std::move(node));
        m_scopes.back()[name] = {{}, buffer, m_depth};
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
            const std::string name = parseName();
            expect("=");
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
    int m_blockDepth = 0;
    SourceSpan m_span;  // of the line being read
    Module m_module;
};

}  // namespace

Module parseModule(std::string_view text, std::string_view fileName) {
    const Module module = Parser(text, fileName).run();
    checkLimits(module);
    verify(module);
    return numberStatements(module, module);  // only lines written by hand lack an id
}

}  // namespace tilescope
