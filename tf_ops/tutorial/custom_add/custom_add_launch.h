#ifndef TF_OPS_TUTORIAL_CUSTOM_ADD_CUSTOM_ADD_LAUNCH_H_
#define TF_OPS_TUTORIAL_CUSTOM_ADD_CUSTOM_ADD_LAUNCH_H_

#include <cstdint>
#include <cuda_runtime_api.h>

namespace tf_opkit {

// Adds `n` elements of device memory, asynchronously on `stream`, and returns
// the launch's error. `c` may equal `a` or `b`. T is int32_t, float or double.
template <typename T>
cudaError_t LaunchCustomAdd(const T* a, const T* b, int64_t n, T* c,
                            cudaStream_t stream);

}  // namespace tf_opkit

#endif  // TF_OPS_TUTORIAL_CUSTOM_ADD_CUSTOM_ADD_LAUNCH_H_
