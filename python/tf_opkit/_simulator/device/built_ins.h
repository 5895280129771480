// Moves TensorFlow's own GPU kernels and XLA, which need a real GPU, to the
// CPU.

#pragma once

#include <string_view>

namespace tf_opkit::simulator {

// Whether an op is a built-in op that only forwards tensors or controls flow.
bool IsPlumbing(std::string_view op);

// Hides the GPU kernels that are registered now, except those of IsPlumbing
// ops, and makes XLA refuse the GPU. Returns false if the kernel registry's
// layout is not the expected one.
bool MoveBuiltInsToCpu();

}  // namespace tf_opkit::simulator
