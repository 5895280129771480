// Forward passes that nothing was tuned to.

#include "plain.h"

#define ACTIVATION(Name, ...)                            \
  template <typename T>                                  \
  void Name(Context& context, Input<T> x, Output<T> y) { \
    context.ParallelFor(                                 \
        x.size(),                                        \
        [=](int64_t i) {                                 \
          const float v = x[i];                          \
          y[i] = __VA_ARGS__;                            \
        },                                               \
        4);                                              \
  }                                                      \
  PLAIN_UNARY_OP(Name)

ACTIVATION(Softplus,
           opkit::Max(v, 0) + opkit::Log1p(opkit::Exp(-opkit::Abs(v))));
ACTIVATION(Elu, v > 0 ? v : opkit::Expm1(v));
ACTIVATION(HardSwish, v* opkit::Min(opkit::Max(v + 3, 0), 6) / 6);
ACTIVATION(Snake, v + opkit::Sin(v) * opkit::Sin(v));

template <typename T>
void LogSoftmax(Context& context, Input<T, 2> x, Output<T, 2> y) {
  const int64_t d = x.dim(1);
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const float top =
            row.ReduceMax(d, [=](int64_t j) { return x(row, j); });
        const float total = opkit::Log(row.ReduceSum(
            d, [=](int64_t j) { return opkit::Exp(x(row, j) - top); }));
        for (int64_t j = 0; j < d; ++j) y(row, j) = x(row, j) - top - total;
      },
      4 * d);
}

template <typename T>
float Dot(Input<T, 2> a, Input<T, 2> b, Row row) {
  return row.ReduceSum(a.dim(1),
                       [=](int64_t j) { return a(row, j) * b(row, j); });
}

template <typename T>
void L2Normalize(Context& context, Input<T, 2> x, Output<T, 2> y) {
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const float scale = opkit::Rsqrt(opkit::Max(Dot(x, x, row), 1e-12f));
        for (int64_t j = 0; j < x.dim(1); ++j) y(row, j) = x(row, j) * scale;
      },
      x.dim(1));
}

template <typename T>
void Cosine(Context& context, Input<T, 2> x, Input<T, 2> y, Output<T, 1> z) {
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const float squares = Dot(x, x, row) * Dot(y, y, row);
        z[row] = Dot(x, y, row) * opkit::Rsqrt(opkit::Max(squares, 1e-16f));
      },
      x.dim(1));
}

PLAIN_OP(LogSoftmax).Input("x: T").Output("y: T").Shape(AllSame);
PLAIN_OP(L2Normalize).Input("x: T").Output("y: T").Shape(AllSame);
PLAIN_OP(Cosine).Input("x: T").Input("y: T").Output("z: T").Shape(
    [](Shapes& s) {
      s.SetOutput(0, {opkit::Merge(s.Input(0), s.Input(1))[0]});
    });
