#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

REGISTER_OP("ZeroOutV1>ZeroOut")
    .Input("to_zero: int32")
    .Output("zeroed: int32")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Keeps the first element of a tensor, in row-major order, and zeroes the rest.

to_zero: A tensor of any shape.
zeroed: A tensor of the same shape.
)doc");
