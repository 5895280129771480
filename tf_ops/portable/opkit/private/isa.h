// Compiles a loop for several instruction sets, and picks this CPU's best.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_ISA_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_ISA_H_

#include <cstdint>
#include <type_traits>

#include "threads.h"

// Precedes a loop in which no iteration reads what another writes.
#if defined(OPKIT_CHECKED)
#define OPKIT_PRIVATE_INDEPENDENT
#elif defined(__clang__)
#define OPKIT_PRIVATE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OPKIT_PRIVATE_INDEPENDENT _Pragma("GCC ivdep")
#endif

// What of GCC's -O3 inner loops need. None of it changes a result.
#if defined(__clang__) || defined(OPKIT_CHECKED) || !defined(__OPTIMIZE__)
#define OPKIT_PRIVATE_LOOP flatten
#else
#define OPKIT_PRIVATE_LOOP                                                     \
  flatten, optimize("vect-cost-model=dynamic", "peel-loops", "unswitch-loops", \
                    "fp-contract=off")
#endif

#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

namespace opkit::internal {

// A copy where possible, so that the compiler can keep captures in registers.
template <typename Work>
using Held = std::conditional_t<std::is_trivially_copy_constructible_v<Work>,
                                const Work, const Work&>;

// Each calls Loop::Run(work, begin, end), and inlines all that it calls.
#define OPKIT_PRIVATE_RANGE(Name, ...)                                    \
  template <typename Loop, typename Work>                                 \
  __attribute__((__VA_ARGS__)) void Name(const void* data, int64_t begin, \
                                         int64_t end) {                   \
    Held<Work> work = *static_cast<const Work*>(data);                    \
    Loop::Run(work, begin, end);                                          \
  }
OPKIT_PRIVATE_RANGE(RangeOfAnyCpu, OPKIT_PRIVATE_LOOP)
#if defined(__x86_64__)
OPKIT_PRIVATE_RANGE(RangeOfAvx2, OPKIT_PRIVATE_LOOP, target("avx2,fma"))
OPKIT_PRIVATE_RANGE(RangeOfAvx512, OPKIT_PRIVATE_LOOP,
                    target("avx512f,avx512bw,avx512dq,avx512vl,fma"))
#endif
#undef OPKIT_PRIVATE_RANGE

// Each is a superset of the earlier ones. kBaseline is the compiler's target,
// which on AArch64 has NEON and fused multiply-add.
enum class Isa { kBaseline, kAvx2, kAvx512 };

inline Isa BestIsa() {
#if defined(__x86_64__)
  // Each CPU that has AVX512BW has DQ and VL too.
  if (__builtin_cpu_supports("avx512bw")) return Isa::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

template <typename Loop, typename Work>
Range* RangeFor([[maybe_unused]] Isa isa) {
#if defined(__x86_64__) && !defined(OPKIT_CHECKED)
  if (isa == Isa::kAvx512) return RangeOfAvx512<Loop, Work>;
  if (isa == Isa::kAvx2) return RangeOfAvx2<Loop, Work>;
#endif
  return RangeOfAnyCpu<Loop, Work>;
}

// The Loop for work(begin, end).
struct WholeRange {
  template <typename Work>
  static void Run(const Work& work, int64_t begin, int64_t end) {
    work(begin, end);
  }
};

// The Loop for work(i), where the calls are independent.
struct EachIndex {
  template <typename Work>
  static void Run(const Work& work, int64_t begin, int64_t end) {
    OPKIT_PRIVATE_INDEPENDENT
    for (int64_t i = begin; i < end; ++i) work(i);
  }
};

}  // namespace opkit::internal

#ifdef __clang__
#pragma clang diagnostic pop
#endif

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_ISA_H_
