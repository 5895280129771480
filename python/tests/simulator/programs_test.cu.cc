// Correct programs, each compared with the host's result. On the simulated GPU,
// any finding fails this test too.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/cub.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <functional>
#include <numeric>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include "python/tests/simulator/buffer.cu.h"

namespace cg = cooperative_groups;
using Ints = std::vector<int>;

Ints Seeded(size_t size, int end = 1000) {
  std::mt19937 random(size);
  Ints values(size);
  for (int& value : values) value = random() % end;
  return values;
}

int Sum(const Ints& x) { return std::accumulate(x.begin(), x.end(), 0); }

__device__ int Index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void TiledProduct(const int* a, const int* b, int* c, int n) {
  __shared__ int left[8][8], right[8][8];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = 8 * blockIdx.y + y, column = 8 * blockIdx.x + x;
  int sum = 0;
  for (int start = 0; start < n; start += 8) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 8; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

bool Barriers() {
  constexpr int n = 24;
  const Ints a = Seeded(n * n);
  Ints wanted(n * n);
  for (int i = 0; i < n * n * n; ++i) {
    wanted[i / n] += a[i / n / n * n + i % n] * a[i % n * n + i / n % n];
  }
  const Buffer<int> in(a), out(n * n);
  TiledProduct<<<dim3(3, 3), dim3(8, 8)>>>(in, in, out, n);
  return out.Fetch() == wanted;
}

// Some threads return before the barrier, and some memory stays unset.
__global__ void ReverseTail(const int* x, int n, int* y) {
  extern __shared__ int tile[];
  if (threadIdx.x >= n) return;
  tile[threadIdx.x] = x[threadIdx.x];
  const int count = __syncthreads_count(x[threadIdx.x] >= 0);
  const int beyond = tile[threadIdx.x + 1];
  y[n - 1 - threadIdx.x] = threadIdx.x + 1 < count ? beyond : tile[0];
}

bool EarlyReturns() {
  const Buffer<int> x({1, 2, 3}), y(3);
  ReverseTail<<<1, 64, 64 * sizeof(int)>>>(x, 3, y);
  return y.Fetch() == Ints{1, 3, 2};
}

__global__ void WarpOperations(const int* x, int* out) {
  const int lane = threadIdx.x, value = x[lane];
  int* own = out + 7 * lane;
  own[0] = __shfl_up_sync(~0u, value, 3, 8);
  own[1] = __shfl_xor_sync(~0u, value, 5);
  own[2] = __shfl_sync(~0u, value, 18, 16);
  own[3] = __ballot_sync(~0u, value & 1);
  own[4] = __match_any_sync(~0u, value & 1);
  own[5] = __reduce_max_sync(0xffu << lane / 8 * 8, value);
  // The halves meet at two instructions.
  if (lane < 16) {
    own[6] = __shfl_down_sync(~0u, value, 16);
  } else {
    own[6] = -__shfl_down_sync(~0u, 2 * value, 16);
  }
}

bool Warps() {
  const Ints x = Seeded(32);
  Ints wanted;
  unsigned odd = 0;
  for (int lane = 0; lane < 32; ++lane) odd |= (x[lane] & 1u) << lane;
  for (int lane = 0; lane < 32; ++lane) {
    const int* tile = &x[lane / 8 * 8];
    wanted.insert(wanted.end(), {x[lane % 8 < 3 ? lane : lane - 3], x[lane ^ 5],
                                 x[lane / 16 * 16 + 2], int(odd),
                                 int(x[lane] & 1 ? odd : ~odd),
                                 *std::max_element(tile, tile + 8),
                                 lane < 16 ? 2 * x[lane + 16] : -2 * x[lane]});
  }
  const Buffer<int> in(x), out(7 * 32);
  WarpOperations<<<1, 32>>>(in, out);
  return out.Fetch() == wanted;
}

__global__ void GroupSums(const int* x, int* sums) {
  const int value = x[Index()];
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  const int running = cg::inclusive_scan(tile, value);
  if (tile.thread_rank() == 7) atomicAdd(sums, running);
  if (value % 3) return;
  const auto some = cg::coalesced_threads();
  const int sum = cg::reduce(some, value, cg::plus<int>());
  if (!some.thread_rank()) atomicAdd(sums + 1, sum);
}

bool CooperativeGroups() {
  Ints x = Seeded(512);
  const Buffer<int> in(x), sums(Ints(2));
  GroupSums<<<4, 128>>>(in, sums);
  const int all = Sum(x);
  for (int& value : x) value *= value % 3 == 0;
  return sums.Fetch() == Ints{all, Sum(x)};
}

// The block that ends last adds up the others' sums.
__device__ unsigned blocks_done;
__global__ void LastBlockSums(const int* x, int* partial, int* total) {
  __shared__ int values[64];
  __shared__ bool is_last;
  const int t = threadIdx.x;
  values[t] = x[Index()];
  __syncthreads();
  for (int step = 32; step && t < 32; step /= 2) {
    const int other = t < step ? values[t + step] : 0;
    __syncwarp();
    if (t < step) values[t] += other;
    __syncwarp();
  }
  if (!t) {
    partial[blockIdx.x] = values[0];
    __threadfence();
    is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && t < gridDim.x) atomicAdd(total, partial[t]);
}

bool Fences() {
  const Ints x = Seeded(640);
  const Buffer<int> in(x), partial(10), total(Ints(1));
  for (int i = 0; i < 2; ++i) LastBlockSums<<<10, 64>>>(in, partial, total);
  return total.Fetch()[0] == 2 * Sum(x);
}

// Each block waits for a later one, and its threads take a lock in turn.
__global__ void Spin(int* turn, int* lock, int* count) {
  while (atomicAdd(turn, 0) != gridDim.x - 1 - blockIdx.x) continue;
  while (atomicCAS(lock, 0, 1)) continue;
  __threadfence();
  ++*count;
  __threadfence();
  atomicExch(lock, 0);
  __syncthreads();
  if (!threadIdx.x) atomicAdd(turn, 1);
}

bool SpinLocks() {
  const Buffer<int> state(Ints(3));
  Spin<<<3, 40>>>(state, state + 1, state + 2);
  return state.Fetch() == Ints{3, 0, 120};
}

// Whole warps store one value, twice, and each lane reads it back.
__global__ void StoreAlike(int* x, int* y, int zero) {
  int* own = x + Index() / 32;
  *own = 1;
  y[Index()] = 0;
  own[zero] = 2 + __shfl_sync(~0u, Index(), 0);
  y[Index() + zero] += *own;
}

bool UniformStores() {
  const Buffer<int> x(4), y(128);
  StoreAlike<<<2, 64>>>(x, y, 0);
  return x.Fetch() == Ints{2, 34, 66, 98};
}

// The scope of a block is enough for what only that block uses.
__global__ void WithinBlock(int* counts, int* flags, int* messages) {
  atomicAdd_block(counts + blockIdx.x, 1);
  if (threadIdx.x == 0) {
    messages[blockIdx.x] = 5;
    __threadfence_block();
    atomicExch_block(flags + blockIdx.x, 1);
  } else if (threadIdx.x == 32) {
    while (!atomicAdd_block(flags + blockIdx.x, 0)) continue;
    __threadfence_block();
    atomicAdd_block(counts + blockIdx.x, messages[blockIdx.x]);
  }
}

bool Scopes() {
  const Buffer<int> counts(Ints(3)), flags(Ints(3)), messages(3);
  WithinBlock<<<3, 64>>>(counts, flags, messages);
  return counts.Fetch() == Ints(3, 69);
}

// The read-only cache may serve what the kernel writes only afterwards.
__global__ void DoubleInPlace(int* x) { x[Index()] = 2 * __ldg(x + Index()); }

bool ReadOnlyCache() {
  const Buffer<int> x(Ints(128, 3));
  DoubleInPlace<<<2, 64>>>(x);
  return x.Fetch() == Ints(128, 6);
}

// Each block waits for the one before, and there are more than can be resident.
__global__ void Chain(int* turn) {
  if (threadIdx.x) return;
  while (atomicAdd(turn, 0) != blockIdx.x) continue;
  atomicAdd(turn, 1);
}

bool LookBack() {
  const Buffer<int> turn(Ints(1));
  Chain<<<40, 1024>>>(turn);
  return turn.Fetch()[0] == 40;
}

struct Totals {
  float sum, largest;
  double wide;
  __half2 pair;
  __nv_bfloat16 brain;
  int found;
};

__global__ void Accumulate(Totals* totals) {
  const float value = Index();
  atomicAdd(&totals->sum, value);
  atomicAdd(&totals->wide, .5);
  atomicAdd(&totals->pair, __floats2half2_rn(1, -2));
  atomicAdd(&totals->brain, __float2bfloat16(1));
  int* largest = reinterpret_cast<int*>(&totals->largest);
  for (int old = *largest, seen = ~old; old != seen;) {
    seen = old;
    old = atomicCAS(largest, seen,
                    __float_as_int(fmaxf(value, __int_as_float(seen))));
  }
  if (Index() % 2) totals->found = 1;  // Many write the same.
}

bool Atomics() {
  const Buffer<Totals> totals(std::vector<Totals>(1));
  Accumulate<<<2, 64>>>(totals);
  const Totals t = totals.Fetch()[0];
  return t.sum == 127 * 64 && t.largest == 127 && t.wide == 64 &&
         __low2float(t.pair) == 128 && __high2float(t.pair) == -256 &&
         __bfloat162float(t.brain) == 128 && t.found;
}

template <typename T>
__host__ __device__ void Functions(T x, T* y) {
  using namespace std;
  const T results[] = {exp(x),         log1p(x),  sin(1000 * x),
                       atan2(x, T{3}), tanh(x),   erfc(x),
                       pow(x, x),      tgamma(x), fmod(T{9}, x),
                       hypot(x, T{2}), cbrt(x),   rint(4 * x)};
  for (T result : results) *y++ = result;
}

template <typename T>
__global__ void Tabulate(T* y) {
  Functions(T(threadIdx.x + 1) / 32, y + 12 * threadIdx.x);
}

template <typename T>
bool Libdevice() {
  const Buffer<T> out(12 * 200);
  Tabulate<T><<<1, 200>>>(out);
  std::vector<T> wanted(12 * 200);
  for (int i = 0; i < 200; ++i) Functions(T(i + 1) / 32, &wanted[12 * i]);
  return std::equal(
      wanted.begin(), wanted.end(), out.Fetch().begin(), [](T a, T b) {
        return std::abs(a - b) <=
               10 * std::numeric_limits<T>::epsilon() * std::abs(a);
      });
}

__constant__ int depths[3];
__device__ __noinline__ int Fibonacci(int n) {
  return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);
}
__device__ __noinline__ int Negated(int n) { return -n; }
__device__ int (*functions[])(int) = {Fibonacci, Negated};

struct Boxed {
  __device__ Boxed() {}
  volatile int value;
};

__global__ void CallThings(int* out) {
  int own[3];
  for (int i = 0; i < 3; ++i) own[(i + threadIdx.x) % 3] = depths[i];
  Boxed* heap = new Boxed[depths[1]];
  heap->value = functions[threadIdx.x % 2](own[out[threadIdx.x]]);
  out[threadIdx.x] = heap->value;
  delete[] heap;
  if (!threadIdx.x) printf("%s %d %5.2f %lld%%\n", "printf", -1, .5, 1LL << 40);
}

bool Calls() {
  const int values[] = {10, 5, 7};
  cudaMemcpyToSymbol(depths, values, sizeof values);
  const Buffer<int> out(Ints(3));
  CallThings<<<1, 3>>>(out);
  return out.Fetch() == Ints{55, -7, 5};
}

__global__ void Increment(int* x) { ++x[Index()]; }

bool Streams() {
  cudaStream_t first, second;
  cudaEvent_t ready;
  int *pinned, *on_gpu;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreate(&ready);
  cudaMallocHost(&pinned, 256);
  std::fill_n(pinned, 64, 5);
  cudaMallocAsync(&on_gpu, 256, first);
  cudaMemcpyAsync(on_gpu, pinned, 256, cudaMemcpyHostToDevice, first);
  cudaEventRecord(ready, first);
  cudaStreamWaitEvent(second, ready);
  Increment<<<1, 32, 0, first>>>(on_gpu);
  Increment<<<1, 32, 0, second>>>(on_gpu + 32);
  cudaStreamSynchronize(first);
  cudaMemcpyAsync(pinned, on_gpu, 256, cudaMemcpyDeviceToHost, second);
  cudaFreeAsync(on_gpu, second);
  cudaStreamSynchronize(second);
  return std::count(pinned, pinned + 64, 6) == 64;
}

// Runs one of CUB's device-wide functions, which first say what they need.
template <typename Function>
void WithScratch(Function function) {
  size_t bytes = 0;
  tf_opkit::testing::RequireOk(function(nullptr, bytes));
  const Buffer<char> scratch(bytes + 1);
  tf_opkit::testing::RequireOk(function(scratch.data(), bytes));
}
#define CUB(function, ...)                             \
  WithScratch([&](void* scratch, size_t& bytes) {      \
    return cub::function(scratch, bytes, __VA_ARGS__); \
  })

// Less than a tile, and several with a remainder.
constexpr int kSizes[] = {1, 37, 20011};

bool CubReduceAndScan() {
  for (int n : kSizes) {
    Ints x = Seeded(n);
    const Buffer<int> in(x), out(n), sum(1);
    CUB(DeviceReduce::Sum, in.data(), sum.data(), n);
    CUB(DeviceScan::InclusiveSum, in.data(), out.data(), n);
    std::partial_sum(x.begin(), x.end(), x.begin());
    if (out.Fetch() != x || sum.Fetch()[0] != x.back()) return false;
  }
  return true;
}

bool CubSortAndHistogram() {
  for (int n : kSizes) {
    const Ints x = Seeded(n);
    Ints order(n), counts(10);
    std::iota(order.begin(), order.end(), 0);
    const Buffer<int> keys(x), values(order), sorted(n), moved(n), bins(10);
    CUB(DeviceRadixSort::SortPairs, keys.data(), sorted.data(), values.data(),
        moved.data(), n);
    CUB(DeviceHistogram::HistogramEven, keys.data(), bins.data(), 11, 0, 1000,
        n);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return x[a] < x[b]; });
    for (int value : x) ++counts[value / 100];
    if (moved.Fetch() != order || bins.Fetch() != counts) return false;
  }
  return true;
}

struct ByLastDigit {
  __host__ __device__ bool operator()(int a, int b) const {
    return a % 10 < b % 10;
  }
  __host__ __device__ bool operator()(int a) const { return a % 10 < 3; }
};

bool Thrust() {
  for (int n : kSizes) {
    Ints x = Seeded(n), some;
    thrust::device_vector<int> all(x), chosen(n);
    const bool finds_largest =
        thrust::max_element(all.begin(), all.end()) - all.begin() ==
        std::max_element(x.begin(), x.end()) - x.begin();
    thrust::stable_sort(all.begin(), all.end(), ByLastDigit());
    std::stable_sort(x.begin(), x.end(), ByLastDigit());
    auto end =
        thrust::copy_if(all.begin(), all.end(), chosen.begin(), ByLastDigit());
    std::copy_if(x.begin(), x.end(), std::back_inserter(some), ByLastDigit());
    Ints found(thrust::unique(chosen.begin(), end) - chosen.begin());
    some.erase(std::unique(some.begin(), some.end()), some.end());
    thrust::copy_n(chosen.begin(), found.size(), found.begin());
    if (!finds_largest || found != some) return false;
  }
  return true;
}

int main() {
  if (!tf_opkit::testing::HasGpu()) tf_opkit::testing::Skip();
#define NAMED(function) \
  {                     \
    #function, function \
  }
  const std::pair<const char*, bool (*)()> programs[] = {
      NAMED(Barriers),
      NAMED(EarlyReturns),
      NAMED(Warps),
      NAMED(CooperativeGroups),
      NAMED(Fences),
      NAMED(SpinLocks),
      NAMED(UniformStores),
      NAMED(Scopes),
      NAMED(ReadOnlyCache),
      NAMED(LookBack),
      NAMED(Atomics),
      NAMED(Libdevice<float>),
      NAMED(Libdevice<double>),
      NAMED(Calls),
      NAMED(Streams),
      NAMED(CubReduceAndScan),
      NAMED(CubSortAndHistogram),
      NAMED(Thrust)};
  int failures = 0;
  for (const auto& [name, program] : programs) {
    const bool is_right = program() && cudaDeviceSynchronize() == cudaSuccess;
    printf("%s: %s\n", is_right ? "ok" : "FAILED", name);
    failures += !is_right;
  }
  return failures != 0;
}
