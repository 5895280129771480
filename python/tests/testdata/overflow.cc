// Defects for the sanitizers to find.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

REGISTER_OP("NextOf").Input("x: int32").Attr("i: int").Output("y: int32");

struct NextOfOp : tensorflow::OpKernel {
  explicit NextOfOp(tensorflow::OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("i", &i));
  }
  void Compute(tensorflow::OpKernelContext* c) override {
    c->set_output(
        0, tensorflow::Tensor(c->input(0).flat<int32_t>().data()[i] + 1));
  }
  int i;
};

REGISTER_KERNEL_BUILDER(Name("NextOf").Device("CPU"), NextOfOp);
