#ifndef TF_OPS_COMMON_WRAPPING_ADD_H_
#define TF_OPS_COMMON_WRAPPING_ADD_H_

#include <type_traits>

namespace tf_opkit {

// Returns a + b. Integers wrap around, where `+` would be undefined behaviour.
template <typename T>
#ifdef __CUDACC__
__host__ __device__
#endif
    constexpr T WrappingAdd(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
  } else {
    return a + b;
  }
}

}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_WRAPPING_ADD_H_
