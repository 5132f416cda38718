#pragma once

// One tensor against the values that it should hold, element by element.

#include "core/compare/host_tensor.h"

namespace tilescope {

/// An element is right if |actual - expected| <= relative * |expected| + ofTypical * typical + absolute, where
/// `typical` is the usual magnitude of the expected values around it. A sum that cancels keeps the error of its terms.
struct Tolerance {
    double relative = 0;
    double ofTypical = 0;
    double absolute = 0;
    std::string reason;  // "float16 result of sums of 1024 terms in float32"
};

enum class ElementState : std::uint8_t {
    Right,
    Tie,           // differs, but the reference itself moves as far within its own rounding error
    NotCompared,   // outside the sampled blocks, or written by neither side
    Wrong,         // this and the states below it are mismatches
    NotANumber,    // NaN or infinite, and the expected value is not
    NeverWritten,  // still holds the poison
};

struct Element {
    std::int64_t position = 0;  // in row-major order; see HostTensor::indexOf
    ElementState state = ElementState::Right;
    double actual = 0;
    double expected = 0;
    double allowed = 0;  // the largest error that would be right
};

struct Comparison {
    std::string name;  // of the parameter
    HostTensor actual;
    HostTensor expected;
    Tolerance tolerance;
    Shape blockTile;  // the extents of the part that one block writes; empty if that is not one box

    std::vector<ElementState> states;  // for each position
    std::vector<float> typical;        // for each run of `typicalRun` positions
    std::int64_t typicalRun = 1;

    std::int64_t compared = 0;
    std::int64_t mismatches = 0;
    std::int64_t notANumber = 0;    // among the mismatches
    std::int64_t neverWritten = 0;  // among the mismatches
    std::int64_t ties = 0;
    std::int64_t bothNotANumber = 0;  // among the compared: NaN on both sides, which shows little
    double largestError = 0;          // absolute, among finite elements
    std::vector<Element> worst;       // the first few mismatches, worst first

    /// A capture leaves out the values of a large tensor, and may leave out its states too.
    bool hasValues() const { return actual.memory != nullptr; }
    Element at(std::int64_t position) const;
};

/// Which elements count.
struct Coverage {
    /// If set, only elements that the reference changed from this.
    const HostTensor* changedFrom = nullptr;
    bool onlyWrittenByReference = false;
    bool onlyWrittenByKernel = false;
};

/// The tensors have the same shape; their types and strides may differ.
Comparison compareTensors(std::string name, HostTensor actual, HostTensor expected, Tolerance tolerance,
                          const Coverage& coverage = {});

/// Turns into ties the mismatches of each row that holds the expected values in another order.
void markReorderedRows(Comparison& comparison);

/// Turns into ties the mismatches that are no larger than the change from `baseline`, the simulated source,
/// to `disturbed`, the same under other rounding errors.
void markTies(Comparison& comparison, const HostTensor& baseline, const HostTensor& disturbed);

}  // namespace tilescope
