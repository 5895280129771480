#include "tf_ops/common/cuda_map.cu.h"
#include "tf_ops/common/wrapping_add.h"
#include "tf_ops/tutorial/custom_add/custom_add_launch.h"

namespace tf_opkit {
namespace {

template <typename T>
struct Add {
  __device__ T operator()(T a, T b) const { return WrappingAdd(a, b); }
};

}  // namespace

template <typename T>
cudaError_t LaunchCustomAdd(const T* a, const T* b, int64_t n, T* c,
                            cudaStream_t stream) {
  return CudaMap(stream, Add<T>{}, n, c, a, b);
}

template cudaError_t LaunchCustomAdd(const int32_t*, const int32_t*, int64_t,
                                     int32_t*, cudaStream_t);
template cudaError_t LaunchCustomAdd(const float*, const float*, int64_t,
                                     float*, cudaStream_t);
template cudaError_t LaunchCustomAdd(const double*, const double*, int64_t,
                                     double*, cudaStream_t);

}  // namespace tf_opkit
