// Floating-point arithmetic. An approximate instruction gives the nearest
// value, which is within the error that the manual allows it. A product and a
// sum are never fused unless the PTX says so, though a real GPU may fuse them.

#include <cmath>

#include "decoder.h"
#include "float_formats.h"

namespace tf_opkit::simulator {
namespace {

using U = uint64_t;

// The modifiers that apply to any arithmetic.
struct Modifiers {
  Type type;
  bool flushes, saturates, rectifies;
};

U Canonical(float x) { return x == x ? BitsOf(x) : 0x7fffffff; }
U Canonical(double x) { return BitsOf(x); }

// The slow path, for any type and modifiers. For f32, `function` must round to
// float itself. For narrower types it must be exact, or round to odd.
void SetGeneral(Decoder& d, Modifiers how, size_t inputs,
                double (*function)(const double*)) {
  d.RequireOperands(1, inputs);
  d.instruction.operation = [=,
                             format = FloatFormat(how.type)](const Step& step) {
    for (int lane : Lanes{step.lanes}) {
      U result = 0;
      for (int shift = 0; shift <= 16 * how.type.is_pair; shift += 16) {
        double x[3];
        for (size_t i = 0; i < inputs; ++i) {
          const U bits = step.Input(i).values[lane] >> shift;
          x[i] = format.Read(how.flushes ? format.Flush(bits) : bits);
        }
        double y = function(x);
        if (how.saturates) y = ToUnitRange(y);
        if (how.rectifies && y <= 0) y = 0;
        result |= (how.flushes ? format.WriteFlushed(y) : format.Write(y))
                  << shift;
      }
      step.Output(0).values[lane] = result;
    }
  };
}

template <typename T, typename F, size_t... kInputs>
void SetAs(Decoder& d, Modifiers how, bool is_quick, F function,
           std::index_sequence<kInputs...>) {
  if (is_quick) {
    return d.Lanewise([function](decltype(U{kInputs})... x) {
      return Canonical(T(function(FromBits<T>(x)...)));
    });
  }
  static const F kept = function;  // It has no state.
  SetGeneral(d, how, sizeof...(kInputs), [](const double* x) -> double {
    const T y = kept(T(x[kInputs])...);
    // It may have been rounded up as a subnormal, which WriteFlushed must see.
    return std::abs(y) == 0x1p-126 ? T(2 * kept(x[kInputs]...)) / 2. : y;
  });
}

// `function` is generic, and takes that many floats or doubles.
template <size_t kInputs, typename F>
void Set(Decoder& d, Modifiers how, F function) {
  const bool is_quick = how.type.bits > 16 && !how.flushes && !how.saturates;
  const auto inputs = std::make_index_sequence<kInputs>();
  if (how.type.bits == 32) {
    SetAs<float>(d, how, is_quick, function, inputs);
  } else {
    SetAs<double>(d, how, is_quick, function, inputs);
  }
}

// For halves, whose product is exact in a double. Rounding to odd avoids a
// double-rounding error when the result is narrowed to a half.
double FmaRoundedToOdd(const double* x) {
  const double product = x[0] * x[1], sum = product + x[2];
  const double part = sum - product;
  const double error = (product - (sum - part)) + (x[2] - part);
  if (!std::isfinite(sum) || !error || BitsOf(sum) & 1) return sum;
  return std::nextafter(sum, error * INFINITY);
}

// Unlike fmin, it puts -0 below 0.
template <typename T>
T Least(T a, T b) {
  if (a == b) return std::signbit(a) ? a : b;
  return b != b || a < b ? a : b;
}

void DecodeExtreme(Decoder& d, Modifiers how) {
  if (!d.Take("NaN")) {
    if (d.name == "min")
      return Set<2>(d, how, [](auto a, auto b) { return Least(a, b); });
    return Set<2>(d, how, [](auto a, auto b) { return -Least(-a, -b); });
  }
  SetGeneral(d, how, 2,
             d.name == "min"
                 ? +[](const double* x) {
                     return std::isunordered(x[0], x[1]) ? NAN : Least(x[0], x[1]);
                   }
                 : +[](const double* x) {
                     return std::isunordered(x[0], x[1]) ? NAN : -Least(-x[0], -x[1]);
                   });
}

// abs, neg and copysign, which leave the other bits alone.
void DecodeSign(Decoder& d, Modifiers how) {
  const FloatFormat format(how.type);
  const U sign = format.sign() * (how.type.is_pair ? 0x10001 : 1);
  if (d.name == "copysign") {
    return d.Lanewise([sign](U a, U b) { return (a & sign) | (b & ~sign); });
  }
  const U kept = d.name == "abs" ? ~sign : ~U{0}, flipped = kept & sign;
  if (!how.flushes)
    return d.Lanewise([=](U a) { return (a & kept) ^ flipped; });
  d.Lanewise([=](U a) {
    a = how.type.is_pair
            ? format.Flush(a >> 16) << 16 | (format.Flush(a) & 0xffff)
            : format.Flush(a);
    return (a & kept) ^ flipped;
  });
}

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64, which have only the upper word.
void DecodeRoughDouble(Decoder& d, Modifiers how) {
  d.Lanewise(
      [format = FloatFormat(how.type), is_root = d.name == "rsqrt"](U a) {
        const double x = format.Read(format.Flush(a) >> 32 << 32);
        const double y = 1 / (is_root ? std::sqrt(x) : x);
        return (y == y ? format.Flush(BitsOf(y)) >> 32 : 0x7fffffff) << 32;
      });
}

bool DecodeApproximate(Decoder& d, Modifiers how) {
  const auto unary = [&](double (*function)(const double*)) {
    SetGeneral(d, how, 1, function);
  };
  const std::string_view name = d.name;
  if (how.type.bits == 64 && how.flushes &&
      (name == "rcp" || name == "rsqrt")) {
    DecodeRoughDouble(d, how);
  } else if (name == "div") {
    SetGeneral(d, how, 2, [](const double* x) {
      // It multiplies by a reciprocal that is flushed to zero.
      return std::abs(x[1]) > 0x1p126 ? x[0] * std::copysign(0., x[1])
                                      : x[0] / x[1];
    });
  } else if (name == "rcp") {
    unary([](const double* x) { return 1 / *x; });
  } else if (name == "sqrt") {
    unary([](const double* x) { return std::sqrt(*x); });
  } else if (name == "rsqrt") {
    unary([](const double* x) { return 1 / std::sqrt(*x); });
  } else if (name == "sin") {
    unary([](const double* x) { return std::sin(*x); });
  } else if (name == "cos") {
    unary([](const double* x) { return std::cos(*x); });
  } else if (name == "tanh") {
    unary([](const double* x) { return std::tanh(*x); });
  } else if (name == "ex2") {
    unary([](const double* x) { return std::exp2(*x); });
  } else if (name == "lg2") {
    unary([](const double* x) { return std::log2(*x); });
  } else {
    return false;
  }
  return true;
}

void DecodeTest(Decoder& d, Type type) {
  const int test = d.TakeOne(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  d.Lanewise([test, format = FloatFormat(type)](U a) {
    const double x = format.Read(a);
    const bool is_subnormal = x && !format.Read(format.Flush(a));
    // The manual counts zero as normal.
    const bool results[] = {std::isfinite(x),
                            std::isinf(x),
                            !std::isnan(x),
                            std::isnan(x),
                            std::isfinite(x) && !is_subnormal,
                            is_subnormal};
    return results[test];
  });
}

}  // namespace

bool DecodeFloat(Decoder& d) {
  const std::string_view name = d.name;
  const Modifiers how = {d.TakeType(), d.Take("ftz"), d.Take("sat"),
                         name == "fma" && d.Take("relu")};
  const bool is_half = how.type.bits == 16;
  if (d.Take("approx")) return DecodeApproximate(d, how);
  const auto rounding =
      static_cast<Rounding>(d.TakeAny({"rn", "rz", "rm", "rp"}, kNearest));
  d.Require(!is_half || rounding == kNearest);
  if (name == "add") {
    Set<2>(d, how, [](auto a, auto b) { return a + b; });
  } else if (name == "sub") {
    Set<2>(d, how, [](auto a, auto b) { return a - b; });
  } else if (name == "mul") {
    Set<2>(d, how, [](auto a, auto b) { return a * b; });
  } else if (name == "fma" && is_half) {
    SetGeneral(d, how, 3, FmaRoundedToOdd);
  } else if (name == "fma" || name == "mad") {
    Set<3>(d, how, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  } else if (name == "div") {
    d.Take("full");
    Set<2>(d, how, [](auto a, auto b) { return a / b; });
  } else if (name == "rcp") {
    Set<1>(d, how, [](auto a) { return 1 / a; });
  } else if (name == "sqrt") {
    Set<1>(d, how, [](auto a) { return std::sqrt(a); });
  } else if (name == "min" || name == "max") {
    DecodeExtreme(d, how);
  } else if (name == "abs" || name == "neg" || name == "copysign") {
    DecodeSign(d, how);
  } else if (name == "testp") {
    DecodeTest(d, how.type);
  } else {
    return false;
  }
  d.SetRounding(rounding);
  return true;
}

}  // namespace tf_opkit::simulator
