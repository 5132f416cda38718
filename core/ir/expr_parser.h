#pragma once

#include <unordered_map>

#include "core/ir/diagnostic.h"
#include "core/ir/limits.h"
#include "core/ir/stmt.h"
#include "core/ir/syntax.h"
#include "core/ir/tokens.h"

namespace tilescope {

/// The limits are for a source. Passes add levels, and their snapshots must parse too.
constexpr int parsedExprDepth = 2 * limits::exprDepth;
constexpr int parsedBlockDepth = 2 * limits::blockDepth;

/// `value` as an int, or an error that names `what`.
int narrowed(std::int64_t value, std::string_view what);

/// Refuses a shape whose constant extents multiply to more than any memory holds, before a product can overflow.
void checkExtents(const Exprs& extents);

/// Reads the parts of one line of the text form: expressions, types, attributes and layouts.
class ExprParser {
protected:
    /// What a name stands for: one of the two.
    struct Named {
        Var var;
        Buffer buffer;
        int depth = 0;  // of the expressions in a buffer's declaration, which each access to it keeps alive
    };

    void startLine(const TokenLine& line);
    const Token& peek(std::size_t ahead = 0) const;
    const Token& next();
    bool accept(std::string_view text);
    void expect(std::string_view text);
    void expectEnd() const;
    [[noreturn]] void expected(std::string_view what) const;

    /// Calls `item` for each entry of a comma-separated list, and takes the `close` that ends it.
    template <typename Item>
    void parseList(std::string_view close, const Item& item) {
        while (!accept(close)) {
            item();
            if (!peek().is(close)) {
                expect(",");
            }
        }
    }

    std::string parseName();
    DType parseType();
    std::int64_t parseInteger();
    Expr parseExpr(syntax::Precedence level = syntax::Precedence::Select);
    Exprs parseTuple();
    Attrs::Value parseAttrValue();

    /// With no `extents`, the shape is what the digits cover.
    LayoutRef parseLayout(const Exprs* extents);

    /// Takes `name=` and returns the name, or returns nothing if no keyword argument comes next.
    std::optional<std::string> parseKeyword();

    const Named* find(const std::string& name) const;
    Buffer parseBufferName();

    std::vector<std::unordered_map<std::string, Named>> m_scopes{1};
    int m_depth = 0;  // of the deepest expression so far, within this line or within the enclosing operation

private:
    Expr parseOperand(syntax::Precedence level);
    Expr parseNumber(std::optional<DType> type);
    Expr parseCall();
    Expr parseCast(DType type);
    Expr parseAccess(const Buffer& buffer);
    void deepen(int& depth, int most = parsedExprDepth) const;

    const TokenLine* m_line = nullptr;
    std::size_t m_position = 0;
    int m_nesting = 0;
};

}  // namespace tilescope
