#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "op_streams.h"

// The linker redirects the unprefixed names to the wrappers in
// default_stream.cc.
extern "C" {
decltype(cudaEventRecord) RecordEvent __asm__("__real_cudaEventRecord");
decltype(cudaStreamWaitEvent) WaitEvent __asm__("__real_cudaStreamWaitEvent");
decltype(cudaStreamQuery) QueryStream __asm__("__real_cudaStreamQuery");
}

namespace tf_opkit::streams {
namespace {

struct Device {
  // Returns the streams in both lists, except the default stream.
  std::vector<cudaStream_t> Streams() const {
    std::vector<cudaStream_t> all;
    for (const auto* kind : {&lasting, &of_calls}) {
      for (cudaStream_t stream : *kind)
        if (stream && stream != cudaStreamLegacy) all.push_back(stream);
    }
    return all;
  }

  // Makes `second` wait for `first`. The device must be current.
  cudaError_t Order(cudaStream_t first, cudaStream_t second) {
    cudaError_t error = cudaSuccess;
    if (!fence)
      error = cudaEventCreateWithFlags(&fence, cudaEventDisableTiming);
    if (!error) error = RecordEvent(fence, first);
    return error ? error : WaitEvent(second, fence, 0);
  }

  std::vector<cudaStream_t> lasting, of_calls;
  // Whether the default stream has had work that a new stream must wait for.
  bool has_default_work = false;
  cudaEvent_t fence = nullptr;
};

struct Call {
  int device;
  cudaStream_t stream;
};

thread_local std::optional<Call> this_call;
// A bit for each device on which the library has created a blocking stream.
std::atomic<uint64_t> with_blocking_stream;
std::mutex mutex;

// The caller must hold the mutex. Static initializers and destructors may call
// it.
Device& DeviceAt(size_t index) {
  static auto& devices = *new std::vector<Device>;
  if (devices.size() <= index) devices.resize(index + 1);
  return devices[index];
}

int CurrentDevice() {
  static const bool has_several = [] {
    int count = 0;
    return !cudaGetDeviceCount(&count) && count > 1;
  }();
  int device = 0;
  if (has_several) cudaGetDevice(&device);
  return device;
}

uint64_t BitOf(int device) { return uint64_t{1} << device % 64; }

// Makes a new stream wait for default-stream work from before any op, such as a
// table's upload. Any error is left for cudaGetLastError.
void CatchUp(int index, cudaStream_t stream) {
  Device& device = DeviceAt(index);
  if (!device.has_default_work) return;
  const int current = CurrentDevice();
  if (current != index) cudaSetDevice(index);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (!cudaStreamIsCapturing(stream, &status) && !status &&
      !device.Order(cudaStreamLegacy, stream)) {
    // Once that work is done, later streams need no fence.
    device.has_default_work = cudaEventQuery(device.fence) != cudaSuccess;
  }
  if (current != index) cudaSetDevice(current);
}

// Calls `use` with the current device, and each op stream that default-stream
// work may belong to.
template <typename Use>
cudaError_t ForEachOpStream(Use use) {
  const int index = CurrentDevice();
  const std::lock_guard lock(mutex);
  Device& device = DeviceAt(index);
  if (this_call && this_call->device == index)
    return this_call->stream ? use(device, this_call->stream) : cudaSuccess;
  device.has_default_work = true;
  for (cudaStream_t stream : device.Streams())
    if (const cudaError_t error = use(device, stream)) return error;
  return cudaSuccess;
}

}  // namespace

bool FindOpStream(cudaStream_t* stream) {
  static const bool calls_other_gpu_code = CallsOtherGpuCode();
  const int index = CurrentDevice();
  if (calls_other_gpu_code || with_blocking_stream & BitOf(index)) return false;
  if (this_call && this_call->device == index)
    return *stream = this_call->stream, true;
  // TensorFlow runs all ops of a GPU on one stream, unless the GPU is split
  // into logical devices.
  const std::lock_guard lock(mutex);
  const Device& device = DeviceAt(index);
  if (device.lasting.size() != 1 || !device.of_calls.empty()) return false;
  return *stream = device.lasting[0], true;
}

cudaError_t DefaultWaitsForOps() {
  return ForEachOpStream([](Device& device, cudaStream_t stream) {
    return device.Order(stream, cudaStreamLegacy);
  });
}

cudaError_t OpsWaitForDefault() {
  return ForEachOpStream([](Device& device, cudaStream_t stream) {
    return device.Order(cudaStreamLegacy, stream);
  });
}

bool IsOpCaptured() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (this_call && this_call->stream)
    cudaStreamIsCapturing(this_call->stream, &status);
  return status;
}

cudaError_t QueryOps() {
  return ForEachOpStream(
      [](Device&, cudaStream_t stream) { return QueryStream(stream); });
}

cudaError_t NoteBlockingStream() {
  // The new stream must also follow the work that has been moved already.
  const uint64_t bit = BitOf(CurrentDevice());
  return with_blocking_stream.fetch_or(bit) & bit ? cudaSuccess
                                                  : DefaultWaitsForOps();
}

extern "C" void opkit_add_stream(int device, cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  std::vector<cudaStream_t>& known = DeviceAt(device).lasting;
  if (std::count(known.begin(), known.end(), stream)) return;
  known.push_back(stream);
  CatchUp(device, stream);
}

extern "C" void opkit_enter_stream(cudaStream_t stream) {
  this_call = {CurrentDevice(), stream};
  const std::lock_guard lock(mutex);
  DeviceAt(this_call->device).of_calls.push_back(stream);
  CatchUp(this_call->device, stream);
}

extern "C" void opkit_leave_stream() {
  const std::lock_guard lock(mutex);
  std::vector<cudaStream_t>& known = DeviceAt(this_call->device).of_calls;
  known.erase(std::find(known.begin(), known.end(), this_call->stream));
  this_call.reset();
}

}  // namespace tf_opkit::streams
