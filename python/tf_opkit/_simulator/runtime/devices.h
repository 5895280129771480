// The simulated GPUs. Each has its own memory, streams, events, variables and
// limits, and none can access another's memory.

#pragma once

#include <cstddef>
#include <driver_types.h>

namespace tf_opkit::simulator {

inline constexpr int kMaxDevices = 8;

// It is OPKIT_GPU_DEVICES, or 1, until `SetDeviceCount` is called.
int DeviceCount();
void SetDeviceCount(int count);

// The calling thread's device, which is 0 in a new thread.
int CurrentDevice();
void SetCurrentDevice(int device);

struct Limit {
  size_t value;
  bool is_fixed = false;  // Whether a kernel has used what it limits.
};

// Returns a limit of the current device, or null if there is no such limit.
Limit* FindLimit(cudaLimit limit);
inline size_t LimitOf(cudaLimit limit) { return FindLimit(limit)->value; }

}  // namespace tf_opkit::simulator
