#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

#include "absl/strings/str_cat.h"

namespace tf_opkit {
namespace {

namespace si = ::tensorflow::shape_inference;

// The output's shape merges what is known of both inputs' shapes.
absl::Status CustomAddShape(si::InferenceContext* c) {
  const auto error = [c](const char* rule) {
    return absl::InvalidArgumentError(
        absl::StrCat(rule, ", but a has shape ", c->DebugString(c->input(0)),
                     " and b has shape ", c->DebugString(c->input(1))));
  };
  si::ShapeHandle a, b, sum;
  if (!c->WithRank(c->input(0), 4, &a).ok() ||
      !c->WithRank(c->input(1), 4, &b).ok()) {
    return error("a and b must have rank 4");
  }
  if (!c->Merge(a, b, &sum).ok()) {
    return error("a and b dimensions must match input dimensions");
  }
  c->set_output(0, sum);
  return absl::OkStatus();
}

REGISTER_OP("CustomAdd")
    .Attr("T: {int32, float, double}")
    .Input("a: T")
    .Input("b: T")
    .Output("c: T")
    .SetShapeFn(CustomAddShape)
    .Doc(R"doc(
Adds two tensors of rank 4, on a GPU or the CPU. Integers wrap around.

a: A tensor of rank 4.
b: A tensor of the same shape and type. Nothing is broadcast.
c: a + b.
)doc");

}  // namespace
}  // namespace tf_opkit
