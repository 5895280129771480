// Lets an asynchronous kernel wait without holding a thread.

#ifndef TF_OPS_COMMON_WAIT_H_
#define TF_OPS_COMMON_WAIT_H_

#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "tensorflow/core/framework/cancellation.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tf_opkit {

// One call of a kernel, waiting. It ends once: when its time is up, when its
// run is cancelled, or at the run's deadline. Safe from any thread.
//
// Env::SchedClosureAfter would start a thread for each call, and cannot be
// cancelled. All waits of a library share five threads.
class __attribute__((visibility("hidden"))) Wait
    : public std::enable_shared_from_this<Wait> {
 public:
  // Starts a wait with no end of its own. When it ends, `done` is called; if it
  // was cut short, the context has an error by then, else `outcome`.
  static std::shared_ptr<Wait> Begin(tensorflow::OpKernelContext* context,
                                     std::function<void()> done,
                                     absl::Status outcome = absl::OkStatus()) {
    std::shared_ptr<Wait> wait(
        new Wait(context, std::move(done), std::move(outcome)));
    const auto deadline = context->deadline();
    const auto cancel = [wait] {
      wait->EndBy(0, absl::CancelledError("The run was cancelled"));
    };
    if (auto* manager = context->cancellation_manager()) {
      wait->token_ = manager->get_cancellation_token();
      if (!manager->RegisterCallback(wait->token_, cancel)) cancel();
    }
    if (deadline) {
      wait->EndBy(absl::ToInt64Microseconds(*deadline - absl::Now()),
                  absl::DeadlineExceededError("The run passed its deadline"));
    }
    return wait;
  }

  // Ends the wait in `micros`, unless something ends it sooner.
  void EndAfter(int64_t micros) { EndBy(micros, outcome_); }

  bool ended() const {
    std::lock_guard lock(Timer::Get().mutex);
    return ended_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Queue = std::multimap<Clock::time_point, std::shared_ptr<Wait>>;

  // Never destroyed, so that a process can exit while calls wait.
  struct Timer {
    static Timer& Get() {
      static Timer* const timer = new Timer;
      return *timer;
    }

    Timer() {
      std::thread([this] { Run(); }).detach();
    }

    void Run() {
      std::unique_lock lock(mutex);
      while (true) {
        if (queue.empty()) {
          changed.wait(lock);
        } else if (auto next = queue.begin()->first; next > Clock::now()) {
          changed.wait_until(lock, next);
        } else {
          auto wait = std::move(queue.extract(queue.begin()).mapped());
          wait->ended_ = true;
          lock.unlock();
          finishers.Schedule([wait] { wait->Finish(); });
          lock.lock();
        }
      }
    }

    std::mutex mutex;
    std::condition_variable changed;
    Queue queue;
    // `done` may run the ops that follow, which must not hold up the timer.
    tensorflow::thread::ThreadPool finishers{tensorflow::Env::Default(),
                                             "opkit_wait", 4};
  };

  Wait(tensorflow::OpKernelContext* context, std::function<void()> done,
       absl::Status outcome)
      : context_(context),
        done_(std::move(done)),
        outcome_(std::move(outcome)) {}

  void EndBy(int64_t micros, absl::Status status) {
    constexpr int64_t kCentury = int64_t{100} * 365 * 24 * 3600 * 1000000;
    const auto time =
        Clock::now() +
        std::chrono::microseconds(std::clamp<int64_t>(micros, 0, kCentury));
    Timer& timer = Timer::Get();
    std::lock_guard lock(timer.mutex);
    if (ended_ || (entry_ && (*entry_)->first <= time)) return;
    if (entry_) timer.queue.erase(*entry_);
    entry_ = timer.queue.emplace(time, shared_from_this());
    status_ = std::move(status);
    if (*entry_ == timer.queue.begin()) timer.changed.notify_one();
  }

  void Finish() {
    if (auto* manager = context_->cancellation_manager()) {
      manager->DeregisterCallback(token_);
    }
    if (!status_.ok()) context_->SetStatus(status_);
    std::exchange(done_, nullptr)();
  }

  tensorflow::OpKernelContext* const context_;
  std::function<void()> done_;
  const absl::Status outcome_;
  tensorflow::CancellationToken token_ = 0;

  // Guarded by the timer's mutex.
  std::optional<Queue::iterator> entry_;
  absl::Status status_;
  bool ended_ = false;
};

}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_WAIT_H_
