#include "codegen/cuda/helpers.h"

#include "codegen/cuda/lines.h"
#include "codegen/cuda/names.h"

namespace tilescope::cuda {
namespace {

constexpr std::string_view embeddedFiles =
#include "device_helpers.inc"
    ;

struct Library {
    std::vector<std::vector<std::string_view>> sections;  // the lines of each
    std::unordered_map<std::string_view, std::size_t> byName;
};

Library parseLibrary() {
    constexpr std::string_view marker = "// == ";
    Library library;
    for (const std::string_view line : splitLines(embeddedFiles)) {
        if (line.starts_with(marker)) {
            library.byName[line.substr(marker.size())] = library.sections.size();
            library.sections.emplace_back();
        } else {
            library.sections.back().push_back(line);
        }
    }
    library.byName.erase("");  // the comment at the top of each file
    return library;
}

const Library& library() {
    static const Library parsed = parseLibrary();
    return parsed;
}

void appendParagraph(Listing& listing, const std::vector<std::string_view>& lines) {
    for (const std::string_view line : lines) {
        listing.add(std::string(line));
    }
    if (!lines.back().empty()) {
        listing.add("");
    }
}

}  // namespace

void Helpers::use(std::string_view name) {
    const auto found = library().byName.find(name);
    if (found != library().byName.end() && m_sections.insert(found->second).second) {
        for (const std::string_view line : library().sections[found->second]) {
            useMentioned(line);
        }
    }
}

void Helpers::useMentioned(std::string_view code) {
    for (std::size_t at = 0; at < code.size();) {
        const std::size_t start = at++;
        if (code[start] == '"') {
            for (; at < code.size() && code[at] != '"'; ++at) {
                at += code[at] == '\\' ? 1 : 0;
            }
            ++at;
        } else if (code.substr(start).starts_with("//")) {
            at = code.find('\n', at);
        } else if (isNameCharacter(code[start])) {
            while (at < code.size() && isNameCharacter(code[at])) {
                ++at;
            }
            use(code.substr(start, at - start));
        }
    }
}

void Helpers::define(const std::string& name, const std::string& code) {
    if (m_generated.emplace(name, code).second) {
        useMentioned(code);
    }
}

void Helpers::appendTo(Listing& listing) const {
    for (const std::size_t section : m_sections) {
        const std::vector<std::string_view>& lines = library().sections[section];
        if (lines.front().starts_with("using ") && listing.lines.end()[-2].starts_with("using ")) {
            listing.lines.pop_back();  // aliases share a paragraph
            listing.origins.pop_back();
        }
        appendParagraph(listing, lines);
    }
    for (const auto& [name, code] : m_generated) {
        appendParagraph(listing, splitLines(code));
    }
}

bool Helpers::isSection(std::string_view name) {
    return library().byName.contains(name);
}

}  // namespace tilescope::cuda
