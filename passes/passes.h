#pragma once

// Each pass is defined in the file of its name, which says what it expects and what it leaves.

#include "passes/pass.h"

namespace tilescope {

extern const Pass simplifyPass;
extern const Pass splitBranchesPass;
extern const Pass addWarpsPass;
extern const Pass moveAccumulatorsPass;
extern const Pass findCopiesPass;
extern const Pass mergeBlocksPass;
extern const Pass stageOutputsPass;
extern const Pass chooseInstructionsPass;
extern const Pass inferLayoutsPass;
extern const Pass pipelinePass;
extern const Pass specializeWarpsPass;
extern const Pass prefetchPass;
extern const Pass overlapGemmsPass;
extern const Pass delayWaitsPass;
extern const Pass scheduleBlocksPass;
extern const Pass overlapStoresPass;
extern const Pass overlapLaunchesPass;
extern const Pass lowerCopiesPass;
extern const Pass lowerGemmsPass;
extern const Pass lowerReductionsPass;
extern const Pass expandCopiesPass;
extern const Pass partitionLoopsPass;
extern const Pass vectorizePass;
extern const Pass guardAccessesPass;
extern const Pass planSharedMemoryPass;
extern const Pass insertBarriersPass;
extern const Pass lowerBarriersPass;
extern const Pass multicastLoadsPass;
extern const Pass applyLayoutsPass;
extern const Pass cleanUpPass;

}  // namespace tilescope
