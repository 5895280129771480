// One kernel class checks the inputs; a functor for each device computes.

#if GOOGLE_CUDA
#define EIGEN_USE_GPU  // Enables Eigen::GpuDevice, which has the stream.
#endif

#include "tensorflow/core/framework/op_kernel.h"

#include "tf_ops/common/elementwise.h"
#include "tf_ops/common/wrapping_add.h"
#include "tf_ops/tutorial/custom_add/custom_add_shapes.h"

#if GOOGLE_CUDA
#include "tf_ops/common/cuda_status.h"
#include "tf_ops/tutorial/custom_add/custom_add_launch.h"
#endif

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

template <typename Functor>
class CustomAddOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, CheckCustomAddShapes(context->input(0).shape(),
                                                 context->input(1).shape()));
    OP_REQUIRES_OK(context, Functor()(context));
  }
};

#define REGISTER_CUSTOM_ADD(device, Functor, T)                \
  REGISTER_KERNEL_BUILDER(                                     \
      Name("CustomAdd").Device(device).TypeConstraint<T>("T"), \
      CustomAddOp<Functor<T>>)

template <typename T>
struct AddOnCpu {
  absl::Status operator()(tf::OpKernelContext* context) const {
    return Elementwise<T>(context, [](T a, T b) { return WrappingAdd(a, b); });
  }
};

REGISTER_CUSTOM_ADD(tf::DEVICE_CPU, AddOnCpu, int32_t);
REGISTER_CUSTOM_ADD(tf::DEVICE_CPU, AddOnCpu, float);
REGISTER_CUSTOM_ADD(tf::DEVICE_CPU, AddOnCpu, double);

#if GOOGLE_CUDA
template <typename T>
struct AddOnGpu {
  absl::Status operator()(tf::OpKernelContext* context) const {
    const tf::Tensor& a = context->input(0);
    const tf::Tensor& b = context->input(1);
    tf::Tensor* c = nullptr;
    const absl::Status allocated =
        context->forward_input_or_allocate_output({0, 1}, 0, a.shape(), &c);
    if (!allocated.ok()) return allocated;
    return LaunchStatus(LaunchCustomAdd(
        a.unaligned_flat<T>().data(), b.unaligned_flat<T>().data(),
        a.NumElements(), c->unaligned_flat<T>().data(),
        context->eigen_gpu_device().stream()));
  }
};

REGISTER_CUSTOM_ADD(tf::DEVICE_GPU, AddOnGpu, int32_t);
REGISTER_CUSTOM_ADD(tf::DEVICE_GPU, AddOnGpu, float);
REGISTER_CUSTOM_ADD(tf::DEVICE_GPU, AddOnGpu, double);
#endif

}  // namespace
}  // namespace tf_opkit
