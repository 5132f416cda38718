#pragma once

// The text form, cut into lines of tokens.

#include <string>
#include <vector>

#include "core/ir/origin.h"

namespace tilescope {

enum class TokenKind : std::uint8_t { Name, Number, String, Symbol, End };

struct Token {
    TokenKind kind = TokenKind::End;
    std::string text;  // of a string, its value
    SourceSpan span;

    bool is(std::string_view spelling) const { return kind != TokenKind::String && text == spelling; }
};

/// One statement's line, continued while a bracket is open. Its last token is End.
struct TokenLine {
    int indent = 0;
    std::vector<Token> tokens;
    Origin origin;  // from the trailing comment, or else the line's own place
};

std::vector<TokenLine> tokenize(std::string_view text, std::string_view fileName);

}  // namespace tilescope
