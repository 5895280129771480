// One run of a TensorFlow op, as the runtime sees it.

#pragma once

#include <csetjmp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "findings.h"

namespace tf_opkit::simulator {

struct Stream;
struct Work;

// The simulator's global lock, which every entry point holds. It is recursive.
struct GpuLock {
  GpuLock();
  GpuLock(const GpuLock&) = delete;
  ~GpuLock();
};

class OpScope {
 public:
  // `stream` is TensorFlow's. `name_of` says which of the op's tensors starts
  // at an address, or returns "".
  OpScope(Stream& stream, std::function<std::string(uint64_t)> name_of);

  // Returns the op that this thread is running, or null.
  static OpScope* Current();

  // Runs the op's host code, with the device of `stream` current.
  void Run(const std::function<void()>& compute);

  // Like Run, for the simulator's own code, which needs no HostFaultWatch.
  void RunUnwatched(const std::function<void()>& compute);

  // Call this for each launch and copy. It abandons host code that would loop
  // forever, waiting for the result of a kernel that is now skipped.
  void CountCall();

  // Adds the findings that can be detected only when the op ends. If there are
  // still no findings, it runs `last_checks`.
  void Finish(const std::function<void()>& last_checks);

  // Leaves `Run` from a signal handler. Destructors do not run.
  [[noreturn]] void JumpOut() { siglongjmp(*exit_, 1); }

  Stream& stream;
  const std::function<std::string(uint64_t)> name_of;
  std::vector<Finding> findings;

  // The time on `stream` at which the op's inputs are ready.
  uint64_t inputs_ready;
  // Work that TensorFlow's stream must have waited for when the op ends.
  std::vector<std::shared_ptr<const Work>> work_elsewhere;
  // Copies that the host must have waited for when the op ends.
  std::vector<std::shared_ptr<const Work>> copies_to_host;
  // The last call of cudaSetDevice that changed the device.
  std::optional<Backtrace> device_change;
  // What to run as soon as the op's host code has returned.
  std::vector<std::function<void()>> callbacks;

  // Whether a defect stopped one of its kernels. Later kernels are then
  // skipped.
  bool is_broken = false;
  bool was_abandoned = false;

 private:
  int calls_since_broken_ = 0;
  sigjmp_buf* exit_ = nullptr;
};

// Thrown through an op's host code that cannot go on. `Run` catches it.
struct Abandoned {};

// Reports that the simulator lacks `what`, and abandons the op if there is one.
void Refuse(const std::string& what);

}  // namespace tf_opkit::simulator
