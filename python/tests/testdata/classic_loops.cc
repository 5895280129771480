// A classic op that uses tf_ops/common/loops.h, on both devices.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "tf_ops/common/loops.h"

namespace tf = ::tensorflow;

// Sums the sigmoids of the rows of x that `ids` names.
REGISTER_OP("ClassicBag")
    .Input("x: half")
    .Input("ids: int64")
    .Output("y: half")
    .SetShapeFn(tf::shape_inference::UnknownShape);

class ClassicBagOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor &table = context->input(0), &picks = context->input(1);
    OP_REQUIRES(context, table.dims() == 2,
                absl::InvalidArgumentError("x must be a matrix"));
    const int64_t d = table.dim_size(1);
    tf::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {d}, &y));
    const Eigen::half* x = table.flat<Eigen::half>().data();
    const int64_t* ids = picks.flat<int64_t>().data();

    const tf_opkit::Loops loops(context);
    const opkit::Bounds rows = loops.Bounds("ids", table.dim_size(0));
    const auto add = OPKIT_LAMBDA([=](opkit::Row i, auto sum) {
      if (!rows.Contains(ids[i])) return;
      i.ForEach(
          d, [=](int64_t j) { sum[j] += opkit::Sigmoid(x[ids[i] * d + j]); });
    });
    loops.ParallelSum(picks.NumElements(), opkit::Into(y->flat<Eigen::half>()),
                      add, d);
  }
};

REGISTER_KERNEL_BUILDER(Name("ClassicBag").Device(tf::DEVICE_CPU),
                        ClassicBagOp);
#ifdef __CUDACC__
REGISTER_KERNEL_BUILDER(Name("ClassicBag").Device(tf::DEVICE_GPU),
                        ClassicBagOp);
#endif
