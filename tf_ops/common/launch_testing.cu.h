// What the standalone tests of CUDA code share. It needs only nvcc and a GPU.

#ifndef TF_OPS_COMMON_LAUNCH_TESTING_CU_H_
#define TF_OPS_COMMON_LAUNCH_TESTING_CU_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <limits>
#include <random>
#include <thread>
#include <vector>

namespace tf_opkit::testing {

// The exit status of a test that found no GPU.
inline constexpr int kSkipped = 77;

inline void Require(bool condition, const char* what) {
  if (condition) return;
  std::printf("FAILED: %s\n", what);
  std::exit(1);
}

inline void RequireOk(cudaError_t error) {
  Require(error == cudaSuccess, cudaGetErrorString(error));
}

// Returns whether there is a GPU. Fails the test if one exists but is unusable.
inline bool HasGpu() {
  int gpus = 0, driver = 0;
  const cudaError_t error = cudaGetDeviceCount(&gpus);
  cudaDriverGetVersion(&driver);
  if (driver && error != cudaErrorNoDevice) RequireOk(error);
  return error == cudaSuccess && gpus > 0;
}

[[noreturn]] inline void Skip() {
  std::puts("SKIPPED: there is no GPU.");
  std::exit(kSkipped);
}

template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t n) {
    RequireOk(cudaMalloc(&data, n * sizeof(T)));
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }
  T* data = nullptr;
};

// Runs one case. The inputs arrive late on a stream of their own, so a kernel
// on any other stream would read them too early.
template <typename T, typename Launch, typename Reference>
void TestCase(Launch launch, Reference reference, int64_t n, int offset,
              bool in_place) {
  const size_t size = n + 8, bytes = size * sizeof(T);
  std::mt19937 random(n);
  std::vector<T> a(size), b(size), found(size);
  for (T& x : a) x = static_cast<T>(random());
  for (T& x : b) x = static_cast<T>(random());
  a[offset] = std::numeric_limits<T>::max();
  std::vector<T> expected = a;
  for (int64_t i = offset; i < offset + n; ++i) {
    expected[i] = reference(a[i], b[i]);
  }

  DeviceArray<T> staged(size), device_a(size), device_b(size), separate(size);
  RequireOk(cudaMemcpy(staged.data, a.data(), bytes, cudaMemcpyDefault));
  RequireOk(cudaMemcpy(separate.data, a.data(), bytes, cudaMemcpyDefault));
  RequireOk(cudaMemcpy(device_b.data, b.data(), bytes, cudaMemcpyDefault));
  RequireOk(cudaMemset(device_a.data, 0, bytes));
  RequireOk(cudaDeviceSynchronize());

  cudaStream_t stream;
  RequireOk(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  RequireOk(cudaLaunchHostFunc(
      stream,
      [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); },
      nullptr));
  RequireOk(cudaMemcpyAsync(device_a.data, staged.data, bytes,
                            cudaMemcpyDefault, stream));
  T* out = in_place ? device_a.data : separate.data;
  RequireOk(launch(device_a.data + offset, device_b.data + offset, n,
                   out + offset, stream));
  RequireOk(cudaStreamSynchronize(stream));
  RequireOk(cudaStreamDestroy(stream));
  RequireOk(cudaMemcpy(found.data(), out, bytes, cudaMemcpyDefault));
  if (found != expected) {
    std::printf("n=%ld offset=%d in_place=%d\n", n, offset, in_place);
    Require(false, "the output, or the memory around it, is wrong");
  }
}

// Prints the launcher's bandwidth as a share of a device-to-device copy's.
template <typename T, typename Launch>
void Benchmark(Launch launch, int inputs) {
  constexpr int64_t kSize = int64_t{1} << 26;
  DeviceArray<T> a(kSize), b(kSize), out(kSize);
  RequireOk(cudaMemset(a.data, 0, kSize * sizeof(T)));
  RequireOk(cudaMemset(b.data, 0, kSize * sizeof(T)));
  const auto seconds = [](auto queue) {
    RequireOk(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 20; ++i) RequireOk(queue());
    RequireOk(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                         start)
        .count();
  };
  std::vector<double> shares;
  for (int round = 0; round < 9; ++round) {
    const double copy = seconds([&] {
      return cudaMemcpyAsync(out.data, a.data, kSize * sizeof(T),
                             cudaMemcpyDeviceToDevice);
    });
    const double ours = seconds(
        [&] { return launch(a.data, b.data, kSize, out.data, nullptr); });
    shares.push_back(100 * copy / ours * (inputs + 1) / 2);
  }
  std::sort(shares.begin(), shares.end());
  std::printf("Bandwidth: %.0f%% (%.0f to %.0f) of a copy's\n", shares[4],
              shares.front(), shares.back());
}

// Compares launch(a, b, n, out, stream) with reference(a[i], b[i]) at many
// sizes and alignments. Without a GPU, it checks that the launch reports its
// failure, and exits with kSkipped.
template <typename T, typename Launch, typename Reference>
void TestLauncher(int inputs, Launch launch, Reference reference) {
  if (!HasGpu()) {
    T x{};
    Require(launch(&x, &x, 1, &x, nullptr) != cudaSuccess,
            "a launch without a GPU reported success");
    Skip();
  }
  for (int64_t n : {0, 1, 3, 4, 5, 255, 1023, 1024, 1025, 3000001}) {
    for (int offset : {0, 1, 4}) {
      for (bool in_place : {false, true}) {
        TestCase<T>(launch, reference, n, offset, in_place);
      }
    }
  }
  std::puts("PASSED");
  if (std::getenv("OPKIT_BENCHMARK")) Benchmark<T>(launch, inputs);
}

}  // namespace tf_opkit::testing

#endif  // TF_OPS_COMMON_LAUNCH_TESTING_CU_H_
