// Declares an op and its kernel in a few lines, for the checker's tests. They
// read what the checker must say of each op from its docs.

#ifndef PYTHON_TESTS_TESTDATA_PLANTING_H_
#define PYTHON_TESTS_TESTDATA_PLANTING_H_

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace planted {

namespace tf = ::tensorflow;
namespace si = ::tensorflow::shape_inference;
using Context = tf::OpKernelContext;

template <void (*kCompute)(Context*)>
struct Kernel : tf::OpKernel {
  using OpKernel::OpKernel;
  void Compute(Context* c) override { kCompute(c); }
};

// Declares an op, and begins its kernel.
#define OP(name, check, signature)                                  \
  void name(Context* c);                                            \
  REGISTER_OP(#name) signature.Doc(check);                          \
  REGISTER_KERNEL_BUILDER(Name(#name).Device("CPU"), Kernel<name>); \
  void name(Context* c)

#define UNARY \
  .Input("x: float").Output("y: float").SetShapeFn(si::UnchangedShape)
#define REDUCE .Input("x: float").Output("y: float").SetShapeFn(si::ScalarShape)
#define INDEXED           \
  .Input("x: float")      \
      .Input("i: int64")  \
      .Output("y: float") \
      .SetShapeFn(si::ScalarShape)
#define NEED(condition) \
  OP_REQUIRES(c, condition, absl::InvalidArgumentError(#condition))

// Gives x, the n elements of input 0, and y, those of a new output.
#define BEGIN(shape)                                                   \
  [[maybe_unused]] float* x = static_cast<float*>(c->input(0).data()); \
  [[maybe_unused]] const int64_t n = c->input(0).NumElements();        \
  tf::Tensor* output = nullptr;                                        \
  OP_REQUIRES_OK(c, c->allocate_output(0, shape, &output));            \
  [[maybe_unused]] float* y = static_cast<float*>(output->data())
#define BEGIN_MAP BEGIN(c->input(0).shape())
#define EACH for (int64_t i = 0; i < n; ++i)

}  // namespace planted

#endif  // PYTHON_TESTS_TESTDATA_PLANTING_H_
