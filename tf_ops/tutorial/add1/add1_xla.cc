// The kernels for jit_compile=True. XLA's headers are slow to compile, so these
// have a file of their own.

#include "tensorflow/core/framework/op_kernel.h"

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

class Add1XlaOp : public tf::XlaOpKernel {
 public:
  using XlaOpKernel::XlaOpKernel;

  void Compile(tf::XlaOpKernelContext* context) override {
    const xla::XlaOp one = xla::ConvertElementType(
        xla::ConstantR0(context->builder(), 1), context->input_xla_type(0));
    context->SetOutput(0, xla::Add(context->Input(0), one));
  }
};

class Add1GradXlaOp : public tf::XlaOpKernel {
 public:
  using XlaOpKernel::XlaOpKernel;

  void Compile(tf::XlaOpKernelContext* context) override {
    context->SetOutput(0, context->Input(0));
  }
};

REGISTER_XLA_OP(Name("Add1"), Add1XlaOp);
REGISTER_XLA_OP(Name("Add1Grad"), Add1GradXlaOp);

}  // namespace
}  // namespace tf_opkit
