#include "plain.h"

constexpr float kC = 0.7978845608f, kA = 0.044715f;

template <typename T>
void GeluTanh(Context& context, Input<T> x, Output<T> y) {
  context.ParallelFor(
      x.size(),
      [=](int64_t i) {
        const float v = x[i];
        y[i] = 0.5f * v * (1 + opkit::Tanh(kC * (v + kA * v * v * v)));
      },
      4);
}

template <typename T>
void GeluTanhGrad(Context& context, Input<T> x, Input<T> y_grad,
                  Output<T> x_grad) {
  context.ParallelFor(
      x.size(),
      [=](int64_t i) {
        const float v = x[i];
        const float t = opkit::Tanh(kC * (v + kA * v * v * v));
        const float slope = (1 - t * t) * kC * (1 + 3 * kA * v * v);
        x_grad[i] = y_grad[i] * 0.5f * (1 + t + v * slope);
      },
      4);
}

PLAIN_ACTIVATION(GeluTanh);
