// What the subjects of the mutation benchmark share. None of it is mutated.

#ifndef TOOLS_BENCHMARKS_MUTATION_SUBJECTS_SUBJECT_H_
#define TOOLS_BENCHMARKS_MUTATION_SUBJECTS_SUBJECT_H_

#include <algorithm>
#include <cmath>

#include "python/tests/testdata/planting.h"

// Declares `name`, the elements of a new output.
#define OUTPUT(name, index, ...)                                              \
  tf::TensorShape name##_shape;                                               \
  OP_REQUIRES_OK(                                                             \
      c, tf::TensorShape::BuildTensorShape({__VA_ARGS__}, &name##_shape));    \
  tf::Tensor* name##_tensor;                                                  \
  OP_REQUIRES_OK(c, c->allocate_output(index, name##_shape, &name##_tensor)); \
  float* name = name##_tensor->flat<float>().data()

#define ON_GPU(name) \
  REGISTER_KERNEL_BUILDER(Name(#name).Device("GPU"), Kernel<OnGpu>)
#define STREAM c->eigen_gpu_device().stream()

namespace planted {

inline int Rank(Context* c, int input) { return c->input(input).dims(); }

inline int64_t Size(Context* c, int input, int axis) {
  return c->input(input).dim_size(axis);
}

template <typename T = float>
const T* Input(Context* c, int input) {
  return c->input(input).flat<T>().data();
}

inline int32_t Attr(Context* c, const char* name) {
  int32_t value = 0;
  tf::TryGetNodeAttr(c->op_kernel().def(), name, &value);
  return value;
}

}  // namespace planted

#endif  // TOOLS_BENCHMARKS_MUTATION_SUBJECTS_SUBJECT_H_
