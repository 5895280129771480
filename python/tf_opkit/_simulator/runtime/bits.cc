// Instructions that move, shift and rearrange bits.

#include <algorithm>

#include "decoder.h"

namespace tf_opkit::simulator {
namespace {

using U = uint64_t;

U LowBits(U count) { return count < 64 ? (U{1} << count) - 1 : ~U{0}; }

void DecodeMove(Decoder& d) {
  const Type type = d.TakeType();
  const size_t outputs = d.instruction.outputs.size();
  const size_t parts = std::max(outputs, d.instruction.inputs.size());
  if (parts == 1) return d.Lanewise([](U a) { return a; });
  d.RequireOperands(outputs, outputs == 1 ? parts : 1);
  d.instruction.spread = Instruction::kIfAll;  // A struct has padding.
  d.instruction.operation = [=, width = type.bits / parts](const Step& step) {
    for (int lane : Lanes{step.lanes}) {
      U whole = outputs == 1 ? 0 : step.Input(0).values[lane];
      for (size_t i = 0; i < parts; ++i) {
        if (outputs == 1) {
          whole |= (step.Input(i).values[lane] & LowBits(width)) << i * width;
        } else {
          step.Output(i).values[lane] = whole >> i * width;
        }
      }
      if (outputs == 1) step.Output(0).values[lane] = whole;
    }
  };
}

void DecodePermute(Decoder& d) {
  // For each mode, the selectors that the two lowest bits of `c` choose from.
  static constexpr uint16_t kModes[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const int mode = d.TakeAny({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  d.TakeType();
  d.instruction.spread = Instruction::kIfAll;
  d.Lanewise([mode](U a, U b, U c) {
    const U bytes = b << 32 | uint32_t(a);
    const U selectors = mode < 0 ? c : kModes[mode][c & 3];
    U result = 0;
    for (int i = 0; i < 4; ++i) {
      const int selector = selectors >> 4 * i & 15;
      const uint8_t byte = bytes >> 8 * (selector & 7);
      result |= U(selector & 8 ? (byte & 0x80 ? 0xff : 0) : byte) << 8 * i;
    }
    return result;
  });
}

void DecodeField(Decoder& d) {
  const Type type = d.TakeType();
  const U bits = type.bits;
  if (d.name == "bfi") {
    d.instruction.spread = Instruction::kIfAll;
    return d.Lanewise([bits](U a, U b, U start, U length) {
      if ((start &= 255) >= bits) return b;
      const U field = LowBits(length & 255) << start;
      return (b & ~field) | (a << start & field);
    });
  }
  d.Lanewise([bits, is_signed = type.kind == Type::kSigned](U a, U start,
                                                            U length) {
    start &= 255, length &= 255;
    const U taken = start < bits ? std::min(length, bits - start) : 0;
    const bool is_negative =
        is_signed && length && a >> std::min(start + length - 1, bits - 1) & 1;
    return (taken ? a >> start & LowBits(taken) : 0) |
           (is_negative ? ~LowBits(taken) : 0);
  });
}

// fns: the position of the nth set bit, counted from a base in either
// direction.
U NthSet(U mask, U base, U offset) {
  int wanted = int32_t(offset);
  const int direction = wanted < 0 ? -1 : 1;
  if (!wanted) return mask >> (base & 31) & 1 ? base : ~U{0};
  for (int at = base & 31; 0 <= at && at < 32; at += direction) {
    if (mask >> at & 1 && !(wanted -= direction)) return at;
  }
  return ~U{0};
}

void DecodeLogic(Decoder& d) {
  const bool is_predicate = d.TakeType().bits == 1;
  if (d.name == "and") {
    if (is_predicate) d.instruction.spread = Instruction::kAsAnd;
    d.Lanewise([](U a, U b) { return a & b; });
  } else if (d.name == "or") {
    // Compilers also use `or` to pack the fields of a struct, some of them
    // unset.
    d.instruction.spread =
        is_predicate ? Instruction::kAsOr : Instruction::kIfAll;
    d.Lanewise([](U a, U b) { return a | b; });
  } else if (d.name == "xor") {
    d.Lanewise([](U a, U b) { return a ^ b; });
  } else {
    d.Lanewise([](U a) { return ~a; });
  }
}

void DecodeShift(Decoder& d) {
  const Extend extend(d.TakeType());
  if (d.name == "shl") {
    d.Lanewise([](U a, U b) { return uint32_t(b) < 64 ? a << (b & 63) : 0; });
  } else if (d.name == "shf") {
    const bool is_left = d.TakeOne({"r", "l"}),
               wraps = d.TakeOne({"clamp", "wrap"});
    d.Lanewise([=](U a, U b, U c) {
      const U count = wraps ? c & 31 : std::min<uint32_t>(c, 32);
      return (b << 32 | uint32_t(a)) >> (is_left ? 32 - count : count);
    });
  } else if (extend.sign) {
    d.Lanewise([extend](U a, U b) {
      return int64_t(extend(a)) >> std::min<uint32_t>(b, 63);
    });
  } else {
    d.Lanewise([mask = extend.mask](U a, U b) {
      return uint32_t(b) < 64 ? (a & mask) >> (b & 63) : 0;
    });
  }
}

// popc, clz, bfind and brev.
void DecodeScan(Decoder& d) {
  const Type type = d.TakeType();
  const Extend extend(type);
  const U mask = type.Mask(), bits = type.bits;
  if (d.name == "popc") {
    d.Lanewise([mask](U a) { return __builtin_popcountll(a & mask); });
  } else if (d.name == "clz") {
    d.Lanewise([=](U a) {
      return a & mask ? __builtin_clzll(a & mask) + bits - 64 : bits;
    });
  } else if (d.name == "bfind") {
    d.Lanewise([=, as_shift = d.Take("shiftamt")](U a) {
      if (!(a = (a & extend.sign ? ~a : a) & mask)) return ~U{0};
      const U place = 63 - __builtin_clzll(a);
      return as_shift ? bits - 1 - place : place;
    });
  } else {
    d.Lanewise([bits](U a) {
      U reversed = 0;
      for (U i = 0; i < bits; ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  }
}

}  // namespace

bool DecodeBits(Decoder& d) {
  const std::string_view name = d.name;
  if (name == "mov") {
    DecodeMove(d);
  } else if (name == "selp") {
    d.TakeType();
    d.instruction.spread = Instruction::kAsSelect;
    d.Lanewise([](U a, U b, U c) { return b ^ ((a ^ b) & -(c & 1)); });
  } else if (name == "and" || name == "or" || name == "xor" || name == "not") {
    DecodeLogic(d);
  } else if (name == "cnot") {
    d.Lanewise([mask = d.TakeType().Mask()](U a) { return !(a & mask); });
  } else if (name == "lop3") {
    d.TakeType();
    d.Lanewise([](U a, U b, U c, U table) {
      U result = 0;
      for (int i = 0; i < 8; ++i) {
        const U term = (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
        result |= table >> i & 1 ? term : 0;
      }
      return result;
    });
  } else if (name == "shl" || name == "shr" || name == "shf") {
    DecodeShift(d);
  } else if (name == "popc" || name == "clz" || name == "bfind" ||
             name == "brev") {
    DecodeScan(d);
  } else if (name == "bfe" || name == "bfi") {
    DecodeField(d);
  } else if (name == "bmsk") {
    d.TakeType();
    d.Lanewise([wraps = d.TakeOne({"clamp", "wrap"})](U start, U length) {
      const auto limit = [&](U x) {
        return wraps ? x & 31 : std::min<uint32_t>(x, 32);
      };
      return LowBits(limit(length)) << limit(start);
    });
  } else if (name == "fns") {
    d.TakeType();
    d.Lanewise(NthSet);
  } else if (name == "prmt") {
    DecodePermute(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace tf_opkit::simulator
