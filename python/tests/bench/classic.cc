// A classic op with a slow loop.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"

#include <cmath>

namespace tf = ::tensorflow;

class Kernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context,
                   context->allocate_output(0, input.shape(), &output));
    const auto x = input.flat<float>();
    auto y = output->flat<float>();
    for (int64_t i = 0; i < x.size(); ++i) y(i) = std::tanh(x(i));  // Classic
  }
};

REGISTER_OP("BenchClassic")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("BenchClassic").Device(tf::DEVICE_CPU), Kernel);
