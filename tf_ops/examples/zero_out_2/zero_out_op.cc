#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

// Three identical ops, one for each way to register kernels that
// zero_out_kernel.cc shows.
#define REGISTER_ZERO_OUT(name)                                           \
  REGISTER_OP(name)                                                       \
      .Attr("T: realnumbertype")                                          \
      .Input("to_zero: T")                                                \
      .Output("zeroed: T")                                                \
      .SetShapeFn(tensorflow::shape_inference::UnchangedShape)            \
      .Doc(                                                               \
          "Keeps the first element of a tensor, in row-major order, and " \
          "zeroes the rest.\n\n"                                          \
          "to_zero: A tensor of any shape.\n"                             \
          "zeroed: A tensor of the same shape and type.")

REGISTER_ZERO_OUT("ZeroOutV2>ZeroOut");
REGISTER_ZERO_OUT("ZeroOutV2>ZeroOut2");
REGISTER_ZERO_OUT("ZeroOutV2>ZeroOut3");
