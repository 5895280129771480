// The loops of loop_driver.h on a GPU. Only nvcc compiles this.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_LOOPS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_LOOPS_H_

#include <cuda_runtime.h>

#ifndef __CUDACC_EXTENDED_LAMBDA__
#error "With nvcc, opkit/op.h and opkit/loops.h need --extended-lambda."
#endif

namespace opkit::internal {

// A thread has at most 255 registers, so this many threads always fit.
constexpr int kThreadsPerBlock = 256;

// Each of `groups` groups of kGroup threads makes every groups-th call.
template <int kGroup, bool kByRow, typename Work, typename... Sums>
__global__ void EachOnGpu(int64_t n, int64_t groups, Work work, Sums... sums) {
  const int64_t group =
      (int64_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x) / kGroup;
  if (group >= groups) return;
  [[maybe_unused]] Lanes lanes = {int(threadIdx.x % kGroup), kGroup};
  for (int64_t i = group; i < n; i += groups) {
    if constexpr (kByRow) {
      work(LoopAccess::RowAt(i, &lanes),
           sums.Copy(unsigned(group) % unsigned(sums.copies), &lanes)...);
    } else {
      work(i, sums.Copy(unsigned(group) % unsigned(sums.copies), &lanes)...);
    }
  }
}

template <typename Sums>
struct AddCopiesOnGpu {
  __device__ void operator()(int64_t j) const {
    auto total = sums.data[j];
    for (int64_t copy = 1; copy < sums.copies; ++copy)
      total += sums.data[copy * sums.stride + j];
    sums.out[j] = static_cast<typename Sums::Element>(total);
  }
  Sums sums;
};

template <typename>
struct Cuda {
  template <bool kByRow, typename Device, typename Work, typename... Sums>
  static void Launch(const Device& device, int64_t n, int64_t copies,
                     const Work& work, const Sums&... sums) {
    if (n <= 0 || device.has_failed()) return;
    const auto by_thread = EachOnGpu<1, kByRow, Work, Sums...>;
    const bool must_repeat = device.NeedsDeterminism();
    // It depends only on the body. Zero stands for not yet known.
    static size_t mark_and_one;
    size_t mark = __atomic_load_n(&mark_and_one, __ATOMIC_RELAXED);
    if ((kByRow || must_repeat) && !mark) {
      cudaFuncAttributes attributes = {};
      if (!Check(device, cudaFuncGetAttributes(&attributes, by_thread))) return;
      mark = attributes.sharedSizeBytes + 1;
      __atomic_store_n(&mark_and_one, mark, __ATOMIC_RELAXED);
    }
    if (must_repeat && mark > kFloatAtomicsMark) {
      return device.Fail(
          kUnimplementedCode,
          "On a GPU, AtomicAdd adds floats in any order, but the framework is "
          "set to be deterministic. Use ParallelSum, or run the op on the "
          "CPU.");
    }
    // A sum repeats if one thread makes all the additions to its copy.
    if (must_repeat && (!std::is_integral_v<typename Sums::T> || ...))
      return Start<1>(device, by_thread, n, copies, work, sums...);
    // Each thread of a warp would repeat an AtomicAdd outside ForEach.
    if constexpr (kByRow) {
      if (mark == 1) {
        return Start<kLanes>(device, EachOnGpu<kLanes, true, Work, Sums...>, n,
                             n, work, sums...);
      }
    }
    Start<1>(device, by_thread, n, n, work, sums...);
  }

  template <typename Device, typename Sums>
  static void AddCopies(const Device& device, const Sums& sums) {
    if (!sums.size || !sums.needs_total() || device.has_failed()) return;
    Start<1>(device, EachOnGpu<1, false, AddCopiesOnGpu<Sums>>, sums.size,
             sums.size, AddCopiesOnGpu<Sums>{sums});
  }

  template <typename Device, typename T>
  static void Zero(const Device& device, T* data, int64_t count) {
    if (count)
      Check(device,
            cudaMemsetAsync(data, 0, count * sizeof(T), device.stream()));
  }

  template <typename Device, typename T>
  static void Fetch(const Device& device, const T* from, T& to) {
    if (Check(device, cudaMemcpyAsync(&to, from, sizeof to,
                                      cudaMemcpyDeviceToHost, device.stream())))
      Check(device, cudaStreamSynchronize(device.stream()));
  }

 private:
  template <int kGroup, typename Device, typename Kernel, typename... Arguments>
  static void Start(const Device& device, Kernel kernel, int64_t n,
                    int64_t groups, const Arguments&... arguments) {
    groups = AtMost(groups, int64_t{kThreadsPerBlock << 16} / kGroup);
    const unsigned blocks = (groups * kGroup - 1) / kThreadsPerBlock + 1;
    // clang-format off
    kernel<<<blocks, kThreadsPerBlock, 0, device.stream()>>>(n, groups, arguments...);
    // clang-format on
    Check(device, cudaGetLastError());
  }

  template <typename Device>
  static bool Check(const Device& device, cudaError_t error) {
    if (error == cudaSuccess) return true;
    cudaGetLastError();  // Otherwise the next op would get the error too.
    char message[200];
    std::snprintf(message, sizeof message, "CUDA failed: %s",
                  cudaGetErrorString(error));
    return device.Fail(kInternalCode, message), false;
  }
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_LOOPS_H_
