// A GPU kernel that is written with TensorFlow's own helpers, by their old
// name.

#define EIGEN_USE_GPU

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "tensorflow/core/util/cuda_kernel_helper.h"

namespace {

namespace tf = ::tensorflow;

__global__ void Tally(const float* x, int n, Eigen::half* counts,
                      float* largest) {
  for (int i : tf::GpuGridRangeX(n)) {
    tf::GpuAtomicAdd(counts + i % 3, Eigen::half(tf::ldg(x + i) > 0));
    tf::GpuAtomicMax(largest, x[i]);
  }
}

struct SummaryOp : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const auto x = context->input(0).matrix<float>();
    tf::Tensor *counts, *largest, *sum, *rows;
    OP_REQUIRES_OK(context, context->allocate_output(0, {3}, &counts));
    OP_REQUIRES_OK(context, context->allocate_output(1, {}, &largest));
    OP_REQUIRES_OK(context, context->allocate_output(2, {}, &sum));
    OP_REQUIRES_OK(context,
                   context->allocate_output(3, {x.dimension(0)}, &rows));
    const Eigen::GpuDevice& gpu = context->eigen_gpu_device();
    gpu.memset(counts->data(), 0, counts->TotalBytes());
    largest->scalar<float>().device(gpu) =
        largest->scalar<float>().constant(-1);
    sum->scalar<float>().device(gpu) = x.sum();
    rows->vec<float>().device(gpu) = x.tanh().sum(Eigen::array<int, 1>{1});
    const auto size = tf::GetGpuLaunchConfig(x.size(), gpu, Tally, 0, 0);
    TF_CHECK_OK(tf::GpuLaunchKernel(
        Tally, size.block_count, size.thread_per_block, 0,
        tf::GetCudaStream(context), x.data(), x.size(),
        counts->flat<Eigen::half>().data(), largest->flat<float>().data()));
  }
};

REGISTER_OP("Summary")
    .Input("x: float")
    .Output("counts: half")
    .Output("largest: float")
    .Output("sum: float")
    .Output("rows: float");
REGISTER_KERNEL_BUILDER(Name("Summary").Device(tf::DEVICE_GPU), SummaryOp);

}  // namespace
