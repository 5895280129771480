#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

REGISTER_OP("AddOne")
    .Input("input: int32")
    .Output("output: int32")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Adds 1 to each element, on a GPU or the CPU. The largest int32 wraps around.

input: A tensor of any shape.
output: A tensor of the same shape.
)doc");
