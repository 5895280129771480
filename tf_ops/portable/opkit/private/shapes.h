// Sizes and shapes.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_SHAPES_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_SHAPES_H_

#include "opkit/private/errors.h"

namespace opkit {
namespace internal {

// Past this, TensorFlow's own arithmetic on a size could overflow and abort.
constexpr int64_t kMostElements = int64_t{1} << 56;

OPKIT_PRIVATE_SHARED Dim Calculate(Dim a, char operation, Dim b) {
  if (!a.known() || !b.known()) return kUnknown;
  int64_t x = a.value(), y = b.value(), result = 0;
  const bool fails = operation == '+'   ? __builtin_add_overflow(x, y, &result)
                     : operation == '-' ? __builtin_sub_overflow(x, y, &result)
                     : operation == '*' ? __builtin_mul_overflow(x, y, &result)
                                        : !y || (result = x / y, false);
  if (fails || !Dim(result).known())
    Fail(Code::kInvalidArgument, "No size is ", a, operation, b);
  return result;
}

inline int Axis(const Shape& shape, int axis) {
  const int rank = shape.rank();
  if (axis < -rank || axis >= rank)
    Fail(Code::kInvalidArgument, "The shape ", shape, " has no axis ", axis);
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
    if (!Dim(dims[i]).known()) dims[i] = other;
    if (Dim(other).known() && dims[i] != other) return false;
  }
  return true;
}

}  // namespace internal

inline int64_t Dim::value() const {
  if (!known()) throw internal::NotKnown();
  return value_;
}

inline Dim operator+(Dim a, Dim b) { return internal::Calculate(a, '+', b); }
inline Dim operator-(Dim a, Dim b) { return internal::Calculate(a, '-', b); }
inline Dim operator*(Dim a, Dim b) { return internal::Calculate(a, '*', b); }
inline Dim operator/(Dim a, Dim b) { return internal::Calculate(a, '/', b); }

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
    dims_[internal::Axis(*this, axis)] = internal::SameBits<int64_t>(dim);
  return *this;
}

inline Shape& Shape::Append(Dim dim) {
  internal::CheckRank(rank_ + 1);
  if (has_rank()) dims_[rank_++] = internal::SameBits<int64_t>(dim);
  return *this;
}

inline Dim Merge(Dim a, Dim b) {
  Require(!a.known() || !b.known() || a.value() == b.value(), "The sizes ", a,
          " and ", b, " must be equal");
  return a.known() ? a : b;
}

inline Shape Merge(const Shape& a, const Shape& b) {
  Shape both = a;
  Require(internal::MergeInto(both, b), "The shapes ", a, " and ", b,
          " must be equal");
  return both;
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_SHAPES_H_
