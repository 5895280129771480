// TensorFlow's own GPU kernels, and XLA, need a real GPU.

#pragma once

#include <string_view>

namespace tf_opkit::simulator {

// Whether an op is one of the built-in ones that only pass tensors on.
bool IsPlumbing(std::string_view op);

// Hides the GPU kernels that are registered now, but for the plumbing's, and
// has XLA refuse the GPU. Returns false if it does not know this registry.
bool MoveBuiltInsToCpu();

}  // namespace tf_opkit::simulator
