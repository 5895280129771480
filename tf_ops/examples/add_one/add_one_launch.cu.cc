#include "tf_ops/common/cuda_map.cu.h"
#include "tf_ops/common/wrapping_add.h"
#include "tf_ops/examples/add_one/add_one_launch.h"

namespace tf_opkit {
namespace {

struct AddOne {
  __device__ int32_t operator()(int32_t x) const { return WrappingAdd(x, 1); }
};

}  // namespace

cudaError_t LaunchAddOne(const int32_t* in, int64_t n, int32_t* out,
                         cudaStream_t stream) {
  return CudaMap(stream, AddOne{}, n, out, in);
}

}  // namespace tf_opkit
