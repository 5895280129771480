// Portable ops with gradients and GPU kernels, for every host.

#include <atomic>
#include <chrono>
#include <complex>
#include <string_view>
#include <thread>
#include <vector>

#include "opkit/op.h"

namespace everywhere {

using opkit::Context, opkit::Dim, opkit::Input, opkit::List, opkit::Output,
    opkit::Require, opkit::Shape, opkit::Shapes;

// ---- k x^3, to the second order.

template <typename T>
void Cube(Context& context, Input<T> x, Output<T> y, float k) {
  Require(k != 0, "Need k != 0");
  context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) {
                        y[i] = k * x[i] * x[i] * x[i];
                      }));
}

template <typename T>
void CubeGrad(Context& context, Input<T> x, Input<T> y_grad, Output<T> x_grad,
              float k) {
  context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) {
                        x_grad[i] = 3 * k * x[i] * x[i] * y_grad[i];
                      }));
}

template <typename T>
void CubeGradGrad(Input<T> x_grad_grad, Input<T> x, Input<T> y_grad,
                  Output<T> y_grad_grad, Output<T> x_grad, float k) {
  for (int64_t i = 0; i < x.size(); ++i) {
    x_grad[i] = 6 * k * x[i] * y_grad[i] * x_grad_grad[i];
    y_grad_grad[i] = 3 * k * x[i] * x[i] * x_grad_grad[i];
  }
}

OPKIT_OP("Cube")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {half, float, double}")
    .Attr("k: float = 1")
    .Shape(opkit::Elementwise)
    .Gradient("CubeGrad")
    .Kernels(OPKIT_EACH(Cube, opkit::Half, float, double))
    .OnGpu();

OPKIT_OP("CubeGrad")
    .Input("x: T")
    .Input("y_grad: T")
    .Output("x_grad: T")
    .Attr("T: {half, float, double}")
    .Attr("k: float")
    .Shape(opkit::Elementwise)
    .Gradient("CubeGradGrad")
    .Kernels(OPKIT_EACH(CubeGrad, opkit::Half, float, double))
    .GpuKernels(CubeGrad<float>);

OPKIT_OP("CubeGradGrad")
    .Input("x_grad_grad: U")
    .Input("x: U")
    .Input("y_grad: U")
    .Output("y_grad_grad: U")
    .Output("x_grad: U")
    .Attr("U: type")
    .Attr("k: float")
    .Shape(opkit::Elementwise)
    .Kernels(OPKIT_EACH(CubeGradGrad, float, double));

// ---- A gradient that holds an input and an output constant.

void Weigh(Input<float> x, Input<float> w, Input<int32_t> n, Output<float> y,
           Output<float> factor, Output<int32_t> twice) {
  for (int64_t i = 0; i < x.size(); ++i)
    y[i] = x[i] * (factor[i] = w[i] * n[i]), twice[i] = 2 * n[i];
}

void WeighGrad(Input<float> factor, Input<float> y_grad, Output<float> x_grad) {
  for (int64_t i = 0; i < factor.size(); ++i) x_grad[i] = factor[i] * y_grad[i];
}

OPKIT_OP("Weigh")
    .Input("x: float")
    .Input("w: float")
    .Input("n: int32")
    .Output("y: float")
    .Output("factor: float")
    .Output("twice: int32")
    .Shape(opkit::Elementwise)
    .Gradient("WeighGrad")
    .NoGradient("w")
    .NoGradient("factor")
    .Kernels(Weigh);

OPKIT_OP("WeighGrad")
    .Input("factor: float")
    .Input("y_grad: float")
    .Output("x_grad: float")
    .Shape(opkit::Elementwise)
    .Kernels(WeighGrad);

// ---- Lists: running sums, of complex numbers too, each times a factor.

template <typename T>
T Factor(bool conjugate) {
  if constexpr (std::is_same_v<T, float>) {
    return 2;
  } else {
    return T(2, conjugate ? -1 : 1);
  }
}

template <typename T>
void Sums(List<Input<T>> xs, List<Output<T>> ys) {
  for (int k = 0; k < xs.size(); ++k)
    for (int64_t i = 0; i < xs[k].size(); ++i)
      ys[k][i] = Factor<T>(false) * xs[k][i] + (k ? ys[k - 1][i] : T(0));
}

template <typename T>
void SumsGrad(List<Input<T>> ys_grad, List<Output<T>> xs_grad) {
  for (int last = ys_grad.size() - 1, k = last; k >= 0; --k)
    for (int64_t i = 0; i < ys_grad[k].size(); ++i)
      xs_grad[k][i] = Factor<T>(true) * ys_grad[k][i] +
                      (k < last ? xs_grad[k + 1][i] : T(0));
}

OPKIT_OP("Sums")
    .Input("xs: N * T")
    .Output("ys: N * T")
    .Attr("N: int")
    .Attr("T: {float, complex64}")
    .Shape(opkit::Elementwise)
    .Gradient("SumsGrad")
    .Kernels(OPKIT_EACH(Sums, float, std::complex<float>));

OPKIT_OP("SumsGrad")
    .Input("ys_grad: N * T")
    .Output("xs_grad: N * T")
    .Attr("N: int")
    .Attr("T: {float, complex64}")
    .Shape(opkit::Elementwise)
    .Kernels(OPKIT_EACH(SumsGrad, float, std::complex<float>));

// ---- Sizes by arithmetic: the sums of windows in each row.

void Windows(Input<float, 2> x, Output<float, 2> y, int width) {
  for (float& sum : y) sum = 0;
  for (int64_t i = 0; i < y.dim(0); ++i)
    for (int64_t j = 0; j < y.dim(1) * width; ++j) y(i, j / width) += x(i, j);
}

void WindowsGrad(Input<float, 2> x, Input<float, 2> y_grad,
                 Output<float, 2> x_grad, int width) {
  for (int64_t i = 0; i < x.dim(0); ++i)
    for (int64_t j = 0; j < x.dim(1); ++j) x_grad(i, j) = y_grad(i, j / width);
}

Shape OfWindows(const Shapes& shapes) {
  const Shape x = shapes.Input(0);
  const int width = shapes.Attr<int>("width");
  Require(x[1] % width == 0, "Need whole windows");
  return Join(x.Slice(0, -1), {x[-1] / width});
}

OPKIT_OP("Windows")
    .Input("x: float")
    .Output("y: float")
    .Attr("width: int >= 1 = 2")
    .Shape([](Shapes& shapes) { shapes.SetOutput(0, OfWindows(shapes)); })
    .Gradient("WindowsGrad")
    .Kernels(Windows);

OPKIT_OP("WindowsGrad")
    .Input("x: float")
    .Input("y_grad: float")
    .Output("x_grad: float")
    .Attr("width: int >= 1")
    .Shape([](Shapes& shapes) {
      Require(shapes.Input(1) == OfWindows(shapes), "y_grad does not fit x");
      shapes.SetOutput(0, shapes.Input(0));
    })
    .Kernels(WindowsGrad);

// Its output's length is a formula of its input's two sizes.
void Zeros(Input<float, 2>, Output<float, 1> y, std::string_view) {
  for (float& zero : y) zero = 0;
}

OPKIT_OP("Formula")
    .Input("x: float")
    .Output("y: float")
    .Attr("how: {'signed', 'bounds', 'branch', 'same', 'value'} = 'signed'")
    .Shape([](Shapes& shapes) {
      const Dim a = shapes.Input(0)[0], b = shapes.Input(0)[1];
      const auto how = shapes.Attr<std::string_view>("how");
      Dim size = (a - 7) / 2 + (b - 7) % 3 + 9;
      if (how == "bounds") size = Min(a, 4) + Max(a * 2, b);
      if (how == "branch") size = a >= b ? a : b + 1;
      if (how == "same") size = Shape{a, b} != Shape{b, a} ? 1 : 2;
      if (how == "value") size = a + b.value();
      shapes.SetOutput(0, {size});
    })
    .Kernels(Zeros);

// ---- Sizes from constant inputs: x, repeated to fill [copies, *size].

void Spread(Context& context, Input<float> x, Input<int32_t, 1>,
            Input<int64_t, 0>, Output<float> y) {
  Require(x.size() > 0, "Need some x");
  context.ParallelFor(y.size(),
                      OPKIT_LAMBDA([=](int64_t i) { y[i] = x[i % x.size()]; }));
}

void SpreadGrad(Input<float> x, Input<int32_t, 1>, Input<float> y_grad,
                Output<float> x_grad) {
  for (float& sum : x_grad) sum = 0;
  for (int64_t i = 0; i < y_grad.size() && x.size(); ++i)
    x_grad[i % x.size()] += y_grad[i];
}

OPKIT_OP("Spread")
    .Input("x: float")
    .ConstantInput("size: int32")
    .ConstantInput("copies: int64")
    .Output("y: float")
    .Shape([](Shapes& shapes) {
      shapes.SetOutput(0, Join(shapes.Constant(2), shapes.Constant(1)));
    })
    .Gradient("SpreadGrad")
    .Kernels(Spread)
    .OnGpu();

OPKIT_OP("SpreadGrad")
    .Input("x: float")
    .ConstantInput("size: int32")
    .Input("y_grad: float")
    .Output("x_grad: float")
    .Shape(opkit::SameAsInput)
    .Kernels(SpreadGrad);

// ---- A hand-written GPU kernel, with scratch memory: max(x, 0), transposed.

void Turn(Input<float, 2> x, Output<float, 2> y) {
  for (int64_t i = 0; i < x.dim(0); ++i)
    for (int64_t j = 0; j < x.dim(1); ++j) y(j, i) = opkit::Max(x(i, j), 0);
}

#ifdef __CUDACC__
__global__ void Transpose(Output<float, 2> from, Output<float, 2> to) {
  for (int64_t j = threadIdx.x; j < from.dim(1); j += blockDim.x)
    to(j, blockIdx.x) = from(blockIdx.x, j);
}

void TurnOnGpu(Context& context, Input<float, 2> x, Output<float, 2> y) {
  if (!x.size()) return;
  const auto positive = context.Temporary<float, 2>(x.shape());
  context.ParallelFor(x.size(), OPKIT_LAMBDA([=](int64_t i) {
                        positive[i] = opkit::Max(x[i], 0);
                      }));
  // The default stream stands for context.stream().
  // clang-format off
  Transpose<<<x.dim(0), 32>>>(positive, y);
  // clang-format on
}
#endif

OPKIT_OP("Turn")
    .Input("x: float")
    .Output("y: float")
    .Shape([](Shapes& shapes) {
      shapes.SetOutput(0, {shapes.Input(0)[1], shapes.Input(0)[0]});
    })
#ifdef __CUDACC__
    .GpuKernels(TurnOnGpu)
#endif
    .Kernels(Turn);

// ---- Each element times the item of a list attr, and of a constant input.

void Gains(Input<float> x, Input<int32_t, 1> n, Output<float> y,
           std::vector<double> k) {
  Require(n.size() > 0 && !k.empty(), "Need some n and k");
  for (int64_t i = 0; i < x.size(); ++i)
    y[i] = x[i] * n[i % n.size()] * k[i % k.size()];
}

OPKIT_OP("Gains")
    .Input("x: float")
    .ConstantInput("n: int32")
    .Output("y: float")
    .Attr("k: list(float)")
    .Shape(opkit::SameAsInput)
    .Gradient("GainsGrad")
    .Kernels(Gains);

OPKIT_OP("GainsGrad")
    .Input("y_grad: float")
    .ConstantInput("n: int32")
    .Output("x_grad: float")
    .Attr("k: list(float)")
    .Shape(opkit::SameAsInput)
    .Kernels(Gains);

// ---- The sizes of a tensor of any rank, from the last to the first.

void Sizes(Input<float> x, Output<int32_t, 1> y) {
  for (int i = 0; i < x.rank(); ++i) y[i] = x.dim(-1 - i);
}

OPKIT_OP("Sizes")
    .Input("x: float")
    .Output("y: int32")
    .Shape([](Shapes& s) { s.SetOutput(0, {s.Input(0).rank()}); })
    .Kernels(Sizes);

// ---- What a host supplies.

void Steps(Output<double, 1> y, int, double step) {
  for (int64_t i = 0; i < y.size(); ++i) y[i] = i * step;
}

OPKIT_OP("Steps")
    .Output("y: double")
    .Attr("count: int >= 0")
    .Attr("step: float = 1")
    .Shape([](Shapes& shapes) {
      shapes.SetOutput(0, {shapes.Attr<int64_t>("count")});
    })
    .Kernels(Steps);

std::atomic<int> tables;
struct Table {
  int number = ++tables;
};

void Which(opkit::State<const Table> table, Input<float> x, Output<float> y,
           int) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = table->number;
}

OPKIT_OP("Which")
    .Input("x: float")
    .Output("y: float")
    .Attr("key: int = 0")
    .Shape(opkit::Elementwise)
    .Kernels(Which);

// Gives the thread that ran each slow step.
void Workers(Context& context, Input<float> x, Output<int32_t> y) {
  const auto step = [=](int64_t i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    y[i] = static_cast<int32_t>(
        std::hash<std::thread::id>()(std::this_thread::get_id()));
  };
  context.ParallelFor(x.size(), step, /*cost=*/5'000'000);
}

OPKIT_OP("Workers")
    .Input("x: float")
    .Output("y: int32")
    .Shape(opkit::Elementwise)
    .Kernels(Workers);

void Positive(Input<float, 1> x, opkit::DynamicOutput<float, 1> y) {
  std::vector<float> kept;
  for (float value : x)
    if (value > 0) kept.push_back(value);
  const auto output = y.Allocate({static_cast<int64_t>(kept.size())});
  for (int64_t i = 0; i < output.size(); ++i) output[i] = kept[i];
}

OPKIT_OP("Positive").Input("x: float").Output("y: float").Kernels(Positive);

// Gives its attrs back, as an error.
opkit::Status Echo(Input<float>, Output<float>, int64_t i, double f, bool b,
                   std::string_view s, opkit::Type type,
                   std::vector<int64_t> ints, std::vector<float> floats,
                   std::vector<std::string_view> strings) {
  opkit::Status said(opkit::Code::kOutOfRange, "<", i, " ", f, " ", b, " ", s,
                     " ", type);
  const auto add = [&](const auto& list) {
    for (const auto& item : list)
      said = opkit::Status(said.code(), said.message(), " ", item);
  };
  add(ints), add(floats), add(strings), add(std::string_view(">"));
  return said;
}

OPKIT_OP("Echo")
    .Input("x: float")
    .Output("y: float")
    .Attr("i: int = -3")
    .Attr("f: float = 0.5")
    .Attr("b: bool = true")
    .Attr("s: string = 'a'")
    .Attr("type: type = DT_HALF")
    .Attr("ints: list(int) = [7]")
    .Attr("floats: list(float) = []")
    .Attr("strings: list(string) = []")
    .Shape(opkit::Elementwise)
    .Kernels(Echo);

// Likewise, those that LiteRT's converter may drop.
opkit::Status EchoMore(Input<float>, Output<float>, Shape shape,
                       std::vector<Shape> shapes, std::vector<bool> bools,
                       std::vector<opkit::Type> types) {
  opkit::Status said(opkit::Code::kOutOfRange, "<", shape);
  const auto add = [&](const auto& list) {
    for (auto item : list)
      said = opkit::Status(said.code(), said.message(), " ", item);
  };
  add(shapes), add(bools), add(types), add(std::string_view(">"));
  return said;
}

OPKIT_OP("EchoMore")
    .Input("x: float")
    .Output("y: float")
    .Attr("shape: shape = { unknown_rank: true }")
    .Attr("shapes: list(shape) = []")
    .Attr("bools: list(bool) = []")
    .Attr("types: list(type) = []")
    .Shape(opkit::Elementwise)
    .Kernels(EchoMore);

}  // namespace everywhere
