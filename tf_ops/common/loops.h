// The loops of opkit/loops.h and the maths of opkit/math.h, for a classic op:
//
//   void Compute(tensorflow::OpKernelContext* context) override {
//     ...
//     const float* x = input.flat<float>().data();
//     float* y = output->flat<float>().data();
//     tf_opkit::Loops(context).ParallelFor(rows, [=](opkit::Row row) {
//       y[row] = row.ReduceSum(d, [=](int64_t j) { return x[row * d + j]; });
//     }, d);
//   }
//
// A body must not throw. An error, such as an index outside its Bounds, becomes
// the context's status, and later loops then do nothing. Check
// `context->status()` before you read a loop's results yourself.
//
// With an OPKIT_LAMBDA, a kernel that is registered for the GPU runs its loops
// there. Compile it as a GPU source, with "--extended-lambda" in `nvcc_opts`.
// nvcc needs the function that holds the lambda to be public.
//
// Add "@opkit//tf_ops/common:loops" to the library's `deps`.

#ifndef TF_OPS_COMMON_LOOPS_H_
#define TF_OPS_COMMON_LOOPS_H_

#include "tensorflow/core/framework/op_kernel.h"

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "tensorflow/core/util/determinism.h"
#include "tf_ops/common/intra_op.h"
#include "tf_ops/portable/opkit/loops.h"
#include "tf_ops/portable/opkit/math.h"

#ifdef __CUDACC__
#include "xla/stream_executor/stream.h"
#endif

struct CUstream_st;

namespace tf_opkit {

class Loops : public opkit::Loops<Loops> {
 public:
  explicit Loops(tensorflow::OpKernelContext* context) : context_(context) {}

  bool on_gpu() const {
    return context_->device()->tensorflow_accelerator_device_info();
  }

#ifdef __CUDACC__
  CUstream_st* stream() const {
    return static_cast<CUstream_st*>(context_->op_device_context()
                                         ->stream()
                                         ->platform_specific_handle()
                                         .stream);
  }
#endif

 private:
  friend class opkit::Loops<Loops>;
  friend struct opkit::internal::Driver<Loops>;

  void Run(opkit::internal::Range* range, const void* work, int64_t n,
           int64_t threads) const {
    internal::ShareLoop(context_, threads, n, false, range, work);
  }

  void* Scratch(size_t bytes) const {
    tensorflow::Tensor& memory = scratch_.emplace_back();
    const absl::Status status = context_->allocate_temp(
        tensorflow::DT_UINT8, {static_cast<int64_t>(bytes)}, &memory);
    if (!status.ok()) context_->CtxFailure(status);
    return status.ok() ? memory.data() : nullptr;
  }

  bool NeedsDeterminism() const { return tensorflow::OpDeterminismRequired(); }

  void Fail(int code, const char* message) const {
    context_->CtxFailure(absl::Status(absl::StatusCode(code), message));
  }

  bool has_failed() const { return !context_->status().ok(); }

  tensorflow::OpKernelContext* context_;
  mutable std::vector<tensorflow::Tensor> scratch_;
};

}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_LOOPS_H_
