// Comes before the toolkit's header where its major release is not
// TensorFlow's.
//
// cudaDeviceProp differs between those, so code would misread the copy that
// TensorFlow's Eigen::GpuDevice holds. This makes a use of that an error.

#pragma GCC system_header

#include_next <cuda_runtime.h>

#if defined(__cplusplus) && !defined(deviceProperties)
struct OpKitOtherCuda {
  using Parameter = OpKitOtherCuda (*)();
  __attribute__((error(
      "Eigen::GpuDevice's properties need TensorFlow's release of CUDA, 12. "
      "Run `opkit install-nvcc`, or set CUDA_HOME to such a toolkit")))
  operator Parameter() const;
};

// In a declaration this adds a parameter, and in a call the conversion above.
#define deviceProperties() deviceProperties(::OpKitOtherCuda())
#endif
