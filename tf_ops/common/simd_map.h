// A loop over arrays, compiled for several instruction sets. Kernels use it
// through elementwise.h.

#ifndef TF_OPS_COMMON_SIMD_MAP_H_
#define TF_OPS_COMMON_SIMD_MAP_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace tf_opkit {
namespace internal {

// Each is a superset of the earlier ones. kBaseline is the compiler's target.
enum class Isa { kBaseline, kAvx2, kAvx512 };

inline Isa BestIsa() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return Isa::kAvx512;
  if (__builtin_cpu_supports("avx2")) return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

// How to write the output. It changes the speed, and never the result.
enum class Stores {
  kCached,
  kStreaming,  // Non-temporal stores, which bypass the cache.
};

template <typename Fn, typename T, typename... In>
__attribute__((always_inline)) inline void Loop(Fn& fn, int64_t n, T* out,
                                                const In*... in) {
  // No iteration reads what another writes, even if `out` is one of the inputs.
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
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

template <typename Fn, typename T, typename... In>
__attribute__((always_inline)) inline void Map(Stores stores, Fn fn, int64_t n,
                                               T* out, const In*... in) {
  const int64_t done =
      stores == Stores::kStreaming ? StreamLines(fn, n, out, in...) : 0;
  Loop(fn, n - done, out + done, (in + done)...);
}

#if defined(__x86_64__)
template <typename... Args>
__attribute__((target("avx2"))) void MapAvx2(Args... args) {
  Map(args...);
}

template <typename... Args>
__attribute__((target("avx512f"))) void MapAvx512(Args... args) {
  Map(args...);
}
#endif

// Sets out[i] = fn(in[i]...) for i in [0, n), with `isa` <= BestIsa(). `out`
// may equal an input, but must not otherwise overlap one. Any alignment will
// do.
template <typename Fn, typename T, typename... In>
void SimdMap([[maybe_unused]] Isa isa, Stores stores, Fn fn, int64_t n, T* out,
             const In*... in) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx512) return MapAvx512(stores, fn, n, out, in...);
  if (isa == Isa::kAvx2) return MapAvx2(stores, fn, n, out, in...);
#endif
  Map(stores, fn, n, out, in...);
}

}  // namespace internal
}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_SIMD_MAP_H_
