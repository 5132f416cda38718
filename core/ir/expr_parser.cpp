#include "core/ir/expr_parser.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <ranges>
#include <utility>

#include "core/ir/layout.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

using syntax::Precedence;

template <typename Test>
const syntax::Spelling* findSpelling(const Token& token, const Test& test) {
    const auto* found = std::ranges::find_if(
        syntax::spellings, [&](const syntax::Spelling& spelling) { return token.is(spelling.text) && test(spelling); });
    return found == std::end(syntax::spellings) ? nullptr : found;
}

template <typename Number, typename... Base>
bool readWhole(std::string_view text, Number& value, Base... base) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
    return error == std::errc() && end == text.data() + text.size();
}

/// So that no coordinate or count of a layout overflows, whatever its digits are.
void checkDigit(std::int64_t radix, std::int64_t stride, std::int64_t& places) {
    if (radix < 1 || stride < 0) {
        fail("layout", {}, "a digit cannot have the radix {} and the stride {}", radix, stride);
    }
    constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
    if (radix > most / places || stride > most / radix) {
        fail("limit", {}, "a layout has at most {} places", most);
    }
    places *= radix;
}

}  // namespace

int narrowed(std::int64_t value, std::string_view what) {
    constexpr int most = 1 << 30;  // and two of them can still be subtracted
    if (value <= -most || value >= most) {
        fail("limit", {}, "{} is out of range for {}", value, what);
    }
    return static_cast<int>(value);
}

void checkExtents(const Exprs& extents) {
    std::int64_t room = limits::tensorBytes;
    for (const Expr& extent : extents) {
        const std::int64_t value = asInt(extent).value_or(1);
        if (value > room || value < -room) {
            fail("limit", {}, "the shape {} has more than {} elements", toString(extents), limits::tensorBytes);
        }
        room /= std::max<std::int64_t>(std::abs(value), 1);
    }
}

void ExprParser::startLine(const TokenLine& line) {
    m_line = &line;
    m_position = 0;
    m_nesting = 0;
    m_depth = 0;
}

const Token& ExprParser::peek(std::size_t ahead) const {
    return m_line->tokens[std::min(m_position + ahead, m_line->tokens.size() - 1)];
}

const Token& ExprParser::next() {
    const Token& token = peek();
    ++m_position;
    return token;
}

bool ExprParser::accept(std::string_view text) {
    const bool there = peek().is(text);
    m_position += there ? 1 : 0;
    return there;
}

void ExprParser::expect(std::string_view text) {
    if (!accept(text)) {
        expected(fmt::format("'{}'", text));
    }
}

void ExprParser::expectEnd() const {
    if (peek().kind != TokenKind::End) {
        expected("the end of the line");
    }
}

void ExprParser::expected(std::string_view what) const {
    const Token& found = peek();
    fail("syntax", found.span, "expected {}, but found {}", what,
         found.kind == TokenKind::End ? "the end of the line" : "'" + found.text + "'");
}

std::string ExprParser::parseName() {
    if (peek().kind != TokenKind::Name) {
        expected("a name");
    }
    return next().text;
}

DType ExprParser::parseType() {
    const auto type = dtypeNamed(peek().text);
    if (!type || type == DType::Void || type == DType::TensorMap) {
        expected("a type");
    }
    next();
    return *type;
}

std::int64_t ExprParser::parseInteger() {
    const SourceSpan span = peek().span;
    const Expr value = parseExpr();
    if (!asInt(value)) {
        fail("syntax", span, "expected an integer constant, but found {}", toString(value));
    }
    return value->intValue;
}

std::optional<std::string> ExprParser::parseKeyword() {
    if (peek().kind != TokenKind::Name || !peek(1).is("=")) {
        return std::nullopt;
    }
    std::string name = next().text;
    next();
    return name;
}

const ExprParser::Named* ExprParser::find(const std::string& name) const {
    for (const auto& scope : std::views::reverse(m_scopes)) {
        if (const auto found = scope.find(name); found != scope.end()) {
            return &found->second;
        }
    }
    return nullptr;
}

Buffer ExprParser::parseBufferName() {
    const Named* named = find(peek().text);
    if (named == nullptr || !named->buffer) {
        expected("a buffer");
    }
    next();
    m_depth = std::max(m_depth, named->depth);
    return named->buffer;
}

void ExprParser::deepen(int& depth, int most) const {
    if (++depth > most) {
        fail("limit", peek().span, "this expression is more than {} operations deep", parsedExprDepth);
    }
}

Expr ExprParser::parseExpr(Precedence level) {
    // The two differ: brackets nest the parser and not the tree, and a + b + c the tree and not the parser.
    deepen(m_nesting, 2 * parsedExprDepth);  // an operand in brackets takes two levels
    const int depthBefore = std::exchange(m_depth, 0);
    const bool bracketed = peek().is("(");
    Expr left = parseOperand(level);
    if (!bracketed) {
        deepen(m_depth);
    }
    const auto binds = [&](const syntax::Spelling& spelling) {
        return isBinary(spelling.kind) && spelling.level >= level && spelling.level != Precedence::Atom;
    };
    while (const auto* spelling = findSpelling(peek(), binds)) {
        next();
        left = binary(spelling->kind, left, parseExpr(syntax::tighter(spelling->level)));
        deepen(m_depth);
    }
    if (level == Precedence::Select && accept("if")) {
        const Expr condition = parseExpr(Precedence::Or);
        expect("else");
        left = select(condition, left, parseExpr());
        deepen(m_depth);
    }
    --m_nesting;
    m_depth = std::max(m_depth, depthBefore);
    return left;
}

Expr ExprParser::parseOperand(Precedence level) {
    if (peek().kind == TokenKind::Number || (peek().is("-") && peek(1).kind == TokenKind::Number)) {
        return parseNumber(std::nullopt);
    }
    const auto isPrefix = [&](const syntax::Spelling& spelling) {
        return !isBinary(spelling.kind) && spelling.level >= level && spelling.level != Precedence::Atom;
    };
    if (const auto* prefix = findSpelling(peek(), isPrefix)) {
        next();
        return unary(prefix->kind, parseExpr(prefix->level));
    }
    if (accept("(")) {
        Expr inner = parseExpr();
        expect(")");
        return inner;
    }
    if (peek().is("True") || peek().is("False")) {
        return boolImm(next().is("True"));
    }
    if (peek().kind != TokenKind::Name) {
        expected("an expression");
    }
    if (peek(1).is("(")) {
        return parseCall();
    }
    const Token& name = next();
    const Named* named = find(name.text);
    if (named == nullptr) {
        fail("syntax", name.span, "'{}' is not declared here", name.text);
    }
    m_depth = std::max(m_depth, named->depth);
    return named->buffer ? parseAccess(named->buffer) : named->var;
}

/// With a `type`, the literal is read straight into it, not by way of int32 or float32.
Expr ExprParser::parseNumber(std::optional<DType> type) {
    const bool negative = accept("-");
    const std::string_view text = peek().text;
    std::uint64_t bits = 0;
    double real = 0;
    if (text.starts_with("0x") ? readWhole(text.substr(2), bits, 16) : readWhole(text, bits)) {
        next();
        const Expr value(static_cast<std::int64_t>(negative ? -bits : bits));
        return type ? cast(*type, value) : value;
    }
    if (!readWhole(text, real)) {
        expected("a number");
    }
    if (!type && text.find_first_not_of("0123456789") == std::string_view::npos) {
        fail("limit", peek().span, "{} does not fit into 64 bits", text);
    }
    next();
    return constant(type.value_or(DType::Float32), negative ? -real : real);
}

Expr ExprParser::parseCast(DType type) {
    const std::size_t sign = peek().is("-") ? 1 : 0;
    const bool literal =
        peek().kind == TokenKind::String || (peek(sign).kind == TokenKind::Number && peek(sign + 1).is(")"));
    Expr value = literal ? parseNumber(type) : cast(type, parseExpr());
    expect(")");
    return value;
}

Expr ExprParser::parseCall() {
    if (dtypeNamed(peek().text)) {
        const DType type = parseType();
        expect("(");
        return parseCast(type);
    }
    const Token& name = next();
    expect("(");
    if (name.is("reinterpret")) {
        const DType type = parseType();
        expect(",");
        const Expr value = parseExpr();
        expect(")");
        return reinterpret(type, value);
    }
    Exprs args;
    parseList(")", [&] { args.push_back(parseExpr()); });
    const auto* spelling = findSpelling(name, [](const auto& entry) { return entry.level == Precedence::Atom; });
    if (spelling == nullptr) {
        return math(name.text, std::move(args));
    }
    if (!isBinary(spelling->kind)) {
        return intrinsic(spelling->kind, std::move(args));
    }
    if (args.size() != 2) {
        fail("syntax", name.span, "'{}' takes 2 arguments, not {}", name.text, args.size());
    }
    return binary(spelling->kind, args[0], args[1]);
}

Expr ExprParser::parseAccess(const Buffer& buffer) {
    if (!accept("[")) {
        return buffer->shape.empty() ? load(buffer, {}) : wholeRegion(buffer);
    }
    Exprs corner;
    Exprs extents;
    bool sliced = false;
    parseList("]", [&] {
        corner.push_back(parseExpr());
        extents.emplace_back(1);
        if (accept(":")) {
            expect("+");
            extents.back() = parseExpr();
            sliced = true;
        }
    });
    checkExtents(extents);
    return sliced ? region(buffer, std::move(corner), std::move(extents)) : load(buffer, std::move(corner));
}

Exprs ExprParser::parseTuple() {
    Exprs items;
    expect("(");
    parseList(")", [&] { items.push_back(parseExpr()); });
    return items;
}

Attrs::Value ExprParser::parseAttrValue() {
    if (peek().kind == TokenKind::String) {
        return next().text;
    }
    if (!accept("[")) {
        return parseInteger();
    }
    Shape items;
    parseList("]", [&] { items.push_back(parseInteger()); });
    return items;
}

LayoutRef ExprParser::parseLayout(const Exprs* extents) {
    const auto parseIntegers = [&](std::size_t count) {
        const SourceSpan span = peek().span;
        const auto values = asShape(parseTuple());
        if (!values || values->size() != count) {
            fail("syntax", span, "expected {} integer constants", count);
        }
        return *values;
    };
    std::vector<Digit> digits;
    std::int64_t places = 1;
    const auto parseDigits = [&](int dim) {
        const std::size_t first = digits.size();
        expect("[");
        parseList("]", [&] {
            int axis = 0;
            while (!accept(nameOf(static_cast<Axis>(axis)))) {
                if (++axis > static_cast<int>(Axis::Column)) {
                    expected("an axis");
                }
            }
            const Shape values = parseIntegers(2);
            checkDigit(values[0], values[1], places);
            if (values[0] == 1) {
                return;
            }
            for (std::size_t higher = first; higher < digits.size(); ++higher) {
                digits[higher].divisor *= values[0];
            }
            digits.push_back({dim, 1, values[0], static_cast<Axis>(axis), values[1]});
        });
    };

    if (extents != nullptr && !asShape(*extents)) {
        fail("shape", peek().span, "a layout needs a constant shape, not {}", toString(*extents));
    }
    std::vector<Swizzle> swizzles;
    int firstThread = 0;
    int dim = 0;
    expect("(");
    parseList(")", [&] {
        if (accept("swizzle")) {
            const Shape values = parseIntegers(3);
            swizzles.push_back(
                {narrowed(values[0], "a swizzle"), narrowed(values[1], "a swizzle"), narrowed(values[2], "a swizzle")});
        } else if (accept("first_thread")) {
            firstThread = narrowed(parseIntegers(1)[0], "a thread");
        } else {
            parseDigits(accept("replica") ? replicaDim : dim++);
        }
    });
    Shape covered(dim, 1);
    for (const Digit& digit : digits) {
        if (digit.dim != replicaDim) {
            covered[digit.dim] *= digit.radix;
        }
    }
    return std::make_shared<const Layout>(extents != nullptr ? *asShape(*extents) : covered, std::move(digits),
                                          std::move(swizzles), firstThread);
}

}  // namespace tilescope
