// What the device knows of an op's tensors, and the runtime does not.

#pragma once

#include "tensorflow/core/framework/op_kernel.h"

#include <string>

#include "../runtime/memory.h"

namespace tf_opkit::simulator {

namespace tf = ::tensorflow;

// Returns such words as "input 0" for an allocation, or "".
std::string NameOfTensor(tf::OpKernelContext* context, Address base);

// Reports outputs that are in the wrong memory, or not wholly set.
void CheckOutputs(tf::OpKernelContext* context);

}  // namespace tf_opkit::simulator
