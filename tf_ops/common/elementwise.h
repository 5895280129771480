// The fast way to write an elementwise CPU kernel:
//
//   void Compute(tensorflow::OpKernelContext* context) override {
//     OP_REQUIRES_OK(context, tf_opkit::Elementwise<float>(
//         context, [](float x, float y) { return x * y; }));
//   }
//
// For rows, reductions and scatters, see loops.h.
//
// Add "@opkit//tf_ops/common:elementwise" to the library's `deps`.

#ifndef TF_OPS_COMMON_ELEMENTWISE_H_
#define TF_OPS_COMMON_ELEMENTWISE_H_

#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "tf_ops/common/intra_op.h"
#include "tf_ops/common/simd_map.h"
#include "tf_ops/portable/opkit/private/system.h"

namespace tf_opkit {
namespace internal {

// Below this much output for each thread, waking one costs more than it saves.
inline constexpr int64_t kBytesPerThread = 1 << 20;

template <typename Fn, typename T, typename... In>
void ParallelMap(tensorflow::OpKernelContext* context, Fn fn, int64_t n, T* out,
                 const In*... in) {
  const int64_t bytes = n * sizeof(T);
  const bool in_place = ((out == in) || ...);
  Stores stores = Stores::kCached;
  // An output this large will have left the cache before anyone reads it.
  if (bytes >= int64_t{opkit::internal::kHugeBytes} && !in_place) {
    opkit::internal::AdviseHugePages(out, bytes);
    stores = Stores::kStreaming;
  }
  const auto map = [&](int64_t begin, int64_t end) {
    SimdMap(BestIsa(), stores, fn, end - begin, out + begin, (in + begin)...);
  };
  const auto range = [](const void* work, int64_t begin, int64_t end) {
    (*static_cast<decltype(map)*>(work))(begin, end);
  };
  ShareLoop(context, bytes / kBytesPerThread, n, in_place, range, &map);
}

template <typename T, typename Fn, int... kInputs>
absl::Status ElementwiseOver(tensorflow::OpKernelContext* context, Fn fn,
                             std::integer_sequence<int, kInputs...>) {
  constexpr tensorflow::DataType kType = tensorflow::DataTypeToEnum<T>::value;
  if (context->num_inputs() < std::max<int>(1, sizeof...(kInputs)) ||
      context->num_outputs() < 1 ||
      context->expected_output_dtype(0) != kType ||
      ((context->input_dtype(kInputs) != kType) || ...)) {
    return absl::InternalError(absl::StrCat(
        "Elementwise needs an op with ", sizeof...(kInputs),
        " inputs and an output of type ", tensorflow::DataTypeString(kType)));
  }
  const tensorflow::TensorShape& shape = context->input(0).shape();
  for (int i = 1; i < int{sizeof...(kInputs)}; ++i) {
    if (context->input(i).shape() != shape) {
      return absl::InvalidArgumentError(absl::StrCat(
          "Input ", i, " has shape ", context->input(i).shape().DebugString(),
          ", but needs the shape of input 0, ", shape.DebugString()));
    }
  }
  tensorflow::Tensor* output = nullptr;
  absl::Status allocated = context->forward_input_or_allocate_output(
      {0, kInputs...}, 0, shape, &output);
  if (!allocated.ok()) return allocated;
  ParallelMap(context, fn, shape.num_elements(),
              static_cast<T*>(output->data()),
              static_cast<const T*>(context->input(kInputs).data())...);
  return absl::OkStatus();
}

template <typename T, typename Fn, typename... Args>
constexpr int Arity() {
  static_assert(sizeof...(Args) <= 8,
                "fn must take up to 8 arguments of type T");
  if constexpr (std::is_invocable_v<Fn, Args...>) {
    return sizeof...(Args);
  } else {
    return Arity<T, Fn, T, Args...>();
  }
}

}  // namespace internal

// Sets output 0 to `fn` of the op's first inputs, element by element. `fn`
// takes one T for each input that it reads, or none to fill the output. The
// output has the shape of input 0, and so must those inputs.
//
// * An input's buffer becomes the output if nothing else holds it, so do not
//   read the inputs afterwards.
// * The loop uses the widest vectors that this CPU has. For that, `fn` should
//   be a lambda that the compiler can inline. Take Exp and the like from
//   opkit/math.h, as a call of <cmath> keeps the loop scalar. Clang may fuse
//   a * b + c, whose last bit then depends on the CPU; -ffp-contract=off
//   forbids that.
// * Large tensors are split over TensorFlow's intra-op threads, so `fn` must be
//   safe to call from several at once.
// * An output of 32 MiB or more that `fn` does not read gets transparent huge
//   pages, by madvise(MADV_HUGEPAGE), and on x86-64 non-temporal stores. The
//   madvise setting lasts for as long as the allocator keeps that memory.
template <typename T, typename Fn>
absl::Status Elementwise(tensorflow::OpKernelContext* context, Fn fn) {
  return internal::ElementwiseOver<T>(
      context, fn, std::make_integer_sequence<int, internal::Arity<T, Fn>()>());
}

}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_ELEMENTWISE_H_
