// Synchronizes threads: a block's threads at barriers, and a warp's lanes at
// collectives such as shuffles.

#pragma once

#include "machine.h"

namespace tf_opkit::simulator {

// Both take a path whose `next` is the instruction after the step's.
void ArriveAtBarrier(Path path, const Step& step);
void ArriveAtCollective(Path path, const Step& step);

// Resumes the threads at a barrier or collective that all participants have
// reached. ReleaseBarriers returns whether it resumed any.
bool ReleaseBarriers(Block& block);
void ReleaseCollectives(Warp& warp);

// For a block whose threads all wait, and cannot be released.
[[noreturn]] void ReportDeadlock(Block& block);

}  // namespace tf_opkit::simulator
