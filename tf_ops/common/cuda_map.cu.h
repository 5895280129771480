// An elementwise CUDA kernel and its launch. It needs no TensorFlow header.

#ifndef TF_OPS_COMMON_CUDA_MAP_CU_H_
#define TF_OPS_COMMON_CUDA_MAP_CU_H_

#include <algorithm>
#include <cstdint>
#include <cuda_runtime.h>

#include "tf_ops/common/pack.h"

namespace tf_opkit {
namespace internal {

template <int kWidth, typename Fn, typename T, typename... In>
__device__ void MapPack(Fn fn, T* out, Pack<In, kWidth>... in) {
  Pack<T, kWidth> result;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) result.values[i] = fn(in.values[i]...);
  *reinterpret_cast<Pack<T, kWidth>*>(out) = result;
}

template <int kWidth, typename Fn, typename T, typename... In>
__global__ void MapKernel(Fn fn, int64_t n, T* out, const In*... in) {
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  const int64_t packed = n - n % kWidth;
  for (int64_t i = thread * kWidth; i < packed; i += threads * kWidth) {
    MapPack<kWidth>(fn, out + i,
                    *reinterpret_cast<const Pack<In, kWidth>*>(in + i)...);
  }
  if (const int64_t i = packed + thread; i < n) out[i] = fn(in[i]...);
}

template <int kWidth, typename Fn, typename T, typename... In>
cudaError_t LaunchMapKernel(cudaStream_t stream, Fn fn, int64_t n, T* out,
                            const In*... in) {
  constexpr int kThreads = 256;
  const unsigned blocks = std::min<int64_t>(n / kWidth / kThreads + 1, 1 << 30);
  void* arguments[] = {&fn, &n, &out, &in...};
  // Unlike <<<>>> with cudaGetLastError(), this reports no earlier error.
  return cudaLaunchKernel(MapKernel<kWidth, Fn, T, In...>, blocks, kThreads,
                          arguments, 0, stream);
}

}  // namespace internal

// Queues out[i] = fn(in[i]...) on `stream` and returns without waiting. `out`
// may equal an input of its type. The arrays may differ in type, and need only
// their elements' alignment. Does nothing if n == 0.
template <typename Fn, typename T, typename... In>
cudaError_t CudaMap(cudaStream_t stream, Fn fn, int64_t n, T* out,
                    const In*... in) {
  if (n == 0) return cudaSuccess;
  constexpr int kWidth = internal::kPackWidth<T, In...>;
  return internal::CanPack<kWidth>(out, in...)
             ? internal::LaunchMapKernel<kWidth>(stream, fn, n, out, in...)
             : internal::LaunchMapKernel<1>(stream, fn, n, out, in...);
}

}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_CUDA_MAP_CU_H_
