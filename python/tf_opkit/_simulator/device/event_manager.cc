// EventMgr::ThenExecute is inline, and differs between TensorFlow's releases.
// _toolchain/cuda_stubs.c sends the calls that it makes here.

#include <atomic>
#include <chrono>
#include <fstream>
#include <memory>
#include <string>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <utility>

#include "../runtime/host_faults.h"
#include "../runtime/op_scope.h"
#include "event_manager.h"
#include "executor_stream.h"
#include "tensorflow/core/common_runtime/device/device_event_mgr.h"

namespace tensorflow {

// EventMgr declares this class its friend.
class TEST_EventMgr {
 public:
  // The real constructor would start threads. This makes only the members that
  // the rest of ThenExecute uses.
  static EventMgr* Make() {
    auto* made = static_cast<EventMgr*>(calloc(1, sizeof(EventMgr)));
    new (&made->mu_) decltype(made->mu_);
    new (&made->callbacks_) decltype(made->callbacks_);
    return made;
  }
};

}  // namespace tensorflow

namespace tf_opkit::simulator {
namespace {

namespace se = ::stream_executor;

// An op may spin while it waits for its callback.
constexpr int kMaxDelayMilliseconds = 1000;

struct Callback {
  void RunOnce() {
    if (has_started.exchange(true)) return;
    {
      const GpuLock lock;
      WaitOnHost(clock);
    }
    std::exchange(function, nullptr)();
  }

  Clock clock;
  std::function<void()> function;
  std::atomic<bool> has_started = false;
};

// Whether a thread of this process is running, or ready to run.
bool IsRunning(long thread) {
  std::string status;
  std::getline(std::ifstream(Format("/proc/self/task/%ld/stat", thread)),
               status);
  return status.find(") R ") != status.npos;
}

}  // namespace

tensorflow::EventMgr* EventManager() {
  static auto* const manager = tensorflow::TEST_EventMgr::Make();
  return manager;
}

void ThenExecute(Stream& stream, std::function<void()> function) {
  const GpuLock lock;
  const auto callback = std::make_shared<Callback>();
  callback->clock = QueuedOn(stream);
  callback->function = std::move(function);
  OpScope* op = OpScope::Current();
  if (op) op->callbacks.push_back([callback] { callback->RunOnce(); });
  std::thread([callback, caller = syscall(SYS_gettid),
               delay = op ? kMaxDelayMilliseconds : 0]() mutable {
    for (; delay; --delay) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (callback->has_started) return;
      if (!IsRunning(caller)) break;
    }
    const HostFaultWatch watch;
    callback->RunOnce();
  }).detach();
}

// clang-format off
OPKIT_EXPORT void opkit__ZN10tensorflow8EventMgr11ThenExecuteEPN15stream_executor6StreamESt8functionIFvvEE(
    void*, se::Stream* stream, std::function<void()> function) {
  ThenExecute(StreamBehind(stream), std::move(function));
}

OPKIT_EXPORT void opkit__ZN10tensorflow8EventMgr15EnqueueCallbackEPN15stream_executor6StreamESt8functionIFvvEE(
    void*, se::Stream* stream, std::function<void()> function) {
  ThenExecute(StreamBehind(stream), std::move(function));
}

OPKIT_EXPORT void opkit__ZN10tensorflow8EventMgr15EnqueueCallbackEPN15stream_executor6StreamESt8functionIFvvEESt10unique_ptrINS1_5EventESt14default_deleteIS8_EE(
    void*, se::Stream* stream, std::function<void()> function, std::unique_ptr<se::Event>) {
  ThenExecute(StreamBehind(stream), std::move(function));
}

OPKIT_EXPORT std::unique_ptr<se::Event> opkit__ZN10tensorflow8EventMgr16PopOrCreateEventEv(void*) {
  return nullptr;
}
// clang-format on

}  // namespace tf_opkit::simulator
