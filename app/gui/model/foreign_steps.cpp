#include "app/gui/model/foreign_steps.h"

#include "app/gui/model/build.h"
#include "app/session/second_opinion/second_opinion.h"

namespace tilescope::gui {

ForeignSteps::ForeignSteps(const SecondOpinion& opinion)
    : compiler(opinion.tilelang.compiler), failedPass(opinion.failedPass) {
    for (const ForeignPass& pass : opinion.passes) {
        const ListingRef before = steps.empty() ? nullptr : steps.back().code.after;
        if (before && pass.text.empty()) {
            steps.push_back({pass.name, pass.milliseconds, {.after = before}});
            continue;
        }
        const auto after = std::make_shared<const Listing>(listingOf(pass.text));
        steps.push_back(
            {pass.name, pass.milliseconds, before ? compare(before, after, Syntax::Python) : Code{.after = after}});
    }
}

}  // namespace tilescope::gui
