// CUDA's functions for streams and events.

#include <chrono>
#include <map>

#include "api.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

struct Event {
  Clock clock;
  std::chrono::steady_clock::time_point time;
};

auto& events = *new std::map<cudaEvent_t, Event>;

// Calls `use` with a handle's event, or reports that it has none.
template <typename F>
cudaError_t WithEvent(cudaEvent_t handle, F use) {
  const GpuLock lock;
  if (const auto found = events.find(handle); found != events.end()) {
    use(found->second);
  } else {
    ReportHere("stream", "This event was destroyed, or never created.");
  }
  return cudaSuccess;
}

}  // namespace

CUDA_API(cudaDeviceSynchronize)() {
  const GpuLock lock;
  WaitOnHostForAll();
  return cudaSuccess;
}

OPKIT_EXPORT cudaError_t opkit_cudaThreadSynchronize() {
  return opkit_cudaDeviceSynchronize();
}

CUDA_API(cudaStreamCreateWithFlags)(cudaStream_t* stream, unsigned flags) {
  const GpuLock lock;
  *stream = HandleOf(NewStream(!(flags & cudaStreamNonBlocking)));
  return cudaSuccess;
}

CUDA_API(cudaStreamCreate)(cudaStream_t* stream) {
  return opkit_cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

CUDA_API(cudaStreamCreateWithPriority)(cudaStream_t* stream, unsigned flags,
                                       int) {
  return opkit_cudaStreamCreateWithFlags(stream, flags);
}

CUDA_API(cudaDeviceGetStreamPriorityRange)(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return cudaSuccess;
}

CUDA_API(cudaStreamDestroy)(cudaStream_t handle) {
  const GpuLock lock;
  Stream& stream = StreamOf(handle);
  if (!stream.number) return Fail(cudaErrorInvalidResourceHandle);
  stream.is_destroyed = true;
  return cudaSuccess;
}

CUDA_API(cudaStreamSynchronize)(cudaStream_t handle) {
  const GpuLock lock;
  Stream& stream = StreamOf(handle);
  Advance(stream);
  WaitOnHost(stream.clock);
  return cudaSuccess;
}

CUDA_API(cudaStreamQuery)(cudaStream_t stream) {
  return opkit_cudaStreamSynchronize(stream);
}

CUDA_API(cudaStreamIsCapturing)(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

// The callback may pass the stream's results to any thread, so treat it as the
// host synchronizing with the stream.
CUDA_API(cudaLaunchHostFunc)(cudaStream_t stream, cudaHostFn_t function,
                             void* data) {
  opkit_cudaStreamSynchronize(stream);
  function(data);
  return cudaSuccess;
}

CUDA_API(cudaStreamAddCallback)(cudaStream_t stream,
                                cudaStreamCallback_t function, void* data,
                                unsigned) {
  opkit_cudaStreamSynchronize(stream);
  function(stream, cudaSuccess, data);
  return cudaSuccess;
}

CUDA_API(cudaEventCreate)(cudaEvent_t* event) {
  const GpuLock lock;
  static uintptr_t count = 0;
  events[*event = reinterpret_cast<cudaEvent_t>(++count)];
  return cudaSuccess;
}

CUDA_API(cudaEventCreateWithFlags)(cudaEvent_t* event, unsigned) {
  return opkit_cudaEventCreate(event);
}

CUDA_API(cudaEventDestroy)(cudaEvent_t event) {
  return WithEvent(event, [event](Event&) { events.erase(event); });
}

CUDA_API(cudaEventRecord)(cudaEvent_t event, cudaStream_t handle) {
  return WithEvent(event, [handle](Event& recorded) {
    Stream& stream = StreamOf(handle);
    Advance(stream);
    recorded = {stream.clock, std::chrono::steady_clock::now()};
  });
}

CUDA_API(cudaStreamWaitEvent)(cudaStream_t stream, cudaEvent_t event,
                              unsigned) {
  return WithEvent(event, [stream](Event& awaited) {
    Wait(StreamOf(stream), awaited.clock);
  });
}

CUDA_API(cudaEventSynchronize)(cudaEvent_t event) {
  return WithEvent(event, [](Event& awaited) { WaitOnHost(awaited.clock); });
}

CUDA_API(cudaEventQuery)(cudaEvent_t event) {
  return opkit_cudaEventSynchronize(event);
}

CUDA_API(cudaEventElapsedTime)(float* milliseconds, cudaEvent_t start,
                               cudaEvent_t end) {
  return WithEvent(start, [&](Event& first) {
    WithEvent(end, [&](Event& last) {
      *milliseconds =
          std::chrono::duration<float, std::milli>(last.time - first.time)
              .count();
    });
  });
}

}  // namespace tf_opkit::simulator
