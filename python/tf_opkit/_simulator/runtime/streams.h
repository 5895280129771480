// Streams. All work runs immediately, in the order in which it is queued.
// Vector clocks then detect work that a real GPU might have run in another
// order.

#pragma once

#include <cstdint>
#include <cuda_runtime_api.h>
#include <memory>
#include <string>
#include <vector>

#include "findings.h"
#include "memory.h"

namespace tf_opkit::simulator {

class OpScope;

// For each stream, how much of its work is sure to be done.
using Clock = std::vector<uint64_t>;

struct Stream {
  size_t number;
  bool is_blocking;  // Whether it and the default stream wait for each other.
  bool is_destroyed = false;
  Clock clock = {};
};

// A kernel, a copy or a memset.
struct Work {
  std::string name;  // Such as "the kernel Scale".
  Stream& stream;
  uint64_t time;
  Backtrace origin = {};
};

Stream& NewStream(bool is_blocking);
cudaStream_t HandleOf(Stream& stream);

// Returns a handle's stream. For a bad handle, it reports that, and returns the
// default stream.
Stream& StreamOf(cudaStream_t handle);

// Adds an item to a stream, and returns its time on that stream's clock.
uint64_t Advance(Stream& stream);
std::shared_ptr<const Work> Queue(Stream& stream, std::string name);

// Makes a stream, or the host, wait for all the work that a clock covers.
void Wait(Stream& stream, const Clock& clock);
void WaitOnHost(const Clock& clock);
void WaitOnHostForAll();

// Call the first before work touches an allocation, and the second after.
void BeforeUse(Allocation& allocation);
void AfterUse(Allocation& allocation, Use use);

// Handles a fault in host code. If the code touched page-locked memory that the
// GPU may still be using, reports that, unprotects the memory, and returns
// true.
bool ReportIfPending(Allocation& allocation, Address address);

void ReportUnawaited(const OpScope& op);

}  // namespace tf_opkit::simulator
