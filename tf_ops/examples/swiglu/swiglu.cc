// SwiGLU, the gated activation of many transformers, with its gradient.

#include "opkit/op.h"

namespace {

using opkit::BFloat16, opkit::Context, opkit::Half, opkit::Input, opkit::Output;

// The last argument of ParallelFor: about how much work one element takes.
constexpr int kCost = 4;

template <typename T>
void SwiGlu(Context& context, Input<T> gate, Input<T> up, Output<T> y) {
  const auto forward = OPKIT_LAMBDA(
      [=](int64_t i) { y[i] = gate[i] * opkit::Sigmoid(gate[i]) * up[i]; });
  context.ParallelFor(y.size(), forward, kCost);
}

template <typename T>
void SwiGluGrad(Context& context, Input<T> gate, Input<T> up, Input<T> y_grad,
                Output<T> gate_grad, Output<T> up_grad) {
  const auto backward = OPKIT_LAMBDA([=](int64_t i) {
    const float g = gate[i], s = opkit::Sigmoid(g), dy = y_grad[i];
    gate_grad[i] = dy * up[i] * s * (1 + g * (1 - s));
    up_grad[i] = dy * g * s;
  });
  context.ParallelFor(gate.size(), backward, kCost);
}

}  // namespace

OPKIT_OP("Examples>SwiGlu")
    .Input("gate: T")
    .Input("up: T")
    .Output("y: T")
    .Attr("T: {float, bfloat16, half}")
    .Shape(opkit::Elementwise)
    .Gradient("Examples>SwiGluGrad")
    .Kernels(OPKIT_EACH(SwiGlu, float, BFloat16, Half))
    .OnGpu()
    .Doc(R"doc(
Multiplies `up` by the SiLU of `gate`.

gate: A tensor of any shape.
up: A tensor of the same shape.
y: gate * sigmoid(gate) * up.
)doc");

OPKIT_OP("Examples>SwiGluGrad")
    .Input("gate: T")
    .Input("up: T")
    .Input("y_grad: T")
    .Output("gate_grad: T")
    .Output("up_grad: T")
    .Attr("T: {float, bfloat16, half}")
    .Shape(opkit::Elementwise)
    .Kernels(OPKIT_EACH(SwiGluGrad, float, BFloat16, Half))
    .OnGpu()
    .Doc("The gradient of SwiGlu.");
