// Chooses the order of what CUDA leaves unordered in a launch: the resident
// blocks, a block's warps, and the lanes of an atomic.

#pragma once

#include <cstdint>
#include <cstdlib>
#include <utility>

namespace tf_opkit::simulator {

class Order {
 public:
  // The seed is OPKIT_GPU_SEED, or else a new one for each launch.
  Order() {
    static uint64_t launches = 0;
    const char* given = getenv("OPKIT_GPU_SEED");
    state_ = given && *given ? strtoull(given, nullptr, 10) : ++launches;
    is_ascending_ = !state_;
  }

  // Returns a number below `count`. With the seed 0, it is always 0.
  uint32_t Below(uint32_t count) {
    if (is_ascending_) return 0;
    uint64_t x = state_ += 0x9e3779b97f4a7c15;  // SplitMix64.
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x >> 32) * count >> 32;
  }

  template <typename T>
  void Shuffle(T* items, uint32_t count) {
    for (; count > 1; ++items, --count) std::swap(*items, items[Below(count)]);
  }

 private:
  uint64_t state_;
  bool is_ascending_;
};

}  // namespace tf_opkit::simulator
