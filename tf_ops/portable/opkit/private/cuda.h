// What only nvcc compiles: loops on a GPU, and the calls of CUDA's runtime.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_H_

#include <cuda_runtime.h>

#include "opkit/private/parallel.h"

#ifndef __CUDACC_EXTENDED_LAMBDA__
#error "With nvcc, opkit/op.h needs --extended-lambda."
#endif

// nvcc cannot inline a __host__ __device__ lambda on the CPU, which makes a
// loop many times slower. So the CPU and the GPU each get a lambda.
#define OPKIT_PRIVATE_LAMBDA(...)   \
  ::opkit::internal::ForEachDevice( \
      __VA_ARGS__,                  \
      [=] __device__(int64_t opkit_index) { (__VA_ARGS__)(opkit_index); })

namespace opkit {
namespace internal {

template <typename OnCpu, typename OnGpu>
Lambda<OnCpu, OnGpu> ForEachDevice(OnCpu cpu, OnGpu gpu) {
  return {cpu, gpu};
}

template <typename Work>
__global__ void EachOnGpu(int64_t n, Work work) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n;
       i += step)
    work(i);
}

OPKIT_PRIVATE_COLD bool GpuFits() {
#if defined(OPKIT_CUDA_VERSION) && !defined(__CUDA_ARCH__)
  // From tf_opkit's cuda_guard.h, which a plain nvcc command lacks.
  static const char* const device = opkit_cuda_guard::NameForGpu(&device);
  return !std::strcmp(device, "GPU");
#else
  return true;
#endif
}

OPKIT_PRIVATE_COLD const char* TakeCudaError() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

template <>
inline const Gpu* GpuIf<true>() {
  static constexpr Gpu kGpu = {GpuFits, TakeCudaError};
  return &kGpu;
}

}  // namespace internal

template <typename OnCpu, typename OnGpu>
void Context::ParallelFor(int64_t n, const internal::Lambda<OnCpu, OnGpu>& work,
                          int64_t cost) const {
  if (!on_gpu()) return ParallelFor(n, work.cpu, cost);
  if (n <= 0) return;
  // A thread has at most 255 registers, so this many threads always fit.
  constexpr int64_t kThreads = 256, kMostBlocks = 1 << 16;
  const unsigned blocks = Min((n - 1) / kThreads + 1, kMostBlocks);
  // clang-format off
  internal::EachOnGpu<<<blocks, kThreads, 0, stream()>>>(n, work.gpu);
  // clang-format on
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_H_
