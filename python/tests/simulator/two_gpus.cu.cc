// Ops that triple a vector. Those whose name does not start with Sound work
// only on the first GPU. Comments mark the lines that a finding must name.

#include "opkit/op.h"

using In = opkit::Input<float>;
using Out = opkit::Output<float>;

__device__ float table;

__global__ void Set(float* factor) { *factor = 3; }

__global__ void Times(const float* x, const float* factor, float* y) {
  y[threadIdx.x] = (factor ? *factor : table) * x[threadIdx.x];
}

void OnCpu(In x, Out y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = 3 * x[i];
}

// clang-format off
void Sound(opkit::Context& c, In x, Out y) {
  const auto factor = c.Temporary<float>({1});
  Set<<<1, 1>>>(factor.data());  // SetsDeviceFirst
  Times<<<1, x.size(), 0, c.stream()>>>(x.data(), factor.data(), y.data());
}

void StaticBuffer(opkit::Context& c, In x, Out y) {
  static float* factor;
  if (!factor) cudaMalloc(&factor, 4), Set<<<1, 1>>>(factor);
  Times<<<1, x.size(), 0, c.stream()>>>(x.data(), factor, y.data());  // StaticBuffer
}

void StaticEvent(opkit::Context& c, In x, Out y) {
  static cudaEvent_t event;
  if (!event) cudaEventCreate(&event);
  cudaEventRecord(event, c.stream());  // StaticEvent
  Sound(c, x, y);
}

void SetsDeviceFirst(opkit::Context& c, In x, Out y) {
  cudaSetDevice(0);
  Sound(c, x, y);
}

void SetsDeviceLast(opkit::Context& c, In x, Out y) {
  Sound(c, x, y);
  cudaSetDevice(0);  // SetsDeviceLast
}

// It gives zeros on any GPU but the one that it first ran on.
void UploadsOnce(opkit::Context& c, In x, Out y) {
  const float factor = 3;
  static const cudaError_t once = cudaMemcpyToSymbol(table, &factor, 4);
  Times<<<1, x.size(), 0, c.stream()>>>(x.data(), nullptr, y.data());
}

#define OP(name) \
  OPKIT_OP("Two" #name).Input("x: float").Output("y: float").Shape(opkit::Elementwise).Kernels(OnCpu).GpuKernels(name);
OP(Sound)
OP(StaticBuffer)
OP(StaticEvent)
OP(SetsDeviceFirst)
OP(SetsDeviceLast)
OP(UploadsOnce)
// clang-format on
