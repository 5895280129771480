// GPU kernels that pass on one small launch in one order, beside sound ones.

#include "opkit/op.h"

namespace {

using opkit::Context;
using In = opkit::Input<float, 2>;
using Out = opkit::Output<float, 2>;

void Triple(In x, Out y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = 3 * x[i];
}

void Total(In x, opkit::Output<float> y) {
  double sum = 0;
  for (float each : x) sum += each;
  y[0] = sum;
}

__global__ void ByTile(In x, int tile, const float* factor, Out y) {
  const int64_t step = int64_t{gridDim.y} * tile;
  for (int64_t i = blockIdx.y * tile + threadIdx.x; i < x.dim(0); i += step) {
    for (int64_t j = 0; j < x.dim(1); ++j)
      y(i, j) = (factor ? *factor : 3) * x(i, j);
  }
}

template <int kTile, bool kIsCapped>
void Launch(Context& context, In x, Out y) {
  int64_t blocks = (x.dim(0) + kTile - 1) / kTile;
  if (kIsCapped) blocks = opkit::Min(blocks, 65535);
  if (x.size())
    ByTile<<<dim3(1, blocks), kTile, 0, context.stream()>>>(x, kTile, 0, y);
}

__global__ void Set(float* to, float value) { *to = value; }

void KeepsBuffer(Context& context, In x, Out y) {
  static float* factor;
  if (!factor) {
    cudaMalloc(&factor, sizeof *factor);
    Set<<<1, 1, 0, context.stream()>>>(factor, 3);
    cudaStreamSynchronize(context.stream());
  }
  if (x.size()) ByTile<<<1, 32, 0, context.stream()>>>(x, 32, factor, y);
}

__global__ void Add(In x, float* y) {
  for (int64_t i = threadIdx.x; i < x.size(); i += blockDim.x)
    atomicAdd(y, x[i]);
}

void AddsInAnyOrder(Context& context, In x, opkit::Output<float> y) {
  Set<<<1, 1, 0, context.stream()>>>(y.data(), 0);
  Add<<<1, 64, 0, context.stream()>>>(x, y.data());
}

void RefusesOrder(Context& context, In x, opkit::Output<float> y) {
  opkit::Require(!std::getenv("TF_DETERMINISTIC_OPS"), "Not deterministic");
  AddsInAnyOrder(context, x, y);
}

void Scalar(opkit::Shapes& shapes) { shapes.SetOutput(0, {}); }

}  // namespace

#define OP(name) OPKIT_OP(name).Input("x: float").Output("y: float")
#define TRIPLE(name) OP(name).Shape(opkit::SameAsInput).Kernels(Triple)
TRIPLE("RowsAlongY").GpuKernels(Launch<1, false>);
TRIPLE("TilesAlongY").GpuKernels(Launch<16, false>);
TRIPLE("SoundAlongY").GpuKernels(Launch<4, true>);
TRIPLE("KeepsBuffer").GpuKernels(KeepsBuffer);
OP("AddsInAnyOrder").Shape(Scalar).Kernels(Total).GpuKernels(AddsInAnyOrder);
OP("RefusesOrder").Shape(Scalar).Kernels(Total).GpuKernels(RefusesOrder);
