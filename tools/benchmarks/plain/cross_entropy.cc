#include "plain.h"

template <typename T>
float LogSumExp(Input<T, 2> x, Row row) {
  const int64_t d = x.dim(1);
  const float top = row.ReduceMax(d, [=](int64_t j) { return x(row, j); });
  return top + opkit::Log(row.ReduceSum(
                   d, [=](int64_t j) { return opkit::Exp(x(row, j) - top); }));
}

template <typename T>
void CrossEntropy(Context& context, Input<T, 2> logits,
                  Input<int32_t, 1> labels, Output<T, 1> loss) {
  const opkit::Bounds classes = context.Bounds("labels", logits.dim(1));
  context.ParallelFor(
      logits.dim(0),
      [=](Row row) {
        if (classes.Contains(labels[row]))
          loss[row] = LogSumExp(logits, row) - logits(row, labels[row]);
      },
      4 * logits.dim(1));
}

template <typename T>
void CrossEntropyGrad(Context& context, Input<T, 2> logits,
                      Input<int32_t, 1> labels, Input<T, 1> loss_grad,
                      Output<T, 2> logits_grad) {
  const int64_t d = logits.dim(1);
  const opkit::Bounds classes = context.Bounds("labels", d);
  context.ParallelFor(
      logits.dim(0),
      [=](Row row) {
        const int32_t label = labels[row];
        if (!classes.Contains(label)) return;
        const float total = LogSumExp(logits, row), scale = loss_grad[row];
        for (int64_t j = 0; j < d; ++j)
          logits_grad(row, j) = scale * opkit::Exp(logits(row, j) - total);
        logits_grad(row, label) =
            scale * opkit::Expm1(logits(row, label) - total);
      },
      8 * d);
}

PLAIN_OP(CrossEntropy)
    .Input("logits: T")
    .Input("labels: int32")
    .Output("loss: T")
    .Shape([](Shapes& s) {
      s.SetOutput(0, opkit::Merge(s.Input(1), {s.Input(0)[0]}));
    })
    .Gradient("PlainCrossEntropyGrad");
PLAIN_OP(CrossEntropyGrad)
    .Input("logits: T")
    .Input("labels: int32")
    .Input("loss_grad: T")
    .Output("logits_grad: T")
    .Shape([](Shapes& s) {
      const opkit::Dim n = opkit::Merge(s.Input(1), s.Input(2))[0];
      s.SetOutput(0, opkit::Merge(s.Input(0), {n, opkit::kUnknown}));
    });
