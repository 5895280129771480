// Kernels on both sides of the device's limits and state spaces. A GPU must
// refuse or stop the same ones as the simulated GPU.

#include <sys/wait.h>
#include <unistd.h>

#include "python/tests/simulator/api_testing.cu.h"

// All of its values are live at once.
__global__ void ManyRegisters(int* p) {
  int values[120];
#pragma unroll
  for (int i = 0; i < 120; ++i) values[i] = i + threadIdx.x;
#pragma unroll 1
  for (int round = 0; round < *p; ++round) {
#pragma unroll
    for (int i = 0; i < 120; ++i) values[i] *= values[(i + 1) % 120];
  }
  if (!*values && *p) p[1] = 1;
}

int MostThreads() {
  cudaFuncAttributes attributes;
  RequireOk(cudaFuncGetAttributes(&attributes, ManyRegisters));
  Require(attributes.numRegs >= 120 && attributes.maxThreadsPerBlock <= 512,
          "the registers limit the threads");
  return attributes.maxThreadsPerBlock;
}

template <int kKibibytes>
__global__ void LargeArray(int* p) {
  volatile int own[kKibibytes * 256];
  own[*p] = 1;
  p[1] = own[*p];
}

__device__ __noinline__ int Recurse(int depth) {
  volatile int own[64];
  own[depth % 64] = depth;
  return depth ? Recurse(depth - 1) + own[depth % 64] : 0;
}

__global__ void Recursion(int* p, int depth) { *p = Recurse(depth); }

__global__ void Allocate(size_t bytes, int times) {
  for (int i = 0; i < times; ++i) {
    volatile char* memory = static_cast<char*>(malloc(bytes));
    if (!memory) __trap();
    *memory = 1;
    free(const_cast<char*>(memory));
  }
}

enum Space { kGlobal, kShared, kLocal };

__global__ void Access(int* p, Space space, bool is_atomic) {
  __shared__ int shared;
  int local = shared = 0;
  int* at = Opaque(space == kGlobal ? p : space == kShared ? &shared : &local);
  p[1] = is_atomic ? atomicAdd(at, 1) : __ldg(at);
}

struct Case {
  const char* name;
  const char* finding;  // Words of it, or null if the kernel runs.
  void (*launch)(int* zeros);
};

// clang-format off
const Case kCases[] = {
    {"as many threads as the registers allow", nullptr,
     [](int* p) { ManyRegisters<<<1, MostThreads()>>>(p); }},
    {"one thread more", "registers, so its blocks",
     [](int* p) { ManyRegisters<<<1, MostThreads() + 1>>>(p); }},
    {"a local array beyond cudaLimitStackSize", nullptr,
     [](int* p) { LargeArray<4><<<1, 1>>>(p); }},
    {"a local array beyond 512 KiB", "bytes of stack",
     [](int* p) { LargeArray<513><<<1, 1>>>(p); }},
    {"a shallow recursion", nullptr,
     [](int* p) { Recursion<<<1, 1>>>(p, 1); }},
    {"a deep recursion", "overflows its stack of 1024 bytes",
     [](int* p) { Recursion<<<1, 1>>>(p, 40); }},
    {"a deep recursion on a larger stack", nullptr,
     [](int* p) {
       RequireOk(cudaDeviceSetLimit(cudaLimitStackSize, 16 << 10));
       Recursion<<<1, 1>>>(p, 40);
     }},
    {"a heap that is used again", nullptr,
     [](int*) { Allocate<<<1, 1>>>(1 << 20, 20); }},
    {"more than the heap", "trap",
     [](int*) { Allocate<<<1, 1>>>(16 << 20, 1); }},
    {"a larger heap", nullptr,
     [](int*) {
       RequireOk(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
       Allocate<<<1, 1>>>(16 << 20, 1);
     }},
    {"__ldg of global memory", nullptr,
     [](int* p) { Access<<<1, 1>>>(p, kGlobal, false); }},
    {"__ldg of shared memory", "only for global memory",
     [](int* p) { Access<<<1, 1>>>(p, kShared, false); }},
    {"__ldg of local memory", "only for global memory",
     [](int* p) { Access<<<1, 1>>>(p, kLocal, false); }},
    {"an atomic on shared memory", nullptr,
     [](int* p) { Access<<<1, 1>>>(p, kShared, true); }},
    {"an atomic on local memory", "atomics work only on",
     [](int* p) { Access<<<1, 1>>>(p, kLocal, true); }},
};
// clang-format on

// Returns an exit status.
int Try(const Case& test) {
  if (!tf_opkit::testing::HasGpu()) return tf_opkit::testing::kSkipped;
  close(STDERR_FILENO);  // Only the simulated GPU would print there.
  test.launch(Buffer<int>(std::vector<int>(2)));
  bool is_right =
      (cudaGetLastError() || cudaDeviceSynchronize()) == !!test.finding;
  if (const char* found; IsSimulated() && opkit_take_findings(&found)) {
    is_right = test.finding && strstr(found, test.finding);
    if (!is_right) puts(found);
  }
  return !is_right;
}

int main() {
  for (const Case& test : kCases) {
    // A kernel's fault spoils CUDA for the rest of the process.
    fflush(stdout);
    if (!fork()) exit(Try(test));
    int status;
    wait(&status);
    if (WEXITSTATUS(status) == tf_opkit::testing::kSkipped) {
      tf_opkit::testing::Skip();
    }
    printf("%s: %s %s\n", status ? "FAILED" : "ok", test.name,
           test.finding ? "fails" : "runs");
    failures += status != 0;
  }
  return failures != 0;
}
