// One kernel template for many types, and three ways to register it.

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/register_types.h"

#include "tf_ops/common/elementwise.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

template <typename T>
class ZeroOutOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    if (input.NumElements() == 0) return context->set_output(0, input);

    // Read it first: the output may take over the input's buffer.
    const T first = input.unaligned_flat<T>()(0);
    OP_REQUIRES_OK(context, Elementwise<T>(context, [] { return T(0); }));
    context->mutable_output(0)->unaligned_flat<T>()(0) = first;
  }
};

// One by one.
REGISTER_KERNEL_BUILDER(
    Name("ZeroOutV2>ZeroOut").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
    ZeroOutOp<float>);
REGISTER_KERNEL_BUILDER(Name("ZeroOutV2>ZeroOut")
                            .Device(tf::DEVICE_CPU)
                            .TypeConstraint<double>("T"),
                        ZeroOutOp<double>);
REGISTER_KERNEL_BUILDER(Name("ZeroOutV2>ZeroOut")
                            .Device(tf::DEVICE_CPU)
                            .TypeConstraint<int32_t>("T"),
                        ZeroOutOp<int32_t>);

// With a macro of our own.
#define REGISTER_ZERO_OUT_2(T)                         \
  REGISTER_KERNEL_BUILDER(Name("ZeroOutV2>ZeroOut2")   \
                              .Device(tf::DEVICE_CPU)  \
                              .TypeConstraint<T>("T"), \
                          ZeroOutOp<T>)
REGISTER_ZERO_OUT_2(float);
REGISTER_ZERO_OUT_2(double);
REGISTER_ZERO_OUT_2(int32_t);

// With one of TensorFlow's lists of types.
#define REGISTER_ZERO_OUT_3(T)                         \
  REGISTER_KERNEL_BUILDER(Name("ZeroOutV2>ZeroOut3")   \
                              .Device(tf::DEVICE_CPU)  \
                              .TypeConstraint<T>("T"), \
                          ZeroOutOp<T>);
TF_CALL_REAL_NUMBER_TYPES(REGISTER_ZERO_OUT_3)

}  // namespace
}  // namespace tf_opkit
