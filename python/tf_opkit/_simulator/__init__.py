"""The simulated GPU: one library, of runtime/ and device/.

runtime/ stands in for CUDA's runtime, and runs what `_toolchain/ptx` makes of a kernel.
It needs no TensorFlow. device/ makes a TensorFlow device of it.
"""
