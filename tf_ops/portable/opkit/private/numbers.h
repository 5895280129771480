// Element types, and the numbers by which TensorFlow knows them.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_NUMBERS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_NUMBERS_H_

#include "opkit/private/base.h"
#include "opkit/private/bits.h"

namespace opkit {

// clang-format off
enum class Type {
  kAny, kFloat32, kFloat64, kInt32, kUInt8, kInt16, kInt8, kString, kComplex64,
  kInt64, kBool, kQInt8, kQUInt8, kQInt32, kBFloat16, kQInt16, kQUInt16, kUInt16,
  kComplex128, kFloat16, kUInt32 = 22, kUInt64,
};
// clang-format on

class String;

namespace internal {

// Both formats round to the nearest, and a tie to the even.

struct HalfFormat {
  static constexpr Type kType = Type::kFloat16;
  static constexpr int kDigits = 11, kMaxExponent = 16;

  // GCC 12 vectorizes neither F16C's conversions nor NEON's, so these use
  // arithmetic. They have no branch, and no subnormal float, which a framework
  // may flush to zero.
  OPKIT_PRIVATE_ANYWHERE static float Widen(uint16_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t shifted = static_cast<uint32_t>(int16_t(bits)) << 13;
    const float normal =
        SameBits<float>((shifted & 0xfffe000) | 0x70000000) * 0x1p-112f;
    // A subnormal half lacks the leading 1 that `normal` gave it.
    const uint32_t size =
        AtMost(SameBits<uint32_t>(normal),
               SameBits<uint32_t>(normal + normal - 0x1p-14f));
    return SameBits<float>(size | (shifted & 0x80000000));
#endif
  }

  OPKIT_PRIVATE_ANYWHERE static uint16_t Narrow(float value) {
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const uint32_t bits = SameBits<uint32_t>(value);
    const uint32_t size = AtMost(bits & 0x7fffffff, 0x47800000u);
    const uint32_t exponent = AtLeast(size & 0x7f800000, 113u << 23);
    // Adding this rounds off the bits that a half lacks, and leaves the half in
    // the sum's lower 16 bits.
    const uint32_t rounder = exponent + (exponent >> 13) +
                             (bits >> 16 & 0x8000) + ((13 << 23) - (113 << 10));
    const float sum = SameBits<float>(size) + SameBits<float>(rounder);
    return static_cast<uint16_t>(
        SameBits<uint32_t>(value != value ? SameBits<float>(0x7e00) : sum));
#endif
  }
};

struct BFloat16Format {
  static constexpr Type kType = Type::kBFloat16;
  static constexpr int kDigits = 8, kMaxExponent = 128;

  OPKIT_PRIVATE_ANYWHERE static float Widen(uint16_t bits) {
    return SameBits<float>(uint32_t{bits} << 16);
  }

  OPKIT_PRIVATE_ANYWHERE static uint16_t Narrow(float value) {
    const uint32_t bits = SameBits<uint32_t>(value);
    const float rounded = SameBits<float>(bits + 0x7fff + (bits >> 16 & 1));
    const float nan = SameBits<float>(0x7fc00000);
    return static_cast<uint16_t>(
        SameBits<uint32_t>(value != value ? nan : rounded) >> 16);
  }
};

// clang-format off
template <typename Self, typename Format>
struct Float16 {
  static constexpr Type kType = Format::kType;

  Float16() = default;
  constexpr Float16(Format, int of) : bits(static_cast<uint16_t>(of)) {}
  OPKIT_PRIVATE_ANYWHERE Float16(float value) : bits(Format::Narrow(value)) {}
  OPKIT_PRIVATE_ANYWHERE operator float() const { return Format::Widen(bits); }
  OPKIT_PRIVATE_ANYWHERE Self& operator+=(float x) { return Set(*this + x); }
  OPKIT_PRIVATE_ANYWHERE Self& operator-=(float x) { return Set(*this - x); }
  OPKIT_PRIVATE_ANYWHERE Self& operator*=(float x) { return Set(*this * x); }
  OPKIT_PRIVATE_ANYWHERE Self& operator/=(float x) { return Set(*this / x); }

  uint16_t bits;

 private:
  OPKIT_PRIVATE_ANYWHERE Self& Set(Float16 value) {
    return static_cast<Self&>(*this = value);
  }
};
// clang-format on

template <typename Integer, Type kWhich>
struct Quantized {
  static constexpr Type kType = kWhich;
  Integer value;
};

template <typename T, typename = void>
constexpr bool kIsComplex = false;
template <typename T>
constexpr bool kIsComplex<T, std::void_t<decltype(T().imag())>> = true;

template <typename T, typename = void>
struct Named {
  static_assert(kNever<T>, "No tensor has elements of this type. See op.h.");
};
template <typename T>
struct Named<T, std::void_t<decltype(T::kType)>> {
  static constexpr Type kType = T::kType;
};

template <typename Element>
constexpr Type TypeOf() {
  using T = std::remove_cv_t<Element>;
  if constexpr (std::is_void_v<T>) {
    return Type::kAny;
  } else if constexpr (std::is_same_v<T, String>) {
    return Type::kString;
  } else if constexpr (std::is_same_v<T, bool>) {
    return Type::kBool;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? Type::kFloat32 : Type::kFloat64;
  } else if constexpr (std::is_integral_v<T>) {
    static_assert(!std::is_same_v<T, char>, "Write int8_t or uint8_t.");
    constexpr Type kByBytes[2][4] = {
        {Type::kUInt8, Type::kUInt16, Type::kUInt32, Type::kUInt64},
        {Type::kInt8, Type::kInt16, Type::kInt32, Type::kInt64}};
    return kByBytes[std::is_signed_v<T>][__builtin_ctz(sizeof(T))];
  } else if constexpr (kIsComplex<T>) {
    static_assert(sizeof(T) == 8 || sizeof(T) == 16);
    return sizeof(T) == 8 ? Type::kComplex64 : Type::kComplex128;
  } else {
    return Named<T>::kType;
  }
}

// In the order of Type.
OPKIT_PRIVATE_VARIABLE constexpr char kTypeNames[][11] = {
    "any",        "float32", "float64",   "int32",   "uint8",   "int16",
    "int8",       "string",  "complex64", "int64",   "bool",    "qint8",
    "quint8",     "qint32",  "bfloat16",  "qint16",  "quint16", "uint16",
    "complex128", "float16", "resource",  "variant", "uint32",  "uint64"};
constexpr int kTypes = 24;

// In the order of Type: DLPack's code, and the number of bits.
OPKIT_PRIVATE_VARIABLE constexpr uint8_t kDataTypes[kTypes][2] = {
    {3, 0},  {2, 32}, {2, 64},  {0, 32}, {1, 8}, {0, 16}, {0, 8},  {3, 192},
    {5, 64}, {0, 64}, {6, 8},   {3, 8},  {3, 8}, {3, 32}, {4, 16}, {3, 16},
    {3, 16}, {1, 16}, {5, 128}, {2, 16}, {3, 0}, {3, 0},  {1, 32}, {1, 64}};

inline OpkitDataType DataTypeOf(int32_t type) {
  return {kDataTypes[type][0], kDataTypes[type][1], 1};
}

inline bool IsElement(Type type) {
  return (type > Type::kAny && type <= Type::kFloat16) ||
         type == Type::kUInt32 || type == Type::kUInt64;
}

}  // namespace internal

struct Half : internal::Float16<Half, internal::HalfFormat> {
  using Float16::Float16;
};
struct BFloat16 : internal::Float16<BFloat16, internal::BFloat16Format> {
  using Float16::Float16;
};
using QInt8 = internal::Quantized<int8_t, Type::kQInt8>;
using QUInt8 = internal::Quantized<uint8_t, Type::kQUInt8>;
using QInt16 = internal::Quantized<int16_t, Type::kQInt16>;
using QUInt16 = internal::Quantized<uint16_t, Type::kQUInt16>;
using QInt32 = internal::Quantized<int32_t, Type::kQInt32>;

namespace internal {

template <typename T, typename Format>
struct Float16Limits : std::numeric_limits<float> {
  static constexpr int digits = Format::kDigits;
  static constexpr int max_exponent = Format::kMaxExponent;
  static constexpr int min_exponent = 3 - max_exponent;
  // 0.30103 is log10(2).
  static constexpr int digits10 = (digits - 1) * 30103 / 100000;
  static constexpr int max_digits10 = digits * 30103 / 100000 + 2;
  static constexpr int max_exponent10 = max_exponent * 30103 / 100000;
  static constexpr int min_exponent10 = (min_exponent - 1) * 30103 / 100000;
  static constexpr bool is_iec559 = digits == 11;

  static constexpr T min() noexcept { return {Format(), kTwice}; }
  static constexpr T max() noexcept { return {Format(), kInfinity - 1}; }
  static constexpr T lowest() noexcept {
    return {Format(), 0x8000 + kInfinity - 1};
  }
  static constexpr T epsilon() noexcept {
    return {Format(), (max_exponent - digits) * kTwice};
  }
  static constexpr T round_error() noexcept {
    return {Format(), (max_exponent - 2) * kTwice};
  }
  static constexpr T infinity() noexcept { return {Format(), kInfinity}; }
  static constexpr T quiet_NaN() noexcept {
    return {Format(), kInfinity + kTwice / 2};
  }
  static constexpr T signaling_NaN() noexcept {
    return {Format(), kInfinity + kTwice / 4};
  }
  static constexpr T denorm_min() noexcept { return {Format(), 1}; }

 private:
  // Adding the first to a number's bits doubles it.
  static constexpr int kTwice = 1 << (digits - 1), kInfinity = 0x8000 - kTwice;
};

}  // namespace internal
}  // namespace opkit

// Without these, each limit would be 0.

template <>
struct std::numeric_limits<opkit::Half>
    : opkit::internal::Float16Limits<opkit::Half, opkit::internal::HalfFormat> {
};

template <>
struct std::numeric_limits<opkit::BFloat16>
    : opkit::internal::Float16Limits<opkit::BFloat16,
                                     opkit::internal::BFloat16Format> {};

template <typename Integer, opkit::Type kWhich>
struct std::numeric_limits<opkit::internal::Quantized<Integer, kWhich>>
    : std::numeric_limits<Integer> {
  using T = opkit::internal::Quantized<Integer, kWhich>;

  static constexpr T min() noexcept {
    return {std::numeric_limits<Integer>::min()};
  }
  static constexpr T max() noexcept {
    return {std::numeric_limits<Integer>::max()};
  }
  static constexpr T lowest() noexcept { return min(); }
};

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_NUMBERS_H_
