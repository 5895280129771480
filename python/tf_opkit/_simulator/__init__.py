"""The simulated GPU: one library, built from runtime/ and device/.

runtime/ stands in for CUDA's runtime, and interprets the kernels that
`_toolchain/ptx` has translated. It needs no TensorFlow. device/ registers that runtime
as a TensorFlow device.
"""
