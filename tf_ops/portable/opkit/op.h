// Portable ops: one binary for TensorFlow 2.16 and later (tested up to 2.22),
// and for XLA, JAX, PyTorch, ONNX Runtime and LiteRT. This header needs C++17
// and nothing else.
//
//   #include "opkit/op.h"
//
//   template <typename T>
//   void Scale(opkit::Context& context, opkit::Input<T> x, opkit::Output<T> y,
//              float k) {
//     opkit::Require(k != 0, "Need k != 0");
//     context.ParallelFor(x.size(), [=](int64_t i) { y[i] = k * x[i]; });
//   }
//
//   OPKIT_OP("Scale")
//       .Input("x: T")
//       .Output("y: T")
//       .Attr("T: {float, double}")
//       .Attr("k: float = 2")
//       .Shape(opkit::Elementwise)
//       .Kernels(OPKIT_EACH(Scale, float, double));
//
// A kernel returns void or a Status. Its parameters of each kind follow the
// order of the op's declaration. The build refuses a parameter that is named
// after a different input, output or attr than it would get. It also refuses a
// declared type that has no kernel.
//
//   Input("x: T")         Input<T>, or Input<T, 2> to insist on a rank
//   Output("y: T")        Output<T>, or DynamicOutput<T> if data sets its size
//   "xs: N * T"           List<> of one of those
//   "xs: Types"           List<Input<void>>, for an attr "Types: list(type)"
//   Attr("k: int")        any integer type that holds the value
//   Attr("k: float")      float or double
//   Attr("k: bool")       bool
//   Attr("k: string")     std::string_view or std::string
//   Attr("k: shape")      Shape
//   Attr("k: type")       Type
//   Attr("k: list(int)")  std::vector of one of those
//
// An attr that an input or an output names, as T and N are, has no parameter.
// A kernel may also take a Context& and a State<S>, in any position.
//
// An exception in a kernel or a shape rule becomes the op's error. Several
// calls may run at once. For a variable, a resource or a dataset, write a
// classic op.
//
// opkit/loops.h has parallel loops, reductions and scatters, and opkit/math.h
// has Exp and the like. This header includes both.

#ifndef TF_OPS_PORTABLE_OPKIT_OP_H_
#define TF_OPS_PORTABLE_OPKIT_OP_H_

#include "opkit/loops.h"
#include "opkit/math.h"
#include "opkit/private/numbers.h"

namespace opkit {

// ---- Errors

enum class Code {
  kOk = 0,
  kInvalidArgument = 3,
  kNotFound = 5,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
};

// Success, as `{}`, or an error. Return it or throw it.
class OPKIT_PRIVATE_NODISCARD Status {
 public:
  Status() = default;
  // The message joins the parts: texts, numbers, Dims, Shapes and Types.
  template <typename... Parts>
  explicit Status(Code code, const Parts&... parts);
  Status(const Status& other);
  Status& operator=(const Status& other);
  ~Status() { std::free(message_); }

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }
  const char* message() const { return message_ ? message_ : ""; }

 private:
  Code code_ = Code::kOk;
  char* message_ = nullptr;
};

template <typename... Parts>
Status InvalidArgument(const Parts&... parts) {
  return Status(Code::kInvalidArgument, parts...);
}

// Throws InvalidArgument(parts...) unless the condition holds.
template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) throw InvalidArgument(parts...);
}

// ---- Shapes

// A size, which may be unknown or a symbol while a function is traced. The
// operators carry that along, and make an overflow or a division by zero an
// error.
class Dim {
 public:
  constexpr Dim(int64_t value) : value_(value) {}
  bool known() const { return value_ > OPKIT_UNKNOWN + kOpkitSymbols; }
  int64_t value() const;

 private:
  friend struct internal::Access;
  int64_t value_;
};
constexpr Dim kUnknown = OPKIT_UNKNOWN;

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
Dim operator/(Dim a, Dim b);
Dim operator%(Dim a, Dim b);
Dim Min(Dim a, Dim b);
Dim Max(Dim a, Dim b);

// What a comparison of Dims or Shapes gives. Any use as a bool, as in `if` or
// `&&`, asks for its value().
class Condition {
 public:
  explicit Condition(Dim value) : value_(value) {}
  bool known() const { return value_.known(); }
  operator bool() const { return value_.value(); }
  Condition operator!() const;

 private:
  Dim value_;
};

Condition operator==(Dim a, Dim b);
Condition operator!=(Dim a, Dim b);
Condition operator<(Dim a, Dim b);
Condition operator<=(Dim a, Dim b);
Condition operator>(Dim a, Dim b);
Condition operator>=(Dim a, Dim b);

// A condition that is not known yet passes, and is checked when the op runs.
template <typename... Parts>
void Require(Condition condition, const Parts&... parts) {
  Require(!condition.known() || condition, parts...);
}

constexpr int kAnyRank = -1, kMaxRank = kOpkitMaxRank;

// An axis counts from the end if it is negative. A wrong one is an error.
class Shape {
 public:
  Shape() {}  // A scalar's.
  Shape(std::initializer_list<Dim> dims);
  static Shape Unknown();

  bool has_rank() const { return rank_ != kAnyRank; }
  int rank() const;
  Dim size() const;  // The number of elements.
  Dim operator[](int axis) const;
  Shape& Set(int axis, Dim dim);
  Shape& Append(Dim dim);
  Shape Slice(int begin, int end = kMaxRank) const;  // Python's [begin:end].

 private:
  friend struct internal::Access;
  int rank_ = 0;
  int64_t dims_[kMaxRank];
};

Condition operator==(const Shape& a, const Shape& b);
Condition operator!=(const Shape& a, const Shape& b);
Shape Join(Shape a, const Shape& b);  // The axes of `a`, and then those of `b`.

// Returns what is known of two sizes or shapes that must be equal. It is an
// error if they differ.
Dim Merge(Dim a, Dim b);
Shape Merge(const Shape& a, const Shape& b);

class Attrs {
 public:
  // T is a type that a kernel's parameter could have.
  template <typename T>
  T Attr(const char* name) const;

 private:
  friend struct internal::Access;
  internal::Node* node_;
};

// What a shape rule works on. The rule runs when a graph is built, and again to
// allocate each call's outputs. If it asks for what a graph does not know yet,
// by value(), rank() or Attr(), it ends there, and leaves the rest unknown. The
// value() of a symbol makes PyTorch compile for each size, and JAX refuse.
//
//   void Pooled(opkit::Shapes& shapes) {
//     const opkit::Shape x = shapes.Input(0);
//     shapes.SetOutput(0, {x[0], x[1] / shapes.Attr<int64_t>("window")});
//   }
//
// Each tensor of a list has an index of its own.
class Shapes : public Attrs {
 public:
  int inputs() const;
  int outputs() const;
  Shape Input(int index) const;
  Shape Constant(int index) const;  // The values of a ConstantInput().
  // Only the shape of a DynamicOutput may be left unset, or have a kUnknown in
  // it.
  void SetOutput(int index, const Shape& shape);

 private:
  friend struct internal::Access;
  internal::Call* call_;
};

// A rule: every output has the shape of input 0.
void SameAsInput(Shapes& shapes);

// A rule: all inputs and outputs have one shape. It also promises that an
// element depends only on those in its own place, so a batch needs no loop in
// vmap or vectorized_map.
void Elementwise(Shapes& shapes);

// ---- Tensors

// An element is a bool, an integer, a float, a double, a std::complex, a
// String, or one of these from numbers.h: Half and BFloat16, which convert to
// and from float; and QInt8, QUInt8, QInt16, QUInt16 and QInt32, which hold a
// `value`. Each of those has its std::numeric_limits.
class String {
 public:
  String(const String&) = delete;
  const char* data() const;  // Not followed by a NUL.
  size_t size() const;
  // To and from std::string_view, std::string and the like.
  template <typename Text, typename = internal::IfText<Text>>
  operator Text() const {
    return Text(data(), size());
  }
  template <typename Text>
  void operator=(const Text& text);
  void operator=(const String& text);

 private:
  friend struct internal::Access;
  [[maybe_unused]] uint64_t bytes_[3];
};

// Unlike std::min and std::max, these run on a GPU, and take two types, as a
// Half and the float that its arithmetic gives.
template <typename A, typename B, typename = internal::IfNumbers<A, B>>
OPKIT_PRIVATE_ANYWHERE auto Min(A a, B b) {
  return static_cast<internal::Common<A, B>>(b < a ? +b : +a);
}
template <typename A, typename B, typename = internal::IfNumbers<A, B>>
OPKIT_PRIVATE_ANYWHERE auto Max(A a, B b) {
  return static_cast<internal::Common<A, B>>(a < b ? +b : +a);
}

// A view of a dense tensor in row-major order, cheap to copy, and valid until
// the kernel returns. `opkit check` and `opkit debug` check each index.
template <typename T, int kRank = kAnyRank>
class Tensor {
 public:
  using Element = std::conditional_t<std::is_void_v<T>, char, T>;

  // clang-format off
  OPKIT_PRIVATE_ANYWHERE int64_t size() const { return size_; }
  OPKIT_PRIVATE_ANYWHERE int rank() const { return kRank < 0 ? rank_ : kRank; }
  OPKIT_PRIVATE_ANYWHERE int64_t dim(int axis) const;
  const Shape& shape() const;

  // x[i] takes a flat index, and x(i, j) takes kRank indexes.
  OPKIT_PRIVATE_ANYWHERE Element& operator[](int64_t index) const;
  template <typename... Indexes>
  OPKIT_PRIVATE_ANYWHERE Element& operator()(Indexes... indexes) const;
  OPKIT_PRIVATE_ANYWHERE T* data() const { return data_; }
  OPKIT_PRIVATE_ANYWHERE T* begin() const { return data_; }
  OPKIT_PRIVATE_ANYWHERE T* end() const { return data_ + size_; }
  // clang-format on

  // With T = void, it stands for any element type. As<float>() then gives a
  // view of floats, or an error.
  Type type() const;
  template <typename U>
  auto As() const;

 private:
  friend struct internal::Access;
  T* data_;
  int64_t size_;
  const internal::Buffer* buffer_;
  int rank_;
  int64_t dims_[kRank > 0 ? kRank : kRank == kAnyRank ? kMaxRank : 1];
};

template <typename T, int kRank = kAnyRank>
using Input = Tensor<const T, kRank>;

// It has the shape that the rule gave. The kernel must write every element.
template <typename T, int kRank = kAnyRank>
using Output = Tensor<T, kRank>;

// An output that the kernel allocates, once. XLA and JAX cannot run such an op.
template <typename T, int kRank = kAnyRank>
class DynamicOutput {
 public:
  Output<T, kRank> Allocate(const Shape& shape) const;

 private:
  friend struct internal::Access;
  internal::Call* call_;
  int index_;
};

template <typename Item>
class List {
 public:
  int size() const { return size_; }
  Item operator[](int index) const;

 private:
  friend struct internal::Access;
  internal::Call* call_;
  int first_, size_;
};

// ---- What else a kernel may take

// ParallelFor, ParallelSum and Bounds are in opkit/loops.h.
class Context : public Attrs, public Loops<Context> {
 public:
  // On a GPU, all tensors but a ConstantInput() are in its memory, aligned to
  // 16 bytes. Launch work on this cudaStream_t, and return without waiting.
  bool on_gpu() const;
  CUstream_st* stream() const;

  // A tensor of numbers on the kernel's device, not initialised, that lasts
  // until the kernel's work is done.
  template <typename T, int kRank = kAnyRank>
  Tensor<T, kRank> Temporary(const Shape& shape) const;

 private:
  friend struct internal::Access;
  friend class Loops<Context>;
  friend struct internal::Driver<Context>;
  void Run(internal::Range* range, const void* work, int64_t n,
           int64_t threads) const;
  void* Scratch(size_t bytes) const;
  bool NeedsDeterminism() const;
  void Fail(int code, const char* message) const;
  static constexpr bool has_failed() { return false; }  // Fail() throws.

  internal::Call* call_;
};

// An S that lasts from call to call of one node. It is made from a
// `const Attrs&` if it can be, and else from nothing. The op is then stateful,
// and its calls take turns; but neither holds for a State<const S>, which suits
// a table that is worked out from the attrs. Each GPU has its own, which is
// made in the first call, with that GPU current.
template <typename S>
class State {
 public:
  S& operator*() const { return *state_; }
  S* operator->() const { return state_; }

 private:
  friend struct internal::Access;
  S* state_;
};

// ---- Declaring an op

// Takes the spec strings of TensorFlow's REGISTER_OP, up to 32 of each kind.
class Declaration {
 public:
  Declaration& Input(const char* spec);
  // An int32 or int64 input of rank 0 or 1, whose values the shape rule reads.
  // XLA and JAX must know them when they compile.
  Declaration& ConstantInput(const char* spec);
  Declaration& Output(const char* spec);
  Declaration& Attr(const char* spec);
  // A summary, more paragraphs, and then lines of "name: description".
  Declaration& Doc(const char* text);
  // A function of Shapes&, which returns void or a Status.
  template <typename Rule>
  Declaration& Shape(Rule rule);
  // The output may get the input's memory, if nobody else holds that. So the
  // kernel must not read an element after it has written that place.
  Declaration& InPlace(const char* input, const char* output);
  // For an op whose equal calls may differ, or that has an effect.
  Declaration& Stateful();
  // Names another op of the library. Each of its inputs is called after an
  // input or an output of this one, or `y_grad` for the gradient that arrives
  // at `y`. Its output `x_grad` is the gradient of `x`. Attrs pass by name.
  Declaration& Gradient(const char* op);
  // Makes an input or an output, declared above, a constant to every gradient.
  // A Gradient() must cover each floating one that is not named here.
  Declaration& NoGradient(const char* name);
  // Promises that axis 0 of these inputs and outputs, declared above, is a
  // batch of independent items. Their parameters need ranks, as Input<T, 2>
  // has. A caller may give any number of batch axes, which the shape rule and
  // the kernel see as one. So vmap needs no loop, and a sharded batch stays so.
  template <typename... Names>
  Declaration& Batched(const char* name, Names... others);
  // Names the other outputs of such an op. Each must be a sum over the items,
  // as a weight's gradient is.
  template <typename... Names>
  Declaration& SummedOverBatch(const char* name, Names... others);
  // One function for each choice of element types.
  template <typename... Functions>
  Declaration& Kernels(Functions... kernels);
  // Has the Kernels() above run on a GPU too. They may touch elements only in
  // an OPKIT_LAMBDA. Without nvcc, OnGpu() and GpuKernels() do nothing.
  template <bool = internal::kIsCuda>
  Declaration& OnGpu();
  // Other functions, for a GPU.
  template <bool = internal::kIsCuda, typename... Functions>
  Declaration& GpuKernels(Functions... kernels);

 private:
  friend struct internal::Access;
  internal::Op* op_;
};

}  // namespace opkit

// Starts a Declaration, outside any function.
#define OPKIT_OP(name) OPKIT_PRIVATE_OP(name, __COUNTER__)

// For Kernels(): OPKIT_EACH(Scale, float, double) is Scale<float>,
// Scale<double>.
#define OPKIT_EACH(Kernel, ...) OPKIT_PRIVATE_EACH(Kernel, __VA_ARGS__)

#include "opkit/private/batches.h"
#include "opkit/private/declaring.h"

#endif  // TF_OPS_PORTABLE_OPKIT_OP_H_
