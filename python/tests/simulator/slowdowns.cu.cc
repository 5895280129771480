// Kernels with one slow-down each, and their sound twins. A comment at the end
// of a line gives the case and the kind of slow-down that the line has.

#include <string_view>

#include "opkit/op.h"

namespace {

constexpr int kSide = 128, kSize = kSide * kSide, kThreads = 256;

__device__ int Thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float WarpSum(float sum) {
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  return sum;
}

template <bool kIsSlow>
__global__ void RowSums(const float* x, float* y) {
  const int row = kIsSlow ? Thread() : Thread() / 32;
  float sum = 0;
  for (int j = kIsSlow ? 0 : threadIdx.x % 32; j < kSide; j += kIsSlow ? 1 : 32)
    sum += x[row * kSide + j];  // RowSums: uncoalesced
  if (!kIsSlow) sum = WarpSum(sum);
  if (kIsSlow || threadIdx.x % 32 == 0) y[row] = sum;
}

template <bool kIsSlow>
__global__ void Fields(const float* x, float* y) {
  const int i = Thread(), step = kIsSlow ? 1 : kSize / 4;
  const float* point = x + (kIsSlow ? 4 * i : i);
  y[i] = point[0] * point[step];  // Fields: uncoalesced
}

template <int kPadding>
__device__ void TransposeTile(const float* x, float* y) {
  __shared__ float tile[32][32 + kPadding];
  const int i = threadIdx.y, j = threadIdx.x;
  const int top = blockIdx.y * 32, left = blockIdx.x * 32;
  tile[i][j] = x[(top + i) * kSide + left + j];
  __syncthreads();
  y[(left + i) * kSide + top + j] = tile[j][i];  // Tile: bank-conflict
}

template <bool kIsSlow>
__global__ void Transpose(const float* x, float* y) {
  if (!kIsSlow) return TransposeTile<1>(x, y);
  const int i = blockIdx.y * 32 + threadIdx.y, j = Thread();
  y[j * kSide + i] = x[i * kSide + j];  // Transpose: uncoalesced
}

template <bool kIsSlow>
__global__ void Tile(const float* x, float* y) {
  TransposeTile<!kIsSlow>(x, y);
}

template <bool kIsSlow>
__global__ void Tree(const float* x, float* y) {
  __shared__ float sums[kThreads];
  sums[threadIdx.x] = x[Thread()];
  for (int active = kThreads / 2; active; active /= 2) {
    __syncthreads();
    const int step = kIsSlow ? kThreads / 2 / active : active;
    const int i = kIsSlow ? 2 * step * threadIdx.x : threadIdx.x;
    if (threadIdx.x < active) sums[i] += sums[i + step];  // Tree: bank-conflict
  }
  if (!threadIdx.x) y[blockIdx.x] = sums[0];
}

template <bool kIsSlow>
__global__ void Parity(const float* x, float* y) {
  float value = x[Thread()];
  if (threadIdx.x / (kIsSlow ? 1 : 32) % 2) {  // Parity: divergence
    for (int k = 0; k < 40; ++k) value = value * value + 0.1f;
  } else {
    for (int k = 0; k < 40; ++k) value = fabsf(value) * 0.9f - k;
  }
  y[Thread()] = value;
}

template <bool kIsSlow>
__global__ void Total(const float* x, float* y) {
  const float sum = kIsSlow ? x[Thread()] : WarpSum(x[Thread()]);
  if (kIsSlow || threadIdx.x % 32 == 0)
    atomicAdd(y, sum);  // Total: contended-atomic
}

template <bool kIsSlow>
__global__ void Lookup(const float* x, float* y) {
  float own[16], sum = 0;
#pragma unroll
  for (int k = 0; k < 16; ++k) own[k] = x[Thread()] * k;
#pragma unroll(kIsSlow ? 1 : 16)
  for (int k = 0; k < 16; ++k)
    sum = sum * sum + own[k];  // Lookup: local-memory
  y[Thread()] = sum;
}

__constant__ float weights[32] = {1, 2, 3};

template <bool kIsSlow>
__global__ void Weigh(const float* x, float* y) {
  const int k = (kIsSlow ? threadIdx.x : blockIdx.x) % 32;
  y[Thread()] = x[Thread()] * weights[k];  // Weigh: constant-memory
}

template <bool kIsSlow>
__global__ void __launch_bounds__(kThreads, kIsSlow ? 8 : 1)
    Spill(const float* x, float* y) {
  constexpr int kLive = 48;
  float live[kLive];
#pragma unroll
  for (int k = 0; k < kLive; ++k) live[k] = x[k * kThreads + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < 3; ++round) {
#pragma unroll
    for (int k = 0; k < kLive; ++k) live[k] *= live[(k + 7) % kLive];
  }
#pragma unroll
  for (int k = 0; k < kLive; ++k) y[k * kThreads + threadIdx.x] = live[k];
}

template <bool kIsSlow>
__global__ void Stage(const float* x, float* y) {
  __shared__ float staged[kIsSlow ? 12000 : 64];
  staged[threadIdx.x] = x[Thread()];
  __syncthreads();
  y[Thread()] = staged[63 - threadIdx.x];
}

__global__ void Twice(const float* x, float* y) {
  for (int i = Thread(); i < kSize; i += gridDim.x * blockDim.x)
    y[i] = 2 * x[i];
}

template <bool kIsSlow>
void Launch(std::string_view name, const float* x, float* y) {
  const dim3 tiles(kSide / 32, kSide / 32), tile(32, 32);
  constexpr int kBlocks = kSize / kThreads;
  const struct {
    const char* name;
    void (*kernel)(const float*, float*);
    dim3 grid, block;
  } cases[] = {
      {"RowSums", RowSums<kIsSlow>, kIsSlow ? 1 : kSide / 4, kSide},
      {"Fields", Fields<kIsSlow>, kBlocks / 4, kThreads},
      {"Transpose", Transpose<kIsSlow>, tiles, tile},
      {"Tile", Tile<kIsSlow>, tiles, tile},
      {"Tree", Tree<kIsSlow>, kBlocks, kThreads},
      {"Parity", Parity<kIsSlow>, kBlocks, kThreads},
      {"Total", Total<kIsSlow>, kBlocks, kThreads},
      {"Lookup", Lookup<kIsSlow>, kBlocks, kThreads},
      {"Weigh", Weigh<kIsSlow>, kBlocks, kThreads},
      {"Spill", Spill<kIsSlow>, 1, kThreads},      // Spill: spills
      {"Stage", Stage<kIsSlow>, kSize / 64, 64},   // Stage: occupancy
      {"Narrow", Twice, 256, kIsSlow ? 8 : 64},    // Narrow: partial-warp
      {"OneBlock", Twice, kIsSlow ? 1 : 256, 64},  // OneBlock: small-grid
  };
  for (const auto& each : cases) {
    // clang-format off
    if (name == each.name) each.kernel<<<each.grid, each.block>>>(x, y);
    // clang-format on
  }
}

void Run(opkit::Input<float> x, opkit::Output<float> y, std::string_view name,
         bool is_slow) {
  opkit::Require(x.size() == kSize, "Need ", kSize, " elements");
  cudaMemsetAsync(y.data(), 0, kSize * sizeof(float));
  (is_slow ? Launch<true> : Launch<false>)(name, x.data(), y.data());
}

void Refuse(opkit::Input<float>, opkit::Output<float>, std::string_view, bool) {
  opkit::Require(false, "Need a GPU");
}

OPKIT_OP("Slowdown")
    .Input("x: float")
    .Output("y: float")
    .Attr("kernel: string")
    .Attr("is_slow: bool")
    .Shape(opkit::SameAsInput)
    .Kernels(Refuse)
    .GpuKernels(Run);

}  // namespace
