#include "plain.h"

template <typename T>
void Mish(Context& context, Input<T> x, Output<T> y) {
  context.ParallelFor(
      x.size(),
      [=](int64_t i) {
        const float v = x[i];
        y[i] = v * opkit::Tanh(opkit::Log1p(opkit::Exp(v)));
      },
      4);
}

template <typename T>
void MishGrad(Context& context, Input<T> x, Input<T> y_grad, Output<T> x_grad) {
  context.ParallelFor(
      x.size(),
      [=](int64_t i) {
        const float v = x[i];
        const float t = opkit::Tanh(opkit::Log1p(opkit::Exp(v)));
        x_grad[i] = y_grad[i] * (t + v * (1 - t * t) * opkit::Sigmoid(v));
      },
      4);
}

PLAIN_ACTIVATION(Mish);
