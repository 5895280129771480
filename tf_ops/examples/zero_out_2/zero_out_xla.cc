// The kernel for jit_compile=True.

#include "tensorflow/core/framework/op_kernel.h"

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

class ZeroOutXlaOp : public tf::XlaOpKernel {
 public:
  using XlaOpKernel::XlaOpKernel;

  // Keeps the element whose every index is 0.
  void Compile(tf::XlaOpKernelContext* context) override {
    const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(0);
    OP_REQUIRES_OK(context, shape.status());
    xla::XlaBuilder* builder = context->builder();
    const xla::XlaOp zero = xla::ConstantR0<int64_t>(builder, 0);
    const xla::Shape indices =
        xla::ShapeUtil::MakeShape(xla::S64, shape->dimensions());
    xla::XlaOp is_first = xla::ConstantR0(builder, true);
    for (size_t axis = 0; axis < shape->dimensions().size(); ++axis) {
      is_first =
          xla::And(is_first, xla::Eq(xla::Iota(builder, indices, axis), zero));
    }
    const xla::XlaOp zeros =
        xla::Broadcast(xla::ConvertElementType(zero, shape->element_type()),
                       shape->dimensions());
    context->SetOutput(0, xla::Select(is_first, context->Input(0), zeros));
  }
};

REGISTER_XLA_OP(Name("ZeroOutV2>ZeroOut"), ZeroOutXlaOp);
REGISTER_XLA_OP(Name("ZeroOutV2>ZeroOut2"), ZeroOutXlaOp);
REGISTER_XLA_OP(Name("ZeroOutV2>ZeroOut3"), ZeroOutXlaOp);

}  // namespace
}  // namespace tf_opkit
