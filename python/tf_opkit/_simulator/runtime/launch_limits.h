// The limits of the simulated GPU, which are those of compute capability 8.0.
// Only the number of multiprocessors is smaller.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "program.h"

namespace tf_opkit::simulator {

using Dimensions = std::array<uint32_t, 3>;

inline constexpr int kMultiprocessors = 8, kBarriers = 16;
inline constexpr int kMaxBlockThreads = 1024, kMaxResidentThreads = 2048,
                     kMaxResidentBlocks = 32;
inline constexpr Dimensions kLargestBlock = {1024, 1024, 64},
                            kLargestGrid = {INT32_MAX, 65535, 65535};
inline constexpr size_t kDefaultSharedBytes = 48 << 10,
                        kMaxSharedBytes = 163 << 10;
// A multiprocessor has kMaxSharedBytes and this, which each block takes too.
inline constexpr size_t kReservedSharedBytes = 1 << 10;
inline constexpr size_t kMaxStackBytes = 512 << 10;

// Returns the most threads that a kernel's registers and its __launch_bounds__
// allow in a block.
size_t MaxThreads(const Function& kernel);

// Returns how many such blocks a multiprocessor holds at once.
int BlocksPerMultiprocessor(const Function& kernel, size_t threads,
                            size_t dynamic_bytes);

}  // namespace tf_opkit::simulator
