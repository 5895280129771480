#include <mutex>
#include <utility>

#include "host_faults.h"
#include "op_scope.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

std::recursive_mutex gpu;
thread_local OpScope* current;

}  // namespace

GpuLock::GpuLock() { gpu.lock(); }
GpuLock::~GpuLock() { gpu.unlock(); }

OpScope::OpScope(Stream& stream, std::function<std::string(uint64_t)> name_of)
    : stream(stream), name_of(std::move(name_of)) {
  const GpuLock lock;
  inputs_ready = Advance(stream);
}

OpScope* OpScope::Current() { return current; }

void OpScope::Run(const std::function<void()>& compute) {
  const HostFaultWatch watch;
  RunUnwatched([&] {
    sigjmp_buf exit;
    exit_ = &exit;
    if (sigsetjmp(exit, /*savemask=*/1)) throw Abandoned();
    compute();
    if (CurrentDevice() != stream.device && device_change && findings.empty()) {
      Report({"wrong-device", device_change->Place(),
              Format("The op runs on GPU %d, and leaves GPU %d current. Remove "
                     "this cudaSetDevice, or restore the device.",
                     stream.device, CurrentDevice())});
    }
  });
  while (!callbacks.empty()) {
    const auto due = std::exchange(callbacks, {});
    Run([&] {
      for (const auto& callback : due) callback();
    });
  }
}

void OpScope::RunUnwatched(const std::function<void()>& compute) {
  OpScope* outer = std::exchange(current, this);
  const int outer_device = CurrentDevice();
  SetCurrentDevice(stream.device);
  try {
    compute();
  } catch (const Abandoned&) {
    was_abandoned = true;
  } catch (const std::exception&) {
    // A library such as Thrust may throw on the results of a kernel that was
    // stopped.
    if (!is_broken) throw;
    was_abandoned = true;
  }
  SetCurrentDevice(outer_device);
  current = outer;
}

void OpScope::CountCall() {
  if (is_broken && ++calls_since_broken_ == 1000) throw Abandoned();
}

void OpScope::Finish(const std::function<void()>& last_checks) {
  const GpuLock lock;
  RunUnwatched([&] {
    ReportUnawaited(*this);
    for (Finding& finding : TakeStrayFindings()) Report(std::move(finding));
    if (findings.empty() && !is_broken && !was_abandoned) last_checks();
  });
}

void Refuse(const std::string& what) {
  ReportHere("unsupported", "The simulator does not have " + what +
                                ". Test this code on a real GPU.");
  if (current) throw Abandoned();
}

}  // namespace tf_opkit::simulator
