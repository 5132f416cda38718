#pragma once

#include <memory>

#include "app/session/analysis/diff.h"
#include "core/ir/text.h"

namespace tilescope::gui {

using ListingRef = std::shared_ptr<const Listing>;

/// What a CodeView shows: `after` alone, or its difference from `before`.
struct Code {
    ListingRef before;
    ListingRef after;
    std::shared_ptr<const Diff> diff;
    Syntax syntax = Syntax::Python;
};

/// Arranges Code into the rows of a view, and folds what did not change.
class CodeRows {
public:
    struct Row {
        DiffRow lines;   // in a unified view, an edited line has a row for each side, with the other as its partner
        int source = 0;  // the row of the diff, or the line of a plain listing
        int folded = 0;  // if not 0, the row stands for this many from `source` on
    };

    void setCode(Code code);
    void setUnified(bool unified);
    void setFolding(bool folding);

    const Code& code() const { return m_code; }
    bool sideBySide() const { return m_code.diff && !m_unified; }
    int size() const { return static_cast<int>(m_rows.size()); }
    const Row& operator[](int row) const { return m_rows[row]; }

    int sourceCount() const;
    DiffRow sourceRow(int source) const;

    /// The first row that shows `source`, or the fold that hides it.
    int rowOf(int source) const;

    void unfold(const std::vector<int>& sources);

    /// The first source row of the next run of changes in `direction`, going round the ends; -1 if there is none.
    int nextChange(int from, int direction) const;

    /// Likewise, the next that holds `text` in any case.
    int find(std::string_view text, int from, int direction) const;

private:
    void arrange();
    void addRow(int source);

    Code m_code;
    bool m_unified = false;
    bool m_folding = true;
    std::vector<bool> m_unfolded;
    std::vector<Row> m_rows;
};

/// Where `text` first occurs in `line` from `start` on, ignoring the case of ASCII letters.
std::size_t findInLine(std::string_view line, std::string_view text, std::size_t start = 0);

}  // namespace tilescope::gui
