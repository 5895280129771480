// The last accesses to each word of a region, for the race detector.

#pragma once

#include <cstdint>

#include "memory.h"

namespace tf_opkit::simulator {

// An access to a word of four bytes. races.h explains it.
struct Access {
  enum Strength {
    kWeak,
    kUniform,     // A weak store of one value by all of a warp's lanes.
    kBlockScope,  // Strong, but only for the threads of its own block.
    kDeviceScope,
  };

  bool IsStrong() const { return strength >= kBlockScope; }

  uint64_t tick : 32;  // 0 if there was none.
  uint64_t thread : 10, site : 15, bytes : 4, strength : 2, flag : 1;
};

// An Access for each word. Most kernels use memory in order, so a line of 32
// words is kept as one Access for as long as consecutive threads access it.
class AccessTable {
 public:
  static constexpr size_t kLineWords = 32;
  static constexpr uint8_t kUnused = 0, kIrregular = 255;

  explicit AccessTable(size_t bytes) : lines_(bytes / 4 / kLineWords + 1) {}

  bool IsEmpty() const { return !widths_; }

  // Returns how many words each thread accessed, or kUnused or kIrregular.
  uint8_t WidthOf(size_t line) const {
    return widths_ ? widths_[line] : kUnused;
  }

  Access Get(size_t word) const {
    const uint8_t width = WidthOf(word / kLineWords);
    if (width == kIrregular) return words_[word];
    if (width == kUnused) return {};
    Access access = firsts_[word / kLineWords];
    access.thread += word % kLineWords >> __builtin_ctz(width);
    return access;
  }

  Access& Word(size_t word) {
    if (WidthOf(word / kLineWords) != kIrregular) Expand(word / kLineWords);
    return words_[word];
  }

  // Returns the first thread's access to a line that is unused, or already has
  // that width.
  Access& Line(size_t line, uint8_t width) {
    if (!widths_) Make();
    widths_[line] = width;
    return firsts_[line];
  }

 private:
  void Make();
  void Expand(size_t line);

  const size_t lines_;
  ZeroedArray<uint8_t> widths_{nullptr, free};
  ZeroedArray<Access> firsts_{nullptr, free}, words_{nullptr, free};
};

struct Shadow {
  explicit Shadow(size_t bytes) : reads(bytes), writes(bytes), atomics(bytes) {}

  AccessTable reads, writes;
  AccessTable atomics;      // Also the strong stores.
  uint32_t last_write = 0;  // The tick of the latest write of any kind.
};

}  // namespace tf_opkit::simulator
