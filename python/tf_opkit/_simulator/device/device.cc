// TensorFlow's GPU devices, on the simulated runtime.

#define EIGEN_USE_GPU
#define EIGEN_USE_THREADS

#include <atomic>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "../runtime/api.h"
#include "../runtime/machine.h"
#include "../runtime/streams.h"
#include "built_ins.h"
#include "event_manager.h"
#include "executor_stream.h"
#include "placement.h"
#include "tensor_checks.h"
#include "tensorflow/core/common_runtime/copy_tensor.h"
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

// TensorFlow gives freed pinned memory to the next op at once.
void CheckUnused(Allocation& pinned) {
  const Use* use = PendingUse(pinned);
  if (!use || !OpScope::Current()) return;
  Report({"stream", use->work->origin.Place(),
          Format("The op frees a pinned tensor, and does not wait for %s, "
                 "which uses it. Keep the tensor in a callback of "
                 "EventMgr::ThenExecute, or call cudaStreamSynchronize.",
                 use->work->name.c_str())});
}

class Allocator : public tf::Allocator {
 public:
  Allocator(Allocation::Kind kind, int device) : kind_(kind), device_(device) {}

  std::string Name() override { return "simulated_gpu"; }

  void* AllocateRaw(size_t, size_t size) override {
    const GpuLock lock;
    if (size > limit - std::min(used_, limit)) return nullptr;
    const Allocation* made = Allocate(kind_, size, "a tensor", device_);
    if (!made) return nullptr;
    used_ += size;
    return reinterpret_cast<void*>(made->base);
  }

  void DeallocateRaw(void* pointer) override {
    if (!pointer) return;
    const GpuLock lock;
    Allocation& memory = *Nearest(reinterpret_cast<Address>(pointer));
    if (memory.is_freed) return;  // By cudaFreeHost.
    if (kind_ == Allocation::kPinned) CheckUnused(memory);
    used_ -= memory.size;
    Free(memory);
  }

  tf::AllocatorMemoryType GetMemoryType() const override {
    return kind_ == Allocation::kTensor ? tf::AllocatorMemoryType::kDevice
                                        : tf::AllocatorMemoryType::kHostPinned;
  }

  size_t limit = SIZE_MAX;

 private:
  const Allocation::Kind kind_;
  const int device_;
  size_t used_ = 0;
};

// A whole GPU, or one of the logical devices that it is split into. It is never
// freed, as tensors can outlive a tf::Device, and each Session makes new ones.
struct Gpu {
  static Gpu& Get(int device, int part) {
    static auto& all = *new std::map<std::pair<int, int>, Gpu>;
    const GpuLock lock;
    return all.try_emplace({device, part}, device).first->second;
  }

  explicit Gpu(int device)
      : on_gpu(Allocation::kTensor, device),
        pinned(Allocation::kPinned, device),
        stream(NewStream(/*is_blocking=*/false, device)) {}

  Allocator on_gpu, pinned;
  Stream& stream;  // Like TensorFlow's own, it ignores the default stream.
  stream_executor::Stream* const executor_stream = NewExecutorStream(stream);
};

absl::Status StatusOf(const std::vector<Finding>& findings) {
  if (findings.empty()) return absl::OkStatus();
  return findings[0].kind == "unsupported"
             ? absl::UnimplementedError(Describe(findings))
             : absl::InternalError(Describe(findings));
}

absl::Status Copy(const tf::Tensor& from, tf::Tensor* to, Stream& stream) {
  OpScope scope(stream, [](Address) { return ""; });
  scope.RunUnwatched(
      [&] { CopyAndWait(to->data(), from.data(), from.TotalBytes(), stream); });
  return StatusOf(scope.findings);
}

class Context : public tf::DeviceContext {
 public:
  explicit Context(Gpu& gpu) : gpu_(gpu) {}

  stream_executor::Stream* stream() const override {
    return gpu_.executor_stream;
  }

  void CopyCPUTensorToDevice(const tf::Tensor* from, tf::Device*,
                             tf::Tensor* to, tf::StatusCallback done,
                             bool) const override {
    done(Copy(*from, to, gpu_.stream));
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Device*,
                              tf::Tensor* to,
                              tf::StatusCallback done) const override {
    done(Copy(*from, to, gpu_.stream));
  }

  void CopyDeviceTensorToCPU(const tf::Tensor* from, absl::string_view,
                             tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done) override {
    done(Copy(*from, to, gpu_.stream));
  }

  absl::Status ThenExecute(tf::Device*, stream_executor::Stream* stream,
                           std::function<void()> function) override {
    simulator::ThenExecute(StreamBehind(stream), std::move(function));
    return absl::OkStatus();
  }

 private:
  Gpu& gpu_;
};

void CopyBetweenGpus(tf::DeviceContext* sender, tf::DeviceContext*, tf::Device*,
                     tf::Device*, tf::AllocatorAttributes,
                     tf::AllocatorAttributes, const tf::Tensor* from,
                     tf::Tensor* to, int, tf::StatusCallback done) {
  done(Copy(*from, to, StreamBehind(sender->stream())));
}

// What `eigen_gpu_device()` returns for one op.
class EigenDevice : public tf::PerOpGpuDevice, Eigen::StreamInterface {
 public:
  explicit EigenDevice(Gpu& gpu) : gpu_(gpu) {}
  ~EigenDevice() override { deallocate(scratch_); }

  const Eigen::GpuDevice& device() const override { return device_; }
  const cudaStream_t& stream() const override { return stream_; }

  const cudaDeviceProp& deviceProperties() const override {
    CUDA_NAME(cudaGetDeviceProperties)(&properties_, gpu_.stream.device);
    return properties_;
  }

  void* allocate(size_t size) const override {
    return gpu_.on_gpu.AllocateRaw(0, size);
  }
  void deallocate(void* pointer) const override {
    gpu_.on_gpu.DeallocateRaw(pointer);
  }

  void* scratchpad() const override {
    if (!scratch_) {
      const char zeros[Eigen::kGpuScratchSize + sizeof(unsigned)] = {};
      scratch_ = allocate(sizeof zeros);
      CopyAndWait(scratch_, zeros, sizeof zeros, gpu_.stream);
    }
    return scratch_;
  }

  unsigned* semaphore() const override {
    return static_cast<unsigned*>(scratchpad()) +
           Eigen::kGpuScratchSize / sizeof(unsigned);
  }

 private:
  Gpu& gpu_;
  const cudaStream_t stream_ = HandleOf(gpu_.stream);
  mutable cudaDeviceProp properties_;
  mutable void* scratch_ = nullptr;
  Eigen::GpuDevice device_{this};
};

// One run of a custom op.
class OpRun : public OpScope {
 public:
  OpRun(Gpu& gpu, tf::OpKernelContext* context)
      : OpScope(
            gpu.stream,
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

// Returns the inputs of an eager call. Holding them keeps the kernel from
// reusing one for an output, as the function around it does with a real GPU.
std::vector<tf::Tensor> EagerInputs(tf::OpKernelContext* context) {
  std::vector<tf::Tensor> inputs;
  for (int i = 0; !context->call_frame() && i < context->num_inputs(); ++i) {
    if (context->has_input(i) && !context->input_is_ref(i))
      inputs.push_back(context->input(i));
  }
  return inputs;
}

class Device : public tf::LocalDevice {
 public:
  Device(const tf::SessionOptions& options, const std::string& name, Gpu& gpu)
      : LocalDevice(
            options,
            BuildDeviceAttributes(
                name, tf::DeviceType("GPU"),
                tf::Bytes(std::min(TotalBytes(), gpu.on_gpu.limit)), {},
                Format("device: %d, name: Simulated GPU", gpu.stream.device))),
        gpu_(gpu) {
    info_.default_context = context_.get();
    info_.stream = context_->stream();
    info_.event_mgr = EventManager();
    info_.gpu_id = gpu.stream.device;
    set_tensorflow_accelerator_device_info(&info_);
  }

  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    if (!attributes.on_host()) return &gpu_.on_gpu;
    // TensorFlow also asks for pinned memory for its own copies, which need no
    // checks.
    const bool is_pinned = attributes.gpu_compatible() && OpScope::Current();
    return is_pinned ? &gpu_.pinned : tf::cpu_allocator();
  }

  absl::Status Sync() override { return absl::OkStatus(); }

  absl::Status TryGetDeviceContext(tf::DeviceContext** context) override {
    (*context = context_.get())->Ref();
    return absl::OkStatus();
  }

  tf::PerOpGpuDevice* MakeGpuDevice() override { return new EigenDevice(gpu_); }

  void Compute(tf::OpKernel* kernel, tf::OpKernelContext* context) override {
    if (IsPlumbing(kernel->type_string())) return kernel->Compute(context);
    if (opkit_note_kernel) opkit_note_kernel(context);
    CountRun(*kernel);
    const std::vector<tf::Tensor> held = EagerInputs(context);
    OpRun run(gpu_, context);
    run.Run([=] { kernel->Compute(context); });
    run.SetStatus();
  }

  void ComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    tf::AsyncOpKernel::DoneCallback done) override {
    if (IsPlumbing(kernel->type_string()))
      return kernel->ComputeAsync(context, done);
    if (opkit_note_kernel) opkit_note_kernel(context);
    CountRun(*kernel);
    // The op is over once it has both returned and called back.
    const auto run = std::make_shared<OpRun>(gpu_, context);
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
    *tensor = tf::Tensor(&gpu_.on_gpu, on_host.dtype(), on_host.shape());
    if (tensor->IsInitialized()) return Copy(on_host, tensor, gpu_.stream);
    return absl::ResourceExhaustedError(
        "The simulated GPU is full. Raise OPKIT_GPU_MEMORY_MB.");
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Tensor* to,
                              const tf::DeviceContext*,
                              tf::StatusCallback done) override {
    done(Copy(*from, to, gpu_.stream));
  }

 private:
  Gpu& gpu_;
  const tf::core::RefCountPtr<Context> context_{new Context(gpu_)};
  AcceleratorDeviceInfo info_;
};

// Returns the GPUs that the config lets TensorFlow use, in its order.
std::vector<int> VisibleDevices(const tf::ConfigProto& config) {
  std::vector<int> visible;
  std::istringstream list(config.gpu_options().visible_device_list());
  for (std::string item; std::getline(list, item, ',');) {
    visible.push_back(atoi(item.c_str()));
  }
  if (visible.empty()) {
    for (int i = 0; i < DeviceCount(); ++i) visible.push_back(i);
  }
  const auto& counts = config.device_count();
  if (const auto count = counts.find("GPU"); count != counts.end()) {
    visible.resize(std::min<size_t>(visible.size(), count->second));
  }
  return visible;
}

// Returns the memory limit of each logical device of the `index`th visible GPU.
std::vector<size_t> SplitOf(const tf::ConfigProto& config, int index) {
  const auto& splits = config.gpu_options().experimental().virtual_devices();
  std::vector<size_t> limits;
  if (index < splits.size()) {
    for (double megabytes : splits[index].memory_limit_mb())
      limits.push_back(megabytes * (1 << 20));
  }
  static bool has_explained = false;
  if (limits.size() > 1 && !std::exchange(has_explained, true)) {
    fputs(
        "The logical devices of a simulated GPU share its memory, as on a real "
        "one. To test on separate GPUs, call simulate_gpu(devices=2).\n",
        stderr);
  }
  return limits.empty() ? std::vector<size_t>{SIZE_MAX} : limits;
}

class Factory : public tf::DeviceFactory {
 public:
  absl::Status ListPhysicalDevices(std::vector<std::string>* devices) override {
    for (int i = 0; i < DeviceCount(); ++i) {
      devices->push_back(Format("/physical_device:GPU:%d", i));
    }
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
    int index = 0, count = 0;
    for (int device : VisibleDevices(options.config)) {
      if (device < 0 || device >= DeviceCount()) {
        return absl::InvalidArgumentError(
            Format("visible_device_list names GPU %d, which is not simulated. "
                   "Pass `devices` to simulate_gpu().",
                   device));
      }
      int part = 0;
      for (size_t limit : SplitOf(options.config, index++)) {
        Gpu& gpu = Gpu::Get(device, part++);
        if (limit != SIZE_MAX) gpu.on_gpu.limit = limit;
        devices->push_back(std::make_unique<Device>(
            options, prefix + Format("/device:GPU:%d", count++), gpu));
      }
    }
    return absl::OkStatus();
  }
};

}  // namespace

// Returns false, and changes nothing, if this TensorFlow is not as expected.
OPKIT_EXPORT int opkit_install_device() {
  if (!MoveBuiltInsToCpu()) return false;
  StopReturningDefects();
  // Only a pluggable device can replace TensorFlow's copy between GPUs.
  constexpr bool kIsPluggable = true;
  constexpr int kAboveRealGpus = 300;
  tf::DeviceFactory::Register("GPU", std::make_unique<Factory>(),
                              kAboveRealGpus, kIsPluggable);
  tf::CopyTensor::Register("GPU", "GPU", CopyBetweenGpus, kIsPluggable)
      .IgnoreError();
  return true;
}

OPKIT_EXPORT void opkit_set_device_count(int count) { SetDeviceCount(count); }

}  // namespace tf_opkit::simulator
