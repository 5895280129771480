// What simulated_gpu.py times. Each op has a plain loop for the CPU.

#define EIGEN_USE_GPU

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

namespace tf = ::tensorflow;

constexpr int kTile = 16;

__global__ void AffineKernel(const float* x, int n, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i] + 1;
}

__global__ void SquareKernel(const float* x, int n, float* y) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int i = threadIdx.y, j = threadIdx.x;
  const int row = kTile * blockIdx.y + i, column = kTile * blockIdx.x + j;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    left[i][j] = x[row * n + start + j];
    right[i][j] = x[(start + i) * n + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += left[i][k] * right[k][j];
    __syncthreads();
  }
  y[row * n + column] = sum;
}

template <bool kSquares, bool kOnGpu>
struct Op : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output;
    OP_REQUIRES_OK(context,
                   context->allocate_output(0, input.shape(), &output));
    const float* x = input.flat<float>().data();
    float* y = output->flat<float>().data();
    const int n = kSquares ? input.dim_size(0) : input.NumElements();
    if (kOnGpu && kSquares) {
      SquareKernel<<<dim3(n / kTile, n / kTile), dim3(kTile, kTile), 0,
                     context->eigen_gpu_device().stream()>>>(x, n, y);
    } else if (kOnGpu) {
      AffineKernel<<<n / 256 + 1, 256, 0,
                     context->eigen_gpu_device().stream()>>>(x, n, y);
    } else if (kSquares) {
      for (int i = 0; i < n * n; ++i) {
        float sum = 0;
        for (int k = 0; k < n; ++k) sum += x[i / n * n + k] * x[k * n + i % n];
        y[i] = sum;
      }
    } else {
      for (int i = 0; i < n; ++i) y[i] = 2 * x[i] + 1;
    }
  }
};

#define OP(name, squares)                               \
  REGISTER_OP(name)                                     \
      .Input("x: float")                                \
      .Output("y: float")                               \
      .SetShapeFn(tf::shape_inference::UnchangedShape); \
  REGISTER_KERNEL_BUILDER(Name(name).Device("CPU"), Op<squares, false>)

OP("Affine", false);
OP("AffineOnCpu", false);
OP("MatrixSquare", true);
REGISTER_KERNEL_BUILDER(Name("Affine").Device("GPU"), Op<false, true>);
REGISTER_KERNEL_BUILDER(Name("MatrixSquare").Device("GPU"), Op<true, true>);

}  // namespace
