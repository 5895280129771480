// The calls of CUDA's runtime around a kernel. Only nvcc compiles this.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_H_

#include <cuda_runtime.h>

#include "opkit/private/parallel.h"

namespace opkit::internal {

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

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_H_
