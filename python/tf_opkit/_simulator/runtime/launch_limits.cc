#include <algorithm>

#include "lanes.h"
#include "launch_limits.h"

namespace tf_opkit::simulator {
namespace {

// A multiprocessor has four parts, and a warp's registers are all in one.
constexpr size_t kParts = 4, kRegistersInPart = 1 << 14;
constexpr size_t kRegisterUnit = 256, kSharedUnit = 128;

size_t RoundedUp(size_t size, size_t unit) {
  return (std::max<size_t>(size, 1) + unit - 1) / unit * unit;
}

size_t MaxResidentWarps(const Function& kernel) {
  const size_t registers =
      RoundedUp(kernel.resources.registers * kWarpSize, kRegisterUnit);
  return std::min<size_t>(kRegistersInPart / registers * kParts,
                          kMaxResidentThreads / kWarpSize);
}

}  // namespace

size_t MaxThreads(const Function& kernel) {
  const size_t bound = kernel.max_threads ? kernel.max_threads : SIZE_MAX;
  return std::min(
      {bound, size_t{kMaxBlockThreads}, MaxResidentWarps(kernel) * kWarpSize});
}

int BlocksPerMultiprocessor(const Function& kernel, size_t threads,
                            size_t dynamic_bytes) {
  const size_t warps = RoundedUp(threads, kWarpSize) / kWarpSize;
  const size_t shared_bytes = RoundedUp(
      kernel.shared_bytes + dynamic_bytes + kReservedSharedBytes, kSharedUnit);
  return std::min({size_t{kMaxResidentBlocks}, MaxResidentWarps(kernel) / warps,
                   (kMaxSharedBytes + kReservedSharedBytes) / shared_bytes});
}

}  // namespace tf_opkit::simulator
