// Stateful ops that do nothing, to compare an unarmed fault point with, and
// small ops to time the checker on.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

namespace tf = ::tensorflow;

struct NothingOp : tf::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tf::OpKernelContext* context) override {
    context->set_output(0, context->input(0));
  }
};

struct AsyncNothingOp : tf::AsyncOpKernel {
  using AsyncOpKernel::AsyncOpKernel;
  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    context->set_output(0, context->input(0));
    done();
  }
};

#define REGISTER_PEER(name, Kernel)                     \
  REGISTER_OP(name)                                     \
      .Input("x: float")                                \
      .Output("y: float")                               \
      .SetIsStateful()                                  \
      .SetShapeFn(tf::shape_inference::UnchangedShape); \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), Kernel)

REGISTER_PEER("Nothing", NothingOp);
REGISTER_PEER("AsyncNothing", AsyncNothingOp);

struct TwiceOp : tf::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    y->flat<float>() = x.flat<float>() * 2.0f;
  }
};

#define REGISTER_ONE(name)                              \
  REGISTER_OP(name)                                     \
      .Input("x: float")                                \
      .Output("y: float")                               \
      .SetShapeFn(tf::shape_inference::UnchangedShape); \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), TwiceOp)
#define REGISTER_TEN(a) \
  REGISTER_ONE(a "0");  \
  REGISTER_ONE(a "1");  \
  REGISTER_ONE(a "2");  \
  REGISTER_ONE(a "3");  \
  REGISTER_ONE(a "4");  \
  REGISTER_ONE(a "5");  \
  REGISTER_ONE(a "6");  \
  REGISTER_ONE(a "7");  \
  REGISTER_ONE(a "8");  \
  REGISTER_ONE(a "9")

REGISTER_TEN("Twice");
REGISTER_TEN("Twice1");

}  // namespace
