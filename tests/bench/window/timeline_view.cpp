// The time to pan a timeline of 100,000 spans by one step and paint it, at 1440x900 on Qt's offscreen platform.

#include "app/gui/timeline/timeline_view.h"

#include <benchmark/benchmark.h>

#include <QtWidgets>

#include "app/gui/shell/screenshot.h"

namespace tilescope::gui {
namespace {

constexpr int laneCount = 20;
constexpr int spansPerLane = 5000;
constexpr double spanCycles = 100;

TimelineRef longTimeline() {
    profile::Timeline timeline{.duration = spansPerLane * spanCycles,
                               .cyclesPerMicrosecond = 1755,
                               .labels = {{"computes scores"}, {"waits for K_shared", profile::SpanKind::Wait}}};
    for (int lane = 0; lane < laneCount; ++lane) {
        auto& spans = timeline.lanes.emplace_back(profile::Lane{fmt::format("consumer {}", lane)}).spans;
        for (int i = 0; i < spansPerLane; ++i) {
            spans.push_back({i * spanCycles + i * lane % 40, (i + 1) * spanCycles, i % 2, i / 2});
        }
    }
    for (int i = 0; i < spansPerLane; ++i) {
        timeline.arrows.push_back({i % laneCount, i * spanCycles - 30, (i + 3) % laneCount, i * spanCycles});
    }
    return std::make_shared<const profile::Timeline>(std::move(timeline));
}

void pan(benchmark::State& state) {
    static const Offscreen offscreen;
    static int argc = 0;
    if (QCoreApplication::instance() == nullptr) {
        new QApplication(argc, nullptr);
        setUpApplication();
    }
    TimelineView view;
    view.resize(1440, 900);
    view.setVisible(true);
    view.setTimelines({longTimeline()});
    QApplication::processEvents();
    const double length = static_cast<double>(state.range(0)) / laneCount * spanCycles;
    int frame = 0;
    for ([[maybe_unused]] const auto iteration : state) {
        const double begin = ++frame % 100 * length / 10000;
        view.showRange({begin, begin + length});
        view.viewport()->repaint();
    }
}

BENCHMARK(pan)
    ->ArgName("spans_in_sight")
    ->Arg(99000)
    ->Arg(10000)
    ->Arg(1000)
    ->Arg(400)
    ->Arg(100)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tilescope::gui
