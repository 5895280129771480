// Tests work on the default stream, between two pieces of work on an op's
// stream. Each piece is delayed, so on a real GPU missing synchronization gives
// a wrong result. The simulated GPU reports it as a defect.

#include <functional>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/transform.h>

#include "tf_ops/common/launch_testing.cu.h"
#include "tf_ops/streams/op_streams.h"

namespace {

using tf_opkit::testing::DeviceArray;
using tf_opkit::testing::Require;
using tf_opkit::testing::RequireOk;

constexpr int kSize = 64;
constexpr size_t kBytes = kSize * sizeof(int);

__device__ int table[kSize];

__global__ void Twice(const int* x, int* y) {
  y[threadIdx.x] = 2 * x[threadIdx.x];
}

__global__ void AddTwice(const int* x, int* y) {
  y[threadIdx.x] += 2 * x[threadIdx.x];
}

void Delay(cudaStream_t stream) {
  RequireOk(cudaLaunchHostFunc(
      stream,
      [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); },
      nullptr));
}

void Launch(const int* x, int* y, cudaStream_t stream = nullptr) {
  Twice<<<1, kSize, 0, stream>>>(x, y);
}

cudaStream_t NewStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  RequireOk(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

// Must leave twice `x`, which is 0, 1, 2 and so on, in `y`. It may change `x`.
using Work = std::function<void(int* x, int* y, cudaStream_t op)>;

void Test(const char* name, cudaStream_t op, const Work& work) {
  std::vector<int> values(kSize), found(kSize);
  for (int i = 0; i < kSize; ++i) values[i] = i;
  DeviceArray<int> staged(kSize), x(kSize), y(kSize), result(kSize);
  // The first run loads its kernels, which waits for the whole GPU.
  for (int run = 0; run < 2; ++run) {
    RequireOk(cudaMemcpyAsync(staged.data, values.data(), kBytes,
                              cudaMemcpyDefault, op));
    RequireOk(cudaMemsetAsync(x.data, 1, kBytes, op));
    RequireOk(cudaMemsetAsync(y.data, 1, kBytes, op));
    RequireOk(cudaDeviceSynchronize());
    Delay(op);
    RequireOk(
        cudaMemcpyAsync(x.data, staged.data, kBytes, cudaMemcpyDefault, op));
    work(x.data, y.data, op);
    RequireOk(cudaGetLastError());
    RequireOk(
        cudaMemcpyAsync(result.data, y.data, kBytes, cudaMemcpyDefault, op));
    RequireOk(cudaDeviceSynchronize());
    RequireOk(cudaMemcpy(found.data(), result.data, kBytes, cudaMemcpyDefault));
    for (int i = 0; i < kSize; ++i) Require(found[i] == 2 * i, name);
  }
}

// Reads `x` on the host, once `wait` has returned.
void ThroughHost(int* x, int* y, const std::function<void()>& wait) {
  int* pinned;
  RequireOk(cudaMallocHost(&pinned, kBytes));
  RequireOk(cudaMemcpyAsync(pinned, x, kBytes, cudaMemcpyDeviceToHost));
  wait();
  for (int i = 0; i < kSize; ++i) pinned[i] *= 2;
  RequireOk(cudaMemcpy(y, pinned, kBytes, cudaMemcpyHostToDevice));
  RequireOk(cudaFreeHost(pinned));
}

const std::pair<const char*, Work> kCases[] = {
    {"a launch", [](int* x, int* y, cudaStream_t) { Launch(x, y); }},
    {"a late launch",
     [](int* x, int* y, cudaStream_t) { Delay(nullptr), Launch(x, y); }},
    {"the legacy stream",
     [](int* x, int* y, cudaStream_t) { Launch(x, y, cudaStreamLegacy); }},
    {"the thread's stream",
     [](int* x, int* y, cudaStream_t) { Launch(x, y, cudaStreamPerThread); }},
    {"another thread",
     [](int* x, int* y, cudaStream_t) {
       std::thread([=] { Launch(x, y); }).join();
     }},
    {"a memset between launches on the op's stream",
     [](int* x, int* y, cudaStream_t op) {
       Launch(x, y, op);
       RequireOk(cudaMemset(y, 0, kBytes));
       AddTwice<<<1, kSize, 0, op>>>(x, y);
     }},
    {"a late memset",
     [](int* x, int* y, cudaStream_t op) {
       Delay(nullptr);
       RequireOk(cudaMemset2D(y, kBytes, 0, kBytes, 1));
       AddTwice<<<1, kSize, 0, op>>>(x, y);
     }},
    {"copies",
     [](int* x, int* y, cudaStream_t op) {
       int on_host[kSize];
       RequireOk(cudaMemcpy(on_host, x, kBytes, cudaMemcpyDeviceToHost));
       RequireOk(cudaMemcpy(y, on_host, kBytes, cudaMemcpyHostToDevice));
       Launch(y, x, op);
       RequireOk(cudaMemcpy(y, x, kBytes, cudaMemcpyDeviceToDevice));
     }},
    {"a symbol",
     [](int* x, int* y, cudaStream_t op) {
       const auto kind = cudaMemcpyDeviceToDevice;
       RequireOk(cudaMemcpyToSymbol(table, x, kBytes, 0, kind));
       RequireOk(cudaMemcpyFromSymbolAsync(y, table, kBytes, 0, kind));
       Launch(y, y, op);
     }},
    {"Thrust",
     [](int* x, int* y, cudaStream_t) {
       const int sum = thrust::reduce(thrust::device, x, x + kSize);
       Require(sum == kSize * (kSize - 1) / 2, "Thrust's sum");
       thrust::transform(thrust::device, x, x + kSize, x, y,
                         thrust::plus<int>());
     }},
    {"a wait",
     [](int* x, int* y, cudaStream_t) {
       ThroughHost(x, y, [] { RequireOk(cudaStreamSynchronize(nullptr)); });
     }},
    {"a query",
     [](int* x, int* y, cudaStream_t) {
       ThroughHost(x, y, [] {
         while (cudaStreamQuery(nullptr) == cudaErrorNotReady) continue;
       });
     }},
    {"events",
     [](int* x, int* y, cudaStream_t) {
       static const cudaStream_t own = NewStream();
       cudaEvent_t event;
       RequireOk(cudaEventCreate(&event));
       RequireOk(cudaEventRecord(event));
       RequireOk(cudaStreamWaitEvent(own, event));
       Launch(x, x, own);
       Delay(own);
       RequireOk(cudaMemcpyAsync(y, x, kBytes, cudaMemcpyDefault, own));
       RequireOk(cudaEventRecord(event, own));
       RequireOk(cudaStreamWaitEvent(nullptr, event));
       RequireOk(cudaEventDestroy(event));
     }},
    {"no wait for the whole GPU",
     [](int* x, int* y, cudaStream_t op) {
       static const cudaStream_t other = NewStream();
       const auto waits_for_other = [=](cudaStream_t stream) {
         for (int i = 0; i < 20; ++i) Delay(other);
         Launch(x, y, stream);
         RequireOk(cudaStreamSynchronize(stream));
         return cudaStreamQuery(other) == cudaSuccess;
       };
       // A sanitizer or the simulator serializes all work.
       Require(!waits_for_other(nullptr) || waits_for_other(op), "it waited");
     }},
};

void TestAll(const char* title, cudaStream_t op) {
  for (const auto& [name, work] : kCases) Test(name, op, work);
  std::printf("PASSED %s\n", title);
}

// Prints the extra host time of a call on the default stream, compared with the
// op's stream.
template <typename OnDefault, typename OnOps>
void Benchmark(const char* name, OnDefault on_default, OnOps on_ops) {
  const auto nanoseconds = [](auto call) {
    RequireOk(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 100; ++i) call();
    return (std::chrono::steady_clock::now() - start).count() / 100.;
  };
  std::vector<double> plain, more;
  for (int round = 0; round < 1001; ++round) {
    plain.push_back(nanoseconds(on_ops));
    more.push_back(nanoseconds(on_default) - plain.back());
  }
  std::sort(plain.begin(), plain.end());
  std::sort(more.begin(), more.end());
  std::printf("%s: %.0f ns more (quartiles %.0f and %.0f) than %.0f ns\n", name,
              more[500], more[250], more[750], plain[500]);
}

void Benchmarks(cudaStream_t op) {
  if (!std::getenv("OPKIT_BENCHMARK")) return;
  DeviceArray<int> x(kSize);
  Benchmark(
      "A launch", [&] { Launch(x.data, x.data); },
      [&] { Launch(x.data, x.data, op); });
  Benchmark(
      "A memset", [&] { cudaMemset(x.data, 0, kBytes); },
      [&] { cudaMemsetAsync(x.data, 0, kBytes, op); });
}

}  // namespace

int main() {
  if (!tf_opkit::testing::HasGpu()) tf_opkit::testing::Skip();
  const cudaStream_t first = NewStream(), second = NewStream();

  // Work that a library does before any op runs.
  DeviceArray<int> zero(kSize), copy(kSize);
  RequireOk(cudaMemset(zero.data, 1, kBytes));
  Delay(nullptr);
  RequireOk(cudaMemset(zero.data, 0, kBytes));
  opkit_enter_stream(second);
  int found = 1;
  RequireOk(cudaMemcpyAsync(&found, zero.data, 4, cudaMemcpyDefault, second));
  RequireOk(cudaStreamSynchronize(second));
  Require(found == 0, "work from before the first op");
  TestAll("in a portable op", second);
  opkit_leave_stream();

  opkit_add_stream(0, first);
  TestAll("in a classic op", first);
  Benchmarks(first);

  opkit_add_stream(0, second);
  TestAll("on a GPU that is split in two", second);

  opkit_enter_stream(first);
  Test("a blocking stream", first, [](int* x, int* y, cudaStream_t) {
    Launch(x, x);
    const cudaStream_t own = NewStream(cudaStreamDefault);
    RequireOk(cudaMemcpyAsync(y, x, kBytes, cudaMemcpyDefault, own));
    Delay(own);
    RequireOk(cudaMemcpyAsync(x, y, kBytes, cudaMemcpyDefault, own));
    RequireOk(cudaMemcpyAsync(y, x, kBytes, cudaMemcpyDefault));
    RequireOk(cudaStreamDestroy(own));
  });
  TestAll("beside a blocking stream", first);
  Benchmarks(first);
  opkit_leave_stream();
}
