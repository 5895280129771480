// What the body of a loop calls, on either device.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOP_BODY_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOP_BODY_H_

#include <cstdio>
#include <cstdlib>

#include "reduce.h"

namespace opkit {

template <typename T, int kRank>
class Tensor;

namespace internal {

template <typename Output>
constexpr int kRankOf = -1;
template <typename T, int kRank>
constexpr int kRankOf<Tensor<T, kRank>> = kRank;

// The place of an element in row-major order. Calls check(axis, index) first.
template <int kRank, typename Check, typename... Indexes>
OPKIT_PRIVATE_ANYWHERE int64_t FlatIndex([[maybe_unused]] const int64_t* dims,
                                         [[maybe_unused]] Check check,
                                         Indexes... indexes) {
  static_assert(int{sizeof...(Indexes)} == kRank,
                "Give one index for each axis, as x(i, j) of an Input<T, 2>.");
  static_assert(
      ((std::is_integral_v<Indexes> || std::is_same_v<Indexes, Row>) && ...),
      "Indexes are integers.");
  int64_t offset = 0;
  [[maybe_unused]] int axis = 0;
  ((check(axis, indexes), offset = offset * dims[axis++] + int64_t(indexes)),
   ...);
  return offset;
}

struct LoopAccess {
  OPKIT_PRIVATE_ANYWHERE static Row RowAt(int64_t index, Lanes* lanes) {
    Row row;
    row.index_ = index, row.lanes_ = lanes;
    return row;
  }

  static Bounds BoundsOf(int64_t limit, BadIndex* bad) {
    Bounds bounds;
    bounds.limit_ = limit, bounds.bad_ = bad;
    return bounds;
  }

  template <typename T, typename Output>
  static auto SumLike(const Output& output, T* data) {
    Sum<T, kRankOf<Output>> sum = {};
    sum.data_ = data, sum.size_ = output.size();
    if constexpr (kRankOf<Output> > 0) {
      for (int axis = 0; axis < kRankOf<Output>; ++axis)
        sum.dims_[axis] = output.dim(axis);
    }
    return sum;
  }

  template <typename T, int kRank>
  OPKIT_PRIVATE_ANYWHERE static auto Moved(Sum<T, kRank> sum, int64_t by,
                                           Lanes* lanes) {
    sum.data_ += by, sum.lanes_ = lanes;
    return sum;
  }

  template <typename Device>
  static AllBounds& BoundsIn(const Loops<Device>& loops) {
    return loops.bounds_;
  }
};

// Aborts as a sanitizer does, so that `opkit check` or `opkit debug` can show
// the stack.
OPKIT_PRIVATE_ANYWHERE inline void CheckSumIndex(
    [[maybe_unused]] int64_t index, [[maybe_unused]] int64_t size) {
#if defined(OPKIT_CHECKED) && !defined(__CUDA_ARCH__)
  if (index >= 0 && index < size) return;
  std::fprintf(stderr, "opkit: index %lld is outside a Sum of size %lld\n",
               static_cast<long long>(index), static_cast<long long>(size));
  std::abort();
#endif
}

// Whether any function of this library calls AtomicAdd on floats.
OPKIT_PRIVATE_VARIABLE bool has_float_atomics;
template <typename T>
OPKIT_PRIVATE_VARIABLE const bool kNotesAtomics = (has_float_atomics = true);

// A GPU kernel that calls AtomicAdd gets one of these sizes of shared memory,
// or both. That tells its launch, which cannot see into the body.
constexpr int kIntegerAtomicsMark = 16, kFloatAtomicsMark = 64;

#ifdef __CUDACC__
template <int kBytes>
__device__ void MarkKernel(const void* element) {
  __shared__ volatile char mark[kBytes];
  if (!element) mark[0] = 0;  // Never, but the compiler cannot know that.
}
#endif

}  // namespace internal

template <typename F>
OPKIT_HOST_DEVICE auto ReduceSum(int64_t n, const F& f) {
  return internal::Reduce<internal::Adding>(n, f, nullptr);
}
template <typename F>
OPKIT_HOST_DEVICE auto ReduceMax(int64_t n, const F& f) {
  return internal::Reduce<internal::Maximizing>(n, f, nullptr);
}
template <typename F>
OPKIT_HOST_DEVICE auto ReduceMin(int64_t n, const F& f) {
  return internal::Reduce<internal::Minimizing>(n, f, nullptr);
}

template <typename F>
OPKIT_HOST_DEVICE auto Row::ReduceSum(int64_t n, const F& f) const {
  return internal::Reduce<internal::Adding>(n, f, lanes_);
}
template <typename F>
OPKIT_HOST_DEVICE auto Row::ReduceMax(int64_t n, const F& f) const {
  return internal::Reduce<internal::Maximizing>(n, f, lanes_);
}
template <typename F>
OPKIT_HOST_DEVICE auto Row::ReduceMin(int64_t n, const F& f) const {
  return internal::Reduce<internal::Minimizing>(n, f, lanes_);
}

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <typename F>
OPKIT_HOST_DEVICE void Row::ForEach(int64_t n, const F& f) const {
#ifdef __CUDA_ARCH__
  const internal::Lanes all = *lanes_;
  if (all.count > 1) __syncwarp();
  *lanes_ = {0, 1};
  for (int64_t j = all.own; j < n; j += all.count) f(j);
  *lanes_ = all;
  if (all.count > 1) __syncwarp();
#else
  // The compiler checks for overlap by itself, as calls may share a Sum.
  for (int64_t j = 0; j < n; ++j) f(j);
#endif
}

OPKIT_HOST_DEVICE inline bool Bounds::Contains(int64_t index) const {
  const unsigned long long bits = index;
  if (__builtin_expect(bits < static_cast<uint64_t>(limit_), true)) return true;
#ifdef __CUDA_ARCH__
  atomicMax(&bad_->is_found, 1ull), atomicMax(&bad_->index, bits);
#else
  __atomic_store_n(&bad_->is_found, 1, __ATOMIC_RELAXED);
  unsigned long long old = 0;
  while (old < bits &&
         !__atomic_compare_exchange_n(&bad_->index, &old, bits, true,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
  return false;
}

template <typename T, int kRank>
OPKIT_HOST_DEVICE internal::Addend<T> Sum<T, kRank>::operator[](
    int64_t index) const {
  internal::CheckSumIndex(index, size_);
  return {data_ + index, lanes_};
}

template <typename T, int kRank>
template <typename... Indexes>
OPKIT_HOST_DEVICE internal::Addend<T> Sum<T, kRank>::operator()(
    Indexes... indexes) const {
  return {data_ + internal::FlatIndex<kRank>(
                      dims_,
                      [this](int axis, int64_t index) {
                        internal::CheckSumIndex(index, dims_[axis]);
                      },
                      indexes...),
          lanes_};
}

template <typename T, typename Value>
OPKIT_HOST_DEVICE void AtomicAdd(T& element, Value value) {
  static_assert(
      std::is_arithmetic_v<T> && sizeof(T) >= 4,
      "AtomicAdd needs an element of 32 or 64 bits, as a narrower sum "
      "soon stops growing. ParallelSum adds half types in float.");
  const T term = static_cast<T>(value);
#ifdef __CUDA_ARCH__
  internal::MarkKernel<std::is_integral_v<T> ? internal::kIntegerAtomicsMark
                                             : internal::kFloatAtomicsMark>(
      &element);
  internal::Addend<T>::AddOnGpu(&element, term);
#else
  if constexpr (std::is_integral_v<T>) {
    __atomic_fetch_add(&element, term, __ATOMIC_RELAXED);
  } else {
    static_cast<void>(&internal::kNotesAtomics<T>);
    T old, sum;
    __atomic_load(&element, &old, __ATOMIC_RELAXED);
    do {
      sum = old + term;
    } while (!__atomic_compare_exchange(&element, &old, &sum, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  }
#endif
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOP_BODY_H_
