// The smallest complete kernel: read an input, allocate an output, fill it.

#include "tensorflow/core/framework/op_kernel.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

class ZeroOutOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context,
                   context->allocate_output(0, input.shape(), &output));
    if (input.NumElements() == 0) return;

    output->flat<int32_t>().setZero();
    output->flat<int32_t>()(0) = input.unaligned_flat<int32_t>()(0);
  }
};

REGISTER_KERNEL_BUILDER(Name("ZeroOutV1>ZeroOut").Device(tf::DEVICE_CPU),
                        ZeroOutOp);

}  // namespace
}  // namespace tf_opkit
