// Shares a loop among a pool's threads, for the hosts of portable ops and for
// tf_ops/common/intra_op.h.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_THREADS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_THREADS_H_

#include <cstdint>
#include <sched.h>

// By its bare name, as a classic op may not have opkit/ on its path.
#include "macros.h"

namespace opkit::internal {

// Enough for the threads to finish together, even if some start late.
constexpr int64_t kBlocksPerThread = 16;

struct Pool {
  int64_t threads;
  // Runs task(data) once, soon, on another thread.
  void (*schedule)(void* self, void (*task)(void*), void* data);
  void* self;
};

using Range = void(const void* work, int64_t begin, int64_t end);

// A helper may start after the loop has ended, and so keeps this alive. It then
// finds no block left, and does not touch `work`.
struct Loop {
  Range* range;
  const void* work;
  int64_t n, block, blocks, holders;
  bool backward;
  int64_t taken = 0, done = 0;
};

inline int64_t Increase(int64_t& count, int64_t by) {
  return __atomic_fetch_add(&count, by, __ATOMIC_ACQ_REL);
}

OPKIT_PRIVATE_COLD void TakeBlocks(Loop& loop) {
  for (int64_t i; (i = Increase(loop.taken, 1)) < loop.blocks;) {
    const int64_t begin =
        (loop.backward ? loop.blocks - 1 - i : i) * loop.block;
    const int64_t end =
        loop.n - begin > loop.block ? begin + loop.block : loop.n;
    loop.range(loop.work, begin, end);
    Increase(loop.done, 1);
  }
}

OPKIT_PRIVATE_COLD void Help(void* data) {
  Loop* loop = static_cast<Loop*>(data);
  TakeBlocks(*loop);
  if (Increase(loop->holders, -1) == 1) delete loop;
}

OPKIT_PRIVATE_VARIABLE int64_t loops_in_place;

// Calls `range` on blocks that cover [0, n), on up to `threads` threads with
// this one. Each takes the next free block, so unlike tensorflow::Shard, this
// never waits for a thread that is slow to wake or busy with another op.
// `range` must not throw.
OPKIT_PRIVATE_COLD void ShareLoop(const Pool& pool, int64_t threads, int64_t n,
                                  bool is_in_place, Range* range,
                                  const void* work) {
  threads = threads < pool.threads ? threads : pool.threads;
  threads = threads < n ? threads : n;
  if (threads < 2) return range(work, 0, n);
  int64_t block = n / (threads * kBlocksPerThread) + 1;
  if (block > 64) block = (block + 63) / 64 * 64;  // Whole cache lines.
  // In a chain of ops on one buffer, each starts at the end where the last one
  // stopped, which is still in the cache.
  const bool backward = is_in_place && Increase(loops_in_place, 1) % 2;
  Loop* loop =
      new Loop{range, work, n, block, (n - 1) / block + 1, threads, backward};
  while (--threads) pool.schedule(pool.self, Help, loop);
  TakeBlocks(*loop);
  // At most one block's time, which is often less than sleeping would cost.
  while (__atomic_load_n(&loop->done, __ATOMIC_ACQUIRE) < loop->blocks)
    sched_yield();
  Help(loop);
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_THREADS_H_
