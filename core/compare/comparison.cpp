#include "core/compare/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/ir/diagnostic.h"
#include "core/launch/element.h"
#include "core/system/integers.h"

namespace tilescope {
namespace {

constexpr std::size_t worstCount = 20;
constexpr std::size_t magnitudeSamples = 32;
constexpr double tieSlack = 1.5;        // a few rounds do not move the reference as far as it can go
constexpr double smallestMask = 64;     // exp() of minus this is as good as zero
constexpr double hugeMagnitude = 1e29;  // a value that has grown this far is on its way to overflow

/// Rows differ in size (the first rows of a causal attention do), so each has its own typical magnitude.
std::int64_t typicalRunOf(const Shape& shape) {
    const std::int64_t row = shape.empty() ? 1 : shape.back();
    if (row < 8) {
        return 64;  // too short to have one
    }
    return row > 65536 ? 4096 : row;  // a flat tensor, whose rows are not known
}

/// A quantile rather than a mean, so that a few outliers do not make every error small.
float quantileOf(std::vector<float>& magnitudes, double share) {
    if (magnitudes.empty()) {
        return 0;
    }
    const auto chosen = magnitudes.begin() + static_cast<std::ptrdiff_t>(share * (magnitudes.size() - 1));
    std::ranges::nth_element(magnitudes, chosen);
    return *chosen;
}

/// Masks are left out: large values that fill much of the run and are all but equal.
float typicalOf(std::span<double> values) {
    std::vector<float> magnitudes;
    magnitudes.reserve(magnitudeSamples + 1);
    for (double mask = INFINITY;;) {
        const auto dropped = std::ranges::remove_if(values, [&](double x) { return x == 0 || !(std::abs(x) < mask); });
        values = values.first(values.size() - dropped.size());
        magnitudes.clear();
        for (std::size_t index = 0; index < values.size(); index += (values.size() / magnitudeSamples) | 1) {
            magnitudes.push_back(static_cast<float>(std::abs(values[index])));
        }
        const float typical = quantileOf(magnitudes, 0.75);
        const auto isAlike = [&](float magnitude) { return std::abs(magnitude - typical) <= typical / 128; };
        const auto alike = std::ranges::count_if(magnitudes, isAlike);
        const bool isMask = typical >= smallestMask && alike > 1 && alike * 4 >= std::ssize(magnitudes);
        if (!isMask && std::isfinite(typical)) {
            return typical;
        }
        mask = std::min<double>(typical, std::numeric_limits<float>::max()) * 127 / 128;
    }
}

/// Whether the values grow until they overflow, as those of an unstable recurrence do.
bool overflows(const Comparison& comparison) {
    if (std::ranges::none_of(comparison.typical, [](float typical) { return typical >= hugeMagnitude; })) {
        return false;
    }
    const HostTensor& expected = comparison.expected;
    for (std::int64_t position = 0; position < expected.size(); ++position) {
        if (!std::isfinite(expected.at(position)) && !isPoison(expected.type, expected.address(position))) {
            return true;
        }
    }
    return false;
}

void measureTypical(Comparison& comparison) {
    const std::int64_t size = comparison.expected.size();
    const std::int64_t run = comparison.typicalRun = typicalRunOf(comparison.expected.shape);
    comparison.typical.assign(divideUp(size, run), 0);
    if (comparison.tolerance.ofTypical == 0) {
        return;
    }
    std::vector<double> values;
    std::vector<float> nonzero;
    for (std::int64_t first = 0; first < size; first += run) {
        values.resize(std::min(run, size - first));
        comparison.expected.read(first, values);
        if (const float typical = comparison.typical[first / run] = typicalOf(values); typical > 0) {
            nonzero.push_back(typical);
        }
    }
    // A whole row may cancel to nothing but its rounding errors, which are those of the tensor's usual values.
    const float usual = quantileOf(nonzero, 0.5);
    for (float& typical : comparison.typical) {
        typical = std::max(typical, usual);
    }
}

double allowedError(const Tolerance& tolerance, double expected, double typical) {
    const double magnitude = std::isfinite(expected) ? std::abs(expected) : 0;
    return tolerance.relative * magnitude + tolerance.ofTypical * typical + tolerance.absolute;
}

/// Infinity and NaN are too.
bool isHuge(double value) {
    return !(std::abs(value) < hugeMagnitude);
}

bool sameBits(const HostTensor& a, const HostTensor& b, std::int64_t position) {
    return std::memcmp(a.address(position), b.address(position), bytesOf(a.type)) == 0;
}

/// Tells the poison from values, and looks at the bits only when the value cannot.
class PoisonTest {
public:
    explicit PoisonTest(const HostTensor& tensor) : m_tensor(tensor) {
        std::array<std::byte, 8> bytes{};
        bytes.fill(poisonOf(tensor.type));
        m_value = readElement(tensor.type, bytes.data());
    }

    bool operator()(double value, std::int64_t position) const {
        return value == m_value || (std::isnan(value) && isPoison(m_tensor.type, m_tensor.address(position)));
    }

private:
    const HostTensor& m_tensor;
    double m_value = 0;
};

class Comparer {
public:
    Comparer(Comparison& comparison, const Coverage& coverage)
        : m_result(comparison),
          m_coverage(coverage),
          m_actualIsPoison(comparison.actual),
          m_expectedIsPoison(comparison.expected),
          m_poisonIsUnmistakable(isFloat(comparison.actual.type) || bytesOf(comparison.actual.type) >= 4),
          m_exceedsDouble(comparison.actual.type == comparison.expected.type && isInteger(comparison.actual.type) &&
                          bytesOf(comparison.actual.type) == 8),
          m_overflows(overflows(comparison)) {}

    void compareRun(std::int64_t first, std::int64_t count) {
        m_expected.resize(count);
        m_result.expected.read(first, m_expected);
        // A sampled reference leaves most of a large tensor untouched.
        if (m_coverage.onlyWrittenByReference &&
            std::ranges::all_of(m_expected, [](double x) { return std::isnan(x); })) {
            return;
        }
        m_actual.resize(count);
        m_result.actual.read(first, m_actual);
        if (m_coverage.changedFrom) {
            m_before.resize(count);
            m_coverage.changedFrom->read(first, m_before);
        }
        const double typical = m_result.typical[first / m_result.typicalRun];
        for (std::int64_t index = 0; index < count; ++index) {
            if (counts(index, first + index)) {
                m_result.states[first + index] = judge(m_actual[index], m_expected[index], first + index, typical);
            }
        }
    }

private:
    bool counts(std::int64_t index, std::int64_t position) const {
        const double expected = m_expected[index];
        const bool unchanged = m_coverage.changedFrom && (m_before[index] == expected || std::isnan(expected));
        const bool unwritten =
            m_coverage.onlyWrittenByReference && (std::isnan(expected) || m_expectedIsPoison(expected, position));
        return !unchanged && !unwritten &&
               !(m_coverage.onlyWrittenByKernel && m_actualIsPoison(m_actual[index], position));
    }

    ElementState judge(double actual, double expected, std::int64_t position, double typical) {
        const bool untouched = m_actualIsPoison(actual, position);
        if (untouched && m_poisonIsUnmistakable && m_expectedIsPoison(expected, position)) {
            return ElementState::NotCompared;
        }
        ++m_result.compared;
        if (std::isnan(actual) && std::isnan(expected)) {
            ++m_result.bothNotANumber;
            return ElementState::Right;
        }
        if (actual == expected) {
            const bool differs = m_exceedsDouble && !sameBits(m_result.actual, m_result.expected, position);
            return differs ? ElementState::Wrong : ElementState::Right;
        }
        if (untouched) {
            return ElementState::NeverWritten;
        }
        const double error = std::abs(actual - expected);
        if (!std::isfinite(error)) {
            // This close to the limit, the order of a sum decides whether it overflows on the way, and to what.
            if (m_overflows && isHuge(actual) && isHuge(expected) && !m_expectedIsPoison(expected, position)) {
                ++m_result.ties;
                return ElementState::Tie;
            }
            return std::isfinite(actual) ? ElementState::Wrong : ElementState::NotANumber;
        }
        m_result.largestError = std::max(m_result.largestError, error);
        return error <= allowedError(m_result.tolerance, expected, typical) ? ElementState::Right : ElementState::Wrong;
    }

    Comparison& m_result;
    const Coverage& m_coverage;
    PoisonTest m_actualIsPoison;
    PoisonTest m_expectedIsPoison;
    bool m_poisonIsUnmistakable;  // a short integer holds the poison's value by chance
    bool m_exceedsDouble;
    bool m_overflows;
    std::vector<double> m_actual;
    std::vector<double> m_expected;
    std::vector<double> m_before;
};

double severityOf(const Element& element) {
    const double error = std::abs(element.actual - element.expected);
    return element.state == ElementState::Wrong && !std::isnan(error) ? error : std::numeric_limits<double>::infinity();
}

void keepIfWorst(std::vector<Element>& worst, const Element& element) {
    if (worst.size() < worstCount || severityOf(element) > severityOf(worst.back())) {
        worst.insert(std::ranges::upper_bound(worst, severityOf(element), std::greater{}, severityOf), element);
        worst.resize(std::min(worst.size(), worstCount));
    }
}

void countMismatches(Comparison& comparison) {
    comparison.mismatches = comparison.notANumber = comparison.neverWritten = 0;
    comparison.worst.clear();
    for (std::size_t position = 0; position < comparison.states.size(); ++position) {
        const ElementState state = comparison.states[position];
        if (state >= ElementState::Wrong) {
            ++comparison.mismatches;
            comparison.notANumber += state == ElementState::NotANumber;
            comparison.neverWritten += state == ElementState::NeverWritten;
            keepIfWorst(comparison.worst, comparison.at(static_cast<std::int64_t>(position)));
        }
    }
}

}  // namespace

Element Comparison::at(std::int64_t position) const {
    const double value = expected.at(position);
    return {position, states[position], actual.at(position), value,
            allowedError(tolerance, value, typical[position / typicalRun])};
}

Comparison compareTensors(std::string name, HostTensor actual, HostTensor expected, Tolerance tolerance,
                          const Coverage& coverage) {
    ensure(actual.shape == expected.shape, "compared tensors have one shape");
    const std::int64_t size = actual.size();
    Comparison comparison{std::move(name), std::move(actual), std::move(expected), std::move(tolerance)};
    comparison.states.assign(size, ElementState::NotCompared);
    measureTypical(comparison);
    Comparer comparer(comparison, coverage);
    for (std::int64_t first = 0; first < size; first += comparison.typicalRun) {
        comparer.compareRun(first, std::min(comparison.typicalRun, size - first));
    }
    countMismatches(comparison);
    return comparison;
}

void markReorderedRows(Comparison& comparison) {
    const std::int64_t length = comparison.actual.shape.empty() ? 1 : comparison.actual.shape.back();
    const auto sortedRow = [&](const HostTensor& tensor, std::int64_t first) {
        std::vector<double> values(length);
        tensor.read(first, values);
        std::erase_if(values, [](double value) { return std::isnan(value); });
        std::ranges::sort(values);
        return values;
    };
    const auto isMismatch = [](ElementState state) { return state >= ElementState::Wrong; };
    for (std::int64_t first = 0; first < comparison.actual.size(); first += length) {
        const std::span row = std::span(comparison.states).subspan(first, length);
        const std::int64_t count = std::ranges::count_if(row, isMismatch);
        if (count > 0 && sortedRow(comparison.actual, first) == sortedRow(comparison.expected, first)) {
            std::ranges::replace_if(row, isMismatch, ElementState::Tie);
            comparison.ties += count;
        }
    }
    countMismatches(comparison);
}

void markTies(Comparison& comparison, const HostTensor& baseline, const HostTensor& disturbed) {
    for (std::int64_t position = 0; position < std::ssize(comparison.states); ++position) {
        ElementState& state = comparison.states[position];
        if (state != ElementState::Wrong && state != ElementState::NotANumber) {
            continue;
        }
        const Element element = comparison.at(position);
        const double moved = disturbed.at(position);
        const double movement = std::abs(moved - baseline.at(position));
        const double error = std::abs(element.actual - element.expected);
        // An integer that jumps is an index or a count, and nothing between its two values is as good.
        const bool within = isFloat(comparison.actual.type) && std::isfinite(movement) &&
                            error <= element.allowed + tieSlack * movement;
        const bool flipsAlike = movement > 0 && moved == element.actual;
        // The reference overflows here under one rounding and not under another.
        const bool onTheLimit = std::isfinite(moved) != std::isfinite(element.expected) &&
                                !isPoison(disturbed.type, disturbed.address(position)) &&
                                !isPoison(baseline.type, baseline.address(position));
        const bool overflowsAlike = onTheLimit && isHuge(element.actual) && isHuge(element.expected) && isHuge(moved);
        if (within || flipsAlike || overflowsAlike) {
            state = ElementState::Tie;
            ++comparison.ties;
        }
    }
    countMismatches(comparison);
}

}  // namespace tilescope
