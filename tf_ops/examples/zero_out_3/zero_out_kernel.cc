// A kernel with an attr. It validates the attr once in its constructor, and
// again against each input.

#include "tensorflow/core/framework/op_kernel.h"

#include "absl/strings/str_cat.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

class ZeroOutOp : public tf::OpKernel {
 public:
  explicit ZeroOutOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("preserve_index", &index_));
    OP_REQUIRES(context, index_ >= 0,
                absl::InvalidArgumentError(
                    absl::StrCat("Need preserve_index >= 0, got ", index_)));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    OP_REQUIRES(context, index_ < input.NumElements(),
                absl::InvalidArgumentError(absl::StrCat(
                    "preserve_index out of range: got ", index_,
                    ", but the input has ", input.NumElements(), " elements")));
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context,
                   context->allocate_output(0, input.shape(), &output));
    output->flat<int32_t>().setZero();
    output->flat<int32_t>()(index_) = input.unaligned_flat<int32_t>()(index_);
  }

 private:
  int64_t index_ = 0;
};

REGISTER_KERNEL_BUILDER(Name("ZeroOutV3>ZeroOut").Device(tf::DEVICE_CPU),
                        ZeroOutOp);

}  // namespace
}  // namespace tf_opkit
