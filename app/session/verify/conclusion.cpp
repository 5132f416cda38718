#include "app/session/verify/conclusion.h"

#include <algorithm>
#include <utility>

#include "core/system/lists.h"

namespace tilescope {
namespace {

bool hasMismatch(const ReferenceResult& result) {
    return std::ranges::any_of(result.tensors, [](const Comparison& tensor) { return tensor.mismatches > 0; });
}

/// The one that the totals are about: the first that disagrees, or else the first that had anything to say.
std::string leadingReference(const Verdict& verdict) {
    auto leading = std::ranges::find_if(verdict.results, hasMismatch);
    if (leading == verdict.results.end()) {
        leading = std::ranges::find_if(verdict.results, [](const auto& result) { return !result.tensors.empty(); });
    }
    return leading == verdict.results.end() ? "" : leading->reference;
}

void addUp(Verdict& verdict, const std::string& reference) {
    for (const ReferenceResult& result : verdict.results) {
        if (result.reference != reference) {
            continue;
        }
        for (const Comparison& tensor : result.tensors) {
            verdict.compared += tensor.compared;
            verdict.mismatches += tensor.mismatches;
            verdict.ties += tensor.ties;
            verdict.largestError = std::max(verdict.largestError, tensor.largestError);
        }
    }
}

/// True if there were results to judge, and nothing was seen that could have been wrong.
bool isVacuous(const Verdict& verdict) {
    bool hasResults = !verdict.complete;
    for (const ReferenceResult& result : verdict.results) {
        for (const Comparison& tensor : result.tensors) {
            if (tensor.compared > tensor.bothNotANumber) {
                return false;
            }
            hasResults = hasResults || tensor.actual.size() > 0;
        }
    }
    return hasResults && verdict.ownCheck != OwnCheck::Passed;
}

/// For a failure that the search for a wrong pass has not explained.
void blame(Verdict& verdict, const std::string& reference) {
    const bool onlyOthersObject =
        verdict.mismatches > 0 ? reference != simulatedSource : verdict.ownCheck == OwnCheck::Failed;
    verdict.culprit = onlyOthersObject && verdict.complete ? Culprit::Source : Culprit::Unknown;
    if (verdict.culprit == Culprit::Source) {
        verdict.notes.emplace_back(
            "The compiled kernel does what its source says, so the source disagrees with the reference.");
    }
}

bool simulatorMayExplain(const Verdict& verdict) {
    const auto isFault = [](const Diagnostic& d) { return d.kind == "gpu-fault" || d.kind == "gpu-hang"; };
    return std::ranges::any_of(verdict.diagnostics, isFault) ||
           (!verdict.passed && (verdict.repeatable == false || verdict.culprit == Culprit::Gpu));
}

std::string findingOf(const Verdict& verdict, const std::string& reference) {
    if (!verdict.diagnostics.empty()) {
        const Diagnostic& first = verdict.diagnostics.front();
        return (first.kind == "deadlock" ? "a deadlock, in which " : "") + first.message;
    }
    if (verdict.mismatches > 0) {
        return fmt::format("{} of {} elements differ from {}", verdict.mismatches, verdict.compared, reference);
    }
    if (verdict.ownCheck == OwnCheck::Failed) {
        return "the file's own check fails";
    }
    if (isVacuous(verdict)) {
        return verdict.complete ? "on these inputs the source writes nothing but NaN" : "nothing could be compared";
    }
    if (verdict.compared == 0) {
        return verdict.ownCheck == OwnCheck::Passed ? "only the file's own check could judge it"
                                                    : "it writes no tensor";
    }
    return fmt::format("{} elements agree with {}{}", verdict.compared - verdict.ties, reference,
                       verdict.ties > 0 ? fmt::format(", and {} are ties", verdict.ties) : "");
}

std::string summaryOf(const Verdict& verdict, const std::string& reference) {
    if (verdict.cancelled) {
        return "Cancelled.";
    }
    if (verdict.results.empty()) {
        const bool isOverLimit = !verdict.diagnostics.empty() && verdict.diagnostics.front().kind == "limit";
        return isOverLimit ? fmt::format("Failed: {}.", verdict.diagnostics.front().message)
                           : "Failed: the kernel does not compile.";
    }
    const bool partial = !verdict.complete && verdict.diagnostics.empty();
    return fmt::format("{}{} on {}: {}.", verdict.passed ? "Passed" : "Failed", partial ? " (partial)" : "",
                       verdict.deviceName, findingOf(verdict, reference));
}

}  // namespace

void addTrial(Verdict& verdict, Trial& trial, std::string inputs) {
    verdict.results.push_back({std::string(simulatedSource), std::move(inputs), std::exchange(trial.tensors, {})});
    verdict.complete = verdict.complete && trial.complete;
    verdict.diagnostics.insert(verdict.diagnostics.end(), trial.findings.begin(), trial.findings.end());
    for (const std::string& note : trial.notes) {
        addOnce(verdict.notes, note);
    }
    if (trial.repeatable) {
        verdict.repeatable = verdict.repeatable.value_or(true) && *trial.repeatable;
    }
}

void conclude(Verdict& verdict) {
    const std::string reference = leadingReference(verdict);
    addUp(verdict, reference);
    const bool ranThrough = !verdict.cancelled && verdict.diagnostics.empty();
    verdict.complete = verdict.complete && ranThrough;
    verdict.passed =
        ranThrough && verdict.mismatches == 0 && verdict.ownCheck != OwnCheck::Failed && !isVacuous(verdict);
    if (!verdict.passed && !verdict.cancelled && verdict.culprit == Culprit::None) {
        blame(verdict, reference);
    }
    verdict.offerCheck = simulatorMayExplain(verdict);
    verdict.summary = summaryOf(verdict, reference);
}

}  // namespace tilescope
