// Ops that double a vector. Their CPU kernel is right, and planted.cu.cc has
// their GPU kernels, which are right only where the name starts with Sound.

#define EIGEN_USE_GPU

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "planted.h"
#include "xla/stream_executor/stream.h"

namespace {

namespace tf = ::tensorflow;

struct CpuKernel : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    y->flat<float>() = 2.f * x.unaligned_flat<float>();
  }
};

// As TensorFlow's GetGpuStream does.
cudaStream_t ExecutorsStream(tf::OpKernelContext* context) {
  auto* stream = context->op_device_context()->stream();
  return static_cast<cudaStream_t>(stream->platform_specific_handle().stream);
}

// It is asynchronous, and may reuse its input, as real ones are and do.
template <void (*kLaunch)(Call)>
struct GpuKernel : tf::AsyncOpKernel {
  using AsyncOpKernel::AsyncOpKernel;

  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor* y;
    OP_REQUIRES_OK_ASYNC(
        context,
        context->forward_input_or_allocate_output({0}, 0, x.shape(), &y), done);
    if (const int n = x.NumElements(); n || kLaunch == EmptyLaunch) {
      kLaunch({x.unaligned_flat<float>().data(), y->flat<float>().data(), n,
               kLaunch == Sound ? ExecutorsStream(context)
                                : context->eigen_gpu_device().stream()});
    }
    done();
  }
};

struct HostOutputKernel : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    context->set_output(0, tf::Tensor(tf::DT_FLOAT, context->input(0).shape()));
  }
};

struct EventManagerKernel : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const auto* info = context->device()->tensorflow_accelerator_device_info();
    *reinterpret_cast<volatile char*>(info->event_mgr) = 1;
  }
};

#define OP(name, gpu_builder, Kernel)                           \
  REGISTER_OP(name)                                             \
      .Input("x: float")                                        \
      .Output("y: float")                                       \
      .SetShapeFn(tf::shape_inference::UnchangedShape);         \
  REGISTER_KERNEL_BUILDER(Name(name).Device("CPU"), CpuKernel); \
  REGISTER_KERNEL_BUILDER(Name(name).Device("GPU") gpu_builder, Kernel);
#define LAUNCHING(name) OP(#name, , GpuKernel<name>)

EACH_LAUNCHER(LAUNCHING)
OP("HostInput", .HostMemory("x"), GpuKernel<Sound>)
OP("HostOutput", , HostOutputKernel)
OP("EventManager", , EventManagerKernel)

REGISTER_OP("SoundOnlyOnGpu")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("SoundOnlyOnGpu").Device("GPU"), GpuKernel<Sound>);

}  // namespace
