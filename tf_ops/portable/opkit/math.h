// Maths for kernels, on the CPU and on a GPU. Unlike the functions of <cmath>,
// these let a loop be vectorized. opkit/op.h includes this header, and a
// classic op can include it alone.
//
// A float, a Half or a BFloat16 gives a float, with the same bits on every CPU.
// The comments give the largest error over all floats, in units in the last
// place. NaN, infinities and signed zeros behave as in <cmath>.
//
// A double or an integer gives a double, from the C library or from CUDA's. On
// the CPU, only Abs, Floor, Fma, Sqrt and Rsqrt of a double are vectorized.
//
// On x86-64, call these inside a ParallelFor. Only there can they use the CPU's
// fused multiply-add directly, and elsewhere they are slower than <cmath>.

#ifndef TF_OPS_PORTABLE_OPKIT_MATH_H_
#define TF_OPS_PORTABLE_OPKIT_MATH_H_

#include "private/float_math.h"

namespace opkit {
// Write opkit::Exp. The inner namespace only hides these from
// argument-dependent lookup, where they would clash with your own function of a
// Half.
namespace functions {

#define OPKIT_PRIVATE_MATH(Name)                                          \
  template <typename T>                                                   \
  OPKIT_PRIVATE_ANYWHERE internal::math::Real<T> Name(T x) {              \
    return internal::math::Name(static_cast<internal::math::Real<T>>(x)); \
  }

OPKIT_PRIVATE_MATH(Abs)      // Exact.
OPKIT_PRIVATE_MATH(Floor)    // Exact.
OPKIT_PRIVATE_MATH(Sqrt)     // 0.5 ulp.
OPKIT_PRIVATE_MATH(Rsqrt)    // 1 / Sqrt(x). 1.5 ulp.
OPKIT_PRIVATE_MATH(Exp)      // 1.5 ulp.
OPKIT_PRIVATE_MATH(Expm1)    // Exp(x) - 1. 2 ulp.
OPKIT_PRIVATE_MATH(Log)      // 1.5 ulp.
OPKIT_PRIVATE_MATH(Log1p)    // Log(1 + x). 2 ulp.
OPKIT_PRIVATE_MATH(Tanh)     // 3 ulp.
OPKIT_PRIVATE_MATH(Sigmoid)  // 1 / (1 + Exp(-x)). 3 ulp.
OPKIT_PRIVATE_MATH(Erf)      // 3.5 ulp.
OPKIT_PRIVATE_MATH(Sin)      // 3 ulp, however large x is.
OPKIT_PRIVATE_MATH(Cos)      // 3 ulp, likewise.

#undef OPKIT_PRIVATE_MATH

// 2 ulp, on a sample of pairs. An integer beside a float counts as a float.
template <typename X, typename Y>
OPKIT_PRIVATE_ANYWHERE internal::math::Real<X, Y> Pow(X x, Y y) {
  using Real = internal::math::Real<X, Y>;
  return internal::math::Pow(static_cast<Real>(x), static_cast<Real>(y));
}

// a * b + c, rounded once. The compiler does not fuse these by itself in a
// portable op, as the result would then depend on the CPU.
template <typename A, typename B, typename C>
OPKIT_PRIVATE_ANYWHERE internal::math::Real<A, B, C> Fma(A a, B b, C c) {
  using Real = internal::math::Real<A, B, C>;
  return internal::math::Fma(static_cast<Real>(a), static_cast<Real>(b),
                             static_cast<Real>(c));
}

}  // namespace functions
using namespace functions;
}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_MATH_H_
