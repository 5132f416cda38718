#pragma once

#include "app/gui/widgets/code_rows.h"

namespace tilescope {
struct SecondOpinion;
}

namespace tilescope::gui {

/// TileLang's passes, for the views that step through ours. It is made off the UI thread and never changes.
struct ForeignSteps {
    explicit ForeignSteps(const SecondOpinion& opinion);

    struct Step {
        std::string pass;
        double milliseconds = 0;
        Code code;  // its difference from the step before; the first, and one that changed nothing, have none
    };

    bool isIdle(int step) const { return step > 0 && !steps[step].code.diff; }

    std::string compiler;
    std::vector<Step> steps;
    std::string failedPass;
};

using ForeignStepsRef = std::shared_ptr<const ForeignSteps>;

}  // namespace tilescope::gui
