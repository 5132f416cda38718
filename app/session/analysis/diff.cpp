#include "app/session/analysis/diff.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>
#include <unordered_set>

namespace tilescope {
namespace {

using Words = std::vector<Word>;
using Keys = std::vector<std::size_t>;
using Names = std::unordered_set<std::string_view>;
using Matches = std::vector<std::pair<int, int>>;

constexpr std::size_t fewestWordsOfAMove = 3;  // `else:` and `}` are everywhere
constexpr double leastResemblance = 0.55;
constexpr int pairingWindow = 12;
constexpr std::ptrdiff_t repeatWindow = 100;  // the nth copy of a line is matched only with copies this near the nth

std::size_t hashOf(std::string_view text) {
    return std::hash<std::string_view>{}(text);
}

std::string_view stemOf(std::string_view name) {
    return name.substr(0, name.find_last_not_of("0123456789_") + 1);
}

/// The longest common subsequence, as pairs of positions, by Hunt and Szymanski's method. Its time does not grow with
/// the number of differences, and a pass may change every line.
Matches commonKeys(const Keys& before, const Keys& after) {
    struct Occurrences {
        std::vector<int> inAfter;
        std::ptrdiff_t seenInBefore = 0;
    };
    struct Link {
        int before;
        int after;
        int previous;
    };
    std::unordered_map<std::size_t, Occurrences> occurrences;
    for (int right = 0; right < std::ssize(after); ++right) {
        occurrences[after[right]].inAfter.push_back(right);
    }

    std::vector<Link> links;
    std::vector<int> ends;  // for each length, the common subsequence that ends earliest in `after`
    for (int left = 0; left < std::ssize(before); ++left) {
        auto& [candidates, seen] = occurrences[before[left]];
        const std::ptrdiff_t last = std::min(std::ssize(candidates) - 1, seen + repeatWindow);
        for (auto candidate = last; candidate >= std::max<std::ptrdiff_t>(0, seen - repeatWindow); --candidate) {
            const int right = candidates[candidate];
            const auto end = std::ranges::lower_bound(ends, right, {}, [&](int link) { return links[link].after; });
            if (end == ends.end() || links[*end].after > right) {
                links.push_back({left, right, end == ends.begin() ? -1 : *(end - 1)});
                (end == ends.end() ? ends.emplace_back() : *end) = static_cast<int>(links.size()) - 1;
            }
        }
        ++seen;
    }

    Matches matches;
    for (int link = ends.empty() ? -1 : ends.back(); link >= 0; link = links[link].previous) {
        matches.emplace_back(links[link].before, links[link].after);
    }
    std::ranges::reverse(matches);
    return matches;
}

Keys wordKeys(const Words& words) {
    Keys keys;
    for (const Word& word : words) {
        keys.push_back(hashOf(word.text));
    }
    return keys;
}

/// From 0 to 1: the share of their words that two lines have in common.
double resemblance(const Words& a, const Words& b) {
    const auto isTerm = [](const Word& word) { return word.kind != WordKind::Symbol; };
    const auto foundIn = [&](const Words& own, const Words& other) {
        return std::ranges::count_if(own, [&](const Word& word) {
            return isTerm(word) && std::ranges::find(other, word.text, &Word::text) != other.end();
        });
    };
    const auto [fewestTerms, mostTerms] =
        std::minmax({std::ranges::count_if(a, isTerm), std::ranges::count_if(b, isTerm)});
    if (fewestTerms == 0) {
        return 0;
    }
    const double sameStart = !a.empty() && !b.empty() && a.front().text == b.front().text ? 0.25 : 0;
    // The shorter line weighs more, since passes often keep a line and add a long layout to it.
    const auto common = static_cast<double>(std::min(foundIn(a, b), foundIn(b, a)));
    return sameStart + (0.5 * common / static_cast<double>(fewestTerms)) +
           (0.25 * common / static_cast<double>(mostTerms));
}

/// Whether the name at `at` is being declared: `x: int32 =`, `int x =`, `x = shared(`, `for x, y in`, `def f(x)`.
bool declares(const Words& line, std::size_t at) {
    const auto text = [&](std::size_t i) { return i < line.size() ? line[i].text : std::string_view(); };
    if (text(0) == "def") {
        return true;
    }
    if (text(0) == "for" && text(1) != "(") {
        return std::ranges::find(line, std::string_view("in"), &Word::text) > line.begin() + at;
    }
    if (at == 0) {
        constexpr std::array allocations{"shared", "fragment", "local", "tmem", "tensor", "scratch", "tensor_map"};
        return text(1) == ":" || (text(1) == "=" && std::ranges::find(allocations, text(2)) != allocations.end());
    }
    return line[at - 1].kind == WordKind::Name && text(at + 1) == "=" && text(at + 2) != "=";
}

struct Side {
    Side(const Lines& text, Syntax syntax) {
        for (const std::string& line : text) {
            lines.push_back(splitWords(line, syntax));
            for (const Word& word : lines.back()) {
                if (word.kind == WordKind::Name) {
                    stems.insert(stemOf(word.text));
                }
            }
        }
    }

    /// Gives lines one key if renaming might make them equal. Names that the other side lacks all look alike, and
    /// so do those that differ in the number that keeps them unique.
    void makeKeys(const Side& other) {
        for (const Words& line : lines) {
            std::size_t key = 0;
            for (const Word& word : line) {
                std::string_view text = word.text;
                if (word.kind == WordKind::Name) {
                    text = other.stems.contains(stemOf(text)) ? stemOf(text) : "";
                }
                key = (key * 1000003) + hashOf(text);
            }
            keys.push_back(key);
        }
    }

    std::vector<Words> lines;
    Names stems;
    Keys keys;
};

class Differ {
public:
    Differ(const Lines& before, const Lines& after, Syntax syntax) : m_before(before, syntax), m_after(after, syntax) {
        m_before.makeKeys(m_after);
        m_after.makeKeys(m_before);
    }

    Diff run() {
        Matches matches = commonKeys(m_before.keys, m_after.keys);
        findMoves(matches);
        int left = 0;
        int right = 0;
        for (const auto& [before, after] : matches) {
            addGap(left, before, right, after);
            add({equalButForNames(before, after) ? Change::Same : Change::Edited, before, after});
            left = before + 1;
            right = after + 1;
        }
        addGap(left, static_cast<int>(m_before.lines.size()), right, static_cast<int>(m_after.lines.size()));
        return std::move(m_diff);
    }

private:
    /// Called in program order, so that it learns each renaming from the declaration.
    bool equalButForNames(int before, int after) {
        const Words& a = m_before.lines[before];
        const Words& b = m_after.lines[after];
        bool equal = a.size() == b.size();
        for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
            if (a[i].kind == WordKind::Name && declares(a, i)) {
                m_renamed[a[i].text] = b[i].text;
            }
            if (a[i].text != b[i].text) {
                const auto found = m_renamed.find(a[i].text);
                equal = equal && found != m_renamed.end() && found->second == b[i].text;
            }
        }
        return equal;
    }

    void findMoves(const Matches& matches) {
        std::vector<bool> matchedBefore(m_before.lines.size());
        std::vector<bool> matchedAfter(m_after.lines.size());
        for (const auto& [before, after] : matches) {
            matchedBefore[before] = matchedAfter[after] = true;
        }
        std::unordered_map<std::size_t, std::deque<int>> removed;
        for (int line = 0; line < std::ssize(matchedBefore); ++line) {
            if (!matchedBefore[line] && m_before.lines[line].size() >= fewestWordsOfAMove) {
                removed[m_before.keys[line]].push_back(line);
            }
        }
        for (int line = 0; line < std::ssize(matchedAfter); ++line) {
            const auto found = removed.find(m_after.keys[line]);
            if (matchedAfter[line] || found == removed.end() || found->second.empty()) {
                continue;
            }
            const int from = found->second.front();
            if (std::ranges::equal(m_before.lines[from], m_after.lines[line], {}, &Word::text, &Word::text)) {
                found->second.pop_front();
                m_movedTo[from] = line;
                m_movedFrom[line] = from;
            }
        }
    }

    /// The line of [right, rightEnd) that `before` was most likely edited into, or -1.
    int editedInto(int before, int right, int rightEnd) const {
        int best = -1;
        double bestScore = leastResemblance;
        for (int after = right; after < std::min(rightEnd, right + pairingWindow); ++after) {
            const double score = resemblance(m_before.lines[before], m_after.lines[after]);
            if (score > bestScore && !m_movedFrom.contains(after)) {
                best = after;
                bestScore = score;
            }
        }
        return best;
    }

    void addGap(int left, int leftEnd, int right, int rightEnd) {
        const auto addNewLines = [&](int end) {
            for (; right < end; ++right) {
                const auto from = m_movedFrom.find(right);
                add(from == m_movedFrom.end() ? DiffRow{Change::Added, -1, right}
                                              : DiffRow{Change::MovedHere, -1, right, from->second});
            }
        };
        for (; left < leftEnd; ++left) {
            if (const auto to = m_movedTo.find(left); to != m_movedTo.end()) {
                add({Change::MovedAway, left, -1, to->second});
            } else if (const int after = editedInto(left, right, rightEnd); after >= 0) {
                addNewLines(after);
                add({equalButForNames(left, after) ? Change::Same : Change::Edited, left, right++});
            } else {
                add({Change::Removed, left, -1});
            }
        }
        addNewLines(rightEnd);
    }

    /// An added line goes beside a removed one that came just before it.
    void add(const DiffRow& row) {
        if (row.change != Change::Removed && row.change != Change::Added) {
            m_firstUnpaired = m_diff.rows.size() + 1;
        }
        if (row.change == Change::Added && m_firstUnpaired < m_diff.rows.size() &&
            m_diff.rows[m_firstUnpaired].change == Change::Removed) {
            DiffRow& removed = m_diff.rows[m_firstUnpaired++];
            removed = {Change::Replaced, removed.before, row.after};
        } else {
            m_diff.rows.push_back(row);
        }
        m_diff.added += row.change == Change::Added || row.change == Change::Edited;
        m_diff.removed += row.change == Change::Removed || row.change == Change::Edited;
        m_diff.moved += row.change == Change::MovedHere;
    }

    Side m_before;
    Side m_after;
    std::unordered_map<std::string_view, std::string_view> m_renamed;
    std::unordered_map<int, int> m_movedTo;
    std::unordered_map<int, int> m_movedFrom;
    Diff m_diff;
    std::size_t m_firstUnpaired = 0;
};

/// The runs of neighbouring words that are not kept.
std::vector<std::string_view> runsOutside(const Words& words, const std::vector<bool>& kept) {
    std::vector<std::string_view> runs;
    for (std::size_t i = 0; i < words.size(); ++i) {
        if (kept[i]) {
            continue;
        }
        if (i > 0 && !kept[i - 1]) {
            runs.back() = {runs.back().begin(), words[i].text.end()};
        } else {
            runs.push_back(words[i].text);
        }
    }
    return runs;
}

}  // namespace

Diff diffLines(const Lines& before, const Lines& after, Syntax syntax) {
    if (before != after) {
        return Differ(before, after, syntax).run();
    }
    Diff diff;
    for (int line = 0; line < std::ssize(after); ++line) {
        diff.rows.push_back({Change::Same, line, line});
    }
    return diff;
}

LineEdits editsBetween(std::string_view before, std::string_view after, Syntax syntax) {
    const Words a = splitWords(before, syntax);
    const Words b = splitWords(after, syntax);
    std::vector<bool> keptBefore(a.size());
    std::vector<bool> keptAfter(b.size());
    for (const auto& [left, right] : commonKeys(wordKeys(a), wordKeys(b))) {
        keptBefore[left] = keptAfter[right] = true;
    }
    return {runsOutside(a, keptBefore), runsOutside(b, keptAfter)};
}

}  // namespace tilescope
