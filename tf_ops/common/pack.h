// How CudaMap groups elements into wide loads and stores. It is plain C++, so
// that it can be tested without CUDA.

#ifndef TF_OPS_COMMON_PACK_H_
#define TF_OPS_COMMON_PACK_H_

#include <algorithm>
#include <cstdint>

namespace tf_opkit {
namespace internal {

// Elements that a thread loads or stores together. A pack of one fits wherever
// a T does.
template <typename T, int kWidth>
struct alignas(kWidth == 1 ? alignof(T) : kWidth * sizeof(T)) Pack {
  T values[kWidth];
};

// The most elements for which each type's pack is one access of up to 16 bytes.
template <typename... T>
inline constexpr int kPackWidth =
    ((16 % sizeof(T) == 0) && ...) ? 16 / std::max({sizeof(T)...}) : 1;

// Whether each of the arrays may be read as packs of kWidth.
template <int kWidth, typename... T>
bool CanPack(const T*... arrays) {
  return (
      (reinterpret_cast<uintptr_t>(arrays) % alignof(Pack<T, kWidth>) == 0) &&
      ...);
}

}  // namespace internal
}  // namespace tf_opkit

#endif  // TF_OPS_COMMON_PACK_H_
