#include "app/session/timeline/chrome_trace.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace tilescope::profile {
namespace {

using Json = nlohmann::json;

std::string_view categoryOf(SpanKind kind) {
    constexpr std::string_view names[] = {"compute", "issue", "wait",       "stuck", "copy", "tensor core",
                                          "filling", "full",  "being read", "free",  "block"};
    return names[static_cast<int>(kind)];
}

Json argumentsOf(const SpanLabel& label, const Span& span) {
    Json arguments = Json::object();
    if (label.origin.span.line > 0) {
        arguments["source"] = fmt::format("{}:{}", label.origin.span.file, label.origin.span.line);
    }
    if (span.ordinal >= 0) {
        arguments[label.kind == SpanKind::Block ? "block" : "iteration"] = span.ordinal;
    }
    return arguments;
}

void addEvents(const Timeline& timeline, int process, Json& events) {
    const double scale = timeline.cyclesPerMicrosecond > 0 ? 1 / timeline.cyclesPerMicrosecond : 1;
    const auto add = [&](std::string_view phase, std::string_view name, int lane, Json event) {
        event.update({{"ph", phase}, {"name", name}, {"pid", process}, {"tid", lane + 1}});
        events.push_back(std::move(event));
    };
    add("M", "process_name", 0, {{"args", {{"name", fmt::format("{}: {}", nameOf(timeline.basis), timeline.title)}}}});
    for (int lane = 0; lane < std::ssize(timeline.lanes); ++lane) {
        add("M", "thread_name", lane, {{"args", {{"name", timeline.lanes[lane].name}}}});
        add("M", "thread_sort_index", lane, {{"args", {{"sort_index", lane}}}});
        for (const Span& span : timeline.lanes[lane].spans) {
            const SpanLabel& label = timeline.labels[span.label];
            // Perfetto counts nanoseconds, and drops a span that rounding makes overlap its neighbour.
            const double begin = std::round(span.begin * scale * 1000);
            const double end = std::round(span.end * scale * 1000);
            add("X", label.text, lane,
                {{"cat", categoryOf(label.kind)},
                 {"ts", begin / 1000},
                 {"dur", (end - begin) / 1000},
                 {"args", argumentsOf(label, span)}});
        }
    }
    // An arrow attaches to the spans around its ends, so each end moves just inside the span that it finishes.
    constexpr double inside = 0.001;
    for (const Arrow& arrow : timeline.arrows) {
        const std::size_t id = events.size();
        add("s", "releases", arrow.fromLane, {{"cat", "signal"}, {"id", id}, {"ts", arrow.from * scale - inside}});
        add("f", "releases", arrow.toLane,
            {{"cat", "signal"}, {"id", id}, {"bp", "e"}, {"ts", arrow.to * scale - inside}});
    }
}

}  // namespace

std::string toChromeTrace(std::span<const Timeline> timelines) {
    Json events = Json::array();
    int process = 0;
    for (const Timeline& timeline : timelines) {
        addEvents(timeline, ++process, events);
    }
    return Json{{"displayTimeUnit", "ns"}, {"traceEvents", std::move(events)}}.dump(-1, ' ', false,
                                                                                    Json::error_handler_t::replace);
}

}  // namespace tilescope::profile
