// Ops that use opkit/loops.h and opkit/math.h, on both devices.

#include "opkit/op.h"

namespace {

using opkit::BFloat16, opkit::Context, opkit::Half, opkit::Input, opkit::Output,
    opkit::Row, opkit::Shapes;

// Each row's sum, maximum and minimum, by a Row and then by one thread.
template <typename T>
void RowStats(Context& context, Input<T, 2> x, Output<T, 2> y) {
  const int64_t d = x.dim(1);
  const auto stats = OPKIT_LAMBDA([=](Row row) {
    const auto at = [=](int64_t j) { return x(row, j); };
    y(row, 0) = row.ReduceSum(d, at);
    y(row, 1) = row.ReduceMax(d, at);
    y(row, 2) = row.ReduceMin(d, at);
    row.ForEach(3, [=](int64_t k) {
      y(row, 3 + k) = k == 0   ? opkit::ReduceSum(d, at)
                      : k == 1 ? row.ReduceMax(d, at)
                               : opkit::ReduceMin(d, at);
    });
  });
  context.ParallelFor(x.dim(0), stats, d);
}

// Adds each row of x to the row of y that `ids` names. `total` sums the ids
// outside ForEach, and `counts` counts x's signs, where a row's calls collide.
template <typename T>
void Scatter(Context& context, Input<T, 2> x, Input<int32_t, 1> ids,
             Output<T, 2> y, Output<int64_t, 0> total, Output<float, 1> counts,
             int64_t rows) {
  const opkit::Bounds bounds = context.Bounds("ids", rows);
  const auto add =
      OPKIT_LAMBDA([=](Row row, auto y_sum, auto id_sum, auto count) {
        if (!bounds.Contains(ids[row])) return;
        id_sum[0] += ids[row];
        row.ForEach(x.dim(1), [=](int64_t j) {
          y_sum(ids[row], j) += x(row, j);
          count[x(row, j) > 0] += 1;
        });
      });
  context.ParallelSum(x.dim(0), opkit::Into(y, total, counts), add, x.dim(1));
}

void ScatterShapes(Shapes& shapes) {
  opkit::Merge(shapes.Input(0)[0], shapes.Input(1)[0]);
  shapes.SetOutput(0, {shapes.Attr<int64_t>("rows"), shapes.Input(0)[1]});
  shapes.SetOutput(1, {});
  shapes.SetOutput(2, {2});
}

void Total(Context& context, Input<float> x, Output<float> y) {
  context.ParallelSum(
      x.size(), opkit::Into(y),
      OPKIT_LAMBDA([=](int64_t i, auto sum) { sum[0] += x[i]; }));
}

// The AtomicAdd is outside ForEach, where all of a warp would run it.
template <typename T>
void AtomicTotal(Context& context, Input<T> x, Output<T> y) {
  context.ParallelFor(1, OPKIT_LAMBDA([=](int64_t) { y[0] = 0; }));
  context.ParallelFor(
      x.size(), OPKIT_LAMBDA([=](Row i) { opkit::AtomicAdd(y[0], x[i]); }), 20);
}

void Scalar(Shapes& shapes) { shapes.SetOutput(0, {}); }

void Maths(Context& context, Input<float, 1> x, Output<float, 2> y) {
  const auto each = OPKIT_LAMBDA([=](int64_t i) {
    using namespace opkit;
    const float v = x[i];
    const float all[] = {Exp(v),   Expm1(v),   Log(v), Log1p(v),
                         Tanh(v),  Sigmoid(v), Erf(v), Sqrt(v),
                         Rsqrt(v), Sin(v),     Cos(v), Pow(v, 3)};
    for (int k = 0; k < 12; ++k) y(k, i) = all[k];
  });
  context.ParallelFor(x.size(), each);
}

// A user's function of this name must not clash with opkit's.
template <typename T>
float Sigmoid(T x) {
  return x;
}
static_assert(sizeof Sigmoid(Half()));

}  // namespace

OPKIT_OP("RowStats")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {bfloat16, float, int64}")
    .Shape([](Shapes& s) { s.SetOutput(0, {s.Input(0)[0], 6}); })
    .Kernels(OPKIT_EACH(RowStats, BFloat16, float, int64_t))
    .OnGpu();

OPKIT_OP("RowScatter")
    .Input("x: T")
    .Input("ids: int32")
    .Output("y: T")
    .Output("total: int64")
    .Output("counts: float")
    .Attr("T: {half, float}")
    .Attr("rows: int")
    .Shape(ScatterShapes)
    .Kernels(OPKIT_EACH(Scatter, Half, float))
    .OnGpu();

OPKIT_OP("LoopTotal")
    .Input("x: float")
    .Output("y: float")
    .Shape(Scalar)
    .Kernels(Total)
    .OnGpu();

OPKIT_OP("AtomicTotal")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {float, double, int64}")
    .Shape(Scalar)
    .Kernels(OPKIT_EACH(AtomicTotal, float, double, int64_t))
    .OnGpu();

OPKIT_OP("Maths")
    .Input("x: float")
    .Output("y: float")
    .Shape([](Shapes& s) { s.SetOutput(0, {12, s.Input(0)[0]}); })
    .Kernels(Maths)
    .OnGpu();
