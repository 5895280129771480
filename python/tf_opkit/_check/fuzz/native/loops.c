// Preloaded into the checker's processes, this runs the loops of ParallelFor
// for opkit/private/checked.h, and finds two calls that share memory.
//
// One bit of the index splits the calls in two. This thread runs one half, and
// records each access. A new thread then runs the other half, and compares.
// Locals and thread-local variables therefore differ, as in a real run.

#define _GNU_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <stddef.h>

#include "shared.h"

enum { kCountOnly = -1, kEndsOnly = -2 };
enum { kKinds = 4, kMaxBytes = 1 << 17, kSlots = 2 * kMaxBytes };
enum { kMaxCalls = 1 << 16, kMaxAccesses = 1 << 20 };

// child/native.py has the same layout.
typedef struct {
  uint64_t site, call, kind, frame_count;
  void* frames[kFrames];
} Access;

struct {
  int64_t mode;  // Set by the checker: the bit, or one of the modes above.
  // Read and cleared by the checker.
  uint64_t longest, is_truncated;
  uint64_t address, first_block, last_block;  // Of a race, and of its loop.
  Access accesses[2];  // The first gets its frames when the call is repeated.
} opkit_loops = {kCountOnly};

int opkit_watches_accesses, opkit_sees_accesses;

// For each kind of access to one byte, the first that this loop made.
static struct Byte {
  uint64_t address, loop;
  uint32_t sites[kKinds], calls[kKinds];
} bytes[kSlots];
static uint64_t loop_count, byte_count;
static void* unfreed;

static _Thread_local struct {
  enum { kIdle, kRecording, kComparing } role;
  uint32_t call, accesses, is_synchronized;
} own __attribute__((tls_model("initial-exec")));

static struct Byte* SlotOf(uint64_t address) {
  size_t slot = ((address >> 4) * 0x9E3779B97F4A7C15 >> 40 << 4) + address % 16;
  for (;; slot += 17) {
    struct Byte* byte = &bytes[slot % kSlots];
    if (byte->loop != loop_count || byte->address == address) return byte;
  }
}

static void Record(uint64_t address, int kind, uint32_t site) {
  struct Byte* byte = SlotOf(address);
  if (byte->loop != loop_count)
    *byte = (struct Byte){address, loop_count}, ++byte_count;
  if (!byte->sites[kind])
    byte->sites[kind] = site, byte->calls[kind] = own.call;
}

static void Compare(uint64_t address, int kind, uint32_t site) {
  const struct Byte* byte = SlotOf(address);
  for (int other = kKinds; byte->loop == loop_count && other--;) {
    if (!byte->sites[other] || !((kind | other) & kWrite) ||
        (kind & other & kAtomic))
      continue;
    Access* found = opkit_loops.accesses;
    found[0].site = byte->sites[other], found[0].call = byte->calls[other];
    found[0].kind = other;
    found[1] = (Access){site, own.call, kind};
    found[1].frame_count = backtrace(found[1].frames, kFrames);
    opkit_loops.address = address;
    opkit_loops.last_block = opkit_shared->block_count;
    own.role = kIdle;
    return;
  }
}

void opkit_note_access(const volatile void* data, size_t size, int kind,
                       uint32_t site) {
  if (own.role == kIdle) return;
  if (++own.accesses > kMaxAccesses ||
      (own.role == kRecording && byte_count + size > kMaxBytes)) {
    own.role = kIdle, opkit_loops.is_truncated = 1;
    return;
  }
  Access* first = opkit_loops.accesses;
  if (first->site == site && first->call == own.call && !first->frame_count)
    first->frame_count = backtrace(first->frames, kFrames);
  for (uint64_t at = (uint64_t)data; size--; ++at) {
    if (own.role == kRecording) Record(at, kind % kKinds, site);
    if (own.role == kComparing && !own.is_synchronized)
      Compare(at, kind % kKinds, site);
  }
  // The rest of this call may be ordered after the other calls.
  own.is_synchronized |= kind & kAcquire;
}

// Returns whether it keeps a block of the heap until the loop ends, so that the
// other thread cannot get the same address.
int opkit_keeps(void* block) {
  if (own.role != kRecording || !block) return 0;
  *(void**)block = unfreed, unfreed = block;
  return 1;
}

typedef void Range(const void* work, int64_t begin, int64_t end);
typedef struct {
  Range* range;
  const void* work;
  int64_t n, side;
} Half;

static void* RunHalf(void* data) {
  const Half* half = data;
  own.role = half->side ? kComparing : kRecording, own.accesses = 0;
  for (int64_t i = 0; i < half->n; ++i) {
    own.call = i, own.is_synchronized = 0;
    if ((i >> opkit_loops.mode & 1) == half->side)
      half->range(half->work, i, i + 1);
  }
  own.role = kIdle;
  return NULL;
}

static void RunHalves(Range* range, const void* work, int64_t n) {
  ++loop_count, byte_count = 0;
  ++opkit_shared->epoch;  // So that all of the loop's blocks are traced.
  opkit_loops.first_block = opkit_shared->block_count;
  RunHalf(&(Half){range, work, n, 0});
  Half second = {range, work, n, 1};
  pthread_t thread;
  if (pthread_create(&thread, NULL, RunHalf, &second)) {
    ++loop_count, opkit_loops.is_truncated = 1;
    RunHalf(&second);
  } else {
    pthread_join(thread, NULL);
  }
  if (!opkit_loops.address) opkit_shared->block_count = opkit_loops.first_block;
  while (unfreed) {
    void* block = unfreed;
    unfreed = *(void**)block;
    __builtin_free(block);
  }
}

int opkit_run_loop(Range* range, const void* work, int64_t n) {
  if ((uint64_t)n > opkit_loops.longest) opkit_loops.longest = n;
  if (opkit_loops.mode == kEndsOnly && n > 4) {
    range(work, 0, 2), range(work, n - 2, n);
    return 1;
  }
  // A loop within a watched one belongs to that one's call.
  if (opkit_loops.mode < 0 || opkit_loops.address || n > kMaxCalls ||
      n <= 1 << opkit_loops.mode ||
      __atomic_exchange_n(&opkit_watches_accesses, 1, __ATOMIC_ACQ_REL))
    return 0;
  RunHalves(range, work, n);
  __atomic_store_n(&opkit_watches_accesses, 0, __ATOMIC_RELEASE);
  return 1;
}
