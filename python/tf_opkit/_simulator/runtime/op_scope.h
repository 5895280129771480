// One run of a TensorFlow op, as the runtime sees it.

#pragma once

#include <csetjmp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "findings.h"

namespace tf_opkit::simulator {

struct Stream;
struct Work;

// There is one GPU, and every entry to the runtime holds it. They can nest.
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

  // Runs the op's host code.
  void Run(const std::function<void()>& compute);

  // The same for code of ours, which needs no watch for faults.
  void RunUnwatched(const std::function<void()>& compute);

  // For each launch and copy. It abandons host code that loops until a kernel,
  // which is now skipped, says that it is done.
  void CountCall();

  // Adds the findings that only the op's end shows. If there are still none,
  // it runs `last_checks`.
  void Finish(const std::function<void()>& last_checks);

  // Leaves `Run` from a signal handler. Destructors do not run.
  [[noreturn]] void JumpOut() { siglongjmp(*exit_, 1); }

  Stream& stream;
  const std::function<std::string(uint64_t)> name_of;
  std::vector<Finding> findings;

  // The place on `stream` of the work that makes its inputs.
  uint64_t inputs_ready;
  // What TensorFlow's stream must have waited for by its end.
  std::vector<std::shared_ptr<const Work>> work_elsewhere;
  // What the host must have waited for.
  std::vector<std::shared_ptr<const Work>> copies_to_host;

  // Whether a defect ended one of its kernels. Later ones are then skipped.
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
