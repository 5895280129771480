// Runs an op on buffers that XLA has allocated, for TensorFlow and for JAX.

#ifndef TF_OPS_PORTABLE_XLA_CALLS_H_
#define TF_OPS_PORTABLE_XLA_CALLS_H_

#include <string>

#include "opkit/private/adapter.h"

namespace opkit::internal::xla {

// CUDA's driver, which XLA has loaded wherever it runs on a GPU.
struct Driver {
  static const Driver& Get();
  static void Check(int result);

  int (*current_device)(int* device);
  int (*to_host)(void* to, const void* from, size_t bytes, void* stream);
  int (*to_gpu)(void* to, const void* from, size_t bytes, void* stream);
  int (*wait)(void* stream);
  int (*allocate)(void** data, size_t bytes, void* stream);
  int (*free)(void* data, void* stream);
};

// One call. Its maker sets `tensors`, and on a GPU `stream` and `scratch`.
struct CustomCall : Host {
  CustomCall(int input_count, int count)
      : tensors(count), inputs(input_count), outputs(count - input_count) {}

  // Runs the op that Python serves under a name, with a NodeDef's attrs.
  void Run(Bytes name, Bytes node_def);

  Tensors tensors;  // The inputs, and then the outputs.
  const int inputs, outputs;
  bool is_on_gpu = false;
  Pool pool = {1, nullptr, nullptr};
};

}  // namespace opkit::internal::xla

#endif  // TF_OPS_PORTABLE_XLA_CALLS_H_
