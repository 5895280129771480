#include "plain.h"

template <typename T>
void Softmax(Context& context, Input<T, 2> x, Output<T, 2> y) {
  const int64_t d = x.dim(1);
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const float top =
            row.ReduceMax(d, [=](int64_t j) { return x(row, j); });
        for (int64_t j = 0; j < d; ++j) y(row, j) = opkit::Exp(x(row, j) - top);
        const float scale =
            1 / row.ReduceSum(d, [=](int64_t j) { return y(row, j); });
        for (int64_t j = 0; j < d; ++j) y(row, j) *= scale;
      },
      4 * d);
}

template <typename T>
void SoftmaxGrad(Context& context, Input<T, 2> y, Input<T, 2> y_grad,
                 Output<T, 2> x_grad) {
  const int64_t d = y.dim(1);
  context.ParallelFor(
      y.dim(0),
      [=](Row row) {
        const float dot = row.ReduceSum(
            d, [=](int64_t j) { return y(row, j) * y_grad(row, j); });
        for (int64_t j = 0; j < d; ++j)
          x_grad(row, j) = y(row, j) * (y_grad(row, j) - dot);
      },
      d);
}

PLAIN_OP(Softmax).Input("x: T").Output("y: T").Shape(AllSame).Gradient(
    "PlainSoftmaxGrad");
PLAIN_OP(SoftmaxGrad)
    .Input("y: T")
    .Input("y_grad: T")
    .Output("x_grad: T")
    .Shape(AllSame);
