#include "app/cli/reports/verdict.h"

#include <fmt/format.h>

#include "app/cli/reports/timing.h"
#include "core/ir/text.h"
#include "core/system/lists.h"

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

void printVerdict(const Verdict& verdict) {
    fmt::print("  {}\n", verdict.summary);
    printResults(verdict, "  ");
    fmt::print("  own check: {}{}\n", nameOf(verdict.ownCheck),
               verdict.ownCheckDetail.empty() ? "" : " (" + verdict.ownCheckDetail + ")");
    if (verdict.repeatable) {
        fmt::print("  repeated runs: {}\n", *verdict.repeatable ? "the same bits" : "different bits");
    }
    if (verdict.timing) {
        fmt::print("  measured: {}\n", describe(*verdict.timing));
    }
    for (const std::string& note : verdict.notes) {
        fmt::print("  {}\n", note);
    }
    if (verdict.offerCheck) {
        fmt::print("  `tilescope check` on this file looks for the cause on the simulator.\n");
    }
}

OrderedJson jsonOfVerdict(const Compiled& compiled, const Verdict& verdict) {
    constexpr std::array culprits{"none", "pass", "source", "gpu", "unknown"};
    std::vector<std::string> references;
    for (const ReferenceResult& result : verdict.results) {
        addOnce(references, result.reference);
    }
    return {
        {"name", verdict.kernel},
        {"arch", targetOf(verdict.arch).name},
        {"device", nameOf(verdict.device)},
        {"passed", verdict.passed},
        {"mismatches", verdict.mismatches},
        {"complete", verdict.complete},
        {"reference", references.empty() ? "none" : fmt::to_string(fmt::join(references, " and "))},
        {"own_check", nameOf(verdict.ownCheck)},
        {"first_wrong_pass", verdict.culprit == Culprit::Pass ? OrderedJson(verdict.firstWrongPass) : OrderedJson()},
        {"summary", verdict.summary},
        {"device_name", verdict.deviceName},
        {"lowered", !compiled.lowering.error},
        {"assembled", verdict.assembled},
        {"own_check_detail", verdict.ownCheckDetail},
        {"culprit", culprits[static_cast<int>(verdict.culprit)]},
        {"compared", verdict.compared},
        {"ties", verdict.ties},
        {"largest_error", verdict.largestError},
        {"repeatable", verdict.repeatable ? OrderedJson(*verdict.repeatable) : OrderedJson()},
        {"timing", jsonOfTiming(verdict.timing)},
        {"seconds", verdict.seconds},
        {"notes", verdict.notes},
        {"diagnostics", jsonOf(verdict.diagnostics)},
        {"tensors", jsonOfResults(verdict)}};
}

}  // namespace tilescope
