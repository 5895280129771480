// cvt.

#include <algorithm>
#include <cmath>

#include "decoder.h"
#include "float_formats.h"

namespace tf_opkit::simulator {
namespace {

using U = uint64_t;

double RoundedToInteger(double x, int rounding) {
  return rounding == kNearest      ? std::nearbyint(x)
         : rounding == kTowardZero ? std::trunc(x)
         : rounding == kDown       ? std::floor(x)
                                   : std::ceil(x);
}

// Reads a source. `.ftz` applies only to the 32-bit type.
auto Reader(Type type, bool flushes) {
  return [format = FloatFormat(type), flushes = flushes && type.bits == 32](
             U a) { return format.Read(flushes ? format.Flush(a) : a); };
}

void BetweenIntegers(Decoder& d, Type to, Type from) {
  const Extend source(from), target(to);
  if (!d.Take("sat")) return d.Lanewise([=](U a) { return target(source(a)); });
  const __int128 least = -__int128{target.sign},
                 most = target.mask - target.sign;
  d.Lanewise([=](U a) {
    const __int128 x = __int128{(a & source.mask) ^ source.sign} - source.sign;
    return U(std::clamp(x, least, most));
  });
}

void ToInteger(Decoder& d, Type to, Type from) {
  const int rounding = d.TakeOne({"rni", "rzi", "rmi", "rpi"});
  d.Take("sat");  // This conversion always saturates.
  const Extend target(to);
  const double end = std::ldexp(1., to.bits - (target.sign != 0));
  const U top_bit = U{1} << (to.bits - 1);
  const U of_nan = from.bits == 64 || to.bits == 64 ? target(top_bit) : 0;
  d.Lanewise([=, read = Reader(from, d.Take("ftz"))](U a) {
    const double x = RoundedToInteger(read(a), rounding);
    if (x != x) return of_nan;
    if (x >= end) return target.mask - target.sign;
    return x >= 0 ? U(x) : target.sign ? U(int64_t(std::max(x, -end))) : 0;
  });
}

void FromInteger(Decoder& d, Type to, Type from) {
  const auto rounding =
      static_cast<Rounding>(d.TakeOne({"rn", "rz", "rm", "rp"}));
  const Extend source(from);
  d.Take("ftz");
  if (to.bits == 64) {
    d.Lanewise([source](U a) {
      a = source(a);
      return BitsOf(source.sign ? double(int64_t(a)) : double(a));
    });
    return d.SetRounding(rounding);
  }
  d.Lanewise([=, format = FloatFormat(to), saturates = d.Take("sat")](U a) {
    const bool is_negative = a & source.sign;
    U magnitude = is_negative ? -source(a) : source(a);
    // Fold the bits that a double would lose into a sticky bit, to avoid double
    // rounding.
    if (magnitude >> 53 && magnitude & 0x7ff)
      magnitude = (magnitude & ~0x7ff) | 0x800;
    const double x = is_negative ? -double(magnitude) : double(magnitude);
    return format.Write(saturates ? ToUnitRange(x) : x, rounding);
  });
}

void BetweenFloats(Decoder& d, Type to, Type from) {
  const int to_integer = d.TakeAny({"rni", "rzi", "rmi", "rpi"});
  const auto rounding = static_cast<Rounding>(
      d.TakeAny({"rn", "rz", "rm", "rp", "rna"}, kNearest));
  const bool flushes = d.Take("ftz"), saturates = d.Take("sat");
  const auto convert = [=, read = Reader(from, flushes),
                        format = FloatFormat(to),
                        rectifies = d.Take("relu")](U a) {
    double x = read(a);
    if (to_integer >= 0) x = RoundedToInteger(x, to_integer);
    if (saturates) x = ToUnitRange(x);
    if (rectifies && x <= 0) x = 0;
    if (x != x && from.bits == 64 && to.bits < 64) return format.NarrowNan(a);
    if (x != x && to.kind == Type::kTensorFloat) return a & 0xffffe000;
    return flushes && to.bits == 32 ? format.WriteFlushed(x, rounding)
                                    : format.Write(x, rounding);
  };
  if (!to.is_pair) return d.Lanewise(convert);
  d.instruction.spread = Instruction::kIfAll;
  d.Lanewise([convert](U a, U b) { return convert(a) << 16 | convert(b); });
}

}  // namespace

bool DecodeConversion(Decoder& d) {
  if (d.name != "cvt") return false;
  const Type to = d.TakeType(), from = d.TakeType();
  d.Require(!from.is_pair && from.kind != Type::kTensorFloat);
  if (to.IsFloat()) {
    (from.IsFloat() ? BetweenFloats : FromInteger)(d, to, from);
  } else {
    (from.IsFloat() ? ToInteger : BetweenIntegers)(d, to, from);
  }
  return true;
}

}  // namespace tf_opkit::simulator
