// Reductions. Term j goes to lane j % 32, and the lanes are then combined as a
// tree. That order suits vectors of any width, and a warp.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_REDUCE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_REDUCE_H_

#include <cstdint>
#include <limits>
#include <type_traits>

#include "bits.h"
#include "loops_base.h"

namespace opkit::internal {

constexpr int kLanes = 32;
// Blocks are reduced separately, so that a lane's sum never grows so large that
// the terms no longer change it.
constexpr int64_t kReducedAtOnce = 1 << 16;

// Half types add up in float. Eigen's are classes of two bytes, as ours are.
template <typename T>
using Wide = std::conditional_t<std::is_class_v<T> && sizeof(T) == 2, float, T>;

template <typename Term>
struct Adding {
  using T = std::conditional_t<
      std::is_integral_v<Term>,
      std::conditional_t<std::is_unsigned_v<Term> && sizeof(Term) == 8,
                         uint64_t, int64_t>,
      Term>;
  OPKIT_PRIVATE_ANYWHERE static T Start() { return T(); }
  OPKIT_PRIVATE_ANYWHERE static T Combine(T a, T b) { return a + b; }
};

template <typename Term, bool kIsMax>
struct Choosing {
  using T = Term;
  using Limits = std::numeric_limits<T>;
  static constexpr T kStart = Limits::has_infinity
                                  ? T(Limits::infinity() * (kIsMax ? -1 : 1))
                              : kIsMax ? Limits::lowest()
                                       : Limits::max();
  OPKIT_PRIVATE_ANYWHERE static T Start() { return kStart; }
  OPKIT_PRIVATE_ANYWHERE static T Combine(T a, T b) {
    const T chosen = kIsMax ? AtLeast(a, b) : AtMost(a, b);
    return b != b ? b : chosen;
  }
};

template <typename Term>
using Maximizing = Choosing<Term, true>;
template <typename Term>
using Minimizing = Choosing<Term, false>;

template <int kHalf, typename Rule>
OPKIT_PRIVATE_ANYWHERE auto CombineLanes(const typename Rule::T* lanes) {
  if constexpr (kHalf == 0) {
    return lanes[0];
  } else {
    typename Rule::T fewer[kHalf];
    for (int i = 0; i < kHalf; ++i)
      fewer[i] = Rule::Combine(lanes[i], lanes[i + kHalf]);
    return CombineLanes<kHalf / 2, Rule>(fewer);
  }
}

#ifdef __CUDACC__
template <typename T>
__device__ T FromOtherLane(T value, int flipped_bits) {
  int words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  for (int& word : words) word = __shfl_xor_sync(~0u, word, flipped_bits);
  memcpy(&value, words, sizeof value);
  return value;
}
#endif

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <typename Rule, typename F>
OPKIT_PRIVATE_ANYWHERE auto ReduceBlock(int64_t begin, int64_t end, const F& f,
                                        [[maybe_unused]] Lanes* warp) {
  using T = typename Rule::T;
#ifdef __CUDA_ARCH__
  // One thread has no vectors, and too few registers for 32 lanes.
  const Lanes all = warp ? *warp : Lanes{0, 1};
  if (warp) *warp = {0, 1};
  T value = Rule::Start();
  for (int64_t j = begin + all.own; j < end; j += all.count)
    value = Rule::Combine(value, static_cast<T>(f(j)));
  if (warp) *warp = all;
  for (int bit = all.count / 2; bit; bit /= 2) {
    const T other = FromOtherLane(value, bit);
    value = all.own & bit ? Rule::Combine(other, value)
                          : Rule::Combine(value, other);
  }
  return value;
#else
  T lanes[kLanes];
  for (T& lane : lanes) lane = Rule::Start();
  int64_t j = begin;
  for (; end - j >= kLanes; j += kLanes) {
    for (int i = 0; i < kLanes; ++i)
      lanes[i] = Rule::Combine(lanes[i], static_cast<T>(f(j + i)));
  }
  if (j < end) {
    T rest[kLanes];
    for (T& lane : rest) lane = Rule::Start();
    for (int64_t i = 0; i < end - j; ++i) rest[i] = static_cast<T>(f(j + i));
    for (int i = 0; i < kLanes; ++i)
      lanes[i] = Rule::Combine(lanes[i], rest[i]);
  }
  return CombineLanes<kLanes / 2, Rule>(lanes);
#endif
}

// `warp` is null for a thread that works alone.
template <template <typename> class RuleFor, typename F>
OPKIT_PRIVATE_ANYWHERE auto Reduce(int64_t n, const F& f, Lanes* warp) {
  using Rule = RuleFor<Wide<std::decay_t<decltype(f(n))>>>;
  auto value = Rule::Start();
  for (int64_t begin = 0; begin < n; begin += kReducedAtOnce) {
    const int64_t end = begin + AtMost(n - begin, int64_t{kReducedAtOnce});
    value = Rule::Combine(value, ReduceBlock<Rule>(begin, end, f, warp));
  }
  return value;
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_REDUCE_H_
