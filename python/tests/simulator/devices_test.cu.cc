// The rules of CUDA's runtime API on two GPUs.

#include "python/tests/simulator/api_testing.cu.h"
#include "tf_ops/streams/op_streams.h"

constexpr auto kAny = cudaMemcpyDefault;

__device__ int counter = 10;
__managed__ int for_both;

__global__ void Count(int* out) {
  *out = ++counter;
  ++for_both;
}

// What one GPU owns.
struct Own {
  explicit Own(int device)
      : is_current(!cudaSetDevice(device)),
        stream(NewStream()),
        event(NewEvent()),
        memory(std::vector<int>(1)) {
    RequireOk(cudaDeviceSynchronize());
  }

  bool is_current;
  cudaStream_t stream;
  cudaEvent_t event;
  Buffer<int> memory;
};

// Returns what `call` returns while `device` is current.
template <typename F>
auto On(int device, F call) {
  int before;
  RequireOk(cudaGetDevice(&before));
  RequireOk(cudaSetDevice(device));
  const auto result = call();
  RequireOk(cudaSetDevice(before));
  return result;
}

int CountOn(int device) {
  return On(device, [] {
    const Buffer<int> out(1);
    Count<<<1, 1>>>(out);
    return out.Fetch()[0];
  });
}

int DeviceOfNewThread() {
  int device = -1;
  std::thread([&] { cudaGetDevice(&device); }).join();
  return device;
}

int DeviceOf(const void* pointer) {
  cudaPointerAttributes attributes;
  RequireOk(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.device;
}

int MaxDynamicBytes() {
  cudaFuncAttributes attributes;
  RequireOk(cudaFuncGetAttributes(&attributes, Set));
  return attributes.maxDynamicSharedSizeBytes;
}

size_t StackBytes() {
  size_t value;
  RequireOk(cudaDeviceGetLimit(&value, cudaLimitStackSize));
  return value;
}

// Whether a new blocking stream follows an op's work on the default stream.
bool BlockingStreamFollows(const Own& own) {
  opkit_enter_stream(own.stream);
  Spin<<<1, 1>>>(IsSimulated() ? 0 : 200'000'000);
  Set<<<1, 1>>>(own.memory, 5);
  cudaStream_t blocking;
  RequireOk(cudaStreamCreate(&blocking));
  int found = 0;
  RequireOk(cudaMemcpyAsync(&found, own.memory, 4, kAny, blocking));
  RequireOk(cudaStreamSynchronize(blocking));
  opkit_leave_stream();
  return found == 5;
}

int main() {
  setenv("OPKIT_GPU_DEVICES", "2", 1);
  if (!tf_opkit::testing::HasGpu()) tf_opkit::testing::Skip();
  if (cudaSetDevice(1)) {
    puts("SKIPPED: there is only one GPU.");
    return tf_opkit::testing::kSkipped;
  }
  const Own first(0), second(1);  // GPU 1 stays current.
  float time;
  // clang-format off
  HOLDS(DeviceOfNewThread() == 0);
  HOLDS(DeviceOf(first.memory) == 0 && DeviceOf(second.memory) == 1);
  HOLDS(CountOn(0) == 11 && CountOn(0) == 12 && CountOn(1) == 11 && for_both == 3);
  HOLDS(!cudaDeviceSetLimit(cudaLimitStackSize, 2048) && StackBytes() == 2048 && On(0, StackBytes) == 1024);
  HOLDS(!cudaFuncSetAttribute(Set, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000) && On(0, MaxDynamicBytes) == 48 << 10);

  RETURNS(cudaErrorInvalidResourceHandle, "wrong-device", Set<<<1, 1, 0, first.stream>>>(first.memory, 1), cudaGetLastError());
  RETURNS(cudaErrorInvalidResourceHandle, "wrong-device", cudaEventRecord(first.event, second.stream));
  RETURNS(cudaSuccess, "", cudaEventRecord(second.event, second.stream));
  RETURNS(cudaSuccess, "", On(0, [&] { return cudaEventRecord(first.event, first.stream); }));
  RETURNS(cudaSuccess, "", cudaStreamWaitEvent(second.stream, first.event));
  RETURNS(cudaSuccess, "", cudaEventSynchronize(first.event), cudaEventSynchronize(second.event));
  RETURNS(cudaErrorInvalidResourceHandle, "wrong-device", cudaEventElapsedTime(&time, first.event, second.event));
  UNDEFINED("wrong-device", Set<<<1, 1>>>(first.memory, 1));
  UNDEFINED("wrong-device", cudaMemsetAsync(first.memory, 0, 4, second.stream));

  HOLDS(!Waits([] { On(0, cudaDeviceSynchronize); }));
  HOLDS(!Waits([] { On(0, [] { return cudaStreamSynchronize(nullptr); }); }));
  HOLDS(Set<<<1, 1>>>(second.memory, 3), cudaMemcpyPeer(first.memory, 0, second.memory, 1, 4), On(0, [&] { return first.memory.Fetch()[0]; }) == 3);
  HOLDS(Set<<<1, 1, 0, second.stream>>>(second.memory, 4), cudaMemcpyAsync(first.memory, second.memory, 4, kAny, second.stream), cudaStreamSynchronize(second.stream), first.memory.Fetch()[0] == 4);
  UNDEFINED("stream", Set<<<1, 1>>>(second.memory, 1); cudaMemcpyPeerAsync(first.memory, 0, second.memory, 1, 4, first.stream); cudaStreamSynchronize(first.stream));

  HOLDS(On(0, [&] { return BlockingStreamFollows(first); }));
  HOLDS(BlockingStreamFollows(second));
  // clang-format on
  return failures != 0;
}
