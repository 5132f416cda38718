#include "app/session/analysis/words.h"

#include <algorithm>

#include "core/system/strings.h"

namespace tilescope {
namespace {

bool startsName(char c, Syntax syntax) {
    const bool outsideAscii = static_cast<unsigned char>(c) >= 0x80;
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || outsideAscii ||
           (syntax == Syntax::Assembly && (c == '%' || c == '$' || c == '.'));
}

std::size_t stringLength(std::string_view rest) {
    std::size_t end = 1;
    while (end < rest.size() && rest[end] != rest.front()) {
        end += rest[end] == '\\' ? 2 : 1;
    }
    return std::min(end + 1, rest.size());
}

Word firstWord(std::string_view rest, Syntax syntax) {
    if (rest.starts_with(syntax == Syntax::Python ? "#" : "//")) {
        return {rest, WordKind::Comment};
    }
    if (rest.front() == '"' || rest.front() == '\'') {
        return {rest.substr(0, stringLength(rest)), WordKind::String};
    }
    const bool number = isDigit(rest.front());
    if (!number && !startsName(rest.front(), syntax)) {
        return {rest.substr(0, 1), WordKind::Symbol};
    }
    std::size_t end = 1;
    while (end < rest.size() && (startsName(rest[end], syntax) || isDigit(rest[end]) || (number && rest[end] == '.'))) {
        ++end;
    }
    return {rest.substr(0, end), number ? WordKind::Number : WordKind::Name};
}

}  // namespace

std::vector<Word> splitWords(std::string_view line, Syntax syntax) {
    constexpr std::string_view blanks = " \t\r";
    std::vector<Word> words;
    for (auto at = line.find_first_not_of(blanks); at != std::string_view::npos;
         at = line.find_first_not_of(blanks, at + words.back().text.size())) {
        words.push_back(firstWord(line.substr(at), syntax));
    }
    return words;
}

}  // namespace tilescope
