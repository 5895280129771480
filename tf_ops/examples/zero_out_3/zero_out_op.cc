#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

REGISTER_OP("ZeroOutV3>ZeroOut")
    .Attr("preserve_index: int = 0")
    .Input("to_zero: int32")
    .Output("zeroed: int32")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Keeps one element of a tensor and zeroes the rest.

to_zero: A tensor of any shape.
preserve_index: The element to keep, counted in row-major order.
zeroed: A tensor of the same shape.
)doc");
