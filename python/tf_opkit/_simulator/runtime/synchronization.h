// Has lanes wait for each other: a block's at barriers, and a warp's at
// collectives such as shuffles.

#pragma once

#include "machine.h"

namespace tf_opkit::simulator {

// Both take a path whose `next` is the instruction after the step's.
void ArriveAtBarrier(Path path, const Step& step);
void ArriveAtCollective(Path path, const Step& step);

// Lets go on those for whom all have come. Returns whether there were any.
bool ReleaseBarriers(Block& block);
void ReleaseCollectives(Warp& warp);

// For a block whose threads all wait, and cannot be released.
[[noreturn]] void ReportDeadlock(Block& block);

}  // namespace tf_opkit::simulator
