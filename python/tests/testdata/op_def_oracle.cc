// An op that gives TensorFlow's own verdict on a change to an OpDef.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "tensorflow/core/framework/op_def_util.h"

namespace {

namespace tf = ::tensorflow;

REGISTER_OP("Verdict")
    .Attr("before: string")
    .Attr("after: string")
    .Output("objection: string");

class VerdictOp : public tf::OpKernel {
 public:
  explicit VerdictOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    for (auto [name, op] : {std::pair{"before", &old_}, {"after", &new_}}) {
      std::string bytes;
      OP_REQUIRES_OK(context, context->GetAttr(name, &bytes));
      OP_REQUIRES(context, op->ParseFromString(bytes),
                  absl::InvalidArgumentError(name));
      OP_REQUIRES_OK(context, tf::ValidateOpDef(*op));
    }
  }

  void Compute(tf::OpKernelContext* context) override {
    absl::Status status = tf::OpDefCompatible(old_, new_);
    status.Update(tf::OpDefAttrDefaultsUnchanged(old_, new_));
    context->set_output(0, tf::Tensor(tf::tstring(status.message())));
  }

 private:
  tf::OpDef old_, new_;
};

REGISTER_KERNEL_BUILDER(Name("Verdict").Device("CPU"), VerdictOp);

}  // namespace
