#ifndef TF_OPS_TUTORIAL_CUSTOM_ADD_CUSTOM_ADD_SHAPES_H_
#define TF_OPS_TUTORIAL_CUSTOM_ADD_CUSTOM_ADD_SHAPES_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "tensorflow/core/framework/tensor_shape.h"

namespace tf_opkit {

// Eager calls skip the shape function, so every kernel repeats its checks.
inline absl::Status CheckCustomAddShapes(const tensorflow::TensorShape& a,
                                         const tensorflow::TensorShape& b) {
  const bool rank_4 = a.dims() == 4 && b.dims() == 4;
  if (rank_4 && a == b) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(rank_4 ? "a and b dimensions must match input dimensions"
                          : "a and b must have rank 4",
                   ", but a has shape ", a.DebugString(), " and b has shape ",
                   b.DebugString()));
}

}  // namespace tf_opkit

#endif  // TF_OPS_TUTORIAL_CUSTOM_ADD_CUSTOM_ADD_SHAPES_H_
