// The memory that a child shares with the checker, which reads it even after a
// crash. parent/shared_memory.py has the same layout.

#ifndef TF_OPKIT_CHECK_NATIVE_SHARED_H_
#define TF_OPKIT_CHECK_NATIVE_SHARED_H_

#include <stdint.h>

enum { kFrames = 64, kBlocks = 1 << 15, kComparisons = 1 << 12, kTexts = 64 };

typedef struct {
  uint64_t site, size, left, right;
} Comparison;

typedef struct {
  uint8_t sizes[2], bytes[2][63];
} Texts;

typedef struct {
  // Set by the checker: where the library lies, and which call this is.
  uint64_t begin, end, epoch;
  char part[32];

  // How the process ended.
  uint64_t frame_count, frames[kFrames], lacked_memory;
  char stray[128], exception_type[256], exception_text[512];

  // What an instrumented library did. A count may exceed its array.
  uint32_t block_count, comparison_count, text_count;
  uint32_t blocks_before_compute, blocks[kBlocks];
  Comparison comparisons[kComparisons];
  Texts texts[kTexts];
} Shared;

// Absent outside the checker, and null outside its children.
extern Shared* opkit_shared __attribute__((weak, visibility("default")));

#endif  // TF_OPKIT_CHECK_NATIVE_SHARED_H_
