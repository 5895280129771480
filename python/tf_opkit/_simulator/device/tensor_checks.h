// Checks that need to know an op's tensors, which the CUDA runtime does not
// see.

#pragma once

#include "tensorflow/core/framework/op_kernel.h"

#include <string>

#include "../runtime/memory.h"

namespace tf_opkit::simulator {

namespace tf = ::tensorflow;

// Returns a name such as "input 0" for an allocation, or "".
std::string NameOfTensor(tf::OpKernelContext* context, Address base);

// Reports outputs that are in the wrong memory, or not fully initialized.
void CheckOutputs(tf::OpKernelContext* context);

}  // namespace tf_opkit::simulator
