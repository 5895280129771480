// Planted defects. Each must give one finding, of its kind and at its line.
// On a real GPU their behaviour is undefined, so this is for the simulated one.

#undef NDEBUG
#include <cassert>
#include <cstring>
#include <mma.h>
#include <string>

#include "python/tests/simulator/buffer.cu.h"

extern "C" int opkit_take_findings(const char** text);
extern "C" int cublasCreate_v2(void** handle);

int failures;
bool is_ascending;  // The order decides which thread a finding names.

void Expect(int line, const std::string& kind, const char* words) {
  const char* found;
  const int count = opkit_take_findings(&found);
  const std::string place = "defects_test.cu.cc:" + std::to_string(line) + ": ";
  if (count != 1 || !strstr(found, place.c_str()) ||
      (is_ascending && !strstr(found, words)) ||
      !strstr(found, ("[" + kind + "]").c_str())) {
    printf("FAILED: wanted %s \"%s\" at line %d, and found: %s\n", kind.c_str(),
           words, line, found);
    ++failures;
  }
}

std::vector<void (*)()> cases;

// `p` is 64 zeros, `unset` is 64 ints that are not set, and `zero` is 0. Each
// use must be on one line.
// clang-format off
#define HOST(kind, words, ...)                                 \
  const auto& NAMED(case_, __LINE__) = cases.emplace_back([] { \
    const Buffer<int> zeros(std::vector<int>(64)), others(64); \
    int *p = zeros, *unset = others;                           \
    cudaDeviceSynchronize();                                   \
    __VA_ARGS__;                                               \
    Expect(__LINE__, kind, words);                             \
  })
#define KERNEL(kind, words, blocks, threads, ...)                         \
  __global__ void NAMED(Kernel, __LINE__)(int* p, int* unset, int zero) { \
    const int t = threadIdx.x;                                            \
    __VA_ARGS__;                                                          \
  }                                                                       \
  HOST(kind, words, NAMED(Kernel, __LINE__)<<<blocks, threads, 16>>>(p, unset, 0))
// clang-format on
#define NAMED(start, line) PASTED(start, line)
#define PASTED(start, line) start##line

__global__ void __launch_bounds__(64) Fill(int* p) { p[threadIdx.x] = 1; }

__constant__ int table[4];

cudaStream_t Other() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

// clang-format off
KERNEL("out-of-bounds", "thread 64 of block 0 writes byte 256 of a buffer from cudaMalloc, which has 256 bytes", 1, 65, p[t] = 1);
KERNEL("out-of-bounds", "thread (0,1) of block (0,0) reads byte -4", dim3(2, 2), dim3(2, 2), unset[t] = p[-int(threadIdx.y)]);
KERNEL("out-of-bounds", "null pointer", 1, 1, *reinterpret_cast<int*>(zero) = 1);
KERNEL("out-of-bounds", "shared variable tile", 1, 9, __shared__ int tile[8]; tile[t] = 1; __syncthreads(); p[t] = tile[zero]);
KERNEL("out-of-bounds", "dynamic shared memory, which has 16 bytes", 1, 5, extern __shared__ int rest[]; rest[t] = 1);
KERNEL("out-of-bounds", "local arrays", 1, 1, int own[8]; for (int i = 0; i < 8; ++i) own[i] = p[i]; *p = own[8 + zero]);
KERNEL("misaligned", "multiple of 16", 1, 1, *reinterpret_cast<int4*>(p + 1) = {1, 2, 3, 4});
KERNEL("use-after-free", "was freed", 1, 1, int* own = new int; delete own; *static_cast<volatile int*>(own) = 1);
KERNEL("unset-memory", "decides a branch", 1, 1, if (unset[1]) atomicAdd(p, 1));
KERNEL("unset-memory", "decides an address", 1, 1, __shared__ int tile[8]; tile[t + 1] = 0; p[tile[zero]] = 1);
KERNEL("race", "thread 1 of block 0 writes byte 0", 1, 2, *p = t + 1);
KERNEL("race", "thread 0 of block 1 reads byte 0", 2, 1, ++*p);
KERNEL("race", "another thread reads it", 1, 32, unset[t] = p[0]; if (t == 31) p[zero] = 1);
KERNEL("race", "writes atomically", 2, 1, if (!blockIdx.x) *p = 7; atomicAdd(p, 1));
KERNEL("race", "Put a barrier", 1, 64, __shared__ int tile[64]; tile[t] = t; __syncthreads(); p[t] = tile[63 - t]; tile[t + zero] = -1);
KERNEL("race", "Put a barrier", 1, 32, p[t] = 1; if (t < 16) __syncwarp(0xffff); unset[t] = p[t ^ 16 + zero]);
KERNEL("race", "two launches", 2, 1, if (blockIdx.x) { while (!atomicAdd(p, 0)); *unset = p[1]; } else { p[1] = 1; atomicExch(p, 1); });
KERNEL("race", "does not order memory", 1, 32, p[t] = 1; unset[t] = Opaque(p)[__shfl_xor_sync(~0u, t, 1)]);
KERNEL("race", "does not order memory", 1, 32, __shared__ int tile[32]; tile[t] = t; if (__any_sync(~0u, !zero)) p[t] = tile[t ^ 1]);
KERNEL("race", "thread 32 of block 0 reads", 1, 64, if (t < 32) *p = 1; else unset[t] = *p);
KERNEL("race", "thread 3 of block 0 writes", 1, 32, *p = 1; if (t == 3) *Opaque(p) = 2; else Opaque(p));
KERNEL("race", "scope of a block", 2, 1, atomicAdd_block(p, 1));
KERNEL("race", "scope of a block", 2, 1, blockIdx.x ? atomicAdd(p, 1) : atomicAdd_block(p, 1));
KERNEL("race", "two launches", 2, 1, if (blockIdx.x) { while (!atomicAdd(p, 0)); *unset = p[1]; } else { p[1] = 1; __threadfence_block(); atomicExch(p, 1); });
KERNEL("race", "two launches", 2, 1, if (blockIdx.x) { while (!atomicAdd(p, 0)); *unset = p[1]; } else { p[1] = 1; atomicExch(p, 1); __threadfence(); });
KERNEL("race", "read-only cache", 1, 64, p[t] = 1; __syncthreads(); unset[t] = __ldg(p + 63 - t));
KERNEL("wrong-memory", "only for global memory", 1, 1, __shared__ int tile[1]; *p = __ldg(Opaque(tile)));
KERNEL("wrong-memory", "only for global memory", 1, 1, int own = 0; *p = __ldg(Opaque(&own)));
KERNEL("wrong-memory", "another state space", 1, 1, asm volatile("ld.local.u32 %0, [%1];" : "=r"(*unset) : "l"(p)));
KERNEL("wrong-memory", "atomics work only on", 1, 1, int own = 0; atomicAdd(Opaque(&own), 1));
KERNEL("wrong-memory", "variable table", 1, 1, *Opaque(table) = 1);
KERNEL("divergent-barrier", "multiple of 32", 1, 64, asm volatile("bar.sync 1, %0;" ::"r"(48 + zero)));
KERNEL("divergent-barrier", "barrier 16", 1, 64, asm volatile("bar.sync %0;" ::"r"(16 + zero)));
KERNEL("divergent-barrier", "branches around", 1, 64, if (t < 32) __syncthreads(); p[t] = 1);
KERNEL("divergent-barrier", "never come", 1, 64, asm volatile("bar.sync %0;" ::"r"(t / 32)));
KERNEL("warp-mask", "lacks its own lane", 1, 32, p[t] = __shfl_sync(0xffff, t, 0));
KERNEL("warp-mask", "lanes 0xffff0000 never come", 1, 32, if (t < 16) p[t] = __shfl_sync(~0u, t, 0); __syncthreads(); p[t + 32] = 1);
KERNEL("warp-mask", "shuffles from lane 16", 1, 32, if (t < 16) p[__shfl_down_sync(0xffff, t, 1)] = 1);
KERNEL("crash", "assertion `zero > 0`", 1, 1, assert(zero > 0));
KERNEL("crash", "trap", 1, 1, __trap());
KERNEL("hang", "OPKIT_GPU_TIMEOUT", 2, 33, while (!*static_cast<volatile int*>(p)));
KERNEL("unsupported", "wmma.load", 1, 32, nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, int> f; load_matrix_sync(f, p, 0, nvcuda::wmma::mem_row_major); unset[t] = f.x[0]);
KERNEL("unsupported", "special.pm0", 1, 1, asm("mov.u32 %0, %%pm0;" : "=r"(*p)));

HOST("launch", "is empty", Fill<<<0, 1>>>(p));
HOST("launch", "65535 blocks", Fill<<<dim3(1, 65536), 1>>>(p));
HOST("launch", "at most 64 threads", Fill<<<1, 65>>>(p));
HOST("launch", "dynamic shared memory", Fill<<<1, 1, 49153>>>(p));
HOST("out-of-bounds", "cudaMemset writes 257 bytes", cudaMemset(p, 0, 257));
HOST("wrong-memory", "is told that it is on the host", cudaMemcpy(unset, p, 4, cudaMemcpyHostToDevice));
HOST("use-after-free", "was freed", int* own; cudaMalloc(&own, 4); cudaFree(own); cudaFree(own));
HOST("unset-memory", "cudaMemcpy fetches", int own; cudaMemcpy(&own, unset, 4, cudaMemcpyDeviceToHost));
HOST("stream", "does not wait for the kernel Fill", Fill<<<1, 1, 0, Other()>>>(p); cudaMemcpy(unset, p, 4, cudaMemcpyDefault));
HOST("stream", "destroyed", cudaStream_t stream = Other(); cudaStreamDestroy(stream); Fill<<<1, 1, 0, stream>>>(p));
HOST("unsupported", "cudaGraphCreate", cudaGraph_t graph; cudaGraphCreate(&graph, 0));
HOST("unsupported", "cublasCreate", void* handle; cublasCreate_v2(&handle));
// clang-format on

__global__ void TwoBarriers(int* p) {
  if (threadIdx.x < 32) {
    atomicAdd(p, 1);
    __syncthreads();
    atomicAdd(p + 1, 1);
  } else {
    atomicExch(p + 2, 1);
    __syncthreads();
    atomicExch(p + 3, 1);
  }
}
constexpr int kFirstBarrier = __LINE__ - 8;

__global__ void TakeTickets(int* next, int* tickets) {
  tickets[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(next, 1);
}

std::vector<int> Tickets(const char* seed, int blocks, int threads) {
  setenv("OPKIT_GPU_SEED", seed, 1);
  const Buffer<int> tickets(blocks * threads);
  TakeTickets<<<blocks, threads>>>(Buffer<int>(std::vector<int>(1)), tickets);
  return tickets.Fetch();
}

// Returns whether the seed, and only the seed, decides who comes first.
bool OrderVaries(int blocks, int threads, int apart) {
  const auto firsts = [&](const char* seed) {
    const std::vector<int> all = Tickets(seed, blocks, threads);
    std::vector<int> some;
    for (size_t i = 0; i < all.size(); i += apart)
      some.push_back(all[i] / apart);
    return some;
  };
  const std::vector<int> plain = firsts("0");
  return std::is_sorted(plain.begin(), plain.end()) && firsts("1") != plain &&
         firsts("1") == firsts("1") && firsts("1") != firsts("2") &&
         firsts("") != firsts("");
}

// Each thread reads or writes `bytes` bytes, at `start` plus `step` of those
// for each thread before it.
struct Pattern {
  __host__ __device__ int Offset(int thread) const {
    return bytes * (start + step * thread);
  }

  int bytes, start, step;
  bool writes;
};

template <typename T>
__device__ void Touch(char* at, bool writes, int value, int* sink) {
  T* place = Opaque(reinterpret_cast<T*>(at));
  if (writes) {
    T filled;
    memset(&filled, value, sizeof filled);
    *place = filled;
  } else {
    const T found = *place;
    int words[sizeof(T) / 4];
    memcpy(words, &found, sizeof found);
    for (int word : words) *sink += word;
  }
}

constexpr int kPatternThreads = 64, kPatternBytes = 4096;

__global__ void TwoAccesses(Pattern first, Pattern second, bool is_shared,
                            bool waits, char* global, int* sinks) {
  __shared__ alignas(16) char tile[kPatternBytes];
  char* memory = is_shared ? tile : global;
  for (int i = threadIdx.x; i < kPatternBytes / 4; i += kPatternThreads) {
    reinterpret_cast<int*>(tile)[i] = 0;
  }
  __syncthreads();
  for (int i = 0; i < 2; ++i) {
    const Pattern p = i ? second : first;
    char* at = memory + p.Offset(threadIdx.x);
    int* sink = sinks + threadIdx.x;
    if (p.bytes == 4) Touch<int>(at, p.writes, i + 1, sink);
    if (p.bytes == 8) Touch<int2>(at, p.writes, i + 1, sink);
    if (p.bytes == 16) Touch<int4>(at, p.writes, i + 1, sink);
    if (waits) __syncthreads();
  }
}

// The detector has shortcuts for whole lines and for shared memory. Compares
// them with the definition of a race.
void CompareRandomPatterns() {
  std::mt19937 random(0);
  const auto pick = [&](std::vector<int> x) { return x[random() % x.size()]; };
  const auto draw = [&] {
    return Pattern{pick({4, 4, 8, 16}), pick({0, 0, 0, 1, 8, 16, 32, 64, 128}),
                   pick({1, 1, 1, 2}), bool(pick({0, 1}))};
  };
  int races = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Pattern a = draw(), b = draw();
    const bool is_shared = pick({0, 1}), waits = pick({0, 0, 0, 1});
    bool overlaps = false;
    for (int t = 0; t < kPatternThreads; ++t) {
      for (int u = 0; u < kPatternThreads; ++u) {
        overlaps |= t != u && a.Offset(t) < b.Offset(u) + b.bytes &&
                    b.Offset(u) < a.Offset(t) + a.bytes;
      }
    }
    TwoAccesses<<<1, kPatternThreads>>>(
        a, b, is_shared, waits, Buffer<char>(std::vector<char>(kPatternBytes)),
        Buffer<int>(std::vector<int>(kPatternThreads)));
    const char* found;
    const bool has_race = opkit_take_findings(&found);
    races += has_race;
    if (has_race != (overlaps && !waits && (a.writes || b.writes))) {
      printf("FAILED: pattern %d gives: %s\n", trial, found);
      ++failures;
    }
  }
  tf_opkit::testing::Require(races > 50, "that many patterns race");
}

int main() {
  tf_opkit::testing::Require(OrderVaries(20, 1, 1), "the order of blocks");
  tf_opkit::testing::Require(OrderVaries(1, 640, 32), "the order of warps");
  tf_opkit::testing::Require(OrderVaries(1, 32, 1), "the order of lanes");
  setenv("OPKIT_GPU_TIMEOUT", "0.2", 1);
  CompareRandomPatterns();
  for (const char* seed : {"1", "2", "3", "0"}) {
    setenv("OPKIT_GPU_SEED", seed, 1);
    is_ascending = *seed == '0';
    for (const auto run : cases) run();
  }
  TwoBarriers<<<1, 64>>>(Buffer<int>(std::vector<int>(4)));
  Expect(kFirstBarrier, "divergent-barrier", "the same barrier");
  printf("%zu defects, %d missed\n", cases.size() + 1, failures);
  return failures != 0;
}
