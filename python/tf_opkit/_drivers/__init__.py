"""The steps that Bazel and CMake call. None needs more than TensorFlow's Python has."""
