// RMSNorm, with its gradient: reductions along a row, and a sum across rows.

#include "opkit/op.h"

namespace {

using opkit::BFloat16, opkit::Context, opkit::Half, opkit::Input, opkit::Output,
    opkit::Row;

// 1 / the root mean square of a row.
template <typename T>
OPKIT_HOST_DEVICE float Scale(Input<T, 2> x, Row row, float eps) {
  const float squares =
      row.ReduceSum(x.dim(1), [=](int64_t j) { return x(row, j) * x(row, j); });
  return opkit::Rsqrt(squares / x.dim(1) + eps);
}

template <typename T>
void RmsNorm(Context& context, Input<T, 2> x, Input<T, 1> w, Output<T, 2> y,
             float eps) {
  const int64_t d = w.size();
  const auto normalize = OPKIT_LAMBDA([=](Row row) {
    const float scale = Scale(x, row, eps);
    row.ForEach(d, [=](int64_t j) { y(row, j) = x(row, j) * scale * w[j]; });
  });
  context.ParallelFor(x.dim(0), normalize, d);
}

template <typename T>
void RmsNormGrad(Context& context, Input<T, 2> x, Input<T, 1> w,
                 Input<T, 2> y_grad, Output<T, 2> x_grad, Output<T, 1> w_grad,
                 float eps) {
  const int64_t d = w.size();
  const auto backward = OPKIT_LAMBDA([=](Row row, auto w_sum) {
    const float scale = Scale(x, row, eps);
    const float mean = scale / d * row.ReduceSum(d, [=](int64_t j) {
      return y_grad(row, j) * w[j] * x(row, j);
    });
    row.ForEach(d, [=](int64_t j) {
      const float unit = x(row, j) * scale, dy = y_grad(row, j);
      x_grad(row, j) = (dy * w[j] - unit * mean) * scale;
      w_sum[j] += dy * unit;
    });
  });
  context.ParallelSum(x.dim(0), opkit::Into(w_grad), backward, d);
}

void Shape(opkit::Shapes& shapes) {
  const opkit::Shape x = shapes.Input(0);
  opkit::Require(x[1] == shapes.Input(1)[0], "w must fit the last axis of x");
  shapes.SetOutput(0, x);
}

void GradShape(opkit::Shapes& shapes) {
  Shape(shapes);
  shapes.SetOutput(0, shapes.Input(2));
  shapes.SetOutput(1, shapes.Input(1));
}

}  // namespace

OPKIT_OP("Examples>RmsNorm")
    .Input("x: T")
    .Input("w: T")
    .Output("y: T")
    .Attr("T: {float, bfloat16, half}")
    .Attr("eps: float = 1e-6")
    .Batched("x", "y")
    .Shape(Shape)
    .Gradient("Examples>RmsNormGrad")
    .Kernels(OPKIT_EACH(RmsNorm, float, BFloat16, Half))
    .OnGpu()
    .Doc(R"doc(
Divides the last axis by its root mean square, and multiplies it by weights.

x: A tensor of shape [..., d].
w: The weights, of shape [d].
eps: Is added to the mean square, so that a row of zeros gives zeros.
y: x * rsqrt(mean(x^2) + eps) * w.
)doc");

OPKIT_OP("Examples>RmsNormGrad")
    .Input("x: T")
    .Input("w: T")
    .Input("y_grad: T")
    .Output("x_grad: T")
    .Output("w_grad: T")
    .Attr("T: {float, bfloat16, half}")
    .Attr("eps: float")
    .Batched("x", "y_grad", "x_grad")
    .SummedOverBatch("w_grad")
    .Shape(GradShape)
    .Kernels(OPKIT_EACH(RmsNormGrad, float, BFloat16, Half))
    .OnGpu()
    .Doc("The gradient of RmsNorm.");
