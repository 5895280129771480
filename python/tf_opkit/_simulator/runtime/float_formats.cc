#include <algorithm>

#include "float_formats.h"

namespace tf_opkit::simulator {

FloatFormat::FloatFormat(Type type) {
  const bool is_half = type.bits == 16 && type.kind == Type::kFloat;
  const int exponent = type.bits == 64 ? 11 : is_half ? 5 : 8;
  unused_ = type.kind == Type::kTensorFloat ? 13 : 0;
  mantissa_ = type.bits - 1 - exponent - unused_;
  bias_ = (1 << (exponent - 1)) - 1;
  sign_ = uint64_t{1} << (type.bits - 1);
  infinity_ = sign_ - (uint64_t{1} << (mantissa_ + unused_));
}

double FloatFormat::ReadNarrow(uint64_t bits) const {
  const uint64_t magnitude = bits & (sign_ - 1);
  // Shifted into a double's fields, the bits give the number times a power of
  // two.
  const double scale = FromBits<double>(uint64_t(2046 - bias_) << 52);
  const double value =
      magnitude < infinity_
          ? FromBits<double>(magnitude << (52 - mantissa_)) * scale
      : magnitude == infinity_ ? INFINITY
                               : NAN;
  return bits & sign_ ? -value : value;
}

uint64_t FloatFormat::Write(double value, Rounding rounding) const {
  const uint64_t bits = BitsOf(value);
  if (mantissa_ == 52) return bits;
  if (std::isnan(value)) return (sign_ - 1) >> unused_ << unused_;
  const bool is_negative = bits >> 63;
  const uint64_t sign = is_negative ? sign_ : 0;
  if (std::isinf(value)) return sign | infinity_;

  const int field = bits >> 52 & 0x7ff, exponent = field - 1023 + bias_;
  const uint64_t digits =
      (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{field > 0} << 52;
  const int dropped = std::min(52 - mantissa_ + std::max(0, 1 - exponent), 62);
  const uint64_t half = uint64_t{1} << (dropped - 1),
                 rest = digits % (2 * half);
  // A carry out of the mantissa moves on to the next exponent.
  uint64_t magnitude =
      (uint64_t(std::max(0, exponent - 1)) << mantissa_) + (digits >> dropped);
  const bool is_nearest = rounding == kNearest || rounding == kNearestAway;
  const bool is_outward = rounding == (is_negative ? kDown : kUp);
  const bool tie_goes_up = rounding == kNearestAway || magnitude & 1;
  magnitude += is_nearest ? rest > half || (rest == half && tie_goes_up)
                          : is_outward && rest;
  const uint64_t largest = (infinity_ >> unused_) - !(is_nearest || is_outward);
  return sign | std::min(magnitude, largest) << unused_;
}

}  // namespace tf_opkit::simulator
