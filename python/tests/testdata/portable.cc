// A portable op for each thing that opkit/op.h offers.

#include <chrono>
#include <complex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "opkit/op.h"

namespace {

using opkit::Context, opkit::DynamicOutput, opkit::Input, opkit::List,
    opkit::Output, opkit::Shape, opkit::Shapes, opkit::String;

template <typename T>
void Flip(Input<T> x, Output<T> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[x.size() - 1 - i];
}

OPKIT_OP("Flip")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {numbertype, bool, string}")
    .Shape(opkit::SameAsInput)
    .Kernels(Flip<float>, Flip<double>, Flip<opkit::Half>,
             Flip<opkit::BFloat16>)
    .Kernels(Flip<int8_t>, Flip<int16_t>, Flip<int32_t>, Flip<int64_t>)
    .Kernels(Flip<uint8_t>, Flip<uint16_t>, Flip<uint32_t>, Flip<uint64_t>)
    .Kernels(Flip<opkit::QInt8>, Flip<opkit::QInt16>, Flip<opkit::QInt32>)
    .Kernels(Flip<opkit::QUInt8>, Flip<opkit::QUInt16>, Flip<bool>,
             Flip<String>)
    .Kernels(Flip<std::complex<float>>, Flip<std::complex<double>>)
    .Doc("Reverses the elements.\n\nx: Any tensor.");

template <typename From, typename To>
void Convert(Input<From> x, Output<To> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i];
}

OPKIT_OP("Convert")
    .Input("x: From")
    .Output("y: to")
    .Attr("From: type")
    .Attr("to: type")
    .Shape(opkit::Elementwise)
    .Kernels(Convert<float, opkit::Half>, Convert<float, opkit::BFloat16>,
             Convert<opkit::Half, float>, Convert<opkit::BFloat16, float>);

void Times(Context& context, Input<float> x, Output<float> y, float k) {
  opkit::Require(k != 0, "Need k != 0");
  context.ParallelFor(x.size(), [=](int64_t i) { y[i] = k * x[i]; });
}

OPKIT_OP("Times")
    .Input("x: float")
    .Output("y: float")
    .Attr("k: float = 2")
    .Shape(opkit::Elementwise)
    .InPlace("x", "y")
    .Kernels(Times);

void IsInPlace(Input<int32_t> x, Output<int32_t> y) {
  for (int32_t& element : y) element = x.data() == y.data();
}

OPKIT_OP("IsInPlace")
    .Input("x: int32")
    .Output("y: int32")
    .Shape(opkit::SameAsInput)
    .InPlace("x", "y")
    .Kernels(IsInPlace);

// Gives the sum and the greatest of each window of a row.
void Pool(Context& context, Input<float, 2> x, Output<float, 2> sums,
          Output<float, 2> tops, int window) {
  const auto copy = context.Temporary<float, 2>(x.shape());
  for (int64_t i = 0; i < x.size(); ++i) copy[i] = x[i];
  for (int64_t i = 0; i < sums.size(); ++i) {
    const int64_t row = i / sums.dim(1), first = i % sums.dim(1) * window;
    sums[i] = tops[i] = copy(row, first);
    for (int k = 1; k < window; ++k) {
      sums[i] += copy(row, first + k);
      tops[i] = std::max(tops[i], copy(row, first + k));
    }
  }
}

OPKIT_OP("Pool")
    .Input("x: float")
    .Output("sums: float")
    .Output("tops: float")
    .Attr("window: int = 2")
    .Shape([](Shapes& shapes) {
      Shape shape = shapes.Input(0);
      shape.Set(1, shape[1] / shapes.Attr<int>("window"));
      shapes.SetOutput(0, shape), shapes.SetOutput(1, shape);
    })
    .Kernels(Pool);

void Accumulate(List<Input<float>> xs, List<Output<float>> sums) {
  for (int k = 0; k < xs.size(); ++k)
    for (int64_t i = 0; i < xs[k].size(); ++i)
      sums[k][i] = xs[k][i] + (k ? sums[k - 1][i] : 0);
}

OPKIT_OP("Accumulate")
    .Input("xs: N * float")
    .Output("sums: N * float")
    .Attr("N: int")
    .Shape(opkit::Elementwise)
    .Kernels(Accumulate);

void Total(List<Input<void>> xs, Output<float, 0> total) {
  total() = 0;
  for (int k = 0; k < xs.size(); ++k) {
    if (xs[k].type() == opkit::Type::kInt32) {
      for (int32_t x : xs[k].As<int32_t>()) total() += x;
    } else {
      for (float x : xs[k].As<float>()) total() += x;
    }
  }
}

OPKIT_OP("Total")
    .Input("xs: Types")
    .Output("total: float")
    .Attr("Types: list(type)")
    .Shape([](Shapes&) {})
    .Kernels(Total);

void Words(Input<String, 0> text, DynamicOutput<String, 1> words) {
  std::vector<std::string> found(1);
  for (char letter : std::string_view(text()))
    letter == ' ' ? void(found.emplace_back()) : found.back().push_back(letter);
  const auto output = words.Allocate({static_cast<int64_t>(found.size())});
  for (int64_t i = 0; i < output.size(); ++i) output[i] = found[i];
}

OPKIT_OP("Words").Input("text: string").Output("words: string").Kernels(Words);

// Gives its attrs back, as an error.
opkit::Status Say(int8_t i, double f, bool b, std::string_view s, Shape shape,
                  opkit::Type type, const std::vector<int64_t>& is,
                  std::vector<float> fs, std::vector<std::string> ss,
                  std::vector<Shape> shapes) {
  opkit::Status said(opkit::Code::kOutOfRange, "<", i, " ", f, " ", b, " ", s,
                     " ", shape, " ", type);
  const auto add = [&](const auto& list) {
    for (const auto& item : list)
      said = opkit::Status(said.code(), said.message(), " ", item);
  };
  add(is), add(fs), add(ss), add(shapes), add(std::string(">"));
  return said;
}

OPKIT_OP("Say")
    .Attr("i: int = -3")
    .Attr("f: float = 0.5")
    .Attr("b: bool = true")
    .Attr("s: string = 'a'")
    .Attr("shape: shape = { unknown_rank: true }")
    .Attr("type: type = DT_HALF")
    .Attr("ints: list(int) = []")
    .Attr("floats: list(float) = []")
    .Attr("strings: list(string) = []")
    .Attr("shapes: list(shape) = []")
    .Stateful()
    .Kernels(Say);

void Count(opkit::State<int64_t> calls, Output<int64_t, 0> count) {
  const int64_t before = *calls;
  std::this_thread::yield();
  count() = *calls = before + 1;
}

OPKIT_OP("Count").Output("count: int64").Shape([](Shapes&) {}).Kernels(Count);

struct Table {
  explicit Table(const opkit::Attrs& attrs)
      : values(attrs.Attr<std::vector<int32_t>>("values")) {
    opkit::Require(!values.empty(), "Need values");
  }
  std::vector<int32_t> values;
};

void LookUp(opkit::State<const Table> table, Input<int32_t> x,
            Output<int32_t> y, const std::vector<int32_t>&) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = table->values.at(x[i]);
}

OPKIT_OP("LookUp")
    .Input("x: int32")
    .Output("y: int32")
    .Attr("values: list(int)")
    .Shape(opkit::Elementwise)
    .Kernels(LookUp);

// Gives the thread that ran each of 64 slow steps.
void Threads(Context& context, Output<uint32_t, 1> threads) {
  const auto step = [=](int64_t i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    threads[i] = std::hash<std::thread::id>()(std::this_thread::get_id());
  };
  context.ParallelFor(64, step, /*cost=*/5'000'000);
}

OPKIT_OP("Threads")
    .Output("threads: uint32")
    .Shape([](Shapes& shapes) { shapes.SetOutput(0, {64}); })
    .Stateful()
    .Kernels(Threads);

void Fail(Context& context, Input<int64_t, 1> sizes, DynamicOutput<float> y,
          std::string_view how) {
  Shape shape;
  for (int64_t size : sizes) shape.Append(size);
  if (how == "exception") throw std::runtime_error("boom \xff");
  if (how == "number") throw 3;
  if (how == "axis") sizes.dim(1);
  if (how == "attr") context.Attr<float>("how");
  if (how == "temporary") context.Temporary<double>(shape);
  if (how == "thread") {
    context.ParallelFor(1 << 20,
                        [](int64_t i) { opkit::Require(i < 900000, "far"); });
  }
  if (how == "twice") y.Allocate(shape);
  if (how != "never") y.Allocate(shape);
}

OPKIT_OP("Fail")
    .Input("sizes: int64")
    .Output("y: float")
    .Attr("how: string = ''")
    .Shape([](Shapes& shapes) {
      if (shapes.Attr<std::string>("how") == "rule")
        throw std::out_of_range("rule");
    })
    .Kernels(Fail);

}  // namespace
