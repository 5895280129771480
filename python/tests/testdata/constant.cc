// A library for each way that two can meet. It declares the op TEST_OP if
// TEST_DECLARE is set, and has a kernel that returns TEST_RESULT if that is
// set.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#define QUOTE_(x) #x
#define QUOTE(x) QUOTE_(x)

#ifdef TEST_DECLARE
REGISTER_OP(QUOTE(TEST_OP))
    .Attr("T: {float, double} = DT_FLOAT")
    .Output("y: int32")
    .SetIsStateful();
#endif

#ifdef TEST_RESULT
namespace {

class ConstantOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    tensorflow::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {}, &y));
    y->scalar<int32_t>()() = TEST_RESULT;
  }
};

#ifndef TEST_KERNEL
#define TEST_KERNEL TypeConstraint<float>("T")
#endif

REGISTER_KERNEL_BUILDER(Name(QUOTE(TEST_OP)).Device("CPU").TEST_KERNEL,
                        ConstantOp);

}  // namespace
#endif
