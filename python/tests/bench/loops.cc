// Loops that are slow for different reasons. A comment with an op's name marks
// the line at fault.

#include <cmath>

#include "opkit/op.h"

using opkit::Context, opkit::Input, opkit::Output;

void Fast(Context& c, Input<float> x, Output<float> y) {
  c.ParallelFor(x.size(), [=](int64_t i) { y[i] = opkit::Exp(x[i]); });
}

void FastGrad(Context& c, Input<float> y, Input<float> y_grad,
              Output<float> x_grad) {
  c.ParallelFor(y.size(), [=](int64_t i) { x_grad[i] = y[i] * y_grad[i]; });
}

OPKIT_OP("BenchFast")
    .Input("x: float")
    .Output("y: float")
    .Shape(opkit::Elementwise)
    .Gradient("BenchFastGrad")
    .Kernels(Fast);
OPKIT_OP("BenchFastGrad")
    .Input("y: float")
    .Input("y_grad: float")
    .Output("x_grad: float")
    .Shape(opkit::Elementwise)
    .Kernels(FastGrad);

void Math(Context& c, Input<float> x, Output<float> y) {
  c.ParallelFor(x.size(), [=](int64_t i) {
    y[i] = std::exp(x[i]);  // Math
  });
}

void Serial(Input<float> x, Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = opkit::Exp(x[i]);  // Serial
}

void Summing(Context& c, Input<float, 2> x, Output<float, 2> y) {
  const int64_t d = x.dim(1);
  c.ParallelFor(
      x.dim(0),
      [=](int64_t row) {
        float sum = 0;
        for (int64_t j = 0; j < d; ++j) {
          sum += x(row, j) * x(row, j);  // Summing
        }
        for (int64_t j = 0; j < d; ++j) y(row, j) = x(row, j) * sum;
      },
      d);
}

void Leaving(Context& c, Input<float> x, Output<float> y) {
  c.ParallelFor(x.size(), [=](int64_t i) {
    opkit::Require(x[i] < 100, "Too large");
    y[i] = 1 / (2 + x[i] * x[i]);  // Leaving
  });
}

void Scanning(Context& c, Input<float, 2> x, Output<float, 2> y) {
  const int64_t d = x.dim(1);
  c.ParallelFor(
      x.dim(0),
      [=](int64_t row) {
        float h = 0;
        for (int64_t j = 0; j < d; ++j) {
          y(row, j) = h = 0.5f * h + x(row, j);  // Scanning
        }
      },
      d);
}

__attribute__((noinline)) float Helper(float v) { return 1 / (2 + v * v); }

void Calling(Context& c, Input<float> x, Output<float> y) {
  c.ParallelFor(x.size(), [=](int64_t i) {
    y[i] = Helper(x[i]);  // Calling
  });
}

void Scattering(Context& c, Input<float> x, Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = 0;
  c.ParallelFor(x.size(), [=](int64_t i) {
    opkit::AtomicAdd(y[i], x[i]);  // Scattering
  });
}

void Fused(Context& c, Input<float, 2> x, Input<float, 1> w, Output<float, 2> y,
           Output<float, 1> sums, float k) {
  c.ParallelFor(
      x.dim(0),
      [=](opkit::Row row) {
        row.ForEach(w.size(),
                    [=](int64_t j) { y(row, j) = k * x(row, j) * w[j]; });
        sums[row] =
            row.ReduceSum(w.size(), [=](int64_t j) { return x(row, j); });
      },
      w.size());
}

OPKIT_OP("BenchFused")
    .Input("x: float")
    .Input("w: float")
    .Output("y: float")
    .Output("sums: float")
    .Attr("k: float = 2")
    .Shape([](opkit::Shapes& shapes) {
      const opkit::Shape x = shapes.Input(0);
      shapes.SetOutput(0, {x[0], opkit::Merge(x[1], shapes.Input(1)[0])});
      shapes.SetOutput(1, {x[0]});
    })
    .Kernels(Fused);

#define DECLARE(Name)            \
  OPKIT_OP("Bench" #Name)        \
      .Input("x: float")         \
      .Output("y: float")        \
      .Shape(opkit::SameAsInput) \
      .Kernels(Name)
DECLARE(Math);
DECLARE(Serial);
DECLARE(Summing);
DECLARE(Leaving);
DECLARE(Scanning);
DECLARE(Calling);
DECLARE(Scattering);
