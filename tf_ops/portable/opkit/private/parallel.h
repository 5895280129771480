// What a Context supplies to its Loops: the host's threads, memory and errors.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_PARALLEL_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_PARALLEL_H_

#include "opkit/private/calling.h"
#include "opkit/private/threads.h"

namespace opkit {
namespace internal {

// Returns null, unless cuda.h specializes it.
template <bool kHasCuda>
const Gpu* GpuIf() {
  return nullptr;
}

// Keeps a loop's first exception, for the thread that waits.
struct Guarded {
  Range* range;
  const void* work;
  mutable int64_t failures = 0;
  mutable Status status = {};
};

OPKIT_PRIVATE_COLD void RunGuarded(const void* data, int64_t begin,
                                   int64_t end) {
  const Guarded& loop = *static_cast<const Guarded*>(data);
  try {
    if (!Increase(loop.failures, 0)) loop.range(loop.work, begin, end);
  } catch (...) {
    if (!Increase(loop.failures, 1)) loop.status = Caught();
  }
}

OPKIT_PRIVATE_COLD void Share(Call& call, Range* range, const void* work,
                              int64_t n, int64_t threads) {
  OpkitHost* host = call.host;
  // An exception then keeps its type.
  if (n < 2 || !host->count_threads || host->count_threads(host) < 2)
    return range(work, 0, n);
  const Guarded loop = {range, work};
  host->parallel_for(host, n, threads, RunGuarded, &loop);
  if (!loop.status.ok()) throw loop.status;
}

}  // namespace internal

inline bool Context::on_gpu() const { return call_->node.kernel->gpu; }

inline CUstream_st* Context::stream() const {
  return static_cast<CUstream_st*>(call_->host->stream);
}

inline void Context::Run(internal::Range* range, const void* work, int64_t n,
                         int64_t threads) const {
  if (threads < 2) return range(work, 0, n);
  internal::Share(*call_, range, work, n, threads);
}

OPKIT_PRIVATE_COLD void* Context::Scratch(size_t bytes) const {
  void* data = nullptr;
  if (!on_gpu()) {
    internal::AdviseHugePages(data = call_->arena.Take(bytes), bytes);
  } else if (bytes && !(data = call_->host->scratch(call_->host, bytes))) {
    throw std::bad_alloc();
  }
  return data;
}

OPKIT_PRIVATE_COLD bool Context::NeedsDeterminism() const {
  OpkitHost* host = call_->host;
  return host->size > offsetof(OpkitHost, needs_determinism) &&
         host->needs_determinism && host->needs_determinism(host);
}

OPKIT_PRIVATE_COLD void Context::Fail(int code, const char* message) const {
  internal::Fail(Code(code), message);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_PARALLEL_H_
