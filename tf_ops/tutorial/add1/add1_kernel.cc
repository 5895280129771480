// An op whose gradient is another op.

#include "tensorflow/core/framework/op_kernel.h"

#include "tf_ops/common/elementwise.h"
#include "tf_ops/common/wrapping_add.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

template <typename T>
class Add1Op : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const auto add1 = [](T x) { return WrappingAdd(x, T(1)); };
    OP_REQUIRES_OK(context, Elementwise<T>(context, add1));
  }
};

class Add1GradOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    context->set_output(0, context->input(0));  // Shares the buffer: no copy.
  }
};

#define REGISTER_ADD1(T)   \
  REGISTER_KERNEL_BUILDER( \
      Name("Add1").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"), Add1Op<T>)
REGISTER_ADD1(float);
REGISTER_ADD1(double);
REGISTER_ADD1(int32_t);

REGISTER_KERNEL_BUILDER(Name("Add1Grad").Device(tf::DEVICE_CPU), Add1GradOp);

}  // namespace
}  // namespace tf_opkit
