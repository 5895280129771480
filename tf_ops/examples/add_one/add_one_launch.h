#ifndef TF_OPS_EXAMPLES_ADD_ONE_ADD_ONE_LAUNCH_H_
#define TF_OPS_EXAMPLES_ADD_ONE_ADD_ONE_LAUNCH_H_

#include <cstdint>
#include <cuda_runtime_api.h>

namespace tf_opkit {

// Adds 1 to `n` elements of device memory, asynchronously on `stream`, and
// returns the launch's error. `out` may equal `in`.
cudaError_t LaunchAddOne(const int32_t* in, int64_t n, int32_t* out,
                         cudaStream_t stream);

}  // namespace tf_opkit

#endif  // TF_OPS_EXAMPLES_ADD_ONE_ADD_ONE_LAUNCH_H_
