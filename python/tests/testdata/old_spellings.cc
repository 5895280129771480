// An op as it was written for TensorFlow 1.

// clang-format off
#include "tensorflow/core/framework/common_shape_fns.h"
#include "third_party/eigen3/unsupported/Eigen/CXX11/Tensor"
#include "third_party/tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/kernels/bounds_check.h"
#include "tensorflow/core/platform/default/integral_types.h"
// clang-format on

using namespace tensorflow;

static_assert(sizeof(Status) == sizeof(void*));

static Status Check(int64 index, int64 size) {
  if (FastBoundsCheck(index, size)) return Status::OK();
  return Status(error::OUT_OF_RANGE, "There is no such element, nor any near");
}

class ElementOp : public OpKernel {
 public:
  explicit ElementOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("index", &index_));
  }

  void Compute(OpKernelContext* context) override LOCKS_EXCLUDED(mutex_) {
    const auto x = context->input(0).flat<float>();
    mutex_lock lock(mutex_);
    const Status status = Check(index_, x.size());
    const char* kept = status.error_message().c_str();
    OP_REQUIRES(context, status.ok(),
                Status(status.code(), status.error_message() + "! " + kept));
    context->set_output(0, Tensor(x(index_)));
  }

 private:
  mutex mutex_;
  int64 index_ GUARDED_BY(mutex_);
};

REGISTER_OP("OldElement")
    .Input("x: float")
    .Output("y: float")
    .Attr("index: int")
    .SetShapeFn([](shape_inference::InferenceContext* context) {
      context->set_output(0, context->Scalar());
      return ::tensorflow::Status::OK();
    });
REGISTER_KERNEL_BUILDER(Name("OldElement").Device(DEVICE_CPU), ElementOp);
