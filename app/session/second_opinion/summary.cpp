#include "app/session/second_opinion/summary.h"

#include <algorithm>

#include "app/session/verify/conclusion.h"

namespace tilescope {
namespace {

struct Wording {
    std::string_view name;
    std::string_view predicate;  // of a compiler
};

const Wording& wordingOf(Standing standing) {
    static constexpr std::array<Wording, 9> wordings{{
        {"not-run", " compiled it"},
        {"agrees", "'s result agrees with the simulated source"},
        {"differs", "'s result differs from the simulated source"},
        {"unjudged", "'s result could not be judged"},
        {"not-made", " was not given this kernel by the script"},
        {"compile-error", " does not compile it"},
        {"run-error", "'s kernel failed when it was called"},
        {"crashed", " crashed"},
        {"hung", " hung"},
    }};
    return wordings.at(static_cast<std::size_t>(standing));
}

void settle(Opinion& side) {
    if (!side.verdict || side.verdict->results.empty()) {
        side.verdict.reset();
        return;
    }
    conclude(*side.verdict);
    if (side.failure && side.verdict->mismatches == 0) {
        side.verdict.reset();  // the calls before the one that failed would read as a pass
    } else if (!side.failure) {
        side.standing = side.verdict->passed           ? Standing::Agrees
                        : side.verdict->mismatches > 0 ? Standing::Differs
                                                       : Standing::Unjudged;
    }
}

std::string sentenceOf(Standing ours, Standing theirs) {
    if (ours == theirs && ours == Standing::NotRun) {
        return "Both compilers gave CUDA.";
    }
    if (ours == theirs && (ours == Standing::Agrees || ours == Standing::Differs)) {
        return fmt::format("Both results {} the simulated source.",
                           ours == Standing::Agrees ? "agree with" : "differ from");
    }
    const std::string tilescope = fmt::format("Tilescope{}.", wordingOf(ours).predicate);
    const std::string tilelang = fmt::format("TileLang{}.", wordingOf(theirs).predicate);
    return ours > theirs ? tilescope + " " + tilelang : tilelang + " " + tilescope;  // the worse news first
}

}  // namespace

std::string_view nameOf(Standing standing) {
    return wordingOf(standing).name;
}

std::vector<Diagnostic> Opinion::diagnostics() const {
    std::vector<Diagnostic> all = verdict ? verdict->diagnostics : std::vector<Diagnostic>{};
    if (failure) {
        all.push_back(*failure);
    }
    return all;
}

bool SecondOpinion::isWell() const {
    return tilescope.standing <= Standing::Agrees && tilelang.standing <= Standing::Agrees;
}

void summarize(SecondOpinion& opinion) {
    settle(opinion.tilescope);
    settle(opinion.tilelang);
    const Standing ours = opinion.tilescope.standing;
    const Standing theirs = opinion.tilelang.standing;
    const auto isPartial = [](const Opinion& side) {
        return side.standing == Standing::Agrees && !side.verdict->complete;
    };
    opinion.summary = sentenceOf(ours, theirs);
    if (isPartial(opinion.tilescope) || isPartial(opinion.tilelang)) {
        opinion.summary += " The agreement is partial.";
    }
    if (ours == Standing::NotRun || theirs == Standing::NotRun) {
        opinion.summary += ours == Standing::NotRun ? " Nothing ran." : " TileLang's kernel did not run.";
    }
    if (ours == Standing::Differs) {
        opinion.notes.emplace_back("Verify looks for the first of Tilescope's passes that is wrong.");
    }
    if (ours == Standing::Differs || theirs == Standing::Differs) {
        opinion.notes.emplace_back(
            "A source that races, or reads what it never set, has no one right result; Check looks for those.");
    }
}

}  // namespace tilescope
