#ifndef TF_OPS_COMMON_CUDA_STATUS_H_
#define TF_OPS_COMMON_CUDA_STATUS_H_

#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace tf_opkit {

// Turns the result of a launch into a status for OP_REQUIRES_OK.
inline absl::Status LaunchStatus(cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(
      "A CUDA kernel did not launch: ", cudaGetErrorString(error),
      error == cudaErrorNoKernelImageForDevice
          ? ". Add this GPU to TF_CUDA_COMPUTE_CAPABILITIES and rebuild."
          : ""));
}

}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_CUDA_STATUS_H_
