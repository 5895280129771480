// Holds opkit/math.h and the half types to their documented errors, against the
// C library's double precision, and to equal bits with each instruction set.
//
// With --sample, the default, it tries a seeded sample. With --every-float it
// tries all 2^32, which takes about 11 minutes. The last option counts.

#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "opkit/math.h"
#include "opkit/private/isa.h"
#include "opkit/private/numbers.h"

namespace opkit::internal {
namespace {

using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

// Infinite for a wrong NaN, infinity or sign.
double ErrorInUlps(float found, double exact) {
  if (std::isnan(exact) || std::isnan(found))
    return std::isnan(exact) && std::isnan(found) ? 0 : INFINITY;
  if (std::signbit(found) != std::signbit(exact)) return INFINITY;
  if (std::isinf(exact) || exact == 0) return found == exact ? 0 : INFINITY;
  const auto capped = [](double x) { return AtMost(std::abs(x), 0x1p128); };
  const uint64_t exponent = uint64_t{0x7ff} << 52;
  const double unit = SameBits<double>(SameBits<uint64_t>(exact) & exponent);
  return std::abs(capped(found) - capped(exact)) /
         AtMost(AtLeast(unit * 0x1p-23, 0x1p-149), 0x1p104);
}

struct Function {
  const char* name;
  double limit;
  void (*compute)(Isa, const Floats& x, const Floats& y, Floats& out);
  double (*exact)(double x, double y);
  double worst = 0;
  float worst_x = 0, worst_y = 0;
  int64_t unequal = 0;

  void Try(const Floats& x, const Floats& y, bool with_each_isa) {
    Floats best(x.size()), other(with_each_isa ? x.size() : 0);
    compute(BestIsa(), x, y, best);
    for (size_t i = 0; i < x.size(); ++i) {
      const double error = ErrorInUlps(best[i], exact(x[i], y[i]));
      if (error > worst) worst = error, worst_x = x[i], worst_y = y[i];
    }
    for (Isa isa : {Isa::kBaseline, Isa::kAvx2}) {
      if (!with_each_isa || isa >= BestIsa()) break;
      compute(isa, x, y, other);
      for (size_t i = 0; i < x.size(); ++i) {
        unequal +=
            SameBits<uint32_t>(best[i]) != SameBits<uint32_t>(other[i]) &&
            !(std::isnan(best[i]) && std::isnan(other[i]));
      }
    }
  }
};

// The nearest number with `digits` bits, where a tie goes to the even one.
double Rounded(double x, int digits, int max_exponent) {
  if (!std::isfinite(x)) return x;
  const int exponent = AtLeast(std::ilogb(x ? x : 1), 2 - max_exponent);
  const double unit = std::ldexp(1, exponent + 1 - digits);
  const double near = std::nearbyint(x / unit) * unit;
  return std::abs(near) < std::ldexp(1, max_exponent) ? near : x * INFINITY;
}

#define FUNCTION(name, limit, ours, exact)                                  \
  Function {                                                                \
    name, limit,                                                            \
        [](Isa isa, const Floats& xs, const Floats& ys, Floats& outs) {     \
          const auto work = [px = xs.data(), py = ys.data(),                \
                             out = outs.data()](int64_t i) {                \
            [[maybe_unused]] const float x = px[i], y = py[i];              \
            out[i] = ours;                                                  \
          };                                                                \
          RangeFor<EachIndex, decltype(work)>(isa)(&work, 0, xs.size());    \
        },                                                                  \
        [](double x, [[maybe_unused]] double y) -> double { return exact; } \
  }

std::vector<Function> AllFunctions() {
  return {
      FUNCTION("Abs", 0, opkit::Abs(x), std::abs(x)),
      FUNCTION("Floor", 0, opkit::Floor(x), std::floor(x)),
      FUNCTION("Sqrt", 0.5, opkit::Sqrt(x), std::sqrt(x)),
      FUNCTION("Rsqrt", 1.5, opkit::Rsqrt(x), 1 / std::sqrt(x)),
      FUNCTION("Exp", 1.5, opkit::Exp(x), std::exp(x)),
      FUNCTION("Expm1", 2, opkit::Expm1(x), std::expm1(x)),
      FUNCTION("Log", 1.5, opkit::Log(x), std::log(x)),
      FUNCTION("Log1p", 1.5, opkit::Log1p(x), std::log1p(x)),
      FUNCTION("Tanh", 3, opkit::Tanh(x), std::tanh(x)),
      FUNCTION("Sigmoid", 3.5, opkit::Sigmoid(x), 1 / (1 + std::exp(-x))),
      FUNCTION("Erf", 4, opkit::Erf(x), std::erf(x)),
      FUNCTION("Sin", 3.5, opkit::Sin(x), std::sin(x)),
      FUNCTION("Cos", 3.5, opkit::Cos(x), std::cos(x)),
      FUNCTION("Pow", 1.5, opkit::Pow(x, y), std::pow(x, y)),
      FUNCTION("Half", 0, Half(x), Rounded(x, 11, 16)),
      FUNCTION("BFloat16", 0, BFloat16(x), Rounded(x, 8, 128)),
  };
}

std::mt19937 generator(0);

float Uniform(float low, float high) {
  return std::uniform_real_distribution<float>(low, high)(generator);
}

// An exponent for which Pow(x, y) is often in range, and sometimes an integer.
float ExponentFor(float x) {
  const float y = Uniform(-155, 135) / std::log2(std::abs(x));
  return x < 0 || generator() % 4 == 0 ? std::round(y) : y;
}

void Sample(Floats& x, Floats& y) {
  Floats special = {0,
                    0.5,
                    1,
                    2,
                    3,
                    1.5,
                    0x1p23 + 1,
                    0x1p24,
                    88.72283f,
                    88.72284f,
                    104,
                    65520,
                    INFINITY,
                    NAN,
                    Limits::max(),
                    Limits::min(),
                    Limits::denorm_min()};
  for (float each : Floats(special)) special.push_back(-each);
  for (float a : special) {
    for (float b : special) x.push_back(a), y.push_back(b);
  }
  for (int i = 0; i < 100000; ++i) {
    // The last is close to a zero of Sin or Cos.
    for (float each : {SameBits<float>(uint32_t(generator())), Uniform(-2, 2),
                       Uniform(-110, 110), float(i * M_PI_2)})
      x.push_back(each), y.push_back(ExponentFor(each));
  }
}

static_assert(std::is_same_v<decltype(opkit::Exp(Half())), float>);
static_assert(std::is_same_v<decltype(opkit::Sqrt(2)), double>);
static_assert(std::is_same_v<decltype(opkit::Pow(1.f, 3)), float>);
static_assert(std::is_same_v<decltype(opkit::Pow(1.f, 3.0)), double>);

bool DoublesAreRight() {
  bool right = true;
  for (int i = 0; i < 1000; ++i) {
    const double x = Uniform(0.01, 9) / 3.0;
    const auto near = [&](double found, long double exact) {
      right &= std::abs(found - exact) <= 4 * 0x1p-52 * std::abs(exact);
    };
    const long double wide = x;
    near(opkit::Exp(x), std::exp(wide)),
        near(opkit::Expm1(x), std::expm1(wide));
    near(opkit::Log(x), std::log(wide)),
        near(opkit::Log1p(x), std::log1p(wide));
    near(opkit::Sin(x), std::sin(wide)), near(opkit::Cos(x), std::cos(wide));
    near(opkit::Tanh(x), std::tanh(wide)), near(opkit::Erf(x), std::erf(wide));
    near(opkit::Rsqrt(x), 1 / std::sqrt(wide));
    near(opkit::Sigmoid(-x), 1 / (1 + std::exp(wide)));
    near(opkit::Pow(x, 2.5), std::pow(wide, 2.5L));
  }
  return right;
}

bool Passes(bool every_float) {
  std::vector<Function> functions = AllFunctions();
  Floats x, y;
  Sample(x, y);
  for (Function& function : functions) function.Try(x, y, true);
  x.resize(1 << 14), y.resize(x.size());
  for (uint64_t bits = 0; every_float && bits >> 32 == 0;) {
    for (size_t i = 0; i < x.size(); ++i)
      y[i] = ExponentFor(x[i] = SameBits<float>(uint32_t(bits++)));
    for (Function& function : functions) function.Try(x, y, false);
  }
  bool passed = DoublesAreRight();
  std::printf("double: %s\n", passed ? "passed" : "FAILED");
  for (const Function& each : functions) {
    const bool is_right = each.worst <= each.limit && !each.unequal;
    std::printf("%s: %s, %.2f ulp at (%a, %a); %lld depend on the CPU\n",
                each.name, is_right ? "passed" : "FAILED", each.worst,
                each.worst_x, each.worst_y, (long long)each.unequal);
    passed &= is_right;
  }
  return passed;
}

}  // namespace
}  // namespace opkit::internal

int main(int count, char** words) {
  const bool every_float = !std::strcmp(words[count - 1], "--every-float");
  return opkit::internal::Passes(every_float) ? 0 : 1;
}
