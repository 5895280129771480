// A CUDA kernel on TensorFlow's stream, and a CPU kernel for everywhere else.

#if GOOGLE_CUDA
#define EIGEN_USE_GPU  // Enables Eigen::GpuDevice, which has the stream.
#endif

#include "tensorflow/core/framework/op_kernel.h"

#include "tf_ops/common/elementwise.h"
#include "tf_ops/common/wrapping_add.h"

#if GOOGLE_CUDA
#include "tf_ops/common/cuda_status.h"
#include "tf_ops/examples/add_one/add_one_launch.h"
#endif

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

class AddOneCpuOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const auto add_one = [](int32_t x) { return WrappingAdd(x, 1); };
    OP_REQUIRES_OK(context, Elementwise<int32_t>(context, add_one));
  }
};

REGISTER_KERNEL_BUILDER(Name("AddOne").Device(tf::DEVICE_CPU), AddOneCpuOp);

#if GOOGLE_CUDA
class AddOneGpuOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->forward_input_or_allocate_output(
                                {0}, 0, input.shape(), &output));
    const cudaError_t launched = LaunchAddOne(
        input.unaligned_flat<int32_t>().data(), input.NumElements(),
        output->unaligned_flat<int32_t>().data(),
        context->eigen_gpu_device().stream());
    OP_REQUIRES_OK(context, LaunchStatus(launched));
  }
};

REGISTER_KERNEL_BUILDER(Name("AddOne").Device(tf::DEVICE_GPU), AddOneGpuOp);
#endif

}  // namespace
}  // namespace tf_opkit
