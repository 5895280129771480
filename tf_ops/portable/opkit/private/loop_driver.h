// The methods of Loops. Its `Device` must have these:
//
//   bool on_gpu();
//   CUstream_st* stream();
//   // Calls `range` on blocks that cover [0, n), on up to `threads` threads.
//   void Run(Range* range, const void* work, int64_t n, int64_t threads);
//   // Memory on the device that lasts for the kernel's work, or null after a
//   // call of Fail().
//   void* Scratch(size_t bytes);
//   bool NeedsDeterminism();
//   // Throws, or makes has_failed() true. `code` is one of TensorFlow's.
//   void Fail(int code, const char* message);
//   bool has_failed();

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOP_DRIVER_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOP_DRIVER_H_

#include <cstdio>
#include <cstring>
#include <utility>

#include "isa.h"
#include "loop_body.h"
#ifdef OPKIT_CHECKED
#include "checked.h"
#endif

namespace opkit {
namespace internal {

enum { kInvalidArgumentCode = 3, kUnimplementedCode = 12, kInternalCode = 13 };

// Below this much cost for each thread, waking one takes more than it saves.
constexpr int64_t kCostPerThread = 1 << 17;

template <typename Work>
constexpr bool kIsLambda = false;
template <typename OnCpu, typename OnGpu>
constexpr bool kIsLambda<Lambda<OnCpu, OnGpu>> = true;

template <typename Work>
const auto& CpuPart(const Work& work) {
  if constexpr (kIsLambda<Work>) {
    return work.cpu;
  } else {
    return work;
  }
}

template <typename Work, typename... Arguments>
constexpr bool Takes() {
  if constexpr (std::is_invocable_v<const Work&, Arguments...>)
    return std::is_void_v<std::invoke_result_t<const Work&, Arguments...>>;
  return false;
}

// The Loop for work(row).
struct EachRow {
  template <typename Work>
  static void Run(const Work& work, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) work(LoopAccess::RowAt(i, nullptr));
  }
};

// The partial sums of one output of a ParallelSum: `copies` of its size.
template <typename Output>
struct Partials {
  using Element =
      std::remove_pointer_t<decltype(std::declval<Output&>().data())>;
  using T = Wide<Element>;
  static_assert(!std::is_const_v<Element>, "Into() takes outputs.");

  template <typename Device>
  Partials(const Device& device, Output output, int64_t count)
      : out(output.data()), size(output.size()), copies(count) {
    stride = copies > 1 ? (size + 31) / 32 * 32 : size;  // Whole cache lines.
    if constexpr (std::is_same_v<T, Element>) data = out;
    if (size && (copies > 1 || !data))
      data = static_cast<T*>(device.Scratch(copies * stride * sizeof(T)));
    first = LoopAccess::SumLike(output, data);
  }

  OPKIT_PRIVATE_ANYWHERE auto Copy(int64_t index, Lanes* lanes) const {
    return LoopAccess::Moved(first, index * stride, lanes);
  }
  void Zero(int64_t index) const {
    if (size) std::memset(static_cast<void*>(data + index * stride), 0, size * sizeof(T));
  }
  bool needs_total() const { return static_cast<void*>(data) != out; }

  Element* out;
  T* data = nullptr;
  int64_t size, copies, stride;
  Sum<T, kRankOf<Output>> first;
};

// The Loop that adds up a Partials' copies, in their order.
struct AddCopies {
  template <typename Work>
  static void Run(const Work& sums, int64_t begin, int64_t end) {
    for (int64_t copy = 1; copy < sums.copies; ++copy) {
      for (int64_t j = begin; j < end; ++j)
        sums.data[j] += sums.data[copy * sums.stride + j];
    }
    for (int64_t j = begin; j < end; ++j)
      sums.out[j] = static_cast<typename Work::Element>(sums.data[j]);
  }
};

inline int64_t TotalCost(int64_t n, int64_t cost) {
  int64_t total;
  return __builtin_mul_overflow(n, cost, &total) ? INT64_MAX : total;
}

// How many sets of partial sums pay for their zeroing and adding. It does not
// depend on the threads, so neither does the result.
inline int64_t CountCopies(int64_t n, int64_t total, int64_t size) {
  constexpr int64_t kMostElements = 1 << 24, kMostCopies = 1 << 12;
  const int64_t elements = AtMost(total / 16, kMostElements);
  return AtLeast(AtMost(AtMost(elements / (size + 32), n), kMostCopies),
                 int64_t{1});
}

template <typename Device>
struct Cuda;  // Only nvcc defines it, in cuda_loops.h.

// The work of a ParallelSum on the CPU. Each copy of the sums gets an equal
// share of the n calls.
template <bool kByRow, typename Body, typename... Sums>
auto ForEachCopy(const Body& body, int64_t n, int64_t copies, Sums... sums) {
  return [=, &body](int64_t begin, int64_t end) {
    Held<Body> own = body;
    for (int64_t copy = begin; copy < end; ++copy) {
      (sums.Zero(copy), ...);
      const int64_t first = n / copies * copy + AtMost(copy, n % copies);
      const int64_t last = first + n / copies + (copy < n % copies);
      for (int64_t i = first; i < last; ++i) {
        if constexpr (kByRow) {
          own(LoopAccess::RowAt(i, nullptr), sums.Copy(copy, nullptr)...);
        } else {
          own(i, sums.Copy(copy, nullptr)...);
        }
      }
    }
  };
}

// What all the loops of a kind of Device share.
template <typename Device>
struct Driver {
  explicit Driver(const Loops<Device>& loops)
      : device(static_cast<const Device&>(loops)),
        bounds(LoopAccess::BoundsIn(loops)) {}

  // For Partials and Cuda, as the device may keep these private.
  void* Scratch(size_t bytes) const { return device.Scratch(bytes); }
  bool NeedsDeterminism() const { return device.NeedsDeterminism(); }
  void Fail(int code, const char* message) const { device.Fail(code, message); }
  bool has_failed() const { return device.has_failed(); }

  OPKIT_PRIVATE_SHARED void OnCpu(Range* range, const void* work, int64_t n,
                                  int64_t total) const {
    if (device.on_gpu())
      Fail(kInternalCode, "On a GPU, a loop needs an OPKIT_LAMBDA(...)");
    if (has_failed() || n <= 0) return;
    int64_t threads = total / kCostPerThread;
    if (threads > 1 && has_float_atomics && NeedsDeterminism()) threads = 1;
#ifdef OPKIT_CHECKED
    if (!WatchLoop(range, work, n))
#endif
      device.Run(range, work, n, threads);
    for (int i = 0; i < bounds.count; ++i) {
      if (bounds.each[i].bad->is_found)
        return Blame(i, bounds.each[i].bad->index);
    }
  }

  OPKIT_PRIVATE_COLD void Blame(int i, long long index) const {
    char message[200];
    std::snprintf(message, sizeof message,
                  "%.100s has the index %lld, which is not in [0, %lld)",
                  bounds.each[i].name, index,
                  static_cast<long long>(bounds.each[i].limit));
    Fail(kInvalidArgumentCode, message);
  }

  template <typename Work, typename... Sums>
  void Add(int64_t n, const Work& work, int64_t total, int64_t copies,
           const Sums&... sums) const {
    const auto& body = CpuPart(work);
    using Body = std::decay_t<decltype(body)>;
    constexpr bool kByRow = !Takes<Body, int64_t, decltype(sums.first)...>();
    static_assert(Takes<Body, std::conditional_t<kByRow, Row, int64_t>,
                        decltype(sums.first)...>(),
                  "`work` takes (i) or (row), and then a Sum for each output, "
                  "and returns nothing.");
    if constexpr (kIsLambda<Work>) {
      if (device.on_gpu()) {
        return Cuda<Device>{*this}.template Run<kByRow>(n, copies, work.gpu, sums...);
      }
    }
    auto each = ForEachCopy<kByRow>(body, n, copies, sums...);
    OnCpu(RangeFor<WholeRange, decltype(each)>(BestIsa()), &each, copies, total);
    (OnCpu(RangeFor<AddCopies, Sums>(BestIsa()), &sums,
           sums.needs_total() ? sums.size : 0, sums.size * copies),
     ...);
  }

  const Device& device;
  AllBounds& bounds;
};

}  // namespace internal

template <typename Device>
template <typename Work>
void Loops<Device>::ParallelFor(int64_t n, const Work& work,
                                int64_t cost) const {
  using namespace internal;
  using Body = std::decay_t<decltype(CpuPart(work))>;
  constexpr bool kByRange = Takes<Body, int64_t, int64_t>();
  constexpr bool kByIndex = Takes<Body, int64_t>();
  static_assert(kByRange || kByIndex || Takes<Body, Row>(),
                "`work` takes (i), (row) or (begin, end), and returns nothing. "
                "For an error, use opkit::Require.");
  const Driver<Device> driver(*this);
  if constexpr (kIsLambda<Work>) {
    if (driver.device.on_gpu())
      return Cuda<Device>{driver}.template Run<!kByIndex>(n, 1, work.gpu);
  }
  using Loop =
      std::conditional_t<kByRange, WholeRange,
                         std::conditional_t<kByIndex, EachIndex, EachRow>>;
  driver.OnCpu(RangeFor<Loop, Body>(BestIsa()), &CpuPart(work), n,
               TotalCost(n, cost));
}

template <typename Device>
template <typename Outputs, typename Work>
void Loops<Device>::ParallelSum(int64_t n, const Outputs& into,
                                const Work& work, int64_t cost) const {
  using namespace internal;
  const Driver<Device> driver(*this);
  n = AtLeast(n, int64_t{0});
  into([&](auto... outputs) {
    const int64_t total = TotalCost(n, cost);
    int64_t copies = CountCopies(n, total, (int64_t(outputs.size()) + ...));
    if (!driver.device.on_gpu())  // Twice the threads, to balance their loads.
      copies = AtMost(copies, 2 * (total / kCostPerThread) + 1);
#ifdef OPKIT_CHECKED
    if (total < kCostPerThread)  // Races show only between copies.
      copies = AtLeast(copies, AtMost(n, int64_t{4}));
#endif
    driver.Add(n, work, total, copies, Partials(driver, outputs, copies)...);
  });
}

template <typename Device>
Bounds Loops<Device>::Bounds(const char* name, int64_t limit) const {
  using namespace internal;
  const Device& device = static_cast<const Device&>(*this);
  limit = AtLeast(limit, int64_t{0});
  if (bounds_.count == AllBounds::kMost)
    device.Fail(kInternalCode, "A kernel can make up to 8 Bounds. Reuse one.");
  if (device.has_failed()) return LoopAccess::BoundsOf(limit, nullptr);
  auto* bad = static_cast<BadIndex*>(device.Scratch(sizeof(BadIndex)));
  if (bad && !device.on_gpu()) *bad = {};
  bounds_.each[bounds_.count++] = {name, limit, bad};
  return LoopAccess::BoundsOf(limit, bad);
}

}  // namespace opkit

#ifdef __CUDACC__
#include "cuda_loops.h"
#endif

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_LOOP_DRIVER_H_
