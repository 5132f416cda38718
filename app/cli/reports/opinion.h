#pragma once

#include "app/cli/reports/json.h"
#include "app/session/second_opinion/second_opinion.h"

namespace tilescope {

/// The indented lines below a kernel's title.
void printOpinion(const SecondOpinion& opinion, bool withPasses);
OrderedJson jsonOfOpinion(const SecondOpinion& opinion);

}  // namespace tilescope
