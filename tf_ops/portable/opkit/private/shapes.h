// Sizes and shapes.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_SHAPES_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_SHAPES_H_

#include "opkit/private/errors.h"

namespace opkit {
namespace internal {

// Past this, TensorFlow's own arithmetic on a size could overflow and abort.
constexpr int64_t kMostElements = int64_t{1} << 56;

// The host that evaluates symbolic sizes, while a shape rule runs on them.
OPKIT_PRIVATE_VARIABLE thread_local OpkitHost* symbols;

OPKIT_PRIVATE_COLD Dim AskHost(int64_t x, char operation, int64_t y) {
  if (!symbols || x == OPKIT_UNKNOWN || y == OPKIT_UNKNOWN) return kUnknown;
  return symbols->calculate(symbols, operation, x, y);
}

// abi.h lists the operations.
OPKIT_PRIVATE_SHARED Dim Calculate(Dim a, char operation, Dim b) {
  int64_t x = Access::Bits(a), y = Access::Bits(b), result = 0;
  bool fails = (operation == '/' || operation == '%') && !y;
  if (!a.known() || !b.known()) {
    if (!fails || !symbols) return AskHost(x, operation, y);
  } else if (!fails) {
    switch (operation) {
        // clang-format off
      case '+': fails = __builtin_add_overflow(x, y, &result); break;
      case '-': fails = __builtin_sub_overflow(x, y, &result); break;
      case '*': fails = __builtin_mul_overflow(x, y, &result); break;
      case '/': return x / y;
      case '%': return x % y;
      case 'm': return x < y ? x : y;
      case 'M': return x < y ? y : x;
      case '<': return x < y;
      case '=': return x == y;
      case '&': return x && y;
      case '!': return !x;
        // clang-format on
    }
  }
  if (fails || !Dim(result).known())
    Fail(Code::kInvalidArgument, "No size is ", a, operation, b);
  return result;
}

[[noreturn]] OPKIT_PRIVATE_COLD void NoAxis(const Shape& shape, int axis) {
  Fail(Code::kInvalidArgument, "The shape ", shape, " has no axis ", axis);
}

inline int Axis(const Shape& shape, int axis) {
  const int rank = shape.rank();
  if (axis < -rank || axis >= rank) NoAxis(shape, axis);
  return axis < 0 ? axis + rank : axis;
}

inline void CheckRank(int64_t rank) {
  if (rank > kMaxRank)
    Fail(Code::kUnimplemented, "A portable op takes up to 16 axes, not ", rank);
}

// Returns a tensor's number of elements, or -1 if that is unknown.
OPKIT_PRIVATE_SHARED int64_t CheckedSize(const Shape& shape, const Spec& spec) {
  int64_t product = 1, factor = shape.has_rank() ? 1 : -1;
  for (int i = 0; i < Access::Rank(shape); ++i) {
    const int64_t dim = Access::Dims(shape)[i];
    if (!Dim(dim).known()) {
      factor = -1;
    } else if (!dim) {
      factor = factor < 0 ? -1 : 0;
    } else if (dim < 0 || __builtin_mul_overflow(product, dim, &product) ||
               product > kMostElements) {
      Fail(Code::kInvalidArgument, spec.name, " cannot have shape ", shape);
    }
  }
  return factor < 0 ? -1 : factor * product;
}

OPKIT_PRIVATE_COLD void GiveRank(Shape& shape, const Spec& spec, int rank) {
  if (shape.has_rank()) {
    Fail(Code::kInvalidArgument, spec.name, " must have rank ", rank,
         ", but has shape ", shape);
  }
  for (shape = {}; shape.rank() < rank;) shape.Append(kUnknown);
}

inline void Constrain(Shape& shape, const Spec& spec, int rank) {
  if (rank != kAnyRank && rank != Access::Rank(shape))
    GiveRank(shape, spec, rank);
}

// Adds what `b` knows to `a`. Returns false if they disagree.
OPKIT_PRIVATE_SHARED bool MergeInto(Shape& a, const Shape& b) {
  if (!b.has_rank()) return true;
  if (!a.has_rank()) return a = b, true;
  if (Access::Rank(a) != Access::Rank(b)) return false;
  int64_t* dims = Access::Dims(a);
  for (int i = 0; i < Access::Rank(a); ++i) {
    const int64_t other = Access::Dims(b)[i];
    if (dims[i] == OPKIT_UNKNOWN ||
        (!Dim(dims[i]).known() && Dim(other).known()))
      dims[i] = other;
    if (Dim(other).known() && dims[i] != other) return false;
  }
  return true;
}

}  // namespace internal

inline int64_t Dim::value() const {
  if (known()) return value_;
  const Dim asked = internal::AskHost(value_, 'v', 0);
  if (!asked.known()) throw internal::NotKnown();
  return asked.value_;
}

inline Dim operator+(Dim a, Dim b) { return internal::Calculate(a, '+', b); }
inline Dim operator-(Dim a, Dim b) { return internal::Calculate(a, '-', b); }
inline Dim operator*(Dim a, Dim b) { return internal::Calculate(a, '*', b); }
inline Dim operator/(Dim a, Dim b) { return internal::Calculate(a, '/', b); }
inline Dim operator%(Dim a, Dim b) { return internal::Calculate(a, '%', b); }
inline Dim Min(Dim a, Dim b) { return internal::Calculate(a, 'm', b); }
inline Dim Max(Dim a, Dim b) { return internal::Calculate(a, 'M', b); }

inline Condition Condition::operator!() const {
  return Condition(internal::Calculate(value_, '!', 0));
}
inline Condition operator==(Dim a, Dim b) {
  return Condition(internal::Calculate(a, '=', b));
}
inline Condition operator<(Dim a, Dim b) {
  return Condition(internal::Calculate(a, '<', b));
}
inline Condition operator!=(Dim a, Dim b) { return !(a == b); }
inline Condition operator>(Dim a, Dim b) { return b < a; }
inline Condition operator<=(Dim a, Dim b) { return !(b < a); }
inline Condition operator>=(Dim a, Dim b) { return !(a < b); }

inline Condition operator==(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Condition(kUnknown);
  if (a.rank() != b.rank()) return Condition(0);
  Dim all = 1;
  for (int i = 0; i < a.rank(); ++i) {
    const Dim same = internal::Calculate(a[i], '=', b[i]);
    if (same.known() && !same.value()) return Condition(0);
    all = internal::Calculate(all, '&', same);
  }
  return Condition(all);
}
inline Condition operator!=(const Shape& a, const Shape& b) {
  return !(a == b);
}

inline Shape::Shape(std::initializer_list<Dim> dims) {
  for (Dim dim : dims) Append(dim);
}

inline Shape Shape::Unknown() {
  Shape shape;
  shape.rank_ = kAnyRank;
  return shape;
}

inline int Shape::rank() const {
  if (!has_rank()) throw internal::NotKnown();
  return rank_;
}

inline Dim Shape::size() const {
  Dim size = has_rank() ? 1 : kUnknown;
  for (int i = 0; i < rank_; ++i) size = size * dims_[i];
  return size;
}

inline Dim Shape::operator[](int axis) const {
  return has_rank() ? dims_[internal::Axis(*this, axis)] : kUnknown;
}

inline Shape& Shape::Set(int axis, Dim dim) {
  if (has_rank())
    dims_[internal::Axis(*this, axis)] = internal::Access::Bits(dim);
  return *this;
}

inline Shape& Shape::Append(Dim dim) {
  internal::CheckRank(rank_ + 1);
  if (has_rank()) dims_[rank_++] = internal::Access::Bits(dim);
  return *this;
}

inline Shape Shape::Slice(int begin, int end) const {
  if (!has_rank()) return *this;
  if (end == kMaxRank) end = rank_;
  Require(-rank_ <= begin && begin <= rank_ && -rank_ <= end && end <= rank_,
          "The shape ", *this, " has no axes from ", begin, " to ", end);
  Shape part;
  for (int i = begin < 0 ? begin + rank_ : begin;
       i < (end < 0 ? end + rank_ : end); ++i)
    part.Append(dims_[i]);
  return part;
}

inline Shape Join(Shape a, const Shape& b) {
  if (!b.has_rank()) return b;
  for (int i = 0; i < b.rank(); ++i) a.Append(b[i]);
  return a;
}

inline Dim Merge(Dim a, Dim b) {
  Require(!a.known() || !b.known() || a.value() == b.value(), "The sizes ", a,
          " and ", b, " must be equal");
  return b.known() || internal::Access::Bits(a) == OPKIT_UNKNOWN ? b : a;
}

inline Shape Merge(const Shape& a, const Shape& b) {
  Shape both = a;
  Require(internal::MergeInto(both, b), "The shapes ", a, " and ", b,
          " must be equal");
  return both;
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_SHAPES_H_
