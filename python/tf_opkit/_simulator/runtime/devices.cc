#include <algorithm>
#include <array>

#include "devices.h"
#include "findings.h"

namespace tf_opkit::simulator {
namespace {

int device_count;
thread_local int current_device;

// Indexed by cudaLimit.
struct Limits {
  std::array<Limit, cudaLimitPersistingL2CacheSize + 1> all = {
      {{1 << 10}, {1 << 20}, {8 << 20}, {2}, {2048}, {64}, {0}}};
} limits[kMaxDevices];

}  // namespace

int DeviceCount() {
  if (device_count) return device_count;
  return std::clamp<double>(Setting("OPKIT_GPU_DEVICES", 1), 1, kMaxDevices);
}

void SetDeviceCount(int count) { device_count = count; }

int CurrentDevice() { return current_device; }
void SetCurrentDevice(int device) { current_device = device; }

Limit* FindLimit(cudaLimit limit) {
  auto& all = limits[current_device].all;
  return size_t(limit) < all.size() ? &all[limit] : nullptr;
}

}  // namespace tf_opkit::simulator
