#include "core/ir/tokens.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/ir/diagnostic.h"
#include "core/ir/limits.h"
#include "core/ir/syntax.h"
#include "core/ir/text.h"
#include "core/system/strings.h"

namespace tilescope {
namespace {

constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view fileComment = "# file ";

/// Views keep tables that are indexed by statement id, and do sums with lines.
constexpr int largestOriginNumber = 1 << 24;

std::string_view withoutByteOrderMark(std::string_view text) {
    return text.starts_with(byteOrderMark) ? text.substr(byteOrderMark.size()) : text;
}

std::string_view takeLine(std::string_view& text) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    return line;
}

/// Takes `prefix` and the number after it from the start of `text`.
bool takeNumber(std::string_view& text, std::string_view prefix, int& number) {
    if (!text.starts_with(prefix)) {
        return false;
    }
    const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
    text.remove_prefix(end - text.data());
    return error == std::errc() && number >= 0 && number <= largestOriginNumber;
}

std::string unquote(std::string_view quoted, const SourceSpan& span) {
    const auto value = nlohmann::json::parse(quoted, nullptr, false);
    if (!value.is_string()) {
        fail("syntax", span, "this string is not closed, or has a bad escape");
    }
    return value.get<std::string>();
}

/// Control characters, and the spaces and marks of Unicode that come with text pasted from a page.
void refuseInvisible(std::string_view token, SourceSpan span) {
    for (; !token.empty(); token.remove_prefix(1), ++span.column) {
        const auto byte = [&](std::size_t at) { return at < token.size() ? static_cast<unsigned char>(token[at]) : 0; };
        const int code = byte(0) < 0x80        ? byte(0)
                         : byte(0) == 0xc2     ? byte(1)
                         : byte(0) >> 4 == 0xe ? (byte(0) & 0xf) << 12 | (byte(1) & 0x3f) << 6 | (byte(2) & 0x3f)
                                               : 'x';
        constexpr std::pair<int, int> invisible[] = {{0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},
                                                     {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f},
                                                     {0x3000, 0x3000}, {0xfeff, 0xfeff}};
        if (std::ranges::any_of(invisible,
                                [&](const auto& range) { return code >= range.first && code <= range.second; })) {
            fail("syntax", span, "the invisible character U+{:04X} cannot stand here", code);
        }
    }
}

std::pair<TokenKind, std::size_t> measureToken(std::string_view rest) {
    std::size_t end = 1;
    if (rest[0] == '"') {
        while (end < rest.size() && rest[end] != '"') {
            end += rest[end] == '\\' ? 2 : 1;
        }
        return {TokenKind::String, std::min(end + 1, rest.size())};
    }
    if (syntax::isNameCharacter(rest[0])) {
        const bool number = isDigit(rest[0]);
        const auto continuesNumber = [&] {
            const bool sign = rest[end] == '-' || rest[end] == '+';
            return rest[end] == '.' || (sign && rest[end - 1] == 'e' && !rest.starts_with("0x"));
        };
        while (end < rest.size() && (syntax::isNameCharacter(rest[end]) || (number && continuesNumber()))) {
            ++end;
        }
        return {number ? TokenKind::Number : TokenKind::Name, end};
    }
    for (const std::string_view pair : {"//", "<<", ">>", "==", "!=", "<=", ">="}) {
        if (rest.starts_with(pair)) {
            return {TokenKind::Symbol, 2};
        }
    }
    return {TokenKind::Symbol, 1};
}

class Tokenizer {
public:
    explicit Tokenizer(std::string_view fileName) : m_file(internFileName(fileName)) {}

    std::vector<TokenLine> run(std::string_view text) {
        if (std::ssize(text) > limits::textBytes) {
            fail("limit", {m_file}, "the text of a kernel has at most {} MiB", limits::textBytes >> 20);
        }
        for (int number = 1; !text.empty(); ++number) {
            scan(takeLine(text), number);
        }
        if (m_openBrackets > 0) {
            fail("syntax", m_current.tokens.front().span, "a bracket on this line is never closed");
        }
        return std::move(m_lines);
    }

private:
    void scan(std::string_view line, int number) {
        int width = 0;
        std::size_t at = 0;
        while (at < line.size()) {
            const SourceSpan span{m_file, number, static_cast<int>(at) + 1, number};
            if (line[at] == ' ' || line[at] == '\t') {
                width = line[at++] == '\t' ? (width / 8 + 1) * 8 : width + 1;
                continue;
            }
            if (line[at] == '#') {
                readComment(line.substr(at), span);
                break;
            }
            if (m_current.tokens.empty()) {
                m_current = {.indent = width, .origin = {span}};
            }
            const auto [kind, length] = measureToken(line.substr(at));
            const std::string_view text = line.substr(at, length);
            if (kind != TokenKind::String) {
                refuseInvisible(text, span);
            }
            m_current.tokens.push_back(
                {kind, kind == TokenKind::String ? unquote(text, span) : std::string(text), span});
            m_openBrackets += text == "(" || text == "[" ? 1 : text == ")" || text == "]" ? -1 : 0;
            at += length;
        }
        if (m_openBrackets <= 0 && !m_current.tokens.empty()) {
            m_current.tokens.push_back({TokenKind::End, "", {m_file, number, static_cast<int>(at) + 1, number}});
            m_lines.push_back(std::exchange(m_current, {}));
            m_openBrackets = 0;
        }
    }

    void readComment(std::string_view comment, const SourceSpan& span) {
        if (int version = 0; m_lines.empty() && takeNumber(comment, syntax::versionComment, version)) {
            if (version > syntax::version) {
                fail("unsupported", span,
                     "this is version {} of the text form, and this Tilescope reads up to version {}", version,
                     syntax::version);
            }
            return;
        }
        if (m_lines.empty() && comment.starts_with(fileComment) && comment.find('"') == fileComment.size()) {
            m_files.push_back(internFileName(unquote(comment.substr(fileComment.size()), span)));
            return;
        }
        SourceSpan place;
        int file = 0;
        int id = 0;
        int parent = 0;
        if (takeNumber(comment, "# @", file) && file < std::ssize(m_files) && takeNumber(comment, ":", place.line) &&
            takeNumber(comment, ":", place.column) && takeNumber(comment, "-", place.endLine) &&
            takeNumber(comment, " ", id) && takeNumber(comment, "<", parent)) {
            place.file = m_files[file];
            m_current.origin = {place, static_cast<std::uint32_t>(id), static_cast<std::uint32_t>(parent)};
        }
    }

    std::string_view m_file;
    std::vector<std::string_view> m_files;
    std::vector<TokenLine> m_lines;
    TokenLine m_current;
    int m_openBrackets = 0;
};

}  // namespace

std::vector<TokenLine> tokenize(std::string_view text, std::string_view fileName) {
    return Tokenizer(fileName).run(withoutByteOrderMark(text));
}

bool isModuleText(std::string_view text) {
    text = withoutByteOrderMark(text);
    while (!text.empty()) {
        const std::string_view line = takeLine(text);
        const std::size_t start = line.find_first_not_of(" \t");
        int version = 0;
        if (std::string_view rest = line; takeNumber(rest, syntax::versionComment, version) && rest.empty()) {
            return true;  // whatever a later version puts below it
        }
        if (start != std::string_view::npos && line[start] != '#') {
            return line.starts_with("module(");
        }
    }
    return false;
}

}  // namespace tilescope
