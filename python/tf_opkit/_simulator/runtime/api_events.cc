// CUDA's functions for events.

#include <chrono>
#include <map>
#include <optional>

#include "api.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

struct Event {
  int device;
  bool has_timing;
  Clock clock = {};
  std::optional<std::chrono::steady_clock::time_point> recorded = {};
};

// A library may create events before this file's static variables are
// initialized.
std::map<cudaEvent_t, Event>& Events() {
  static auto& events = *new std::map<cudaEvent_t, Event>;
  return events;
}

// Calls `use` with a handle's event, or reports that it has none.
template <typename F>
cudaError_t WithEvent(cudaEvent_t handle, F use) {
  const ApiLock lock;
  const auto found = Events().find(handle);
  if (found != Events().end()) return use(found->second);
  return Reject(cudaErrorInvalidResourceHandle, "stream",
                "This event was destroyed, or never created.");
}

cudaError_t Elapsed(float* milliseconds, const Event& first,
                    const Event& last) {
  const auto reject = [](const char* kind, const std::string& what) {
    return Reject(cudaErrorInvalidResourceHandle, kind,
                  "cudaEventElapsedTime gets " + what + ".");
  };
  if (!first.has_timing || !last.has_timing) {
    return reject("invalid-call", "an event with cudaEventDisableTiming");
  } else if (!first.recorded || !last.recorded) {
    return reject("invalid-call", "an event that was never recorded");
  } else if (first.device != last.device) {
    return reject("wrong-device", "events of two GPUs");
  }
  const bool is_first_done = Poll(first.clock), is_last_done = Poll(last.clock);
  if (!is_first_done || !is_last_done) return cudaErrorNotReady;
  *milliseconds =
      std::chrono::duration<float, std::milli>(*last.recorded - *first.recorded)
          .count();
  return cudaSuccess;
}

}  // namespace

CUDA_API(cudaEventCreateWithFlags)(cudaEvent_t* event, unsigned flags) {
  const ApiLock lock;
  const bool has_timing = !(flags & cudaEventDisableTiming);
  const unsigned allowed = cudaEventBlockingSync | cudaEventDisableTiming |
                           (has_timing ? 0 : cudaEventInterprocess);
  static uintptr_t count = 0;
  *event = reinterpret_cast<cudaEvent_t>(++count);
  Events().emplace(*event, Event{CurrentDevice(), has_timing});
  return CheckFlags("cudaEventCreateWithFlags", flags, allowed);
}

CUDA_API(cudaEventCreate)(cudaEvent_t* event) {
  return opkit_cudaEventCreateWithFlags(event, cudaEventDefault);
}

CUDA_API(cudaEventDestroy)(cudaEvent_t event) {
  return WithEvent(
      event, [event](Event&) { return Events().erase(event), cudaSuccess; });
}

CUDA_API(cudaEventRecord)(cudaEvent_t handle, cudaStream_t stream_handle) {
  return WithEvent(handle, [stream_handle](Event& event) {
    Stream& stream = StreamOf(stream_handle);
    if (event.device != stream.device) {
      return Reject(cudaErrorInvalidResourceHandle, "wrong-device",
                    Format("cudaEventRecord gets an event of GPU %d and a "
                           "stream of GPU %d. Create one event for each GPU.",
                           event.device, stream.device));
    }
    event.clock = QueuedOn(stream);
    event.recorded = std::chrono::steady_clock::now();
    return cudaSuccess;
  });
}

// The only flag of these two functions is for capturing a graph.
CUDA_API(cudaEventRecordWithFlags)(cudaEvent_t event, cudaStream_t stream,
                                   unsigned flags) {
  const cudaError_t error = CheckFlags("cudaEventRecordWithFlags", flags, 0);
  return error ? error : opkit_cudaEventRecord(event, stream);
}

CUDA_API(cudaStreamWaitEvent)(cudaStream_t stream, cudaEvent_t handle,
                              unsigned flags) {
  return WithEvent(handle, [=](Event& event) {
    Wait(StreamOf(stream), event.clock);
    return CheckFlags("cudaStreamWaitEvent", flags, 0);
  });
}

CUDA_API(cudaEventSynchronize)(cudaEvent_t handle) {
  return WithEvent(handle, [](Event& event) {
    return WaitOnHost(event.clock), cudaSuccess;
  });
}

CUDA_API(cudaEventQuery)(cudaEvent_t handle) {
  return WithEvent(handle, [](Event& event) {
    return Poll(event.clock) ? cudaSuccess : cudaErrorNotReady;
  });
}

CUDA_API(cudaEventElapsedTime)(float* milliseconds, cudaEvent_t start,
                               cudaEvent_t end) {
  *milliseconds = 0;
  return WithEvent(start, [=](Event& first) {
    return WithEvent(
        end, [&](Event& last) { return Elapsed(milliseconds, first, last); });
  });
}

}  // namespace tf_opkit::simulator
