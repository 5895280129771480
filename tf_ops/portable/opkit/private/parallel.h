// Context::ParallelFor.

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

// Below this much cost for each thread, waking one takes more than it saves.
constexpr int64_t kCostPerThread = 1 << 17;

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

// `work` is a copy, so that the compiler can keep its captures in registers.
template <typename Work>
OPKIT_PRIVATE_INLINE void Each(Work work, int64_t begin, int64_t end) {
#if defined(OPKIT_CHECKED)
#elif defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (int64_t i = begin; i < end; ++i) work(i);
#if defined(__clang__) && !defined(OPKIT_CHECKED)
#pragma clang diagnostic pop
#endif
}

template <typename Work>
using Held = std::conditional_t<std::is_trivially_copy_constructible_v<Work>,
                                const Work, const Work&>;

#define OPKIT_PRIVATE_RANGE(Name, ...)                                    \
  template <typename Work>                                                \
  __attribute__((__VA_ARGS__)) void Name(const void* work, int64_t begin, \
                                         int64_t end) {                   \
    Each<Held<Work>>(*static_cast<const Work*>(work), begin, end);        \
  }
OPKIT_PRIVATE_RANGE(RangeOfAnyCpu, flatten)
#if defined(__x86_64__)
OPKIT_PRIVATE_RANGE(RangeOfAvx2, flatten, target("avx2"))
OPKIT_PRIVATE_RANGE(RangeOfAvx512, flatten, target("avx512f"))
#endif

template <typename Work>
Range* RangeFor() {
  if constexpr (std::is_invocable_v<const Work&, int64_t, int64_t>) {
    return [](const void* work, int64_t begin, int64_t end) {
      (*static_cast<const Work*>(work))(begin, end);
    };
  } else {
#if defined(__x86_64__) && !defined(OPKIT_CHECKED)
    if (__builtin_cpu_supports("avx512f")) return RangeOfAvx512<Work>;
    if (__builtin_cpu_supports("avx2")) return RangeOfAvx2<Work>;
#endif
    return RangeOfAnyCpu<Work>;
  }
}

template <typename Work, typename... Indexes>
constexpr bool Fits() {
  if constexpr (std::is_invocable_v<const Work&, Indexes...>)
    return std::is_void_v<std::invoke_result_t<const Work&, Indexes...>>;
  return false;
}

}  // namespace internal

inline bool Context::on_gpu() const { return call_->node.kernel->gpu; }

inline CUstream_st* Context::stream() const {
  return static_cast<CUstream_st*>(call_->host->stream);
}

template <typename Work>
void Context::ParallelFor(int64_t n, const Work& work, int64_t cost) const {
  using namespace internal;
  static_assert(Fits<Work, int64_t>() || Fits<Work, int64_t, int64_t>(),
                "`work` takes (i) or (begin, end), and returns nothing. For an "
                "error, use opkit::Require.");
  if (on_gpu()) {
    Fail(Code::kInternal, "On a GPU, ParallelFor needs an OPKIT_LAMBDA(...)");
  }
  int64_t total;
  if (__builtin_mul_overflow(n, cost, &total)) total = INT64_MAX;
  if (n <= 0) return;
  if (total < 2 * kCostPerThread) return RangeFor<Work>()(&work, 0, n);
  Share(*call_, RangeFor<Work>(), &work, n, total / kCostPerThread);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_PARALLEL_H_
