// Ops that declare a batch, rightly and wrongly.

#include <atomic>

#include "opkit/op.h"

namespace {

using Rows = opkit::Input<float, 2>;
using Row = opkit::Input<float, 1>;
using OutRows = opkit::Output<float, 2>;
using OutRow = opkit::Output<float, 1>;

std::atomic<int> calls, most_rows;

void Count(int64_t rows) {
  ++calls;
  if (rows > most_rows) most_rows = static_cast<int>(rows);
}

// Gives and resets the number of calls, and the largest batch of any.
void TakeCalls(opkit::Input<float>, opkit::Output<float> y) {
  y[0] = calls.exchange(0), y[1] = most_rows.exchange(0);
}

OPKIT_OP("TakeCalls")
    .Input("x: float")
    .Output("y: float")
    .Shape([](opkit::Shapes& shapes) { shapes.SetOutput(0, {2}); })
    .Kernels(TakeCalls);

// Requires `w` to fit the rows of input 0, and returns their shape.
opkit::Shape RowsOf(const opkit::Shapes& shapes) {
  const opkit::Shape x = shapes.Input(0);
  return {x[0], opkit::Merge(x[1], shapes.Input(1)[0])};
}

float Sum(Rows x, int64_t i) {
  float sum = 0;
  for (int64_t j = 0; j < x.dim(1); ++j) sum += x(i, j);
  return sum;
}

// y = x * w * sum(x), and total = sum(x), along the last axis.
void Weigh(Rows x, Row w, OutRows y, OutRow total) {
  Count(x.dim(0));
  for (int64_t i = 0; i < y.dim(0); ++i) {
    total[i] = Sum(x, i);
    for (int64_t j = 0; j < w.size(); ++j) y(i, j) = x(i, j) * w[j] * total[i];
  }
}

OPKIT_OP("Weigh")
    .Input("x: float")
    .Input("w: float")
    .Output("y: float")
    .Output("total: float")
    .Shape([](opkit::Shapes& shapes) {
      shapes.SetOutput(0, RowsOf(shapes));
      shapes.SetOutput(1, {shapes.Input(0)[0]});
    })
    .Batched("x", "y", "total")
    .Gradient("WeighGrad")
    .Kernels(Weigh);

template <bool kOverwrites>
void WeighGrad(Rows x, Row w, Rows y_grad, Row total_grad, OutRows x_grad,
               OutRow w_grad) {
  Count(x.dim(0));
  for (float& each : w_grad) each = 0;
  for (int64_t i = 0; i < x.dim(0); ++i) {
    const float total = Sum(x, i);
    float shared = total_grad[i];
    for (int64_t j = 0; j < w.size(); ++j)
      shared += y_grad(i, j) * x(i, j) * w[j];
    for (int64_t j = 0; j < w.size(); ++j) {
      x_grad(i, j) = y_grad(i, j) * w[j] * total + shared;
      w_grad[j] = w_grad[j] * !kOverwrites + y_grad(i, j) * x(i, j) * total;
    }
  }
}

#define WEIGH_GRAD(name)                                                    \
  OPKIT_OP(name)                                                            \
      .Input("x: float")                                                    \
      .Input("w: float")                                                    \
      .Input("y_grad: float")                                               \
      .Input("total_grad: float")                                           \
      .Output("x_grad: float")                                              \
      .Output("w_grad: float")                                              \
      .Shape([](opkit::Shapes& shapes) {                                    \
        shapes.SetOutput(0, opkit::Merge(RowsOf(shapes), shapes.Input(2))); \
        shapes.SetOutput(1, shapes.Input(1));                               \
      })                                                                    \
      .Batched("x", "y_grad", "total_grad", "x_grad")                       \
      .SummedOverBatch("w_grad")

WEIGH_GRAD("WeighGrad").Kernels(WeighGrad<false>);
WEIGH_GRAD("FalseSum").Kernels(WeighGrad<true>);

void Square(opkit::Input<float> x, opkit::Output<float> y) {
  Count(x.size());
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] * x[i];
}

// Subtracts the first element of the row.
void Rebase(opkit::Input<float> x, opkit::Output<float> y) {
  const int64_t width = x.rank() ? x.dim(-1) : 1;
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] - x[i - i % width];
}

template <bool kByRow>
void RebaseRows(Rows x, OutRows y) {
  for (int64_t i = 0; i < x.dim(0); ++i) {
    for (int64_t j = 0; j < x.dim(1); ++j)
      y(i, j) = x(i, j) - (kByRow ? x(i, 0) : x(0, j));
  }
}

void NeedsPairs(Rows x, OutRows y) {
  opkit::Require(x.dim(0) % 2 == 0, "Need pairs of rows");
  RebaseRows<true>(x, y);
}

#define UNARY(name, rule) \
  OPKIT_OP(name).Input("x: float").Output("y: float").Shape(opkit::rule)

UNARY("Squared", Elementwise).Kernels(Square);
UNARY("FalseElementwise", Elementwise).Kernels(Rebase);
UNARY("Rebase", SameAsInput).Batched("x", "y").Kernels(RebaseRows<true>);
UNARY("FalseRows", SameAsInput).Batched("x", "y").Kernels(RebaseRows<false>);
UNARY("FalsePairs", SameAsInput).Batched("x", "y").Kernels(NeedsPairs);

}  // namespace
