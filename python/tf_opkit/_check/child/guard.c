// Preloaded into the checker's processes, this guards every tensor's buffer.
//
// TensorFlow asks the C library for them with an alignment of 64, which little
// else does. Each gets pages of its own, between pages that fault, and its
// address is never used again. It lies against one end of its pages. The rest
// of them is padding, and both start out filled with bytes that the checker
// chooses.

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* pointer);

enum { kAlignment = 64, kMostBlocks = 1 << 18, kGap = 1 << 17 };
static const size_t kArenaSize = (size_t)1 << 38;

typedef struct {
  char *pages, *data;
  size_t pages_size, size;
  unsigned char padding;
} Block;

// Set by the checker.
int opkit_padding, opkit_body, opkit_at_end;
size_t opkit_largest;
// Read by the checker: the size of a buffer whose padding was written, or 0.
size_t opkit_overrun;

static char* arena;
static Block blocks[kMostBlocks];  // In order of address.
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
  for (char* p = b->pages; p < b->pages + b->pages_size; ++p) {
    if (p == b->data) p += b->size;
    if (p < b->pages + b->pages_size && (unsigned char)*p != b->padding) {
      opkit_overrun = b->size;
      *p = b->padding;
    }
  }
}

static void OnFault(int number, siginfo_t* info, void* unused) {
  if (InArena(info->si_addr) && count) {
    const Block* b = Find(info->si_addr);
    dprintf(2, "\nopkit-guard: byte %td of a%s tensor of %zu bytes\n",
            (char*)info->si_addr - b->data, b->pages_size ? "" : " freed",
            b->size);
  }
  signal(number, SIG_DFL);
  raise(number);
}

// Guards the allocations from now on. Returns 0 if it cannot.
int opkit_start(void) {
  char* start = mmap(0, kArenaSize, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return 0;
  arena = start;
  const struct sigaction action = {.sa_sigaction = OnFault,
                                   .sa_flags = SA_SIGINFO};
  return sigaction(SIGSEGV, &action, 0) == 0;
}

// Checks the padding of the live blocks made since the last call.
void opkit_check(void) {
  while (atomic_flag_test_and_set(&busy)) continue;
  for (; first_unchecked < count; ++first_unchecked)
    CheckPadding(&blocks[first_unchecked]);
  atomic_flag_clear(&busy);
}

void* aligned_alloc(size_t alignment, size_t size) {
  if (!arena || alignment != kAlignment || !size)
    return __libc_memalign(alignment, size);
  if (size > opkit_largest) return errno = ENOMEM, NULL;
  const size_t page = getpagesize(),
               pages_size = (size + page - 1) / page * page;
  char* data = NULL;
  while (atomic_flag_test_and_set(&busy)) continue;
  char* pages = arena + used + kGap;
  if (count < kMostBlocks && used + pages_size + 2 * kGap < kArenaSize &&
      mprotect(pages, pages_size, PROT_READ | PROT_WRITE) == 0) {
    data = pages +
           (opkit_at_end ? (pages_size - size) / kAlignment * kAlignment : 0);
    memset(pages, opkit_padding, pages_size);
    memset(data, opkit_body, size);
    blocks[count++] = (Block){pages, data, pages_size, size, opkit_padding};
    used += kGap + pages_size;
  }
  atomic_flag_clear(&busy);
  return data ? data : __libc_memalign(alignment, size);
}

int posix_memalign(void** result, size_t alignment, size_t size) {
  void* data = aligned_alloc(alignment, size);
  if (data) *result = data;
  return data ? 0 : ENOMEM;
}

// C++'s aligned `operator new`, with and without nothrow. The real one would
// round the size up, and hide where a tensor ends.
void* _ZnwmSt11align_val_t(size_t size, size_t alignment) {
  return aligned_alloc(alignment, size);
}

void* _ZnwmSt11align_val_tRKSt9nothrow_t(size_t size, size_t alignment,
                                         void* tag) {
  return aligned_alloc(alignment, size);
}

void free(void* pointer) {
  if (!InArena(pointer)) return __libc_free(pointer);
  while (atomic_flag_test_and_set(&busy)) continue;
  Block* b = Find(pointer);
  CheckPadding(b);
  mmap(b->pages, b->pages_size, PROT_NONE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  b->pages_size = 0;
  atomic_flag_clear(&busy);
}
