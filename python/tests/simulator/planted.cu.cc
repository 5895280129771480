// Where a line has a defect, its comment names the op and the kind of finding.

#include "planted.h"

namespace {

template <typename Body>
__global__ void Kernel(int n, Body body) {
  if (const int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) body(i);
}

template <typename Body>
void Each(int n, cudaStream_t stream, Body body) {
  Kernel<<<(n + 63) / 64, 64, 0, stream>>>(n, body);
}

__global__ void Double(Call c) {
  for (int i = threadIdx.x; i < c.n; i += blockDim.x) c.y[i] = 2 * c.x[i];
}

void Order(cudaStream_t first, cudaStream_t second) {
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event);
  cudaEventDestroy(event);
}

cudaStream_t Side() {
  static cudaStream_t streams[8];
  int device;
  cudaGetDevice(&device);
  cudaStream_t& stream = streams[device];
  if (!stream) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

}  // namespace

// clang-format off
#define BODY [=] __device__(int i)

void Sound(Call c) { Each(c.n, c.stream, BODY { c.y[i] = 2 * c.x[i]; }); }

void SoundOnDefaultStream(Call c) {
  float* sums;
  cudaMallocAsync(&sums, c.n * sizeof(float), nullptr);
  cudaMemset(sums, 0, c.n * sizeof(float));
  Each(c.n, c.stream, BODY { sums[i] += c.x[i]; });
  Each(c.n, nullptr, BODY { sums[i] += c.x[i]; });
  cudaMemcpy(c.y, sums, c.n * sizeof(float), cudaMemcpyDeviceToDevice);
  cudaFreeAsync(sums, nullptr);
}

void SoundOnTwoStreams(Call c) {
  Order(c.stream, Side());
  Double<<<1, 64, 0, Side()>>>(c);
  Order(Side(), c.stream);
}

void Overrun(Call c) {
  Each(c.n + 1, c.stream, BODY { c.y[i] = 2 * c.x[i]; });  // Overrun: out-of-bounds
}

void Unwritten(Call c) {
  Call less = {c.x, c.y, c.n - (c.n > 1)};
  Double<<<1, 64, 0, c.stream>>>(less);  // Unwritten: unwritten-output
}

void NeverZeroed(Call c) {
  Each(c.n, c.stream, BODY { c.y[i] += 2 * c.x[i]; });  // NeverZeroed: unset-memory
}

void EmptyLaunch(Call c) {
  Double<<<c.n != 0, 64, 0, c.stream>>>(c);  // EmptyLaunch: launch
}

void HostReads(Call c) {
  if (*c.x != 12345) Sound(c);  // HostReads: wrong-memory
}

void NotWaiting(Call c) {
  Double<<<1, 64, 0, Side()>>>(c);  // NotWaiting: stream
  cudaDeviceSynchronize();
}

void NotJoined(Call c) {
  Order(c.stream, Side());
  Double<<<1, 64, 0, Side()>>>(c);  // NotJoined: stream
}

void CopyNotAwaited(Call c) {
  static float first;
  cudaMemcpyAsync(&first, c.x, 4, cudaMemcpyDefault, c.stream);  // CopyNotAwaited: stream
  Sound(c);
}

void PinnedTooEarly(Call c) {
  float* first;
  cudaMallocHost(&first, 4);
  cudaMemcpyAsync(first, c.x, 4, cudaMemcpyDefault, c.stream);
  if (*first != 12345) Sound(c);  // PinnedTooEarly: stream
  cudaFreeHost(first);
}

void QueryIsNoWait(Call c) {
  float* first;
  cudaMallocHost(&first, 4);
  cudaMemcpyAsync(first, c.x, 4, cudaMemcpyDefault, c.stream);
  cudaStreamQuery(c.stream);
  if (*first != 12345) Sound(c);  // QueryIsNoWait: stream
  cudaFreeHost(first);
}

void Upload(Call c) {
  cudaMemcpyAsync(c.y, c.x, 4 * c.n, cudaMemcpyDefault, c.stream);  // PinnedFreed: stream
}

void Freed(Call c) {
  float* scratch;
  cudaMallocAsync(&scratch, 4, c.stream);
  cudaFreeAsync(scratch, c.stream);
  Each(1, c.stream, BODY { *scratch = 1; });  // Freed: use-after-free
}

void Endless(Call c) {
  Each(1, c.stream, BODY { for (volatile float* y = c.y; c.n; ) *y = 1; });  // Endless: hang
}

void LoopsOnFlag(Call c) {
  for (float done = 0; done != 12345; cudaStreamSynchronize(c.stream)) {
    Each(1, c.stream, BODY { c.y[-1] = 12345; });  // LoopsOnFlag: out-of-bounds
    cudaMemcpyAsync(&done, c.y, 4, cudaMemcpyDefault, c.stream);
  }
}

void Graph(Call c) {
  cudaStreamBeginCapture(c.stream, cudaStreamCaptureModeGlobal);  // Graph: unsupported
  abort();
}

// Only a comparison shows these.
void Absolute(Call c) { Each(c.n, c.stream, BODY { c.y[i] = 2 * fabsf(c.x[i]); }); }
void ChangesInput(Call c) { Each(c.n, c.stream, BODY { c.y[i] = const_cast<float&>(c.x[i]) *= 2; }); }
void WrongInPlace(Call c) {
  Each(c.n, c.stream, BODY { c.y[i] = 2; });
  Each(c.n, c.stream, BODY { c.y[i] *= c.x[i]; });
}
// clang-format on
