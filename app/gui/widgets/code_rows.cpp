#include "app/gui/widgets/code_rows.h"

#include <algorithm>
#include <cctype>

namespace tilescope::gui {
namespace {

constexpr int context = 3;
constexpr int fewestFolded = 6;

template <typename Test>
int searchRound(int count, int from, int direction, const Test& test) {
    for (int step = 1; step <= count; ++step) {
        const int at = (((from + (step * direction)) % count) + count) % count;
        if (test(at)) {
            return at;
        }
    }
    return -1;
}

}  // namespace

void CodeRows::setCode(Code code) {
    m_code = std::move(code);
    m_unfolded.assign(sourceCount(), false);
    arrange();
}

void CodeRows::setUnified(bool unified) {
    m_unified = unified;
    arrange();
}

void CodeRows::setFolding(bool folding) {
    m_folding = folding;
    setCode(m_code);
}

int CodeRows::sourceCount() const {
    return static_cast<int>(m_code.diff ? m_code.diff->rows.size() : m_code.after ? m_code.after->lines.size() : 0);
}

DiffRow CodeRows::sourceRow(int source) const {
    return m_code.diff ? m_code.diff->rows[source] : DiffRow{.after = source};
}

int CodeRows::rowOf(int source) const {
    const auto row = std::ranges::partition_point(
        m_rows, [&](const Row& earlier) { return earlier.source + std::max(earlier.folded, 1) <= source; });
    return std::min(static_cast<int>(row - m_rows.begin()), size() - 1);
}

void CodeRows::unfold(const std::vector<int>& sources) {
    for (const int source : sources) {
        m_unfolded[source] = true;
    }
    arrange();
}

void CodeRows::arrange() {
    const int count = sourceCount();
    std::vector<bool> shown = m_unfolded;
    for (int source = 0; source < count; ++source) {
        if (!m_folding || !m_code.diff) {
            shown[source] = true;
        } else if (sourceRow(source).change != Change::Same) {
            std::fill(shown.begin() + std::max(0, source - context),
                      shown.begin() + std::min(count, source + context + 1), true);
        }
    }
    m_rows.clear();
    for (int source = 0; source < count;) {
        const int hidden =
            static_cast<int>(std::find(shown.begin() + source, shown.end(), true) - shown.begin()) - source;
        if (hidden >= fewestFolded) {
            m_rows.push_back({.source = source, .folded = hidden});
            source += hidden;
        } else {
            addRow(source++);
        }
    }
}

void CodeRows::addRow(int source) {
    const DiffRow lines = sourceRow(source);
    if (m_unified && (lines.change == Change::Edited || lines.change == Change::Replaced)) {
        m_rows.push_back({{lines.change, lines.before, -1, lines.after}, source});
        m_rows.push_back({{lines.change, -1, lines.after, lines.before}, source});
    } else {
        m_rows.push_back({lines, source});
    }
}

int CodeRows::nextChange(int from, int direction) const {
    const auto changed = [&](int source) { return source >= 0 && sourceRow(source).change != Change::Same; };
    return searchRound(sourceCount(), from, direction,
                       [&](int source) { return changed(source) && !changed(source - 1); });
}

int CodeRows::find(std::string_view text, int from, int direction) const {
    const auto holds = [&](const ListingRef& listing, int line) {
        return line >= 0 && findInLine(listing->lines[line], text) != std::string_view::npos;
    };
    return searchRound(sourceCount(), from, direction, [&](int source) {
        const DiffRow lines = sourceRow(source);
        return holds(m_code.after, lines.after) || holds(m_code.before, lines.before);
    });
}

std::size_t findInLine(std::string_view line, std::string_view text, std::size_t start) {
    const auto lower = [](unsigned char c) { return std::tolower(c); };
    const auto found = std::ranges::search(line.substr(start), text, {}, lower, lower);
    return found.empty() ? std::string_view::npos : found.begin() - line.begin();
}

}  // namespace tilescope::gui
