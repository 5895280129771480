// Ops that double a vector. Their CPU kernel is right, and planted.cu.cc has
// their GPU kernels, which are right only where the name starts with Sound.

#define EIGEN_USE_GPU

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"

#include <future>

#include "planted.h"
#include "tensorflow/core/common_runtime/device/device_event_mgr.h"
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

// How an op keeps a pinned tensor until the GPU has read it.
enum class Keeps { kNot, kInCallback, kByBlocking };

template <Keeps kKeeps>
struct PinnedKernel : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& x = context->input(0);
    tf::Tensor *y, pinned;
    tf::AllocatorAttributes where;
    where.set_on_host(true);
    where.set_gpu_compatible(true);
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    OP_REQUIRES_OK(
        context, context->allocate_temp(x.dtype(), x.shape(), &pinned, where));
    pinned.flat<float>() = 2.f * x.unaligned_flat<float>();
    Upload({pinned.flat<float>().data(), y->flat<float>().data(),
            int(x.NumElements()), ExecutorsStream(context)});
    const auto* gpu = context->device()->tensorflow_accelerator_device_info();
    const auto done = std::make_shared<std::promise<void>>();
    const tf::Tensor kept =
        kKeeps == Keeps::kInCallback ? pinned : tf::Tensor();
    gpu->event_mgr->ThenExecute(gpu->stream,
                                [kept, done] { done->set_value(); });
    if (kKeeps == Keeps::kByBlocking) done->get_future().wait();
  }
};

struct ExecutorKernel : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    auto* executor = context->op_device_context()->stream()->parent();
    *reinterpret_cast<volatile char*>(executor) = 1;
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
OP("Executor", , ExecutorKernel)
OP("PinnedFreed", .HostMemory("x"), PinnedKernel<Keeps::kNot>)
OP("SoundCallback", .HostMemory("x"), PinnedKernel<Keeps::kInCallback>)
OP("SoundBlocking", .HostMemory("x"), PinnedKernel<Keeps::kByBlocking>)

REGISTER_OP("SoundOnlyOnGpu")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("SoundOnlyOnGpu").Device("GPU"), GpuKernel<Sound>);

}  // namespace
