// Shortens the declarations of the benchmark's ops. It has no part in their
// speed.

#ifndef TOOLS_BENCHMARKS_PLAIN_PLAIN_H_
#define TOOLS_BENCHMARKS_PLAIN_PLAIN_H_

#include "opkit/op.h"

using opkit::Context, opkit::Input, opkit::Output, opkit::Row, opkit::Shapes;

#define PLAIN_OP(Name)                    \
  OPKIT_OP("Plain" #Name)                 \
      .Attr("T: {float, bfloat16, half}") \
      .Kernels(OPKIT_EACH(Name, float, opkit::BFloat16, opkit::Half))

#define PLAIN_UNARY_OP(Name) \
  PLAIN_OP(Name).Input("x: T").Output("y: T").Shape(opkit::Elementwise)

#define PLAIN_ACTIVATION(Name)                         \
  PLAIN_UNARY_OP(Name).Gradient("Plain" #Name "Grad"); \
  PLAIN_OP(Name##Grad)                                 \
      .Input("x: T")                                   \
      .Input("y_grad: T")                              \
      .Output("x_grad: T")                             \
      .Shape(opkit::Elementwise)

// A shape rule: all inputs and outputs have one shape.
inline void AllSame(Shapes& shapes) { opkit::Elementwise(shapes); }

#endif  // TOOLS_BENCHMARKS_PLAIN_PLAIN_H_
