// The floating-point formats, and conversions between each and double.

#pragma once

#include <cmath>
#include <cstdint>

#include "decoder.h"

namespace tf_opkit::simulator {

class FloatFormat {
 public:
  // For a packed pair, this is the format of one element.
  explicit FloatFormat(Type type);

  // Read and Write convert from and to raw bits. Any higher bits are ignored.
  double Read(uint64_t bits) const {
    return mantissa_ == 23   ? FromBits<float>(bits)
           : mantissa_ == 52 ? FromBits<double>(bits)
                             : ReadNarrow(bits);
  }
  uint64_t Write(double value, Rounding rounding = kNearest) const;

  // Like Write, for `.ftz`. A GPU rounds as if the exponent had no limit, and
  // then flushes results below the smallest normal number.
  uint64_t WriteFlushed(double value, Rounding rounding = kNearest) const {
    const uint64_t doubled = Write(2 * value, rounding);
    const bool is_tiny =
        !((doubled & (sign_ - 1)) >> (mantissa_ + unused_ + 1));
    return is_tiny ? doubled & sign_ : Write(value, rounding);
  }

  // Narrows a double's NaN, keeping its sign and its leading payload bits.
  uint64_t NarrowNan(uint64_t bits) const {
    const uint64_t quiet = uint64_t{1} << (mantissa_ - 1);
    return (bits >> 63 ? sign_ : 0) | infinity_ | quiet |
           bits << 12 >> (64 - mantissa_);
  }

  // Turns a subnormal number into a zero of its sign.
  uint64_t Flush(uint64_t bits) const {
    return bits & infinity_ ? bits : bits & sign_;
  }

  uint64_t sign() const { return sign_; }

 private:
  double ReadNarrow(uint64_t bits) const;

  int mantissa_, bias_;
  int unused_;  // The low bits that tf32 leaves at zero.
  uint64_t sign_, infinity_;
};

// What `.sat` does. NaN and -0 become 0.
template <typename T>
T ToUnitRange(T x) {
  return x > 1 ? 1 : x > 0 ? x : 0;
}

}  // namespace tf_opkit::simulator
