#include "app/session/timeline/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace tilescope::profile {

std::string_view nameOf(Basis basis) {
    constexpr std::string_view names[] = {"planned", "modelled", "measured"};
    return names[static_cast<int>(basis)];
}

std::span<const Span> Lane::between(double begin, double end) const {
    const auto first = std::ranges::upper_bound(spans, begin, {}, &Span::end);
    return {first, std::ranges::upper_bound(first, spans.end(), end, {}, &Span::begin)};
}

int Timeline::labelFor(const SpanLabel& label) {
    const auto found = std::ranges::find_if(labels, [&](const SpanLabel& other) {
        return other.kind == label.kind && other.text == label.text && other.origin.span == label.origin.span;
    });
    const auto position = static_cast<int>(found - labels.begin());
    if (found == labels.end()) {
        labels.push_back(label);
    }
    return position;
}

std::string Timeline::describeLength(double length) const {
    if (basis == Basis::Planned) {
        return fmt::format("{:.3g} step{}", length, length == 1 ? "" : "s");
    }
    return fmt::format("{} cycles ({:.2f} µs)", fmt::group_digits(std::llround(length)), length / cyclesPerMicrosecond);
}

std::string Timeline::describe(const Span& span) const {
    const SpanLabel& label = labels[span.label];
    if (span.ordinal < 0) {
        return label.text;
    }
    return fmt::format("{}{} {}", label.text, label.kind == SpanKind::Block ? "" : ", iteration", span.ordinal);
}

std::vector<LabelTotal> totalsBetween(const Timeline& timeline, double begin, double end) {
    std::vector<LabelTotal> totals;
    for (int lane = 0; lane < std::ssize(timeline.lanes); ++lane) {
        std::map<int, LabelTotal> byLabel;
        for (const Span& span : timeline.lanes[lane].between(begin, end)) {
            if (const double length = std::min(span.end, end) - std::max(span.begin, begin); length > 0) {
                LabelTotal& total = byLabel.try_emplace(span.label, LabelTotal{lane, span.label}).first->second;
                total.length += length;
                ++total.count;
            }
        }
        for (const auto& [label, total] : byLabel) {
            totals.push_back(total);
        }
        std::sort(totals.end() - std::ssize(byLabel), totals.end(),
                  [](const LabelTotal& a, const LabelTotal& b) { return a.length > b.length; });
    }
    return totals;
}

}  // namespace tilescope::profile
