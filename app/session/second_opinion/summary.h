#pragma once

#include "app/session/second_opinion/second_opinion.h"

namespace tilescope {

/// From the verdicts and failures of both sides: their standings, the summary and the advice.
void summarize(SecondOpinion& opinion);

}  // namespace tilescope
