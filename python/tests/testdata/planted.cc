// Ops with one defect each, beside sound ones, for a check by their binary.

#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "planting.h"
#include "tensorflow/core/framework/dataset.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace planted {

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

// It stands for a sum whose rounding depends on which thread is first.
OP(SoundButRounds, "sound", REDUCE) {
  BEGIN({});
  *y = 1 + (n > 5000) * (calls++ % 7) * 1e-5f;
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
  const bool is_right = n == 1 && *x == 12345;
  NEED(is_right);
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

OP(SoundCatcher, "sound", UNARY) {
  BEGIN_MAP;
  try {
    EACH y[i] = x[i];
    if (n == 0) throw std::length_error("caught below");
  } catch (const std::exception& error) {
    c->SetStatus(absl::InvalidArgumentError(error.what()));
  }
}

OP(SoundButPicky, "sound", REDUCE.Input("z: float").Input("w: float")) {
  BEGIN({});
  NEED(c->input(0).dims() == 4);
  NEED(c->input(1).dims() == 2 && c->input(1).dim_size(1) == 7);
  NEED(c->input(2).dims() == 5);
  *y = n;
}

OP(CountsWithoutInputs, "nondeterministic",
   .Output("y: float").SetShapeFn(si::ScalarShape)) {
  c->set_output(0, tf::Tensor(static_cast<float>(calls++)));
}

OP(SharesScratch, "race", UNARY) {
  BEGIN_MAP;
  static volatile float scratch[1 << 20];
  NEED(n <= 1 << 20);
  for (int turn = 0; turn < 4; ++turn) {
    EACH scratch[i] = x[i];
    EACH y[i] = scratch[i];
  }
}

// A dataset of two strings and an integer, whose second element is past its
// end.
struct Lines : tf::data::DatasetBase {
  struct Iterator : tf::data::DatasetIterator<Lines> {
    using DatasetIterator::DatasetIterator;
    absl::Status GetNextInternal(tf::data::IteratorContext*,
                                 std::vector<tf::Tensor>* element,
                                 bool* is_end) override {
      const tf::tstring text = std::string("a").substr(2 * index++);
      *element = {tf::Tensor(text), tf::Tensor(text), tf::Tensor(index)};
      *is_end = false;
      return absl::OkStatus();
    }
    absl::Status SaveInternal(tf::data::SerializationContext*,
                              tf::data::IteratorStateWriter*) override {
      return absl::UnimplementedError("");
    }
    absl::Status RestoreInternal(tf::data::IteratorContext*,
                                 tf::data::IteratorStateReader*) override {
      return absl::UnimplementedError("");
    }
    int32_t index = 0;
  };

  explicit Lines(Context* c) : DatasetBase(tf::data::DatasetContext(c)) {}
  std::unique_ptr<tf::data::IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override {
    return std::make_unique<Iterator>(Iterator::Params{this, prefix + "::L"});
  }
  const tf::DataTypeVector& output_dtypes() const override { return types; }
  const std::vector<tf::PartialTensorShape>& output_shapes() const override {
    return shapes;
  }
  std::string DebugString() const override { return "Lines"; }
  absl::Status InputDatasets(std::vector<const DatasetBase*>*) const override {
    return absl::OkStatus();
  }
  absl::Status CheckExternalState() const override { return absl::OkStatus(); }
  absl::Status AsGraphDefInternal(tf::data::SerializationContext*,
                                  DatasetGraphDefBuilder*,
                                  tf::Node**) const override {
    return absl::UnimplementedError("");
  }
  tf::DataTypeVector types{tf::DT_STRING, tf::DT_STRING, tf::DT_INT32};
  std::vector<tf::PartialTensorShape> shapes{3};
};

OP(LinesDataset, "crash",
   .Output("handle: variant").SetIsStateful().SetShapeFn(si::ScalarShape)) {
  tf::Tensor* handle = nullptr;
  OP_REQUIRES_OK(c, c->allocate_output(0, {}, &handle));
  OP_REQUIRES_OK(c,
                 tf::data::StoreDatasetInVariantTensor(new Lines(c), handle));
}

// Their gradients are in planted_gradients.py.
OP(ShortGradient, "gradient", UNARY.Input("z: float")) {
  BEGIN_MAP;
  EACH y[i] = x[i];
}

OP(WrongSlope, "gradient", UNARY) {
  BEGIN_MAP;
  EACH y[i] = x[i] * x[i];
}

OP(GradientNeedsSizes, "gradient", REDUCE) { SoundSum(c); }

OP(SoundKinksAndSteps, "sound", UNARY) {
  BEGIN_MAP;
  EACH y[i] = 1000 + std::max(x[i], 0.f) + std::floor(4 * x[i]);
}

OP(DropsFirstRow, "bad-output", .Input("x: float").Output("y: float")) {
  NEED(c->input(0).dims() > 0 && c->input(0).dim_size(0) > 0);
  c->set_output(0, c->input(0).Slice(1, c->input(0).dim_size(0)));
}

OP(CopiesBytesToBools, "bad-output",
   .Input("x: int8").Output("y: bool").SetShapeFn(si::UnchangedShape)) {
  BEGIN_MAP;
  std::copy_n(reinterpret_cast<char*>(x), n, reinterpret_cast<char*>(y));
}

OP(LeaksMemory, "leak", UNARY) {
  static void* volatile last;
  last = malloc(100 + !last);
  SoundTwice(c);
}

OP(LeaksTensorOnRefusal, "leak", UNARY) {
  auto* scratch = new tf::Tensor(tf::DT_FLOAT, {5});
  NEED(c->input(0).dims() == 2);
  delete scratch;
  SoundTwice(c);
}

OP(LeaksFile, "leak", UNARY) {
  open("/dev/null", O_RDONLY);
  SoundTwice(c);
}

OP(SoundCache, "sound", UNARY) {
  static std::mutex mutex;
  static std::map<int, std::vector<char>> cache;
  const std::lock_guard<std::mutex> lock(mutex);
  if (cache.size() < 2000) cache[cache.size()].resize(1000);
  SoundTwice(c);
}

OP(HasNoOutput, "never-runs", .Input("x: float")) { NEED(false); }

struct AsksForAbsentAttr : Kernel<SoundTwice> {
  explicit AsksForAbsentAttr(tf::OpKernelConstruction* c) : Kernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("size", &size));
  }
  int size;
};
REGISTER_OP("AsksForAbsentAttr") UNARY.Attr("length: int").Doc("never-runs");
REGISTER_KERNEL_BUILDER(Name("AsksForAbsentAttr").Device("CPU"),
                        AsksForAbsentAttr);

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
