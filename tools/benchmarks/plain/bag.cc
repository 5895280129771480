// y[b] is the sum over l of table[ids[b, l]].

#include "plain.h"

template <typename T>
void EmbeddingBag(Context& context, Input<T, 2> table, Input<int32_t, 2> ids,
                  Output<T, 2> y) {
  const int64_t length = ids.dim(1), d = table.dim(1);
  const opkit::Bounds rows = context.Bounds("ids", table.dim(0));
  const auto sum = context.Temporary<float, 2>(y.shape());
  context.ParallelFor(
      ids.dim(0),
      [=](int64_t b) {
        for (int64_t j = 0; j < d; ++j) sum(b, j) = 0;
        for (int64_t l = 0; l < length; ++l) {
          const int32_t id = ids(b, l);
          if (!rows.Contains(id)) return;
          for (int64_t j = 0; j < d; ++j) sum(b, j) += table(id, j);
        }
        for (int64_t j = 0; j < d; ++j) y(b, j) = sum(b, j);
      },
      length * d);
}

template <typename T>
void EmbeddingBagGrad(Context& context, Input<T, 2> table,
                      Input<int32_t, 2> ids, Input<T, 2> y_grad,
                      Output<T, 2> table_grad) {
  const int64_t length = ids.dim(1), d = table.dim(1);
  const opkit::Bounds rows = context.Bounds("ids", table.dim(0));
  context.ParallelSum(
      ids.dim(0), opkit::Into(table_grad),
      [=](int64_t b, auto sum) {
        for (int64_t l = 0; l < length; ++l) {
          const int32_t id = ids(b, l);
          if (!rows.Contains(id)) return;
          for (int64_t j = 0; j < d; ++j) sum(id, j) += y_grad(b, j);
        }
      },
      length * d);
}

PLAIN_OP(EmbeddingBag)
    .Input("table: T")
    .Input("ids: int32")
    .Output("y: T")
    .Shape([](Shapes& s) { s.SetOutput(0, {s.Input(1)[0], s.Input(0)[1]}); })
    .Gradient("PlainEmbeddingBagGrad");
PLAIN_OP(EmbeddingBagGrad)
    .Input("table: T")
    .Input("ids: int32")
    .Input("y_grad: T")
    .Output("table_grad: T")
    .Shape([](Shapes& s) {
      opkit::Merge(s.Input(2), {s.Input(1)[0], s.Input(0)[1]});
      s.SetOutput(0, s.Input(0));
    });
