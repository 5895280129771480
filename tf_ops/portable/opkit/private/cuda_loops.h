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

template <typename Device>
struct Cuda {
  // Runs a ParallelFor, or with `sums` a ParallelSum.
  template <bool kByRow, typename Work, typename... Sums>
  void Run(int64_t n, int64_t copies, const Work& work,
           const Sums&... sums) const {
    AllBounds& bounds = driver.bounds;
    for (; bounds.cleared < bounds.count; ++bounds.cleared)
      Zero(bounds.each[bounds.cleared].bad, 1);
    (Zero(sums.data, sums.stride * copies), ...);
    if (n > 0 && !driver.has_failed()) Launch<kByRow>(n, copies, work, sums...);
    (Start<1>(EachOnGpu<1, false, AddCopiesOnGpu<Sums>>,
              sums.needs_total() ? sums.size : 0, sums.size,
              AddCopiesOnGpu<Sums>{sums}),
     ...);
    for (int i = 0; i < bounds.count && !driver.has_failed(); ++i) {
      BadIndex bad = {};
      Check(cudaMemcpyAsync(&bad, bounds.each[i].bad, sizeof bad,
                            cudaMemcpyDeviceToHost, driver.device.stream()));
      Check(cudaStreamSynchronize(driver.device.stream()));
      if (bad.is_found) driver.Blame(i, bad.index);
    }
  }

  template <bool kByRow, typename Work, typename... Sums>
  void Launch(int64_t n, int64_t copies, const Work& work,
              const Sums&... sums) const {
    const auto by_thread = EachOnGpu<1, kByRow, Work, Sums...>;
    const bool must_repeat = driver.NeedsDeterminism();
    static int64_t known_mark = -1;  // It depends only on the body.
    int64_t mark = __atomic_load_n(&known_mark, __ATOMIC_RELAXED);
    if ((kByRow || must_repeat) && mark < 0) {
      cudaFuncAttributes attributes = {};
      if (!Check(cudaFuncGetAttributes(&attributes, by_thread))) return;
      mark = attributes.sharedSizeBytes;
      __atomic_store_n(&known_mark, mark, __ATOMIC_RELAXED);
    }
    if (must_repeat && mark >= kFloatAtomicsMark) {
      return driver.Fail(
          kUnimplementedCode,
          "On a GPU, AtomicAdd adds floats in any order, but the framework is "
          "set to be deterministic. Use ParallelSum, or run the op on the CPU.");
    }
    // A sum repeats if one thread makes all the additions to its copy.
    if (must_repeat && (!std::is_integral_v<typename Sums::T> || ...))
      return Start<1>(by_thread, n, copies, work, sums...);
    // Each thread of a warp would repeat an AtomicAdd outside ForEach.
    if constexpr (kByRow) {
      if (!mark) {
        return Start<kLanes>(EachOnGpu<kLanes, true, Work, Sums...>, n, n, work,
                             sums...);
      }
    }
    Start<1>(by_thread, n, n, work, sums...);
  }

  template <int kGroup, typename Kernel, typename... Arguments>
  void Start(Kernel kernel, int64_t n, int64_t groups,
             const Arguments&... arguments) const {
    if (!n || driver.has_failed()) return;
    groups = AtMost(groups, int64_t{kThreadsPerBlock << 16} / kGroup);
    const unsigned blocks = (groups * kGroup - 1) / kThreadsPerBlock + 1;
    const cudaStream_t stream = driver.device.stream();
    // clang-format off
    kernel<<<blocks, kThreadsPerBlock, 0, stream>>>(n, groups, arguments...);
    // clang-format on
    Check(cudaGetLastError());
  }

  template <typename T>
  void Zero(T* data, int64_t count) const {
    if (count && !driver.has_failed())
      Check(cudaMemsetAsync(data, 0, count * sizeof(T), driver.device.stream()));
  }

  bool Check(cudaError_t error) const {
    if (error == cudaSuccess) return true;
    cudaGetLastError();  // Otherwise the next op would get the error too.
    char message[200];
    std::snprintf(message, sizeof message, "CUDA failed: %s",
                  cudaGetErrorString(error));
    return driver.Fail(kInternalCode, message), false;
  }

  const Driver<Device>& driver;
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CUDA_LOOPS_H_
