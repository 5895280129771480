// Shares a loop among TensorFlow's intra-op threads.

#ifndef TF_OPS_COMMON_INTRA_OP_H_
#define TF_OPS_COMMON_INTRA_OP_H_

#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <cstdint>

#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"
#include "tf_ops/portable/opkit/private/threads.h"

namespace tf_opkit::internal {

inline void Schedule(void* pool, void (*task)(void*), void* data) {
  static_cast<tensorflow::thread::ThreadPool*>(pool)->Schedule(
      [=] { task(data); });
}

inline void ShareLoop(tensorflow::OpKernelContext* context, int64_t threads,
                      int64_t n, bool is_in_place,
                      opkit::internal::Range* range, const void* work) {
  const auto* cpu = context->device()->tensorflow_cpu_worker_threads();
  threads =
      std::min<int64_t>(threads, tensorflow::GetPerThreadMaxParallelism());
  opkit::internal::ShareLoop({cpu->num_threads, Schedule, cpu->workers},
                             threads, n, is_in_place, range, work);
}

}  // namespace tf_opkit::internal

#endif  // TF_OPS_COMMON_INTRA_OP_H_
