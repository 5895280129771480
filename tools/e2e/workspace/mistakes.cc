#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#if defined(BAD_OP_DEF)
REGISTER_OP("Misspelled").Input("x: flaot");

#elif defined(KERNEL_TWICE)
struct TwiceOp : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext*) override {}
};
REGISTER_KERNEL_BUILDER(Name("Twice").Device("CPU"), TwiceOp);
REGISTER_KERNEL_BUILDER(Name("Twice").Device("CPU"), TwiceOp);

#elif defined(OLD_SPELLING)
tensorflow::PersistentTensor kept;

#elif defined(STILL_EXACT)
#include "third_party/eigen3/Eigen/Core"

auto status = tensorflow::Status::OK();

#elif defined(MISSING)
#include "tensorflow/core/kernels/fill_functor.h"

namespace my {
void Nowhere(int, float);
}

void Compute(tensorflow::OpKernelContext* context, tensorflow::Tensor& y) {
  my::Nowhere(1, 2);
  tensorflow::functor::SetZeroFunctor<Eigen::ThreadPoolDevice, float>()(
      context->eigen_cpu_device(), y.flat<float>());
}
#endif
