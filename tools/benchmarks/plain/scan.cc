// h[t] = a[t] * h[t - 1] + x[t], on [batch, time, channels], with the state in
// float.

#include "plain.h"

template <typename T>
void LinearScan(Context& context, Input<T, 3> a, Input<T, 3> x,
                Output<T, 3> h) {
  const int64_t steps = x.dim(1), d = x.dim(2);
  const auto state = context.Temporary<float, 2>({x.dim(0), d});
  context.ParallelFor(
      x.dim(0),
      [=](int64_t b) {
        for (int64_t j = 0; j < d; ++j) state(b, j) = 0;
        for (int64_t t = 0; t < steps; ++t) {
          for (int64_t j = 0; j < d; ++j)
            h(b, t, j) = state(b, j) = a(b, t, j) * state(b, j) + x(b, t, j);
        }
      },
      steps * d);
}

template <typename T>
void LinearScanGrad(Context& context, Input<T, 3> a, Input<T, 3> h,
                    Input<T, 3> h_grad, Output<T, 3> a_grad,
                    Output<T, 3> x_grad) {
  const int64_t steps = a.dim(1), d = a.dim(2);
  const auto carry = context.Temporary<float, 2>({a.dim(0), d});
  context.ParallelFor(
      a.dim(0),
      [=](int64_t b) {
        for (int64_t j = 0; j < d; ++j) carry(b, j) = 0;
        for (int64_t t = steps - 1; t >= 0; --t) {
          for (int64_t j = 0; j < d; ++j) {
            const float g = carry(b, j) + h_grad(b, t, j);
            x_grad(b, t, j) = g;
            a_grad(b, t, j) = t ? g * h(b, t - 1, j) : 0.f;
            carry(b, j) = g * a(b, t, j);
          }
        }
      },
      steps * d);
}

PLAIN_OP(LinearScan)
    .Input("a: T")
    .Input("x: T")
    .Output("h: T")
    .Shape(AllSame)
    .Gradient("PlainLinearScanGrad");
PLAIN_OP(LinearScanGrad)
    .Input("a: T")
    .Input("h: T")
    .Input("h_grad: T")
    .Output("a_grad: T")
    .Output("x_grad: T")
    .Shape(AllSame);
