#include "app/cli/verdict_printing.h"

namespace tilescope {
namespace {

constexpr std::size_t shownElements = 5;

std::string describe(const Tolerance& tolerance) {
    if (tolerance.relative == 0 && tolerance.ofTypical == 0 && tolerance.absolute == 0) {
        return fmt::format("none: {}", tolerance.reason);
    }
    std::string text = fmt::format("{:.2g} of the value", tolerance.relative);
    text += tolerance.ofTypical > 0 ? fmt::format(" + {:.2g} of the typical value", tolerance.ofTypical) : "";
    text += tolerance.absolute > 1e-7 ? fmt::format(" + {:.2g}", tolerance.absolute) : "";
    return fmt::format("{}: {}", text, tolerance.reason);
}

void printComparison(const Comparison& tensor, std::string_view indent) {
    std::string counts = fmt::format("{} of {} wrong", tensor.mismatches, tensor.compared);
    for (const auto& [count, what] : {std::pair{tensor.notANumber, "NaN or infinite"},
                                      {tensor.neverWritten, "never written"},
                                      {tensor.ties, "ties"},
                                      {tensor.bothNotANumber, "NaN on both sides"},
                                      {tensor.actual.size() - tensor.compared, "not compared"}}) {
        counts += count > 0 ? fmt::format(", {} {}", count, what) : "";
    }
    fmt::print("{}  {} {}: {}; largest error {:.3g}\n", indent, tensor.name, toString(tensor.actual.shape), counts,
               tensor.largestError);
    fmt::print("{}    tolerance {}\n", indent, describe(tensor.tolerance));
    for (const Element& element : std::span(tensor.worst).first(std::min(shownElements, tensor.worst.size()))) {
        const bool unwritten = element.state == ElementState::NeverWritten;
        fmt::print("{}    at {}: {}, expected {:.7g}\n", indent, toString(tensor.actual.indexOf(element.position)),
                   unwritten ? "never written" : fmt::format("{:.7g}", element.actual), element.expected);
    }
}

OrderedJson jsonOfComparison(const ReferenceResult& result, const Comparison& tensor) {
    OrderedJson worst = OrderedJson::array();
    for (const Element& element : tensor.worst) {
        worst.push_back({{"index", tensor.actual.indexOf(element.position)},
                         {"actual", element.actual},
                         {"expected", element.expected},
                         {"never_written", element.state == ElementState::NeverWritten}});
    }
    return {{"name", tensor.name},
            {"reference", result.reference},
            {"inputs", result.inputs},
            {"shape", tensor.actual.shape},
            {"compared", tensor.compared},
            {"mismatches", tensor.mismatches},
            {"nan", tensor.notANumber},
            {"never_written", tensor.neverWritten},
            {"ties", tensor.ties},
            {"largest_error", tensor.largestError},
            {"tolerance", describe(tensor.tolerance)},
            {"worst", worst}};
}

}  // namespace

std::string describe(const Timing& timing) {
    const std::string rate = timing.flops > 0 ? fmt::format("{:.1f} TFLOP/s, ", timing.teraflopsPerSecond()) : "";
    return fmt::format("{:.2f} µs, {}{:.0f} GB/s", timing.microseconds, rate, timing.gigabytesPerSecond());
}

OrderedJson jsonOfTiming(const std::optional<Timing>& timing) {
    if (!timing) {
        return nullptr;
    }
    return {{"us", timing->microseconds},
            {"fastest_us", timing->fastest},
            {"slowest_us", timing->slowest},
            {"tflops", timing->flops > 0 ? OrderedJson(timing->teraflopsPerSecond()) : OrderedJson()},
            {"gb_per_s", timing->gigabytesPerSecond()},
            {"method", timing->method}};
}

void printResults(const Verdict& verdict, std::string_view indent) {
    for (const ReferenceResult& result : verdict.results) {
        if (!result.tensors.empty()) {
            fmt::print("{}against {}, on {}:\n", indent, result.reference, result.inputs);
        }
        for (const Comparison& tensor : result.tensors) {
            printComparison(tensor, indent);
        }
    }
}

OrderedJson jsonOfResults(const Verdict& verdict) {
    OrderedJson tensors = OrderedJson::array();
    for (const ReferenceResult& result : verdict.results) {
        for (const Comparison& tensor : result.tensors) {
            tensors.push_back(jsonOfComparison(result, tensor));
        }
    }
    return tensors;
}

}  // namespace tilescope
