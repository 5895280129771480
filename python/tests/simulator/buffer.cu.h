// A vector on the GPU, and a pointer that nvcc cannot trace, for these tests.

#pragma once

#include <vector>

#include "tf_ops/common/launch_testing.cu.h"

// Hides from nvcc which state space a pointer is in, and what it points to.
template <typename T>
__device__ T* Opaque(T* p) {
  asm volatile("" : "+l"(p)::"memory");
  return p;
}

template <typename T>
class Buffer {
 public:
  // Its elements are not set.
  explicit Buffer(size_t size) : size_(size), array_(size) {}

  Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    Copy(array_.data, values.data());
    tf_opkit::testing::RequireOk(cudaStreamSynchronize(nullptr));
  }

  operator T*() const { return array_.data; }
  T* data() const { return array_.data; }

  std::vector<T> Fetch() const {
    std::vector<T> values(size_);
    Copy(values.data(), array_.data);
    return values;
  }

 private:
  void Copy(T* to, const T* from) const {
    tf_opkit::testing::RequireOk(
        cudaMemcpy(to, from, size_ * sizeof(T), cudaMemcpyDefault));
  }

  const size_t size_;
  const tf_opkit::testing::DeviceArray<T> array_;
};
