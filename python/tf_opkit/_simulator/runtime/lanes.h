// A warp's lanes, and the memory that they access with one instruction.

#pragma once

#include <cstdint>

#include "memory.h"

namespace tf_opkit::simulator {

using LaneMask = uint32_t;
inline constexpr int kWarpSize = 32;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

// For `for (int lane : Lanes{mask})`.
struct Lanes {
  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  bool operator!=(Lanes other) const { return mask != other.mask; }
  void operator++() { mask &= mask - 1; }
  int operator*() const { return __builtin_ctz(mask); }

  LaneMask mask;
};

// The accesses of one instruction that go to one region.
struct Request {
  Use::Kind kind;
  size_t size;  // For each lane, in bytes. A power of two.
  Region* region;
  LaneMask lanes;
  bool is_consecutive;  // Whether all 32 lanes access one range, in order.
  size_t offsets[kWarpSize];
};

}  // namespace tf_opkit::simulator
