#pragma once

// What must hold for any bytes that are opened as a capture.

#include <cstring>

#include "app/session/analysis/error_map.h"
#include "app/session/capture/format.h"
#include "app/session/timeline/chrome_trace.h"
#include "app/session/timeline/profile.h"

namespace tilescope {

/// Checksums keep a fuzzer from reaching the document, so this also takes a bare one: JSON, a zero byte, the data.
inline CaptureParts partsOf(std::string_view bytes) {
    if (!bytes.starts_with('{')) {
        return unpack(bytes);
    }
    const std::string_view document = bytes.substr(0, bytes.find('\0'));
    const std::string_view data = bytes.substr(std::min(document.size() + 1, bytes.size()));
    CaptureParts parts{std::string(document), std::make_shared<SharedMemory>(std::ssize(data))};
    std::ranges::copy(data, reinterpret_cast<char*>(parts.data->data()));
    return parts;
}

inline void followIndices(const Verdict& verdict) {
    for (const ReferenceResult& result : verdict.results) {
        for (const Comparison& tensor : result.tensors) {
            for (const Element& element : tensor.worst) {
                tensor.actual.indexOf(element.position);
            }
            if (!tensor.states.empty()) {
                const Grid grid = errorMap(shared(tensor));
                const Cell last{grid.rows - 1, grid.columns - 1 - grid.missingAtEnd};
                grid.color(last, 1);
                grid.label(last);
                grid.describe(last);
            }
        }
    }
}

inline void followIndices(const profile::Timeline& timeline) {
    profile::totalsBetween(timeline, 0, timeline.duration);
    profile::toChromeTrace({&timeline, 1});
    timeline.describeLength(timeline.duration);
}

/// They are refused with a BadCapture, or give a capture that the views can use and that can be saved again.
inline void exerciseCapture(std::string_view bytes) {
    Capture capture;
    try {
        capture = decodeCapture(partsOf(bytes));
    } catch (const BadCapture&) {
        return;
    }
    for (const CapturedKernel& kernel : capture.kernels) {
        if (kernel.results.verdict) {
            followIndices(*kernel.results.verdict);
        }
        for (const auto& [launch, modelling] : kernel.results.modellings) {
            followIndices(modelling->timeline.value_or(profile::Timeline{}));
        }
        for (const auto& [launch, measurement] : kernel.results.measurements) {
            followIndices(measurement->timelines.value_or(profile::MeasuredTimelines{}).grid);
        }
    }
    decodeCapture(encodeCapture(capture));
}

}  // namespace tilescope
