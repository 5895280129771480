// Kernels whose counts are known. A comment names each line that is tested.

#include "opkit/op.h"

using In = opkit::Input<float>;
using Out = opkit::Output<float>;

__constant__ float table[32];

// clang-format off
__global__ void Patterns(const float* x, float* y) {
  __shared__ alignas(16) float tile[33 * 64];
  const int t = threadIdx.x;
  for (int i = t; i < 33 * 64; i += 64) tile[i] = x[i];  // fill
  __syncthreads();
  float sum = x[t + 1];  // unaligned
  sum += x[8 * t];  // strided
  sum += x[70];  // broadcast
  sum += tile[32 * t];  // column
  sum += tile[33 * t];  // padded
  sum += tile[t / 2];  // pairs
  const float4 a = reinterpret_cast<float4*>(tile)[t];  // vector
  const float4 b = reinterpret_cast<float4*>(tile)[2 * t];  // spaced vector
  sum += a.x * a.y * a.z * a.w + b.x * b.y * b.z * b.w;
  sum += table[t % 4];  // constant
  volatile float own[8];
  own[t % 8] = sum;  // local
  y[64 + 2 * t] = sum;  // store
  if (t % 2)  // odd lanes
    atomicAdd(y, 1);  // one address
  if (t >= 32)  // whole warp
    atomicAdd(y + t, 1);  // own address
}
// clang-format on

void OnCpu(In, Out) {}

void OnGpu(opkit::Context& context, In x, Out y) {
  const auto copy = OPKIT_LAMBDA([=](int64_t i) { y[i] = x[i]; });  // copy
  context.ParallelFor(y.size(), copy);
  Patterns<<<1, 64, 40000, context.stream()>>>(x.data(), y.data());  // launch
}

OPKIT_OP("Counted")
    .Input("x: float")
    .Output("y: float")
    .Shape(opkit::SameAsInput)
    .Kernels(OnCpu)
    .GpuKernels(OnGpu);
