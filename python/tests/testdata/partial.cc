// Gradients with mistakes. A build refuses the first, which older releases let
// pass.

#include "opkit/op.h"

using opkit::Input, opkit::Output;

void Weigh(Input<float> x, Input<float> w, Output<float> y,
           Output<float> factor) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] * (factor[i] = w[i]);
}

void WeighGrad(Input<float> factor, Input<float> y_grad, Output<float> x_grad) {
  for (int64_t i = 0; i < factor.size(); ++i) x_grad[i] = factor[i] * y_grad[i];
}

OPKIT_OP("OldWeigh")
    .Input("x: float")
    .Input("w: float")
    .Output("y: float")
    .Output("factor: float")
    .Shape(opkit::Elementwise)
    .Gradient("OldWeighGrad")
    .Kernels(Weigh);

// It has neither w_grad nor factor_grad.
OPKIT_OP("OldWeighGrad")
    .Input("factor: float")
    .Input("y_grad: float")
    .Output("x_grad: float")
    .Shape(opkit::Elementwise)
    .Kernels(WeighGrad);

void Bias(Input<float, 1> x, Input<float, 1> b, Output<float, 1> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] + b[i % b.size()];
}

// It does not sum where b was repeated.
void BiasGrad(Input<float, 1> y_grad, Output<float, 1> x_grad,
              Output<float, 1> b_grad) {
  for (int64_t i = 0; i < y_grad.size(); ++i) x_grad[i] = b_grad[i] = y_grad[i];
}

OPKIT_OP("OldBias")
    .Input("x: float")
    .Input("b: float")
    .Output("y: float")
    .Shape(opkit::SameAsInput)
    .Gradient("OldBiasGrad")
    .Kernels(Bias);

OPKIT_OP("OldBiasGrad")
    .Input("y_grad: float")
    .Output("x_grad: float")
    .Output("b_grad: float")
    .Shape(opkit::SameAsInput)
    .Kernels(BiasGrad);
