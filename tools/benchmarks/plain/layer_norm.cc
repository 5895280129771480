#include "plain.h"

struct Moments {
  template <typename T>
  Moments(Input<T, 2> x, Row row) {
    const int64_t d = x.dim(1);
    mean = row.ReduceSum(d, [=](int64_t j) { return x(row, j); }) / d;
    const float squares = row.ReduceSum(
        d, [&](int64_t j) { return (x(row, j) - mean) * (x(row, j) - mean); });
    scale = opkit::Rsqrt(squares / d + 1e-5f);
  }
  float Unit(float x) const { return (x - mean) * scale; }

  float mean, scale;
};

template <typename T>
void LayerNorm(Context& context, Input<T, 2> x, Input<T, 1> w, Input<T, 1> b,
               Output<T, 2> y) {
  const int64_t d = w.size();
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const Moments of(x, row);
        for (int64_t j = 0; j < d; ++j)
          y(row, j) = of.Unit(x(row, j)) * w[j] + b[j];
      },
      d);
}

template <typename T>
void LayerNormGrad(Context& context, Input<T, 2> x, Input<T, 1> w,
                   Input<T, 2> y_grad, Output<T, 2> x_grad, Output<T, 1> w_grad,
                   Output<T, 1> b_grad) {
  const int64_t d = w.size();
  context.ParallelSum(
      x.dim(0), opkit::Into(w_grad, b_grad),
      [=](Row row, auto w_sum, auto b_sum) {
        const Moments of(x, row);
        const auto scaled = [=](int64_t j) { return y_grad(row, j) * w[j]; };
        const float mean = row.ReduceSum(d, scaled) / d;
        const float along = row.ReduceSum(d, [=](int64_t j) {
          return scaled(j) * of.Unit(x(row, j));
        }) / d;
        for (int64_t j = 0; j < d; ++j) {
          const float unit = of.Unit(x(row, j)), dy = y_grad(row, j);
          x_grad(row, j) = (dy * w[j] - mean - unit * along) * of.scale;
          w_sum[j] += dy * unit;
          b_sum[j] += dy;
        }
      },
      d);
}

PLAIN_OP(LayerNorm)
    .Input("x: T")
    .Input("w: T")
    .Input("b: T")
    .Output("y: T")
    .Shape([](Shapes& s) {
      const opkit::Dim d = opkit::Merge(s.Input(1), s.Input(2))[0];
      s.SetOutput(0, opkit::Merge(s.Input(0), {opkit::kUnknown, d}));
    })
    .Gradient("PlainLayerNormGrad");
PLAIN_OP(LayerNormGrad)
    .Input("x: T")
    .Input("w: T")
    .Input("y_grad: T")
    .Output("x_grad: T")
    .Output("w_grad: T")
    .Output("b_grad: T")
    .Shape([](Shapes& s) {
      s.SetOutput(0, opkit::Merge(s.Input(0), s.Input(2)));
      s.SetOutput(1, opkit::Merge(s.Input(1), {s.Input(0)[1]}));
      s.SetOutput(2, s.Input(1));
    });
