#define EIGEN_USE_THREADS

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "helper.h"
#include "tensorflow/core/kernels/fill_functor.h"

static_assert(TF_MAJOR_VERSION == 2 && TF_MINOR_VERSION >= 16);

namespace tf = ::tensorflow;

REGISTER_OP("Awkward").Attr("text: string").Output("y: float");

class AwkwardOp : public tf::OpKernel {
 public:
  explicit AwkwardOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("text", &text_));
  }

  void Compute(tf::OpKernelContext* context) override {
    tf::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {2}, &y));
    tf::functor::SetZeroFunctor<Eigen::ThreadPoolDevice, float>()(
        context->eigen_cpu_device(), y->flat<float>());
    y->flat<float>()(0) = NumberIn(text_);
  }

 private:
  std::string text_;
};

REGISTER_KERNEL_BUILDER(Name("Awkward").Device(tf::DEVICE_CPU), AwkwardOp);
