// An XLA kernel for the op Number, which another library declares.

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"

namespace {

struct SevenOp : tensorflow::XlaOpKernel {
  using XlaOpKernel::XlaOpKernel;

  void Compile(tensorflow::XlaOpKernelContext* context) override {
    context->SetConstantOutput(0, tensorflow::Tensor(int32_t{7}));
  }
};

REGISTER_XLA_OP(Name("Number"), SevenOp);

}  // namespace
