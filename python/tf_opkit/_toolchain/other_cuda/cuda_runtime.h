// Wraps the toolkit's header when the toolkit's major release differs from the
// release that TensorFlow was built with.
//
// cudaDeviceProp differs between major releases, so code would misread the copy
// in TensorFlow's Eigen::GpuDevice. This header makes reading it a compile
// error.

#pragma GCC system_header

#include_next <cuda_runtime.h>

#if defined(__cplusplus) && !defined(deviceProperties)
struct OpKitOtherCuda {
  using Parameter = OpKitOtherCuda (*)();
  __attribute__((error(
      "Eigen::GpuDevice's properties need TensorFlow's release of CUDA, 12. "
      "Run `opkit install-nvcc`, or set CUDA_HOME to a CUDA 12 toolkit")))
  operator Parameter() const;
};

// In a declaration this adds a parameter, and in a call the conversion above.
#define deviceProperties() deviceProperties(::OpKitOtherCuda())
#endif
