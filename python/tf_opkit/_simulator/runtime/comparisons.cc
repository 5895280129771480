// setp, set and slct.

#include "decoder.h"
#include "float_formats.h"

namespace tf_opkit::simulator {
namespace {

using U = uint64_t;

// A comparison is the set of the outcomes for which it holds.
enum : int { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

int TakeComparison(Decoder& d) {
  const int of_unsigned = d.TakeAny({"lo", "ls", "hi", "hs"});
  if (of_unsigned >= 0) {
    const int sets[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
    return sets[of_unsigned];
  }
  return 1 + d.TakeOne({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                        "equ", "leu", "gtu", "neu", "geu"});
}

template <typename T>
U Holds(int comparison, T a, T b) {
  const U outcome = U(a < b) * kLess | U(a == b) * kEqual |
                    U(a > b) * kGreater | U((a != a) | (b != b)) * kUnordered;
  return (outcome & comparison) != 0;
}

// Calls `use` with the comparison of two registers.
template <typename Use>
void WithComparison(Decoder& d, Type type, Use use) {
  const int comparison = TakeComparison(d);
  if (!type.IsFloat()) {
    // Vector units compare only signed numbers, so flip an unsigned one's top
    // bit.
    const U flip = U{type.kind != Type::kSigned} << 63;
    return use([=, shift = 64 - type.bits](U a, U b) {
      return Holds<int64_t>(comparison, a << shift ^ flip, b << shift ^ flip);
    });
  }
  const bool flushes = d.Take("ftz");
  if (type.bits == 32 && !flushes) {
    return use([comparison](U a, U b) {
      return Holds(comparison, FromBits<float>(a), FromBits<float>(b));
    });
  }
  use([=, format = FloatFormat(type)](U a, U b) {
    if (flushes) a = format.Flush(a), b = format.Flush(b);
    return Holds(comparison, format.Read(a), format.Read(b));
  });
}

void DecodeSet(Decoder& d) {
  const bool is_predicate = d.name == "setp";
  const Type result = is_predicate ? Type{} : d.TakeType(), type = d.TakeType();
  const int combination = d.TakeAny({"and", "or", "xor"});
  const size_t outputs = d.instruction.outputs.size();
  if (is_predicate && combination < 0 && outputs == 1) {
    return WithComparison(d, type, [&d](auto holds) { d.Lanewise(holds); });
  }
  std::function<U(U, U)> holds;
  WithComparison(d, type, [&holds](auto function) { holds = function; });
  d.RequireOperands(is_predicate && outputs == 2 ? 2 : 1,
                    combination < 0 ? 2 : 3);
  const U truth = result.IsFloat() ? FloatFormat(result).Write(1)
                  : type.is_pair   ? 0xffff
                                   : ~U{0};
  d.instruction.operation = [=](const Step& step) {
    for (int lane : Lanes{step.lanes}) {
      const U a = step.Input(0).values[lane], b = step.Input(1).values[lane];
      U first = holds(a, b);
      U second = type.is_pair ? holds(a >> 16, b >> 16) : !first;
      if (combination >= 0) {
        const U c = step.Input(2).values[lane] & 1;
        for (U* x : {&first, &second}) {
          *x = combination == 0 ? *x & c : combination == 1 ? *x | c : *x ^ c;
        }
      }
      if (!is_predicate) {
        first = first * truth | (type.is_pair ? second * truth << 16 : 0);
      }
      step.Output(0).values[lane] = first;
      if (outputs == 2) step.Output(1).values[lane] = second;
    }
  };
}

}  // namespace

bool DecodeComparison(Decoder& d) {
  if (d.name == "setp" || d.name == "set") {
    DecodeSet(d);
  } else if (d.name == "slct") {
    d.TakeType();
    const Type type = d.TakeType();
    d.Lanewise([is_float = type.IsFloat(), flushes = d.Take("ftz"),
                format = FloatFormat(type)](U a, U b, U c) {
      if (!is_float) return int32_t(c) >= 0 ? a : b;
      return format.Read(flushes ? format.Flush(c) : c) >= 0 ? a : b;
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace tf_opkit::simulator
