#include "plain.h"

template <typename T>
void LeakyRelu(Context& context, Input<T> x, Output<T> y) {
  context.ParallelFor(x.size(), [=](int64_t i) {
    const float v = x[i];
    y[i] = v > 0 ? v : 0.1f * v;
  });
}

template <typename T>
void LeakyReluGrad(Context& context, Input<T> x, Input<T> y_grad,
                   Output<T> x_grad) {
  context.ParallelFor(x.size(), [=](int64_t i) {
    const float v = x[i];
    x_grad[i] = v > 0 ? +y_grad[i] : 0.1f * y_grad[i];
  });
}

PLAIN_ACTIVATION(LeakyRelu);
