// Tests that no mix of element types makes CudaMap assume too much alignment.

#include <complex>
#include <cstdint>
#include <cstdio>

#include "tf_ops/common/pack.h"

namespace tf_opkit::internal {
namespace {

static_assert(kPackWidth<float, float, float> == 4);
static_assert(kPackWidth<float, double> == 2);
static_assert(kPackWidth<double, int8_t> == 2);

template <typename T, int kWidth>
constexpr void CheckLayout() {
  static_assert(sizeof(Pack<T, kWidth>) == kWidth * sizeof(T));
  static_assert(kWidth == 1 || sizeof(Pack<T, kWidth>) <= 16);
  static_assert(alignof(Pack<T, 1>) == alignof(T));
}

template <typename Out, typename In>
int CountFailures() {
  constexpr int kWidth = kPackWidth<Out, In>;
  CheckLayout<Out, kWidth>();
  CheckLayout<In, kWidth>();
  alignas(64) static char memory[128];
  int failures = 0;
  for (int out = 0; out < 64; out += alignof(Out)) {
    for (int in = 0; in < 64; in += alignof(In)) {
      const bool aligned = kWidth == 1 || (out % (kWidth * sizeof(Out)) == 0 &&
                                           in % (kWidth * sizeof(In)) == 0);
      failures +=
          aligned != CanPack<kWidth>(reinterpret_cast<Out*>(memory + out),
                                     reinterpret_cast<In*>(memory + in));
    }
  }
  return failures;
}

template <typename Out, typename... In>
int CountFailuresFromEach() {
  return (CountFailures<Out, In>() + ...);
}

template <typename... T>
int CountFailuresOfPairs() {
  return (CountFailuresFromEach<T, T...>() + ...);
}

template <typename T, int kCount>
struct Several {
  T values[kCount];
};

}  // namespace
}  // namespace tf_opkit::internal

int main() {
  using tf_opkit::internal::Several;
  const int failures = tf_opkit::internal::CountFailuresOfPairs<
      int8_t, int16_t, float, double, std::complex<float>, std::complex<double>,
      Several<char, 3>, Several<float, 3>, Several<double, 3>,
      Several<double, 4>>();
  std::printf("%d failures\n", failures);
  return failures != 0;
}
