// Ops whose names, attrs and outputs an exporter to ONNX might mishandle.

#include <string_view>
#include <vector>

#include "opkit/op.h"

namespace {

using opkit::Input;
using opkit::Output;
using opkit::Shapes;

template <typename List>
opkit::Status With(opkit::Status said, const List& list) {
  said = opkit::Status(said.code(), said.message(), " |");
  for (const auto& item : list)
    said = opkit::Status(said.code(), said.message(), " ", item);
  return said;
}

void Write(const opkit::Status& said, Output<uint8_t, 1> text) {
  const char* next = said.message();
  for (uint8_t& byte : text) byte = *next ? *next++ : ' ';
}

// Gives its attrs back, as the bytes of a text. tf2onnx knows their names.
void Describe(Input<float>, Output<uint8_t, 1> text, double f,
              std::string_view body, int64_t maxval, bool cond, opkit::Type to,
              opkit::Shape shape, std::vector<int64_t> capacity,
              std::vector<float> value) {
  const opkit::Status said(opkit::Code::kInternal, f, " ", body, " ", maxval,
                           " ", cond, " ", to, " ", shape);
  Write(With(With(said, capacity), value), text);
}

OPKIT_OP("Describe")
    .Input("x: float")
    .Output("text: uint8")
    .Attr("f: float = 0.5")
    .Attr("body: string = 'a'")
    .Attr("maxval: int = -3")
    .Attr("cond: bool = true")
    .Attr("to: type = DT_HALF")
    .Attr("shape: shape = { unknown_rank: true }")
    .Attr("capacity: list(int) = [7]")
    .Attr("value: list(float) = []")
    .Shape([](Shapes& shapes) { shapes.SetOutput(0, {100}); })
    .Kernels(Describe);

void Names(Input<float>, Output<uint8_t, 1> text,
           std::vector<std::string_view> names) {
  Write(With(opkit::Status(opkit::Code::kInternal, "names"), names), text);
}

OPKIT_OP("Names")
    .Input("x: float")
    .Output("text: uint8")
    .Attr("names: list(string)")
    .Shape([](Shapes& shapes) { shapes.SetOutput(0, {100}); })
    .Kernels(Names);

template <typename T>
void Shrink(Input<float> x, Output<T> y, float by) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = T(x[i] / by);
}

// ONNX has an op of this name.
OPKIT_OP("Shrink")
    .Input("x: float")
    .Output("y: T")
    .Attr("by: float = 2")
    .Attr("T: {float, half, int32} = DT_FLOAT")
    .Shape(opkit::Elementwise)
    .Kernels(OPKIT_EACH(Shrink, float, opkit::Half, int32_t));

void Powers(Input<float> x, Output<float> minus,
            opkit::List<Output<float>> powers) {
  for (int64_t i = 0; i < x.size(); ++i) {
    minus[i] = -x[i];
    for (int k = 0; k < powers.size(); ++k)
      powers[k][i] = x[i] * (k ? powers[k - 1][i] : 1);
  }
}

OPKIT_OP("Acme>Powers")
    .Input("x: float")
    .Output("minus: float")
    .Output("powers: count * float")
    .Attr("count: int")
    .Shape(opkit::Elementwise)
    .Kernels(Powers);

void Tally(opkit::State<float> sum, Input<float, 0> x, Output<float, 0> y) {
  y() = *sum += x();
}

OPKIT_OP("Tally")
    .Input("x: float")
    .Output("sum: float")
    .Shape(opkit::SameAsInput)
    .Kernels(Tally);

}  // namespace
