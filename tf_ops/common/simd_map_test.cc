// Compares each instruction set that this CPU has with a scalar loop.

#include <cstdio>
#include <random>
#include <vector>

#include "tf_ops/common/simd_map.h"
#include "tf_ops/common/wrapping_add.h"

namespace tf_opkit::internal {
namespace {

// Also fails if anything before or after the output is written.
template <typename T>
bool AddsCorrectly(Isa isa, Stores stores, int n, int offset, bool in_place) {
  std::mt19937 random(n);
  std::vector<T> a(n + 64), b(n + 64), separate(n + 64, 7);
  for (T& x : a) x = static_cast<T>(random());
  for (T& x : b) x = static_cast<T>(random());
  std::vector<T>& out = in_place ? a : separate;
  std::vector<T> expected = out;
  for (int i = 0; i < n; ++i) {
    expected[offset + i] = WrappingAdd(a[offset + i], b[i]);
  }
  SimdMap(
      isa, stores, [](T x, T y) { return WrappingAdd(x, y); }, n, &out[offset],
      &a[offset], b.data());
  return out == expected;
}

int CountFailures(Isa isa) {
  std::vector<int> sizes = {40000};
  for (int n = 0; n < 200; ++n) sizes.push_back(n);
  int failures = 0;
  for (Stores stores : {Stores::kCached, Stores::kStreaming}) {
    for (int n : sizes) {
      for (int offset = 0; offset < 64; offset += offset < 16 ? 1 : 16) {
        for (bool in_place : {false, true}) {
          failures += !AddsCorrectly<float>(isa, stores, n, offset, in_place);
          failures += !AddsCorrectly<double>(isa, stores, n, offset, in_place);
          failures += !AddsCorrectly<int32_t>(isa, stores, n, offset, in_place);
          failures += !AddsCorrectly<int8_t>(isa, stores, n, offset, in_place);
        }
      }
    }
  }
  return failures;
}

}  // namespace
}  // namespace tf_opkit::internal

int main() {
  using tf_opkit::internal::Isa;
  bool passed = true;
  for (auto [isa, name] : {std::pair{Isa::kBaseline, "baseline"},
                           {Isa::kAvx2, "AVX2"},
                           {Isa::kAvx512, "AVX-512"}}) {
    if (isa > tf_opkit::internal::BestIsa()) {
      std::printf("%s: SKIPPED, as this CPU lacks it\n", name);
      continue;
    }
    const int failures = tf_opkit::internal::CountFailures(isa);
    std::printf("%s: %d failures\n", name, failures);
    passed &= failures == 0;
  }
  return passed ? 0 : 1;
}
