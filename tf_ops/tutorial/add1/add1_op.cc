#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

REGISTER_OP("Add1")
    .Attr("T: {float, double, int32}")
    .Input("input1: T")
    .Output("output: T")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Adds 1 to each element. The largest int32 wraps around.

input1: A tensor of any shape.
output: A tensor of the same shape and type.
)doc");

REGISTER_OP("Add1Grad")
    .Attr("T: {float, double, int32}")
    .Input("grad_output: T")
    .Output("grad_input: T")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc(R"doc(
Computes the gradient of Add1, whose slope is 1 everywhere.

grad_output: The gradient with respect to Add1's output.
grad_input: The gradient with respect to its input, which is the same.
)doc");
