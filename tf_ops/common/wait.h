// Lets an asynchronous kernel wait without holding a thread.

#ifndef TF_OPS_COMMON_WAIT_H_
#define TF_OPS_COMMON_WAIT_H_

#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <pthread.h>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "tensorflow/core/framework/cancellation.h"
#include "tensorflow/core/platform/denormal.h"

namespace tf_opkit {

// One waiting call of a kernel. It ends exactly once: when its time is up, when
// its run is cancelled, or at the run's deadline. Thread-safe.
//
// Env::SchedClosureAfter would start a thread for each call, and cannot be
// cancelled. All waits of a library share four threads.
//
// A forked child starts its own threads. In the child, the parent's waits count
// as ended, and their `done` is never called, as their callers are gone.
class __attribute__((visibility("hidden"))) Wait
    : public std::enable_shared_from_this<Wait> {
 public:
  using Clock = std::chrono::steady_clock;

  // Starts a wait with no timeout. When it ends, `done` is called. By then the
  // context's status is `outcome`, or an error if the run was cancelled or
  // passed its deadline.
  static std::shared_ptr<Wait> Begin(tensorflow::OpKernelContext* context,
                                     std::function<void()> done,
                                     absl::Status outcome = absl::OkStatus()) {
    std::shared_ptr<Wait> wait(
        new Wait(context, std::move(done), std::move(outcome)));
    const auto deadline = context->deadline();
    const auto cancel = [wait] {
      wait->EndBy(0, absl::CancelledError("The run was cancelled"));
    };
    wait->EndAfter(kCentury);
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

  // Returns this library's waits that have not ended.
  static std::vector<std::shared_ptr<Wait>> All() {
    Timer& timer = Timer::Get();
    std::lock_guard lock(timer.mutex);
    std::vector<std::shared_ptr<Wait>> waits;
    for (const auto& [time, wait] : timer.queue) waits.push_back(wait);
    return waits;
  }

  // Ends the wait in `micros`, unless something ends it sooner.
  void EndAfter(int64_t micros) { EndBy(micros, outcome_); }

  // Ends the wait now, with no error, whatever its `outcome`.
  void Skip() { EndBy(0, absl::OkStatus()); }

  bool ended() const {
    if (inherited()) return true;
    std::lock_guard lock(timer_.mutex);
    return ended_;
  }

  // When, and on which thread, it began.
  Clock::time_point start() const { return start_; }
  pthread_t thread() const { return thread_; }

 private:
  using Queue = std::multimap<Clock::time_point, std::shared_ptr<Wait>>;

  static constexpr int64_t kCentury = int64_t{100} * 365 * 24 * 3600 * 1000000;

  // Never destroyed, so that a process can exit while calls wait.
  struct Timer {
    // Takes no lock, as a fork could leave one held.
    static Timer& Get() {
      Timer* timer = current_timer_;
      if (timer) return *timer;
      auto fresh = std::make_unique<Timer>();
      if (!current_timer_.compare_exchange_strong(timer, fresh.get())) {
        return *timer;
      }
      // Use several threads: `done` may run the ops that follow, which must not
      // delay other waits.
      for (int i = 0; i < 4; ++i) {
        std::thread(&Timer::Run, fresh.get()).detach();
      }
      return *fresh.release();
    }

    void Run() {
      tensorflow::port::ScopedFlushDenormal as_on_tensorflows_threads;
      pthread_setname_np(pthread_self(), "opkit_wait");
      while (true) Next()->Finish();
    }

    std::shared_ptr<Wait> Next() {
      std::unique_lock lock(mutex);
      while (true) {
        if (queue.empty()) {
          changed.wait(lock);
        } else if (auto next = queue.begin()->first; next > Clock::now()) {
          changed.wait_until(lock, next);
        } else {
          auto wait = std::move(queue.extract(queue.begin()).mapped());
          wait->ended_ = true;
          if (!queue.empty()) changed.notify_one();  // Wake another thread.
          return wait;
        }
      }
    }

    std::mutex mutex;
    std::condition_variable changed;
    Queue queue;
  };

  static void AbandonTimer() { current_timer_ = nullptr; }

  static inline std::atomic<Timer*> current_timer_ = nullptr;
  [[gnu::used]] static inline const int at_fork_ =
      pthread_atfork(nullptr, nullptr, AbandonTimer);

  Wait(tensorflow::OpKernelContext* context, std::function<void()> done,
       absl::Status outcome)
      : context_(context),
        done_(std::move(done)),
        outcome_(std::move(outcome)) {}

  bool inherited() const { return &timer_ != current_timer_; }

  void EndBy(int64_t micros, absl::Status status) {
    if (inherited()) return;
    const auto time =
        Clock::now() +
        std::chrono::microseconds(std::clamp<int64_t>(micros, 0, kCentury));
    std::lock_guard lock(timer_.mutex);
    if (ended_ || (entry_ && (*entry_)->first <= time)) return;
    if (entry_) timer_.queue.erase(*entry_);
    entry_ = timer_.queue.emplace(time, shared_from_this());
    status_ = std::move(status);
    if (*entry_ == timer_.queue.begin()) timer_.changed.notify_one();
  }

  void Finish() {
    if (auto* manager = context_->cancellation_manager()) {
      manager->DeregisterCallback(token_);
    }
    if (!status_.ok()) context_->SetStatus(status_);
    std::exchange(done_, nullptr)();
  }

  Timer& timer_ = Timer::Get();
  const Clock::time_point start_ = Clock::now();
  const pthread_t thread_ = pthread_self();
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
