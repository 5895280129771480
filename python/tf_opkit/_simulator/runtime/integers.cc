// Integer arithmetic. It is done in 64 bits, whatever the type.

#include <algorithm>

#include "decoder.h"

namespace tf_opkit::simulator {
namespace {

using U = uint64_t;
using Wide = __int128;

struct Widen {
  explicit Widen(Type type) : extend(type) {}
  Wide operator()(U x) const {
    return extend.sign ? Wide{int64_t(extend(x))} : Wide{extend(x)};
  }
  Extend extend;
};

U Saturated(Wide x) { return std::clamp<Wide>(x, INT32_MIN, INT32_MAX); }

// The half of a product that `.lo` or `.hi` names.
auto ProductPart(Type type, bool is_high) {
  return [widen = Widen(type), shift = is_high ? type.bits : 0](U a, U b) {
    return U(static_cast<unsigned __int128>(widen(a)) * widen(b) >> shift);
  };
}

// add, sub and mad with a carry in, a carry out, or both.
void DecodeCarrying(Decoder& d, Type type, bool takes, bool gives) {
  const bool multiplies = d.name[0] == 'm', subtracts = d.name[0] == 's';
  const auto product = ProductPart(type, multiplies && d.TakeOne({"lo", "hi"}));
  d.RequireOperands(1, multiplies ? 3 : 2);
  d.instruction.operation = [=, mask = type.Mask()](const Step& step) {
    LaneMask& carries = step.warp.carry;
    for (int lane : Lanes{step.lanes}) {
      U a = step.Input(0).values[lane], b = step.Input(1).values[lane];
      if (multiplies) a = product(a, b), b = step.Input(2).values[lane];
      const Wide other = Wide{b & mask} + (takes && carries >> lane & 1);
      const Wide sum = (a & mask) + (subtracts ? -other : other);
      step.Output(0).values[lane] = sum;
      if (gives) {
        const LaneMask carry = sum >> type.bits != 0;
        carries = (carries & ~(LaneMask{1} << lane)) | carry << lane;
      }
    }
  };
}

void DecodeProduct(Decoder& d, Type type) {
  const Extend extend(type);
  const int part = d.TakeOne({"lo", "hi", "wide"});
  const auto set = [&d](auto product) {
    if (d.name[1] == 'u') return d.Lanewise(product);
    d.Lanewise([product](U a, U b, U c) { return product(a, b) + c; });
  };
  if (d.name.back() == '4') {  // mul24 and mad24.
    set([part, low = Extend({type.kind, 24, false})](U a, U b) {
      return low(a) * low(b) >> 16 * part;
    });
  } else if (part == 0 && type.bits <= 32) {
    set([](U a, U b) { return U{uint32_t(a) * uint32_t(b)}; });
  } else if (part == 0) {
    set([](U a, U b) { return a * b; });
  } else if (part == 1) {
    set(ProductPart(type, /*is_high=*/true));
  } else {
    set([extend](U a, U b) { return extend(a) * extend(b); });
  }
}

void DecodeDotProduct(Decoder& d, Type first) {
  const int terms = d.name[2] - '0';
  const int skipped = terms == 2 ? 2 * d.TakeOne({"lo", "hi"}) : 0;
  const Extend a_part({first.kind, 32 / terms, false});
  const Extend b_part({d.TakeType().kind, 8, false});
  d.Lanewise([=](U a, U b, U sum) {
    for (int i = 0; i < terms; ++i) {
      sum += a_part(a >> i * 32 / terms) * b_part(b >> 8 * (i + skipped));
    }
    return sum;
  });
}

}  // namespace

bool DecodeInteger(Decoder& d) {
  const std::string_view name = d.name;
  const Type type = d.TakeType();
  const Extend extend(type);
  const Widen widen(type);
  const bool takes_carry = name == "addc" || name == "subc" || name == "madc";
  const bool can_carry = name == "add" || name == "sub" || name == "mad";
  if (const bool gives = (takes_carry || can_carry) && d.Take("cc");
      gives || takes_carry) {
    DecodeCarrying(d, type, takes_carry, gives);
  } else if ((name == "add" || name == "sub") && d.Take("sat")) {
    d.Lanewise([widen, sign = name == "add" ? 1 : -1](U a, U b) {
      return Saturated(widen(a) + sign * widen(b));
    });
  } else if (name == "add") {
    d.Lanewise([](U a, U b) { return a + b; });
  } else if (name == "sub") {
    d.Lanewise([](U a, U b) { return a - b; });
  } else if (name == "mul" || name == "mad" || name == "mul24" ||
             name == "mad24") {
    DecodeProduct(d, type);
  } else if (name == "div" || name == "rem") {
    // The manual leaves open what a zero divisor gives. It does not trap.
    d.Lanewise([extend, is_rest = name == "rem"](U a, U b) {
      a = extend(a), b = extend(b);
      if (!b) return ~U{0};
      const U quotient = !extend.sign ? a / b
                         : b == ~U{0} ? -a
                                      : U(int64_t(a) / int64_t(b));
      return is_rest ? a - quotient * b : quotient;
    });
  } else if (name == "neg") {
    d.Lanewise([](U a) { return -a; });
  } else if (name == "abs") {
    d.Lanewise([extend](U a) { return a & extend.sign ? -a : a; });
  } else if (name == "min" || name == "max") {
    d.Lanewise([e = extend, is_min = name == "min"](U a, U b) {
      return (((a & e.mask) ^ e.sign) < ((b & e.mask) ^ e.sign)) == is_min ? a
                                                                           : b;
    });
  } else if (name == "sad") {
    d.Lanewise([widen](U a, U b, U c) {
      return c + (widen(a) < widen(b) ? b - a : a - b);
    });
  } else if (name == "dp4a" || name == "dp2a") {
    DecodeDotProduct(d, type);
  } else {
    return false;
  }
  return true;
}

}  // namespace tf_opkit::simulator
