#pragma once

#include <cuda_runtime.h>

struct Call {
  const float* x;
  float* y;
  int n;
  cudaStream_t stream;
};

// clang-format off
#define EACH_LAUNCHER(F)                                                    \
  F(Sound) F(SoundOnTwoStreams) F(Overrun) F(Unwritten) F(NeverZeroed)      \
  F(EmptyLaunch) F(HostReads) F(NotWaiting) F(NotJoined) F(CopyNotAwaited) \
  F(PinnedTooEarly) F(Freed) F(Endless) F(LoopsOnFlag) F(Graph) F(Absolute) \
  F(ChangesInput) F(WrongInPlace) F(SoundOnDefaultStream) F(QueryIsNoWait)
// clang-format on

#define DECLARE(name) void name(Call call);
EACH_LAUNCHER(DECLARE)

// Copies `x`, which is on the host, to `y`.
void Upload(Call call);
