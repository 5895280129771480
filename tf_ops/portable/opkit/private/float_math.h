// The functions of opkit/math.h.
//
// Those for float have no branch, table or call, so that compilers vectorize
// them. Each polynomial is a minimax fit of the function's relative error, on
// the range that its comment gives. A comparison is false for NaN, so the
// clamps let NaN through.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_FLOAT_MATH_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_FLOAT_MATH_H_

#include <cstdint>
#include <type_traits>

#include "bits.h"

#ifdef __CUDA_ARCH__
#define OPKIT_PRIVATE_LIBM(name) ::name
#else
#define OPKIT_PRIVATE_LIBM(name) __builtin_##name
#endif
#define OPKIT_PRIVATE_FUNCTION OPKIT_PRIVATE_ANYWHERE inline

namespace opkit::internal::math {

template <typename T>
constexpr bool IsDouble() {
  static_assert(std::is_constructible_v<float, T>, "This needs a real number.");
  return std::is_floating_point_v<T> && sizeof(T) > sizeof(float);
}

// The type in which a function of these types is computed.
template <typename... T>
using Real =
    std::conditional_t<(IsDouble<T>() || ...) || (std::is_integral_v<T> && ...),
                       double, float>;

// clang-format off
OPKIT_PRIVATE_FUNCTION double Abs(double x) { return OPKIT_PRIVATE_LIBM(fabs)(x); }
OPKIT_PRIVATE_FUNCTION double Floor(double x) { return OPKIT_PRIVATE_LIBM(floor)(x); }
OPKIT_PRIVATE_FUNCTION double Sqrt(double x) { return OPKIT_PRIVATE_LIBM(sqrt)(x); }
OPKIT_PRIVATE_FUNCTION double Rsqrt(double x) { return 1 / Sqrt(x); }
OPKIT_PRIVATE_FUNCTION double Exp(double x) { return OPKIT_PRIVATE_LIBM(exp)(x); }
OPKIT_PRIVATE_FUNCTION double Expm1(double x) { return OPKIT_PRIVATE_LIBM(expm1)(x); }
OPKIT_PRIVATE_FUNCTION double Log(double x) { return OPKIT_PRIVATE_LIBM(log)(x); }
OPKIT_PRIVATE_FUNCTION double Log1p(double x) { return OPKIT_PRIVATE_LIBM(log1p)(x); }
OPKIT_PRIVATE_FUNCTION double Tanh(double x) { return OPKIT_PRIVATE_LIBM(tanh)(x); }
OPKIT_PRIVATE_FUNCTION double Erf(double x) { return OPKIT_PRIVATE_LIBM(erf)(x); }
OPKIT_PRIVATE_FUNCTION double Sin(double x) { return OPKIT_PRIVATE_LIBM(sin)(x); }
OPKIT_PRIVATE_FUNCTION double Cos(double x) { return OPKIT_PRIVATE_LIBM(cos)(x); }
OPKIT_PRIVATE_FUNCTION double Pow(double x, double y) { return OPKIT_PRIVATE_LIBM(pow)(x, y); }
OPKIT_PRIVATE_FUNCTION double Fma(double a, double b, double c) { return OPKIT_PRIVATE_LIBM(fma)(a, b, c); }

OPKIT_PRIVATE_FUNCTION float Abs(float x) { return OPKIT_PRIVATE_LIBM(fabsf)(x); }
OPKIT_PRIVATE_FUNCTION float Floor(float x) { return OPKIT_PRIVATE_LIBM(floorf)(x); }
OPKIT_PRIVATE_FUNCTION float Sqrt(float x) { return OPKIT_PRIVATE_LIBM(sqrtf)(x); }
OPKIT_PRIVATE_FUNCTION float Rsqrt(float x) { return 1 / Sqrt(x); }
OPKIT_PRIVATE_FUNCTION float Fma(float a, float b, float c) { return OPKIT_PRIVATE_LIBM(fmaf)(a, b, c); }
OPKIT_PRIVATE_FUNCTION float CopySign(float x, float of) { return OPKIT_PRIVATE_LIBM(copysignf)(x, of); }
// clang-format on

// Takes the coefficients from the constant term up. Pairs of them are
// independent, which halves the chain of results that wait for each other.
template <typename T>
OPKIT_PRIVATE_FUNCTION T Polynomial(T, T constant) {
  return constant;
}
template <typename T, typename... Rest>
OPKIT_PRIVATE_FUNCTION T Polynomial(T x, T constant, T linear, Rest... rest) {
  const T pair = Fma(linear, x, constant);
  if constexpr (sizeof...(Rest) == 0) {
    return pair;
  } else {
    return Fma(Polynomial(x, rest...), x * x, pair);
  }
}

constexpr float kInfinity = __builtin_huge_valf(), kNan = __builtin_nanf("");
constexpr float kLog2E = 0x1.715476p0f;
constexpr float kLn2 = 0x1.62e43p-1f, kLn2Rest = -0x1.05c61p-29f;
// Adding one of these rounds a number to an integer, which is then in the
// sum's lowest bits.
constexpr float kRounder = 0x1.8p23f;
constexpr double kDoubleRounder = 0x1.8p52;

// ---- Exponentials

// exp(r) - 1 + kOne, for |r| <= log(2) / 2 and a kOne of 0 or 1.
template <int kOne>
OPKIT_PRIVATE_FUNCTION float SmallExp(float r) {
  const float ratio = Polynomial(r, 4.9999997e-1f, 1.6666546e-1f, 4.1667435e-2f,
                                 8.366259e-3f, 1.3870646e-3f);
  return Fma(ratio, r * r, kOne ? 1 + r : r);
}

// x is n * log(2) + r. The lowest bits of `bits` are n + bias.
struct Reduced {
  OPKIT_PRIVATE_ANYWHERE Reduced(float x, float bias) {
    const float rounded = Fma(x, kLog2E, kRounder + bias);
    const float n = rounded - (kRounder + bias);
    r = Fma(n, -kLn2Rest, Fma(n, -kLn2, x));
    bits = SameBits<uint32_t>(rounded);
  }
  float r;
  uint32_t bits;
};

// exp(r) * 2^n, where the lowest bits of `bits` are n + 254. Two factors reach
// both the subnormal numbers and infinity.
OPKIT_PRIVATE_FUNCTION float ScaledExp(float r, uint32_t bits) {
  const uint32_t half = bits >> 1;
  return SmallExp<1>(r) * SameBits<float>(half << 23) *
         SameBits<float>((bits - half) << 23);
}

OPKIT_PRIVATE_FUNCTION float Exp(float x) {
  const Reduced of(x, 254);
  const float value = ScaledExp(of.r, of.bits);
  return x < -104 ? 0 : x > 89 ? kInfinity : value;
}

// (exp(x) - 1) * 2^(bias - 127), where `unit` is that power of 2 and x is in
// [-80, 89].
OPKIT_PRIVATE_FUNCTION float ScaledExpm1(float x, float bias, float unit) {
  const Reduced of(x, bias);
  const float scale = SameBits<float>(of.bits << 23);
  return Fma(SmallExp<0>(of.r), scale, scale - unit);
}

OPKIT_PRIVATE_FUNCTION float Expm1(float x) {
  const float half = ScaledExpm1(AtMost(AtLeast(x, -18.f), 89.f), 126, 0.5f);
  return Abs(x) < 0x1p-25f ? x : half + half;
}

OPKIT_PRIVATE_FUNCTION float Tanh(float x) {
  const float e = ScaledExpm1(2 * AtMost(Abs(x), 10.f), 127, 1);
  return CopySign(e / (e + 2), x);
}

OPKIT_PRIVATE_FUNCTION double Sigmoid(double x) {
  const double e = Exp(-Abs(x));
  return (x < 0 ? e : 1) / (1 + e);
}

OPKIT_PRIVATE_FUNCTION float Sigmoid(float x) {
  // Both terms are scaled by 2^-32, so that exp(-x) does not overflow.
  const Reduced of(-x, 127 - 32);
  const float scale = SameBits<float>(of.bits << 23);
  const float sum = Fma(SmallExp<1>(of.r), scale, 0x1p-32f);
  return x > 20 ? 1 : x < -104 ? 0 : 0x1p-32f / sum;
}

OPKIT_PRIVATE_FUNCTION float Erf(float x) {
  const float a = AtMost(Abs(x), 3.93f);
  // log(1 - erf(a)) / a, for a in [0, 3.93].
  const float ratio =
      Polynomial(a, -1.1283792f, -6.3661516e-1f, -1.0282924e-1f, 1.9379932e-2f,
                 -3.0922037e-4f, -1.1614542e-3f, 3.435139e-4f, -3.4819648e-5f);
  return CopySign(ScaledExpm1(a * ratio, 127, 1), x);
}

// ---- Logarithms

// A positive x is (1 + f) * 2^exponent, with 1 + f in [sqrt(1/2), sqrt(2)).
struct Split {
  OPKIT_PRIVATE_ANYWHERE explicit Split(float x) {
    constexpr uint32_t kRootOfHalf = 0x3f3504f3;
    const bool is_tiny = x < 0x1p-126f;
    const uint32_t bits =
        SameBits<uint32_t>(is_tiny ? x * 0x1p23f : x) - kRootOfHalf;
    f = SameBits<float>((bits & 0x7fffff) + kRootOfHalf) - 1;
    exponent = (static_cast<int32_t>(bits) >> 23) - (is_tiny ? 23.f : 0.f);
  }
  float f, exponent;
};

// Returns `finite` if x is positive and finite, and otherwise log(x).
OPKIT_PRIVATE_FUNCTION float OrSpecialLog(float x, float finite) {
  const float special = x == 0 ? -kInfinity : kNan;
  return x > 0 ? (x < kInfinity ? finite : x) : special;
}

// log(x) + small, for a positive and finite x.
OPKIT_PRIVATE_FUNCTION float FiniteLog(float x, float small) {
  const Split of(x);
  // (log(1 + f) - f) / f^2.
  const float ratio = Polynomial(of.f, -4.999999e-1f, 3.3333948e-1f,
                                 -2.5001782e-1f, 1.9962151e-1f, -1.6570109e-1f,
                                 1.4916925e-1f, -1.430936e-1f, 8.7394305e-2f);
  const float rest = Fma(ratio, of.f * of.f, Fma(of.exponent, kLn2Rest, small));
  return Fma(of.exponent, kLn2, rest + of.f);
}

OPKIT_PRIVATE_FUNCTION float Log(float x) {
  return OrSpecialLog(x, FiniteLog(x, 0));
}

OPKIT_PRIVATE_FUNCTION float Log1p(float x) {
  const float sum = 1 + x, lost = x - (sum - 1);
  return CopySign(OrSpecialLog(sum, FiniteLog(sum, lost / sum)), x);
}

OPKIT_PRIVATE_FUNCTION float Pow(float x, float y) {
  const float a = Abs(x);
  const Split of(a);
  // A float's precision would not do for y * log2(a), which reaches 150.
  const double s = of.f / (of.f + 2.0);
  // log((1 + s) / (1 - s)) / s, for |s| <= 0.1716.
  const double ratio =
      Polynomial(s * s, 2.0000000000084235, 0.6666666523926317,
                 0.4000038616350408, 0.28534965842895976, 0.23617870936640642);
  const double log2 =
      Fma(s * 0x1.71547652b82fep0, ratio, double{OrSpecialLog(a, of.exponent)});
  const double power = AtMost(AtLeast(y * log2, -151.0), 129.0);
  const float rounded = static_cast<float>(power) + (kRounder + 254);
  const double rest = power - (rounded - (kRounder + 254));
  const float size = ScaledExp(static_cast<float>(rest * 0x1.62e42fefa39efp-1),
                               SameBits<uint32_t>(rounded));

  const float unsigned_power = y == 0 ? 1 : a == 1 ? 1 : size;
  const float whole =
      Floor(y / 2) * 2 == y ? unsigned_power : CopySign(unsigned_power, x);
  const float fractional =
      x < 0 ? (a < kInfinity ? kNan : size) : unsigned_power;
  return Floor(y) == y ? whole : fractional;
}

// ---- Sine and cosine

// sin(a + pi * shift), where a >= 0 and shift is 0 or 0.5.
OPKIT_PRIVATE_FUNCTION float ShiftedSine(float a, double shift) {
  // high + low is 1 / pi, less the leading bits whose product with so large a
  // float is an even integer.
  const double x = a;
  double high = 0x1.45f306dc9c883p-2, low = -0x1.6b01ec5417056p-56;
  if (x >= 0x1p50) high = -0x1.1b1bbead603d9p-29, low = 0x1.5f47d4d377037p-83;
  if (x >= 0x1p76) high = -0x1.5ac07b1505c16p-54, low = 0x1.a6ee06db14acdp-108;
  if (x >= 0x1p102) high = -0x1.505c1596447e5p-82, low = 0x1.b14acc9e21c82p-136;
  const double rounded = Fma(x, high, shift) + kDoubleRounder;
  const double rest = Fma(x, high, shift - (rounded - kDoubleRounder));
  // An odd number of half turns flips the sign.
  const float r = static_cast<float>(SameBits<double>(
      SameBits<uint64_t>(Fma(x, low, rest) * 0x1.921fb54442d18p1) ^
      SameBits<uint64_t>(rounded) << 63));
  // (sin(r) - r) / r^3, for |r| <= 1.7.
  const float ratio = Polynomial(r * r, -1.6666654e-1f, 8.332912e-3f,
                                 -1.9798274e-4f, 2.5811069e-6f);
  return Fma(ratio, r * r * r, r);
}

OPKIT_PRIVATE_FUNCTION float Sin(float x) {
  return x == 0 ? x : ShiftedSine(Abs(x), 0) * CopySign(1, x);
}

OPKIT_PRIVATE_FUNCTION float Cos(float x) { return ShiftedSine(Abs(x), 0.5); }

}  // namespace opkit::internal::math

#undef OPKIT_PRIVATE_FUNCTION
#undef OPKIT_PRIVATE_LIBM

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_FLOAT_MATH_H_
