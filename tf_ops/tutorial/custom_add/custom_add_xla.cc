// The kernel for jit_compile=True.

#include "tensorflow/core/framework/op_kernel.h"

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tf_ops/tutorial/custom_add/custom_add_shapes.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;

class CustomAddXlaOp : public tf::XlaOpKernel {
 public:
  using XlaOpKernel::XlaOpKernel;

  void Compile(tf::XlaOpKernelContext* context) override {
    const absl::StatusOr<xla::Shape> a = context->InputXlaShape(0);
    const absl::StatusOr<xla::Shape> b = context->InputXlaShape(1);
    OP_REQUIRES_OK(context, a.status());
    OP_REQUIRES_OK(context, b.status());
    OP_REQUIRES_OK(context,
                   CheckCustomAddShapes(tf::TensorShape(a->dimensions()),
                                        tf::TensorShape(b->dimensions())));
    context->SetOutput(0, xla::Add(context->Input(0), context->Input(1)));
  }
};

REGISTER_XLA_OP(Name("CustomAdd"), CustomAddXlaOp);

}  // namespace
}  // namespace tf_opkit
