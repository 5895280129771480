// Resolves a kernel's addresses to bytes, and stops the kernel at an invalid
// access.

#pragma once

#include <algorithm>

#include "counters.h"
#include "machine.h"

namespace tf_opkit::simulator {

// The state space that an instruction names.
enum class StateSpace { kGeneric, kGlobal, kLocal, kConst, kParam, kShared };

// Splits the accesses of one step into requests, one for each region. Most
// steps make only one.
class Cursor {
 public:
  // Each lane accesses `size` bytes at its `bases` plus `displacement`.
  Cursor(const Step& step, Use::Kind kind, StateSpace space, size_t size,
         const uint64_t* bases, int64_t displacement)
      : step_(step),
        space_(space),
        bases_(bases),
        displacement_(displacement),
        left_(step.lanes) {
    request_.kind = kind;
    request_.size = size;
  }

  // Returns the next request, or null once every lane has been in one.
  const Request* Next() {
    if (!left_) return nullptr;
    const int first = *Lanes{left_};
    // A shared address has only 32 bits.
    const bool is_shared = space_ == StateSpace::kShared;
    const Address mask = is_shared ? UINT32_MAX : ~Address{0};
    const Address window = is_shared ? step_.warp.launch.shared_window : 0;
    const int64_t displacement = displacement_;
    Region& region =
        Search(window + ((bases_[first] + displacement) & mask), first);
    const Address base = region.base - window;
    const size_t size = request_.size, last = region.size - size;
    size_t* __restrict offsets = request_.offsets;
    const uint64_t* __restrict bases = bases_;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      offsets[lane] = ((bases[lane] + displacement) & mask) - base;
    }
    // The top bit is set if the offset is outside the region, and the low bits
    // if it is misaligned.
    const auto flaws = [=](size_t offset) {
      return ((offset | (last - offset)) & ~(SIZE_MAX >> 1)) |
             ((offset + base) & (size - 1));
    };
    size_t flawed = ~left_, stray = 0, expected = offsets[0];
    for (int lane = 0; lane < kWarpSize; ++lane, expected += size) {
      flawed |= flaws(offsets[lane]);
      stray |= offsets[lane] ^ expected;
    }
    request_.lanes = left_;
    for (int lane : Lanes{flawed ? left_ & (left_ - 1) : 0}) {
      if (flaws(offsets[lane])) request_.lanes &= ~(LaneMask{1} << lane);
    }
    left_ &= ~request_.lanes;
    request_.region = &region;
    request_.is_consecutive = !flawed && !stray && !region.lane_stride;
    if (region.space != Region::kShared) NoteSpan();
    if (request_.is_consecutive) Prefetch();
    if (Counters* counters = step_.warp.launch.counters.get();
        counters && space_ != StateSpace::kParam) {
      counters->Count(step_, request_);
    }
    return &request_;
  }

  // Returns the state for a value that is read from uninitialized bytes, at an
  // offset in the last request's region.
  uint8_t Unset(uint8_t state, size_t offset, int lane) const;

 private:
  Region& Search(Address address, int lane) const;
  Region* RegionAt(Address address, int lane) const;
  void CheckSpace(const Region& region, Address address, int lane) const;
  void NoteSpan() const;
  void Prefetch() const;

  const Step& step_;
  const StateSpace space_;
  const uint64_t* const bases_;
  const int64_t displacement_;
  LaneMask left_;
  Request request_;
};

}  // namespace tf_opkit::simulator
