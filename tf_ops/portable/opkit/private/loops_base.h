// What loops.h needs before its own declarations.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOPS_BASE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOPS_BASE_H_

#include <cstdint>
#include <type_traits>

#include "macros.h"

#ifdef __CUDACC__
// nvcc cannot inline a __host__ __device__ lambda on the CPU, which makes a
// loop many times slower. So the CPU and the GPU each get a lambda.
#define OPKIT_PRIVATE_LAMBDA(...)                                            \
  ::opkit::internal::ForEachDevice(__VA_ARGS__,                              \
                                   [=] __device__(auto... opkit_arguments) { \
                                     (__VA_ARGS__)(opkit_arguments...);      \
                                   })
#else
// A macro's argument would lose its line numbers.
#define OPKIT_PRIVATE_LAMBDA
#endif

namespace opkit::internal {

struct LoopAccess;

template <typename OnCpu, typename OnGpu>
struct Lambda {
  OnCpu cpu;
  OnGpu gpu;
};

template <typename OnCpu, typename OnGpu>
Lambda<OnCpu, OnGpu> ForEachDevice(OnCpu cpu, OnGpu gpu) {
  return {cpu, gpu};
}

// On a GPU, the threads that are running a body with equal values.
struct Lanes {
  int own, count;
};

template <typename T>
struct Addend {
  OPKIT_PRIVATE_ANYWHERE void operator+=(T value) const {
#ifdef __CUDA_ARCH__
    if (lanes->own == 0) AddOnGpu(element, value);
#else
    *element += value;
#endif
  }
#ifdef __CUDACC__
  __device__ static void AddOnGpu(T* element, T value) {
    using Word = unsigned long long;
    if constexpr (std::is_integral_v<T> && sizeof(T) == sizeof(Word)) {
      atomicAdd(reinterpret_cast<Word*>(element), static_cast<Word>(value));
    } else {
      atomicAdd(element, value);
    }
  }
#endif

  T* element;
  const Lanes* lanes;
};

// Of several bad indexes, it keeps the largest as an unsigned number, so that
// the error does not depend on the order of the calls.
struct BadIndex {
  unsigned long long is_found, index;
};

struct AllBounds {
  static constexpr int kMost = 8;
  int count = 0;
  int cleared = 0;  // On a GPU, the next loop zeroes the rest.
  struct {
    const char* name;
    int64_t limit;
    BadIndex* bad;
  } each[kMost];
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOPS_BASE_H_
