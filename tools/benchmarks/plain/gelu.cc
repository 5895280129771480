#include "plain.h"

template <typename T>
void Gelu(Context& context, Input<T> x, Output<T> y) {
  context.ParallelFor(
      x.size(),
      [=](int64_t i) {
        const float v = x[i];
        y[i] = 0.5f * v * (1 + opkit::Erf(v * 0.70710678f));
      },
      4);
}

template <typename T>
void GeluGrad(Context& context, Input<T> x, Input<T> y_grad, Output<T> x_grad) {
  context.ParallelFor(
      x.size(),
      [=](int64_t i) {
        const float v = x[i];
        const float below = 0.5f * (1 + opkit::Erf(v * 0.70710678f));
        const float density = 0.39894228f * opkit::Exp(-0.5f * v * v);
        x_grad[i] = y_grad[i] * (below + v * density);
      },
      4);
}

PLAIN_ACTIVATION(Gelu);
