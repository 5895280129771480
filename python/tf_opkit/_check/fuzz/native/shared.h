// The memory that a child shares with the checker, which reads it even after a
// crash. parent/shared_memory.py has the same layout.

#ifndef TF_OPKIT_CHECK_NATIVE_SHARED_H_
#define TF_OPKIT_CHECK_NATIVE_SHARED_H_

#include <stddef.h>
#include <stdint.h>

enum { kFrames = 64, kBlocks = 1 << 15, kComparisons = 1 << 12, kTexts = 64 };
enum { kInts = 1 << 10 };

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

  // Set by the checker, for a call on lazy tensors. Such a call keeps the
  // largest int that each site has met.
  uint32_t is_lazy, was_cut_short;
  struct {
    uint32_t site, largest;
  } ints[kInts];
} Shared;

// The bits of a kind of access. A plain read has none.
enum { kWrite = 1, kAtomic = 2, kAcquire = 4 };

// These are absent outside the checker.
#define PRELOADED extern __attribute__((weak, visibility("default")))
PRELOADED Shared* opkit_shared;  // Null outside its children.
PRELOADED int opkit_watches_accesses, opkit_sees_accesses;
PRELOADED void opkit_note_access(const volatile void* data, size_t size,
                                 int kind, uint32_t site);

// In a callback that is linked into a library: the offset of its caller.
extern const char __ehdr_start __attribute__((visibility("hidden")));
#define SITE ((const char*)__builtin_return_address(0) - &__ehdr_start)

#endif  // TF_OPKIT_CHECK_NATIVE_SHARED_H_
