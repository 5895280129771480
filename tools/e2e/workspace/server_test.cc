#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#include "tensorflow/core/framework/kernel_def.pb.h"

int main() {
  const bool found =
      tensorflow::OpRegistry::Global()->LookUp("Awkward") != nullptr &&
      tensorflow::GetRegisteredKernelsForOp("Awkward").kernel_size() == 1;
  return found ? 0 : 1;
}
