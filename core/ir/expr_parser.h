#pragma once

#include <unordered_map>

#include "core/ir/diagnostic.h"
#include "core/ir/stmt.h"
#include "core/ir/syntax.h"
#include "core/ir/tokens.h"

namespace tilescope {

/// Reads the parts of one line of the text form: expressions, types, attributes and layouts.
class ExprParser {
protected:
    /// What a name stands for: one of the two.
    struct Named {
        Var var;
        Buffer buffer;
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

private:
    Expr parseOperand(syntax::Precedence level);
    Expr parseNumber(std::optional<DType> type);
    Expr parseCall();
    Expr parseCast(DType type);
    Expr parseAccess(const Buffer& buffer);

    const TokenLine* m_line = nullptr;
    std::size_t m_position = 0;
    int m_nesting = 0;
};

}  // namespace tilescope
