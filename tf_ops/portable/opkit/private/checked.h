// Lets `opkit check` run a loop, to find calls that share an element.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_CHECKED_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_CHECKED_H_

#include <cstdint>
#include <exception>

// By its bare name, as a classic op may not have opkit/ on its path.
#include "threads.h"

namespace opkit::internal {

// Exists only in the checker's processes. `range` must not throw.
extern "C" __attribute__((weak, visibility("default"))) int opkit_run_loop(
    Range* range, const void* work, int64_t n);

// Returns true if the checker has run the loop over [0, n), and false if the
// caller must. It passes on the loop's first exception.
OPKIT_PRIVATE_SHARED bool WatchLoop(Range* range, const void* work, int64_t n) {
  if (!opkit_run_loop) return false;
  struct Watched {
    Range* range;
    const void* work;
    mutable std::exception_ptr error;
  } watched = {range, work, nullptr};
  Range* const guarded = [](const void* data, int64_t begin, int64_t end) {
    const Watched& loop = *static_cast<const Watched*>(data);
    try {
      if (!loop.error) loop.range(loop.work, begin, end);
    } catch (...) {
      loop.error = std::current_exception();
    }
  };
  const bool has_run = opkit_run_loop(guarded, &watched, n);
  if (watched.error) std::rethrow_exception(watched.error);
  return has_run;
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CHECKED_H_
