// A loop over arrays, which can bypass the cache. Kernels use it through
// elementwise.h.

#ifndef TF_OPS_COMMON_SIMD_MAP_H_
#define TF_OPS_COMMON_SIMD_MAP_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "tf_ops/portable/opkit/private/isa.h"

namespace tf_opkit {
namespace internal {

using opkit::internal::BestIsa, opkit::internal::Isa;

// How to write the output. It changes the speed, and never the result.
enum class Stores {
  kCached,
  kStreaming,  // Non-temporal stores, which bypass the cache.
};

template <typename Fn, typename T, typename... In>
__attribute__((always_inline)) inline void Loop(Fn& fn, int64_t n, T* out,
                                                const In*... in) {
  // No iteration reads what another writes, even if `out` is one of the inputs.
  OPKIT_PRIVATE_INDEPENDENT
#if !defined(__clang__)
#pragma GCC unroll 4
#endif
  for (int64_t i = 0; i < n; ++i) out[i] = fn(in[i]...);
}

// Writes whole cache lines from the start of `out` with non-temporal stores.
// Returns the number of elements written.
template <typename Fn, typename T, typename... In>
__attribute__((always_inline)) inline int64_t StreamLines(Fn& fn, int64_t n,
                                                          T* out,
                                                          const In*... in) {
  int64_t done = 0;
#if defined(__x86_64__)
  if constexpr (std::is_trivially_copyable_v<T> && 64 % sizeof(T) == 0) {
    constexpr int64_t kLine = 64 / sizeof(T);
    if (reinterpret_cast<uintptr_t>(out) % 64 != 0) return 0;
    for (; done + kLine <= n; done += kLine) {
      alignas(64) T line[kLine];
      Loop(fn, kLine, line, (in + done)...);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(out + done) + i,
                         reinterpret_cast<const __m128i*>(line)[i]);
      }
    }
    _mm_sfence();
  }
#endif
  return done;
}

// Sets out[i] = fn(in[i]...) for i in [0, n), with `isa` <= BestIsa(). `out`
// may equal an input, but must not otherwise overlap one. Any alignment will
// do.
template <typename Fn, typename T, typename... In>
void SimdMap(Isa isa, Stores stores, Fn fn, int64_t n, T* out,
             const In*... in) {
  const auto map = [=](int64_t, int64_t size) {
    Fn own = fn;
    const int64_t done =
        stores == Stores::kStreaming ? StreamLines(own, size, out, in...) : 0;
    Loop(own, size - done, out + done, (in + done)...);
  };
  using opkit::internal::WholeRange;
  opkit::internal::RangeFor<WholeRange, decltype(map)>(isa)(&map, 0, n);
}

}  // namespace internal
}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_SIMD_MAP_H_
