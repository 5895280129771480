// Streams. All work runs at once, in the order in which it is queued. Vector
// clocks then tell which of it a real GPU might have run in another order.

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

// Adds something to a stream, and returns its place there.
uint64_t Advance(Stream& stream);
std::shared_ptr<const Work> Queue(Stream& stream, std::string name);

// Has a stream, or the host, wait for all that a clock covers.
void Wait(Stream& stream, const Clock& clock);
void WaitOnHost(const Clock& clock);
void WaitOnHostForAll();

// Call the first before work touches an allocation, and the second after.
void BeforeUse(Allocation& allocation);
void AfterUse(Allocation& allocation, Use use);

// For a fault of host code. If it touched page-locked memory too early, reports
// that, lets it go on, and returns true.
bool ReportIfPending(Allocation& allocation, Address address);

void ReportUnawaited(const OpScope& op);

}  // namespace tf_opkit::simulator
