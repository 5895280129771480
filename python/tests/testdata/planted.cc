// Ops with one defect each, beside sound ones. The checker's test reads the
// check that must fire from each op's docs.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#include <atomic>
#include <vector>

#include "tensorflow/core/framework/resource_mgr.h"

namespace planted {

namespace tf = ::tensorflow;
namespace si = ::tensorflow::shape_inference;
using Context = tf::OpKernelContext;

template <void (*kCompute)(Context*)>
struct Kernel : tf::OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override { kCompute(c); }
};

// Declares an op, and begins its kernel.
#define OP(name, check, signature)                                  \
  void name(Context* c);                                            \
  REGISTER_OP(#name) signature.Doc(check);                          \
  REGISTER_KERNEL_BUILDER(Name(#name).Device("CPU"), Kernel<name>); \
  void name(Context* c)

#define UNARY \
  .Input("x: float").Output("y: float").SetShapeFn(si::UnchangedShape)
#define REDUCE .Input("x: float").Output("y: float").SetShapeFn(si::ScalarShape)
#define INDEXED           \
  .Input("x: float")      \
      .Input("i: int64")  \
      .Output("y: float") \
      .SetShapeFn(si::ScalarShape)
#define NEED(condition) \
  OP_REQUIRES(c, condition, absl::InvalidArgumentError(#condition))

// Gives x, the n elements of input 0, and y, those of a new output.
#define BEGIN(shape)                                                   \
  [[maybe_unused]] float* x = static_cast<float*>(c->input(0).data()); \
  [[maybe_unused]] const int64_t n = c->input(0).NumElements();        \
  tf::Tensor* output = nullptr;                                        \
  OP_REQUIRES_OK(c, c->allocate_output(0, shape, &output));            \
  [[maybe_unused]] float* y = static_cast<float*>(output->data())
#define BEGIN_MAP BEGIN(c->input(0).shape())
#define EACH for (int64_t i = 0; i < n; ++i)

OP(SoundTwice, "sound", UNARY) {
  BEGIN_MAP;
  EACH y[i] = 2 * x[i];
}

OP(SoundSum, "sound", REDUCE) {
  BEGIN({});
  *y = 0;
  EACH* y += x[i];
}

OP(SoundPick, "sound", INDEXED) {
  BEGIN({});
  NEED(c->input(1).dims() == 0);
  const int64_t i = c->input(1).scalar<int64_t>()();
  NEED(i >= 0 && i < n);
  *y = x[i];
}

std::atomic<int> calls;
OP(SoundCounter, "sound", UNARY.SetIsStateful()) {
  BEGIN_MAP;
  EACH y[i] = calls++ % 2;
}

OP(SoundInPlace, "sound", UNARY) {
  tf::Tensor* y = nullptr;
  OP_REQUIRES_OK(
      c, c->forward_input_or_allocate_output({0}, 0, c->input(0).shape(), &y));
  y->flat<float>() = -c->input(0).flat<float>();
}

OP(SoundButQuadratic, "sound", REDUCE) {
  BEGIN({});
  *y = 0;
  EACH for (int64_t j = 0; j < n; ++j)* y += x[i] < x[j];
}

OP(SoundFailure, "@opkit fails", UNARY) { NEED(false); }

OP(OnlyEmpty, "not exercised", UNARY) {
  BEGIN_MAP;
  NEED(n == 0);
}

OP(NeedsSample, "not exercised", UNARY) {
  BEGIN_MAP;
  NEED(n == 1 && *x == 12345);
  *y = 0;
}

OP(ChecksRank, "crash", REDUCE) {
  BEGIN({});
  *y = c->input(0).matrix<float>().size();
}

OP(ReadsEmpty, "crash", REDUCE) {
  BEGIN({});
  *y = x[0];
}

OP(DividesByZero, "crash", INDEXED) {
  BEGIN({});
  NEED(c->input(1).dims() == 0);
  *y = n / c->input(1).scalar<int64_t>()();
}

OP(TakesEmptyKey, "crash",
   .Input("key: string").Output("y: float").SetShapeFn(si::ScalarShape)) {
  BEGIN({});
  *y = 0;
  EACH* y += std::string(c->input(0).flat<tf::tstring>()(i)).at(0);
}

OP(SpinsOnNan, "hang", UNARY) {
  BEGIN_MAP;
  EACH for (volatile float v = y[i] = x[i]; v != v;) continue;
}

OP(ReadsPastEnd, "out-of-bounds", UNARY) {
  BEGIN_MAP;
  EACH y[i] = x[i] + x[i + 1];
}

OP(ReadsBeforeStart, "out-of-bounds", UNARY) {
  BEGIN_MAP;
  EACH y[i] = x[i] - x[i - 1];
}

OP(WritesPastEnd, "out-of-bounds", UNARY) {
  BEGIN_MAP;
  for (int64_t i = 0; i < (n + 3) / 4 * 4; ++i) y[i] = 0;
}

OP(IndexOffByOne, "out-of-bounds", INDEXED) {
  BEGIN({});
  NEED(n > 0 && c->input(1).dims() == 0);
  const int64_t i = c->input(1).scalar<int64_t>()();
  NEED(i >= 0 && i <= n);
  *y = x[i];
}

OP(TrustsSecondShape, "out-of-bounds", UNARY.Input("z: float")) {
  BEGIN_MAP;
  NEED(c->input(1).NumElements() > 0);
  EACH y[i] = x[i] + c->input(1).flat<float>().data()[i];
}

OP(SkipsTailWhenLarge, "unwritten-output", UNARY) {
  BEGIN_MAP;
  for (int64_t i = 0; i < (n > 1000 ? n / 8 * 8 : n); ++i) y[i] = x[i];
}

OP(SumsIntoGarbage, "unwritten-output", REDUCE) {
  BEGIN({});
  NEED(n > 0);
  EACH* y = *y / 2 + x[i];
}

OP(ChangesInput, "input-changed", UNARY) {
  BEGIN_MAP;
  EACH y[i] = x[i] += 1;
}

OP(LiesAboutShape, "shape-function", UNARY) {
  BEGIN({c->input(0).NumElements()});
  EACH y[i] = x[i];
}

OP(CountsSecretly, "nondeterministic", UNARY) {
  BEGIN_MAP;
  EACH y[i] = calls++ % 1000;
}

OP(ReversesInPlace, "eager-vs-graph", UNARY) {
  tf::Tensor* y = nullptr;
  OP_REQUIRES_OK(
      c, c->forward_input_or_allocate_output({0}, 0, c->input(0).shape(), &y));
  const int64_t n = y->NumElements();
  EACH y->flat<float>()(i) = c->input(0).flat<float>()(n - 1 - i);
}

// Its defect is in planted_gradients.py.
OP(ShortGradient, "gradient", UNARY.Input("z: float")) {
  BEGIN_MAP;
  EACH y[i] = x[i];
}

// A defect that takes three of the library's ops to reach.
struct Table : tf::ResourceBase {
  std::string DebugString() const override { return "Table"; }
  tf::Tensor values;
};

REGISTER_RESOURCE_HANDLE_OP(Table);
REGISTER_KERNEL_BUILDER(Name("TableHandleOp").Device("CPU"),
                        tf::ResourceHandleOp<Table>);

#define HANDLE                   \
  NEED(c->input(0).dims() == 0); \
  const auto& handle = c->input(0).scalar<tf::ResourceHandle>()()

OP(SoundTableCreate, "sound",
   .Input("table: resource").Input("values: float")) {
  HANDLE;
  auto* table = new Table;
  table->values = c->input(1);
  OP_REQUIRES_OK(c, tf::CreateResource(c, handle, table));
}

OP(TableFirst, "crash",
   .Input("table: resource")
       .Input("i: int64")
       .Output("y: float")
       .SetShapeFn(si::ScalarShape)) {
  HANDLE;
  NEED(c->input(1).dims() == 0);
  tf::core::RefCountPtr<Table> table;
  OP_REQUIRES_OK(c, tf::LookupResource(c, handle, &table));
  std::vector<float> ones(table->values.NumElements(), 1);
  c->set_output(0, tf::Tensor(ones.at(c->input(1).scalar<int64_t>()())));
}

}  // namespace planted
