#pragma once

// The text form, which reads like Python and parses back. docs/ir.md describes it.

#include <unordered_map>
#include <unordered_set>

#include "core/ir/module.h"

namespace tilescope {

/// Gives variables and buffers names that are unique where they are visible.
class NameTable {
public:
    /// Appends a number if `wanted` is taken. `identity` is the node of the variable or buffer.
    const std::string& declare(const void* identity, const std::string& wanted);
    void reserve(const std::string& name);

    /// The declared name, or `fallback` for something that was never declared.
    const std::string& nameOf(const void* identity, const std::string& fallback) const;

    void enterScope();
    void leaveScope();  // frees the names declared since

private:
    struct Declaration {
        std::string name;
        std::string wanted;
        int suffixBefore = 0;  // what m_nextSuffixes had for `wanted`
    };

    std::unordered_map<const void*, std::string> m_names;
    std::unordered_set<std::string> m_taken;
    std::unordered_map<std::string, int> m_nextSuffixes;  // by wanted name: all lower suffixes are taken
    std::vector<std::vector<Declaration>> m_scopes{1};
};

/// Text whose lines know the statement they show.
struct Listing {
    std::vector<std::string> lines;
    std::vector<Origin> origins;  // one for each line; empty where the line shows no statement

    void add(std::string line, const Origin& origin = {});
    std::string text() const;
};

/// The module as the views show it.
Listing listModule(const Module& module);

/// The content of a `.tile` file: the listing, with origins in trailing comments.
std::string printModule(const Module& module);

/// Parses and verifies. A statement with no origin comment gets its place in `fileName`.
Module parseModule(std::string_view text, std::string_view fileName = "<text>");

/// True if `text` starts as printModule's output does.
bool isModuleText(std::string_view text);

std::string toString(const Expr& expr);
std::string toString(const Exprs& exprs);  // as a tuple
std::string toString(const Shape& shape);  // as a tuple
std::string toString(const Block& block);

}  // namespace tilescope
