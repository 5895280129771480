// Preloaded into the checker's processes, this guards every tensor's buffer.
//
// TensorFlow asks the C library for them with an alignment of 64, which little
// else does. Each gets pages of its own, between pages that fault, and its
// address is never used again. It lies against one end of its pages. The rest
// of them is padding, and both start out filled with bytes that the checker
// chooses.
//
// A lazy buffer may have any size. It holds zeros, and each page is mapped when
// it is first touched.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared.h"

// The allocator for all other memory.
#ifdef OPKIT_ASAN
#define __libc_memalign __interceptor_memalign
#define __libc_free __interceptor_free
#endif
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* pointer);

int opkit_keeps(void* block);

enum { kAlignment = 64, kMaxBlocks = 1 << 18, kGap = 1 << 17 };
enum { kLeastLazy = 1 << 13, kMaxTouches = 1 << 11 };
static const size_t kArenaSize = (size_t)1 << 38;

typedef struct {
  char *pages, *data;
  size_t pages_size, size;
  unsigned char padding, is_lazy;
  size_t touched;  // In a lazy one, the end of the furthest page.
} Block;

// Set by the checker.
int opkit_padding, opkit_body, opkit_at_end;
size_t opkit_largest, opkit_touches;
// Read by the checker: the size of a buffer whose padding was written, or 0.
size_t opkit_overrun;
char* opkit_overrun_buffer;
size_t opkit_live_bytes;

// After `opkit_follow(size)`, each new buffer of that size keeps the stack
// that first wrote to it, or else the one that allocated it.
static size_t followed_size;
enum { kFollowed = 32, kFollowedFrames = 64 };
static struct Followed {
  Block* block;
  int frame_count;
  void* frames[kFollowedFrames];
} followed[kFollowed];
static size_t followed_count;

static char* arena;
static Block blocks[kMaxBlocks];  // In order of address.
static size_t count, used, first_unchecked;
static atomic_flag busy = ATOMIC_FLAG_INIT;

static int InArena(const char* p) {
  return arena && p >= arena && p < arena + kArenaSize;
}

// Returns the block nearest to an address in the arena.
static Block* Find(const char* p) {
  size_t low = 0, high = count;
  while (high - low > 1) {
    const size_t middle = (low + high) / 2;
    *(blocks[middle].pages - kGap / 2 <= p ? &low : &high) = middle;
  }
  return &blocks[low];
}

static void CheckPadding(Block* b) {
  if (b->is_lazy) return;
  for (char* p = b->pages; p < b->pages + b->pages_size; ++p) {
    if (p == b->data) p += b->size;
    if (p < b->pages + b->pages_size && (unsigned char)*p != b->padding) {
      opkit_overrun = b->size, opkit_overrun_buffer = b->data;
      *p = b->padding;
    }
  }
}

void opkit_describe_stray(const char* address, char* text, size_t size) {
  if (!InArena(address) || !count) return;
  const Block* b = Find(address);
  snprintf(text, size, "byte %td of a%s tensor of %zu bytes", address - b->data,
           b->pages_size ? "" : " freed", b->size);
}

static struct Followed* FollowedAt(const char* address) {
  for (int i = 0; i < kFollowed && InArena(address) && count; ++i)
    if (followed[i].block == Find(address)) return &followed[i];
  return NULL;
}

// Returns whether a fault is only the first write to a followed buffer.
int opkit_allow_write(const char* address) {
  struct Followed* f = FollowedAt(address);
  if (!f || (size_t)(address - f->block->pages) >= f->block->pages_size)
    return 0;
  f->frame_count = backtrace(f->frames, kFollowedFrames);
  return !mprotect(f->block->pages, f->block->pages_size,
                   PROT_READ | PROT_WRITE);
}

// Returns whether a fault is only the first touch of a lazy page.
int opkit_allow_touch(const char* address) {
  Block* b = InArena(address) && count ? Find(address) : NULL;
  if (!b || !b->is_lazy || (size_t)(address - b->pages) >= b->pages_size)
    return 0;
  if (++opkit_touches > kMaxTouches) opkit_shared->was_cut_short = 1, _exit(0);
  const size_t page = getpagesize(), start = (address - b->pages) / page * page;
  if (start + page > b->touched) b->touched = start + page;
  return !mprotect(b->pages + start, page, PROT_READ | PROT_WRITE);
}

// Returns how far a lazy buffer has been touched, or -1 for any other address.
double opkit_touched_fraction(const char* address) {
  const Block* b = InArena(address) && count ? Find(address) : NULL;
  return b && b->is_lazy ? (double)b->touched / b->size : -1;
}

void opkit_follow(size_t size) {
  for (int i = 0; i < kFollowed; ++i) {
    const Block* b = followed[i].block;
    if (b) mprotect(b->pages, b->pages_size, PROT_READ | PROT_WRITE);
    followed[i].block = NULL;
  }
  followed_size = size, followed_count = 0;
}

// Gives the stack of a followed buffer, and returns its depth.
int opkit_stack_of(const char* address, void*** frames) {
  struct Followed* f = FollowedAt(address);
  return f ? *frames = f->frames, f->frame_count : 0;
}

// Whether it is time for a new process, as addresses are never used again.
int opkit_is_exhausted(void) { return count > kMaxBlocks / 2; }

// Guards the allocations from now on. Returns 0 if it cannot.
int opkit_start(void) {
  char* start = mmap(0, kArenaSize, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return 0;
  arena = start;
  return 1;
}

// Checks the padding of the live blocks made since the last call.
void opkit_check(void) {
  while (atomic_flag_test_and_set(&busy)) sched_yield();
  for (; first_unchecked < count; ++first_unchecked)
    CheckPadding(&blocks[first_unchecked]);
  atomic_flag_clear(&busy);
}

void* aligned_alloc(size_t alignment, size_t size) {
  if (!arena || alignment != kAlignment || !size)
    return __libc_memalign(alignment, size);
  const int is_lazy = opkit_shared->is_lazy && size >= kLeastLazy;
  if (size > opkit_largest && !is_lazy) return errno = ENOMEM, NULL;
  const size_t page = getpagesize(),
               pages_size = (size + page - 1) / page * page;
  char* data = NULL;
  struct Followed* f = NULL;
  while (atomic_flag_test_and_set(&busy)) sched_yield();
  char* pages = arena + used + kGap;
  const int fits = count < kMaxBlocks && size < kArenaSize &&
                   used + pages_size + 2 * kGap < kArenaSize;
  if (fits && is_lazy) {
    blocks[count++] = (Block){pages, data = pages, pages_size, size, 0, 1};
    used += kGap + pages_size, opkit_live_bytes += size;
  } else if (fits && mprotect(pages, pages_size, PROT_READ | PROT_WRITE) == 0) {
    data = pages +
           (opkit_at_end ? (pages_size - size) / kAlignment * kAlignment : 0);
    memset(pages, opkit_padding, pages_size);
    memset(data, opkit_body, size);
    blocks[count++] = (Block){pages, data, pages_size, size, opkit_padding};
    used += kGap + pages_size, opkit_live_bytes += size;
    if (size == followed_size && followed_count < kFollowed) {
      f = &followed[followed_count++], f->block = &blocks[count - 1];
      mprotect(pages, pages_size, PROT_READ);
    }
  }
  atomic_flag_clear(&busy);
  if (f) f->frame_count = backtrace(f->frames, kFollowedFrames);
  return data || is_lazy ? data : __libc_memalign(alignment, size);
}

int posix_memalign(void** result, size_t alignment, size_t size) {
  void* data = aligned_alloc(alignment, size);
  if (data) *result = data;
  return data ? 0 : ENOMEM;
}

// C++'s aligned `operator new`, with and without nothrow. The real one would
// round the size up, and hide where a tensor ends.
void* _ZnwmSt11align_val_t(size_t size, size_t alignment) {
  void* data = aligned_alloc(alignment, size);
  if (data) return data;
  void (*throw_bad_alloc)(void) =
      dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), "_ZSt17__throw_bad_allocv");
  throw_bad_alloc();
  __builtin_unreachable();
}

void* _ZnwmSt11align_val_tRKSt9nothrow_t(size_t size, size_t alignment,
                                         void* tag) {
  return aligned_alloc(alignment, size);
}

void free(void* pointer) {
  if (!InArena(pointer)) {
    if (!opkit_keeps(pointer)) __libc_free(pointer);
    return;
  }
  while (atomic_flag_test_and_set(&busy)) sched_yield();
  Block* b = Find(pointer);
  CheckPadding(b);
  mmap(b->pages, b->pages_size, PROT_NONE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  if (b->pages_size) opkit_live_bytes -= b->size;
  b->pages_size = 0;
  atomic_flag_clear(&busy);
}

// C++'s aligned `operator delete`, as a sanitizer's would not call `free`.
void _ZdlPvSt11align_val_t(void* pointer) { free(pointer); }
void _ZdlPvmSt11align_val_t(void* pointer) { free(pointer); }
void _ZdlPvSt11align_val_tRKSt9nothrow_t(void* pointer) { free(pointer); }
