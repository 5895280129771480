// The rules of CUDA's runtime API on one GPU, as cuda_runtime_api.h gives them.

#include "python/tests/simulator/api_testing.cu.h"

constexpr size_t kBytes = 1 << 20;
constexpr auto kAny = cudaMemcpyDefault;

__device__ int variable;

__global__ void Allocate(size_t size, void** made) { *made = malloc(size); }

// Ordinary, pinned, managed and device memory.
int *host, *pinned, *managed, *gpu, *other;

// clang-format off
void WhatWaits() {
  const cudaStream_t own = NewStream();
  HOLDS(Waits([] { cudaMemcpy(gpu, host, kBytes, kAny); }));
  HOLDS(Waits([] { cudaMemcpy(gpu, pinned, 4, kAny); }));
  HOLDS(Waits([] { cudaMemcpy(host, gpu, 4, kAny); }));
  HOLDS(Waits([] { cudaMemcpy(pinned, gpu, 4, kAny); }));
  HOLDS(!Waits([] { cudaMemcpy(other, gpu, 4, kAny); }));
  HOLDS(!Waits([] { cudaMemcpy(host, gpu, 4, kAny); }, own));
  HOLDS(!Waits([] { cudaMemcpyAsync(gpu, pinned, 4, kAny); }));
  HOLDS(!Waits([] { cudaMemcpyAsync(pinned, gpu, 4, kAny); }));
  HOLDS(Waits([] { cudaMemcpyAsync(host, pinned, 4, kAny); }));
  HOLDS(!Waits([] { cudaMemset(gpu, 0, 4); }));
  HOLDS(Waits([] { cudaMemset(pinned, 0, 4); }));
  HOLDS(!Waits([] { cudaMemsetAsync(pinned, 0, 4); }));
  HOLDS(!Waits([] { cudaStreamSynchronize(nullptr); }, own));
  HOLDS(!Waits([] { cudaStreamDestroy(NewStream()); }));
  HOLDS(Waits([] { cudaDeviceSynchronize(); }, own));
  HOLDS(Waits([=] { while (cudaStreamQuery(own) == cudaErrorNotReady) continue; }, own));

  void *plain, *locked, *pooled;
  RequireOk(cudaMalloc(&plain, kBytes));
  RequireOk(cudaMallocHost(&locked, kBytes));
  RequireOk(cudaMallocAsync(&pooled, kBytes, own));
  HOLDS(Waits([=] { cudaFree(plain); }, own));
  HOLDS(Waits([=] { cudaFreeHost(locked); }, own));
  HOLDS(!Waits([=] { cudaFree(pooled); }, own));
}

void WhatDoesNotWait() {
  const cudaStream_t own = NewStream();
  const cudaEvent_t event = NewEvent();
  volatile int seen;
  int* pooled;
  UNDEFINED("stream", cudaMemcpy(gpu, host, 4, kAny); Set<<<1, 1, 0, own>>>(gpu, 1));
  UNDEFINED("stream", cudaMemcpyAsync(pinned, gpu, 4, kAny, own); cudaStreamQuery(own); seen = *pinned);
  UNDEFINED("stream", cudaMemcpyAsync(pinned, gpu, 4, kAny, own); cudaEventRecord(event, own); cudaEventQuery(event); seen = *pinned);
  UNDEFINED("stream", cudaEventRecord(event, own); cudaMemcpyAsync(pinned, gpu, 4, kAny, own); cudaEventSynchronize(event); seen = *pinned);
  UNDEFINED("stream", cudaMemcpyAsync(gpu, pinned, 4, kAny, own); *pinned = 1);
  UNDEFINED("stream", Set<<<1, 1>>>(managed, 1); seen = *managed);
  UNDEFINED("stream", cudaMallocAsync(&pooled, 4, own); Set<<<1, 1>>>(pooled, 1));
  UNDEFINED("stream", cudaMallocAsync(&pooled, 4, own); Set<<<1, 1, 0, own>>>(pooled, 1); cudaFree(pooled));
  UNDEFINED("invalid-call", cudaMemcpy(gpu + 1, gpu, 8, kAny));
  UNDEFINED("invalid-call", cudaMemcpy2D(gpu + 3, 16, gpu, 16, 8, 2, kAny));
  UNDEFINED("invalid-call", cudaLaunchHostFunc(own, [](void*) { cudaFree(nullptr); }, nullptr));

  // Their correct twins.
  HOLDS(cudaMemcpy2D(gpu + 2, 16, gpu, 16, 8, 2, kAny) == cudaSuccess);
  HOLDS(cudaMemcpyAsync(gpu, pinned, 4, kAny), seen = *pinned, pinned[2000] = 1, !cudaDeviceSynchronize());
  HOLDS(cudaMemcpyAsync(gpu, pinned, 4, kAny), cudaMemcpyAsync(pinned + 1, gpu, 4, kAny), seen = *pinned, !cudaDeviceSynchronize());
  HOLDS(Set<<<1, 1>>>(managed, 7), managed[2000] = 1, cudaStreamSynchronize(nullptr), *managed == 7);
}

void Events() {
  const cudaEvent_t start = NewEvent(), end = NewEvent(), untimed = NewEvent(cudaEventDisableTiming);
  cudaEvent_t event;
  float time;
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaEventCreateWithFlags(&event, 0x100));
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaEventCreateWithFlags(&event, cudaEventInterprocess));
  RETURNS(cudaErrorInvalidResourceHandle, "stream", cudaEventRecord(nullptr));
  RETURNS(cudaSuccess, "", cudaEventQuery(start));
  RETURNS(cudaErrorInvalidResourceHandle, "invalid-call", cudaEventElapsedTime(&time, start, end));
  RequireOk(cudaEventRecord(start));
  RequireOk(cudaEventRecord(untimed));
  Spin<<<1, 1>>>(IsSimulated() ? 0 : 200'000'000);
  RequireOk(cudaEventRecord(end));
  HOLDS(cudaEventElapsedTime(&time, start, end) == cudaErrorNotReady);
  RequireOk(cudaEventSynchronize(end));
  HOLDS(cudaEventElapsedTime(&time, start, end) == cudaSuccess && time >= 0);
  RETURNS(cudaErrorInvalidResourceHandle, "invalid-call", cudaEventElapsedTime(&time, start, untimed));
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaStreamWaitEvent(nullptr, end, 0x100));
  Spin<<<1, 1>>>(IsSimulated() ? 0 : 200'000'000);
  HOLDS(cudaStreamQuery(nullptr) == cudaErrorNotReady && cudaPeekAtLastError() == cudaSuccess);
  RequireOk(cudaDeviceSynchronize());
}

void Arguments() {
  cudaStream_t stream;
  void* made;
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaStreamCreateWithFlags(&stream, 0x100));
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaHostAlloc(&made, 4, 0x100));
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaMallocManaged(&made, 4, 0));
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaHostGetDevicePointer(&made, pinned, 1));
  RETURNS(cudaErrorInvalidValue, "wrong-memory", cudaFree(gpu + 1));
  RETURNS(cudaErrorInvalidValue, "wrong-memory", cudaFreeHost(gpu));
  RETURNS(cudaErrorInvalidMemcpyDirection, "invalid-call", cudaMemcpy(gpu, host, 4, cudaMemcpyKind(7)));
  RETURNS(cudaErrorInvalidPitchValue, "invalid-call", cudaMemcpy2D(gpu, 4, other, 16, 8, 2, kAny));
  RETURNS(cudaErrorInvalidValue, "invalid-call", cudaMemset2D(gpu, 4, 0, 8, 2));
  RETURNS(cudaErrorInvalidSymbol, "invalid-call", cudaMemcpyToSymbol("variable", host, 4));
  RETURNS(cudaErrorInvalidSymbol, "invalid-call", cudaMemcpyToSymbol(static_cast<const void*>(gpu), host, 4));
  RETURNS(cudaSuccess, "", cudaMemcpyToSymbol(variable, host, 4));
  RETURNS(cudaErrorInvalidDevice, "", cudaSetDevice(-1));
  RETURNS(cudaErrorInvalidValue, "", cudaFuncSetAttribute(Set, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
}

void* FromHeap(size_t size) {
  const Buffer<void*> made(1);
  Allocate<<<1, 1>>>(size, made);
  return made.Fetch()[0];
}

void Limits() {
  size_t value;
  HOLDS(!cudaDeviceGetLimit(&value, cudaLimitStackSize) && value == 1024);
  HOLDS(!cudaDeviceGetLimit(&value, cudaLimitMallocHeapSize) && value == 8 << 20);
  RETURNS(cudaErrorInvalidValue, "", cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
  RETURNS(cudaSuccess, "", cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  HOLDS(FromHeap(20 << 20) != nullptr);
  HOLDS(FromHeap(20 << 20) == nullptr);
  RETURNS(cudaErrorInvalidValue, "", cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
  UNDEFINED("wrong-memory", cudaMemcpy(FromHeap(4), host, 4, kAny));
}
// clang-format on

int main() {
  if (!tf_opkit::testing::HasGpu()) tf_opkit::testing::Skip();
  host = new int[kBytes / sizeof(int)]();
  RequireOk(cudaMallocHost(&pinned, kBytes));
  RequireOk(cudaMallocManaged(&managed, kBytes));
  RequireOk(cudaMalloc(&gpu, kBytes));
  RequireOk(cudaMalloc(&other, kBytes));
  RequireOk(cudaMemset(gpu, 0, kBytes));
  // The first use of each loads a kernel, which may wait.
  RequireOk(cudaMemcpy(other, gpu, 4, kAny));
  RequireOk(cudaMemset(pinned, 0, 4));
  for (const auto test :
       {Limits, WhatWaits, WhatDoesNotWait, Events, Arguments})
    test();
  return failures != 0;
}
