// Resolves a kernel's addresses to bytes, and stops the kernel at an invalid
// access.

#pragma once

#include <algorithm>
#include <optional>

#include "machine.h"

namespace tf_opkit::simulator {

// For the accesses of one step, which mostly go to one region.
class Cursor {
 public:
  Cursor(const Step& step, Use::Kind kind) : step_(step), kind_(kind) {}
  Cursor(const Cursor&) = delete;
  ~Cursor() { Leave(); }

  // Returns the offset of `size` bytes, a power of two, in `region()`.
  size_t Find(Address address, size_t size, int lane) {
    size_t offset = address - base_;
    if (offset >= size_ || offset + size > size_ || address & (size - 1)) {
      offset = Search(address, size, lane);
    }
    span_ = {std::min(span_.begin, offset), std::max(span_.end, offset + size)};
    return offset;
  }

  // If every lane accesses `size` bytes, consecutively in one region that the
  // lanes share, returns the first lane's offset. `first` is that lane's
  // address.
  std::optional<size_t> FindAll(const Row& bases, Address first, size_t size) {
    uint64_t stray = ~step_.lanes;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      stray |= (bases.values[lane] - bases.values[0]) ^ lane * size;
    }
    if (stray) return std::nullopt;
    const size_t offset = Find(first, size, 0), end = offset + kWarpSize * size;
    if (region_->lane_stride || end > size_) return std::nullopt;
    span_.end = end;
    return offset;
  }

  Region& region() const { return *region_; }

  // Returns the state for a value that is read from uninitialized bytes.
  uint8_t Unset(uint8_t state, Address address, int lane) const;

 private:
  size_t Search(Address address, size_t size, int lane);
  Region* RegionAt(Address address, int lane) const;
  void Leave();

  const Step& step_;
  const Use::Kind kind_;
  Region* region_ = nullptr;
  Address base_ = 0;
  size_t size_ = 0;
  Region::Span span_;
};

}  // namespace tf_opkit::simulator
