#pragma once

// Where a kernel's time goes, as lanes of spans. docs/timeline.md describes the three kinds.

#include <span>

#include "passes/profile/sites.h"

namespace tilescope::profile {

enum class Basis : std::uint8_t {
    Planned,   // time counts the steps of a pipelined loop
    Modelled,  // cycles, from the simulator's events and the target's cost table
    Measured,  // cycles, from a GPU's clock
};

std::string_view nameOf(Basis basis);  // "planned", "modelled" or "measured"

enum class SpanKind : std::uint8_t {
    Compute,
    Issue,
    Wait,
    Stuck,  // a wait that never ends
    Copy,
    TensorCore,
    Filling,
    Full,
    BeingRead,
    Free,
    Block,
};

/// What the spans that share it have in common.
struct SpanLabel {
    std::string text;  // "waits for A_shared and B_shared"
    SpanKind kind = SpanKind::Compute;
    Origin origin;  // of a statement in the snapshot that the timeline was made from
};

struct Span {
    double begin = 0;
    double end = 0;
    int label = 0;
    int ordinal = -1;  // the iteration of the loop around it, counted over the whole block; or a block's index
};

struct Lane {
    std::string name;
    std::vector<Span> spans;  // in order, and apart

    /// Those that overlap the range.
    std::span<const Span> between(double begin, double end) const;
};

/// From an arrival to the end of the wait that it releases.
struct Arrow {
    int fromLane = 0;
    double from = 0;
    int toLane = 0;
    double to = 0;
};

/// The loop in which the threads that compute spend most of their time.
struct MainLoop {
    std::string name;  // "loop k"
    Origin origin;
    int iterations = 0;
    double cycles = 0;       // of all iterations
    double tensorShare = 0;  // of that time, in which the SM's tensor cores are busy

    double cyclesPerIteration() const { return cycles / iterations; }
};

struct Timeline {
    Basis basis = Basis::Modelled;
    std::string title;  // "block 512 of 1024, on NVIDIA H100 80GB HBM3"
    double duration = 0;
    double cyclesPerMicrosecond = 0;  // 0 in a plan

    std::vector<SpanLabel> labels;
    std::vector<Lane> lanes;
    std::vector<Arrow> arrows;  // in order of `to`

    std::optional<MainLoop> mainLoop;
    std::string summary;             // one sentence: the bottleneck, or the deadlock
    std::vector<std::string> notes;  // what was left out
    bool deadlocked = false;

    /// The position of an equal label, which is added if there is none.
    int labelFor(const SpanLabel& label);

    /// "1,234 cycles (0.70 µs)", or "3 steps".
    std::string describeLength(double length) const;

    /// The label's text with the span's iteration or block.
    std::string describe(const Span& span) const;
};

struct LabelTotal {
    int lane = 0;
    int label = 0;
    double length = 0;
    int count = 0;
};

/// How each lane spends the range: lane by lane, the longest first.
std::vector<LabelTotal> totalsBetween(const Timeline& timeline, double begin, double end);

}  // namespace tilescope::profile
