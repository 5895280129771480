#include "plain.h"

template <typename T>
void Huber(Context& context, Input<T, 2> x, Input<T, 2> target,
           Output<T, 1> loss) {
  const int64_t d = x.dim(1);
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const float total = row.ReduceSum(d, [=](int64_t j) {
          const float error = opkit::Abs(x(row, j) - target(row, j));
          return error < 1 ? 0.5f * error * error : error - 0.5f;
        });
        loss[row] = total / d;
      },
      d);
}

template <typename T>
void HuberGrad(Context& context, Input<T, 2> x, Input<T, 2> target,
               Input<T, 1> loss_grad, Output<T, 2> x_grad,
               Output<T, 2> target_grad) {
  const int64_t d = x.dim(1);
  context.ParallelFor(
      x.dim(0),
      [=](Row row) {
        const float scale = loss_grad[row] / d;
        for (int64_t j = 0; j < d; ++j) {
          const float error = x(row, j) - target(row, j);
          const float slope = error > 1 ? 1 : error < -1 ? -1 : error;
          x_grad(row, j) = scale * slope;
          target_grad(row, j) = -scale * slope;
        }
      },
      d);
}

PLAIN_OP(Huber)
    .Input("x: T")
    .Input("target: T")
    .Output("loss: T")
    .Shape([](Shapes& s) {
      s.SetOutput(0, {opkit::Merge(s.Input(0), s.Input(1))[0]});
    })
    .Gradient("PlainHuberGrad");
PLAIN_OP(HuberGrad)
    .Input("x: T")
    .Input("target: T")
    .Input("loss_grad: T")
    .Output("x_grad: T")
    .Output("target_grad: T")
    .Shape([](Shapes& s) {
      const opkit::Shape x = opkit::Merge(s.Input(0), s.Input(1));
      opkit::Merge(x[0], s.Input(2)[0]);
      s.SetOutput(0, x), s.SetOutput(1, x);
    });
