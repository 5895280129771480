// TensorFlow's /GPU:0, on the simulated runtime.

#define EIGEN_USE_GPU
#define EIGEN_USE_THREADS

#include <atomic>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "../runtime/api.h"
#include "../runtime/machine.h"
#include "../runtime/streams.h"
#include "built_ins.h"
#include "executor_stream.h"
#include "tensor_checks.h"
#include "tensorflow/core/common_runtime/local_device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/public/session_options.h"

namespace tf_opkit::simulator {

OPKIT_EXPORT cudaError_t CUDA_NAME(cudaGetDeviceProperties)(cudaDeviceProp*,
                                                            int);

// Defined only in the fuzzer's processes.
extern "C" __attribute__((weak, visibility("default"))) void opkit_note_kernel(
    tf::OpKernelContext* context);

namespace {

class Allocator : public tf::Allocator {
 public:
  explicit Allocator(Allocation::Kind kind) : kind_(kind) {}

  std::string Name() override { return "simulated_gpu"; }

  void* AllocateRaw(size_t, size_t size) override {
    const GpuLock lock;
    const Allocation* made = Allocate(kind_, size, "a tensor");
    return made ? reinterpret_cast<void*>(made->base) : nullptr;
  }

  void DeallocateRaw(void* pointer) override {
    const GpuLock lock;
    if (pointer) Free(*Nearest(reinterpret_cast<Address>(pointer)));
  }

  tf::AllocatorMemoryType GetMemoryType() const override {
    return kind_ == Allocation::kTensor ? tf::AllocatorMemoryType::kDevice
                                        : tf::AllocatorMemoryType::kHostPinned;
  }

 private:
  const Allocation::Kind kind_;
};

// Tensors can outlive their device.
Allocator& on_gpu = *new Allocator(Allocation::kTensor);
Allocator& pinned = *new Allocator(Allocation::kPinned);

// Like TensorFlow's own stream, it does not wait for the default stream.
Stream& ComputeStream() {
  const GpuLock lock;
  static Stream& stream = NewStream(/*is_blocking=*/false);
  return stream;
}

absl::Status StatusOf(const std::vector<Finding>& findings) {
  if (findings.empty()) return absl::OkStatus();
  return findings[0].kind == "unsupported"
             ? absl::UnimplementedError(Describe(findings))
             : absl::InternalError(Describe(findings));
}

absl::Status Copy(const tf::Tensor& from, tf::Tensor* to) {
  OpScope scope(ComputeStream(), [](Address) { return ""; });
  scope.RunUnwatched([&] {
    CopyAndWait(to->data(), from.data(), from.TotalBytes(), ComputeStream());
  });
  return StatusOf(scope.findings);
}

class Context : public tf::DeviceContext {
 public:
  stream_executor::Stream* stream() const override {
    return ExecutorStream(ComputeStream());
  }

  void CopyCPUTensorToDevice(const tf::Tensor* from, tf::Device*,
                             tf::Tensor* to, tf::StatusCallback done,
                             bool) const override {
    done(Copy(*from, to));
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Device*,
                              tf::Tensor* to,
                              tf::StatusCallback done) const override {
    done(Copy(*from, to));
  }

  void CopyDeviceTensorToCPU(const tf::Tensor* from, absl::string_view,
                             tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done) override {
    done(Copy(*from, to));
  }
};

// What `eigen_gpu_device()` returns for one op.
class EigenDevice : public tf::PerOpGpuDevice, Eigen::StreamInterface {
 public:
  ~EigenDevice() override { deallocate(scratch_); }

  const Eigen::GpuDevice& device() const override { return device_; }
  const cudaStream_t& stream() const override { return stream_; }

  const cudaDeviceProp& deviceProperties() const override {
    CUDA_NAME(cudaGetDeviceProperties)(&properties_, 0);
    return properties_;
  }

  void* allocate(size_t size) const override {
    return on_gpu.AllocateRaw(0, size);
  }
  void deallocate(void* pointer) const override {
    on_gpu.DeallocateRaw(pointer);
  }

  void* scratchpad() const override {
    if (!scratch_) {
      const char zeros[Eigen::kGpuScratchSize + sizeof(unsigned)] = {};
      scratch_ = allocate(sizeof zeros);
      CopyAndWait(scratch_, zeros, sizeof zeros, ComputeStream());
    }
    return scratch_;
  }

  unsigned* semaphore() const override {
    return static_cast<unsigned*>(scratchpad()) +
           Eigen::kGpuScratchSize / sizeof(unsigned);
  }

 private:
  const cudaStream_t stream_ = HandleOf(ComputeStream());
  mutable cudaDeviceProp properties_;
  mutable void* scratch_ = nullptr;
  Eigen::GpuDevice device_{this};
};

// One run of a custom op.
class OpRun : public OpScope {
 public:
  explicit OpRun(tf::OpKernelContext* context)
      : OpScope(
            ComputeStream(),
            [context](Address base) { return NameOfTensor(context, base); }),
        context_(context) {}

  void SetStatus() {
    Finish([this] {
      if (context_->status().ok()) CheckOutputs(context_);
    });
    if (findings.empty() && (is_broken || was_abandoned)) {
      findings.push_back(
          {"crash", "",
           "The op cannot go on after a defect that OPKIT_GPU_IGNORE hides."});
    }
    // Overwrite the op's own error, which may be only a consequence of the
    // defect. SetStatus would keep it.
    if (!findings.empty()) {
      const_cast<absl::Status&>(context_->status()) = StatusOf(findings);
    }
  }

 private:
  tf::OpKernelContext* const context_;
};

class Device : public tf::LocalDevice {
 public:
  Device(const tf::SessionOptions& options, const std::string& name)
      : LocalDevice(options,
                    BuildDeviceAttributes(name, tf::DeviceType("GPU"),
                                          tf::Bytes(TotalBytes()), {},
                                          "device: 0, name: Simulated GPU")) {
    info_.default_context = context_.get();
    info_.stream = context_->stream();
    info_.event_mgr =
        reinterpret_cast<tf::EventMgr*>(StartOf(Window::kForbidden));
    info_.gpu_id = 0;
    set_tensorflow_accelerator_device_info(&info_);
  }

  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    if (!attributes.on_host()) return &on_gpu;
    // TensorFlow also asks for pinned memory for its own copies, which need no
    // checks.
    const bool is_pinned = attributes.gpu_compatible() && OpScope::Current();
    return is_pinned ? &pinned : tf::cpu_allocator();
  }

  absl::Status Sync() override { return absl::OkStatus(); }

  absl::Status TryGetDeviceContext(tf::DeviceContext** context) override {
    (*context = context_.get())->Ref();
    return absl::OkStatus();
  }

  tf::PerOpGpuDevice* MakeGpuDevice() override { return new EigenDevice; }

  void Compute(tf::OpKernel* kernel, tf::OpKernelContext* context) override {
    if (IsPlumbing(kernel->type_string())) return kernel->Compute(context);
    if (opkit_note_kernel) opkit_note_kernel(context);
    OpRun run(context);
    run.Run([=] { kernel->Compute(context); });
    run.SetStatus();
  }

  void ComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    tf::AsyncOpKernel::DoneCallback done) override {
    if (IsPlumbing(kernel->type_string()))
      return kernel->ComputeAsync(context, done);
    if (opkit_note_kernel) opkit_note_kernel(context);
    // The op is over once it has both returned and called back.
    const auto run = std::make_shared<OpRun>(context);
    const auto waits = std::make_shared<std::atomic<int>>(2);
    const auto arrive = [run, waits, done] {
      if (--*waits) return;
      run->SetStatus();
      done();
    };
    run->Run([&] { kernel->ComputeAsync(context, arrive); });
    if (run->was_abandoned) *waits = 1;
    arrive();
  }

  absl::Status MakeTensorFromProto(const tf::TensorProto& proto,
                                   tf::AllocatorAttributes attributes,
                                   tf::Tensor* tensor) override {
    tf::Tensor on_host;
    if (!on_host.FromProto(tf::cpu_allocator(), proto)) {
      return absl::InvalidArgumentError("Cannot parse a tensor's proto.");
    }
    if (attributes.on_host() || !tf::DataTypeCanUseMemcpy(on_host.dtype())) {
      *tensor = on_host;
      return absl::OkStatus();
    }
    *tensor = tf::Tensor(&on_gpu, on_host.dtype(), on_host.shape());
    if (tensor->IsInitialized()) return Copy(on_host, tensor);
    return absl::ResourceExhaustedError(
        "The simulated GPU is full. Raise OPKIT_GPU_MEMORY_MB.");
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Tensor* to,
                              const tf::DeviceContext*,
                              tf::StatusCallback done) override {
    done(Copy(*from, to));
  }

 private:
  const tf::core::RefCountPtr<Context> context_{new Context};
  AcceleratorDeviceInfo info_;
};

class Factory : public tf::DeviceFactory {
 public:
  absl::Status ListPhysicalDevices(std::vector<std::string>* devices) override {
    devices->push_back("/physical_device:GPU:0");
    return absl::OkStatus();
  }

  absl::Status GetDeviceDetails(
      int, std::unordered_map<std::string, std::string>* details) override {
    (*details)["device_name"] = "Simulated GPU";
    (*details)["compute_capability"] =
        Format("%d.%d", Capability() / 10, Capability() % 10);
    return absl::OkStatus();
  }

  absl::Status CreateDevices(
      const tf::SessionOptions& options, const std::string& prefix,
      std::vector<std::unique_ptr<tf::Device>>* devices) override {
    const auto& counts = options.config.device_count();
    if (const auto count = counts.find("GPU");
        count == counts.end() || count->second) {
      devices->push_back(
          std::make_unique<Device>(options, prefix + "/device:GPU:0"));
    }
    return absl::OkStatus();
  }
};

}  // namespace

// Returns false, and changes nothing, if this TensorFlow is not as expected.
OPKIT_EXPORT int opkit_install_device() {
  if (!MoveBuiltInsToCpu()) return false;
  constexpr int kAboveRealGpus = 300;
  tf::DeviceFactory::Register("GPU", std::make_unique<Factory>(),
                              kAboveRealGpus,
                              /*is_pluggable_device=*/false);
  return true;
}

}  // namespace tf_opkit::simulator
