// Streams. All work runs immediately, in the order in which it is queued.
// Vector clocks then detect work that a real GPU might have run in another
// order.

#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>
#include <memory>
#include <string>
#include <vector>

#include "devices.h"
#include "findings.h"
#include "memory.h"

namespace tf_opkit::simulator {

class OpScope;

// For each stream, how much of its work is sure to be done.
using Clock = std::vector<uint64_t>;

struct Stream {
  size_t number;
  int device;
  bool is_blocking;  // Whether it and the default stream wait for each other.
  bool is_default = false, is_destroyed = false;
  Clock clock = {};
};

// A kernel, a copy or a memset.
struct Work {
  std::string name;  // Such as "the kernel Scale".
  Stream& stream;
  uint64_t time;
  bool may_cross_devices;  // As a copy may.
  Backtrace origin = {};
};

Stream& NewStream(bool is_blocking, int device = CurrentDevice());
cudaStream_t HandleOf(Stream& stream);

// Returns a handle's stream. For a bad handle, it reports that, and returns the
// current device's default stream.
Stream& StreamOf(cudaStream_t handle);

// Adds an item to a stream, and returns its time on that stream's clock.
uint64_t Advance(Stream& stream);
std::shared_ptr<const Work> Queue(Stream& stream, std::string name,
                                  bool may_cross_devices = false);

// Returns the work that a wait for a stream, or for a device, would wait for.
const Clock& QueuedOn(Stream& stream);
Clock QueuedOnDevice(int device);

// Makes a stream, a device or the host wait for all the work that a clock
// covers.
void Wait(Stream& stream, const Clock& clock);
void WaitOnDevice(int device, const Clock& clock);
void WaitOnHost(const Clock& clock);

// Returns whether the work that a clock covers is done. Unless the host has
// waited for that work, it is done only from the second query on. So code that
// ignores the answer has not waited, and a polling loop ends.
bool Poll(const Clock& clock);

// Call the first before work touches an allocation, and the second after.
void BeforeUse(Allocation& allocation);
void AfterUse(Allocation& allocation, Use use);

// Handles a fault in host code. If the code touched pinned or managed memory
// that the GPU may still be using, reports that, unprotects the memory, and
// returns true.
bool ReportIfPending(Allocation& allocation, Address address);

// Returns a use of an allocation that the host has not waited for, or null.
const Use* PendingUse(Allocation& allocation);

void ReportUnawaited(const OpScope& op);

}  // namespace tf_opkit::simulator
