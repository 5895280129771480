// Loops, reductions and scatters, written once for the CPU and for a GPU.
// opkit/op.h includes this header, and its Context is a Loops. For a classic
// op, tf_ops/common/loops.h has one.
//
// On the CPU, results have the same bits with any number of threads and any
// vector instructions, unless a loop calls AtomicAdd.

#ifndef TF_OPS_PORTABLE_OPKIT_LOOPS_H_
#define TF_OPS_PORTABLE_OPKIT_LOOPS_H_

#include <cstdint>
#include <type_traits>

#include "private/loops_base.h"

// Compiles the body of a loop for the CPU and for a GPU:
//
//   context.ParallelFor(n, OPKIT_LAMBDA([=](int64_t i) { y[i] = 2 * x[i]; }));
//
// It may capture numbers, tensors and Bounds, and call functions that are
// marked OPKIT_HOST_DEVICE. It cannot throw. Under nvcc, it counts as one line.
#define OPKIT_LAMBDA OPKIT_PRIVATE_LAMBDA
#define OPKIT_HOST_DEVICE OPKIT_PRIVATE_ANYWHERE

namespace opkit {

// ---- Within one call of a loop's body

// These combine f(0) to f(n - 1), in 32 interleaved parts so that they can be
// vectorized. `f` must have no side effect. Half types give a float, and
// integers add up in 64 bits. A NaN makes the result NaN. If n is 0, they give
// 0, the lowest value (-infinity), and the highest.
//
// On a GPU they run on one thread, so for long rows use those of Row.
template <typename F>
OPKIT_HOST_DEVICE auto ReduceSum(int64_t n, const F& f);
template <typename F>
OPKIT_HOST_DEVICE auto ReduceMax(int64_t n, const F& f);
template <typename F>
OPKIT_HOST_DEVICE auto ReduceMin(int64_t n, const F& f);

// A body that takes a Row in place of an int64_t works on one row of a tensor,
// and can use the Row as its index.
//
// On a GPU, a Row is a warp of 32 threads, which share the work of these
// methods and so read neighbouring elements. The rest of the body runs on all
// 32 with equal values. So outside ForEach, assign to an element or add to a
// Sum, but do not update an element, as `y[row] += v` does.
class Row {
 public:
  OPKIT_HOST_DEVICE operator int64_t() const { return index_; }

  // Calls f(j) for each j in [0, n). No call may touch what another writes,
  // except for a Sum.
  template <typename F>
  OPKIT_HOST_DEVICE void ForEach(int64_t n, const F& f) const;

  template <typename F>
  OPKIT_HOST_DEVICE auto ReduceSum(int64_t n, const F& f) const;
  template <typename F>
  OPKIT_HOST_DEVICE auto ReduceMax(int64_t n, const F& f) const;
  template <typename F>
  OPKIT_HOST_DEVICE auto ReduceMin(int64_t n, const F& f) const;

 private:
  friend struct internal::LoopAccess;
  int64_t index_;
  internal::Lanes* lanes_;
};

// The range [0, limit), for indexes that come from the data:
//
//   const opkit::Bounds rows = context.Bounds("ids", table.dim(0));
//   context.ParallelFor(n, OPKIT_LAMBDA([=](int64_t i) {
//     if (rows.Contains(ids[i])) y[i] = table[ids[i]];
//   }));
class Bounds {
 public:
  // If this returns false, the op fails when the loop ends, with an
  // InvalidArgument error that gives the index.
  OPKIT_HOST_DEVICE bool Contains(int64_t index) const;

 private:
  friend struct internal::LoopAccess;
  int64_t limit_;
  internal::BadIndex* bad_;
};

// ---- Across the calls of a loop

// What a body of ParallelSum gets for each output. It is indexed like that
// output, and its elements support only +=.
template <typename T, int kRank>
class Sum {
 public:
  OPKIT_HOST_DEVICE internal::Addend<T> operator[](int64_t index) const;
  template <typename... Indexes>
  OPKIT_HOST_DEVICE internal::Addend<T> operator()(Indexes... indexes) const;

 private:
  friend struct internal::LoopAccess;
  T* data_;
  int64_t size_, dims_[kRank > 0 ? kRank : 1];
  internal::Lanes* lanes_;
};

// Lists the outputs of a ParallelSum: tensors, or anything else with data() and
// size().
template <typename... Outputs>
auto Into(Outputs... outputs) {
  return [=](const auto& use) { use(outputs...); };
}

// Adds to a float, a double, or an integer of 32 or 64 bits, that other calls
// may add to as well. Set the element in an earlier loop. ParallelSum is much
// faster on the CPU, and also takes half types.
//
// A sum of floats then depends on the order of the calls. So if the framework
// is set to be deterministic, the library's loops run on one thread of the CPU,
// and on a GPU the op fails with an Unimplemented error.
template <typename T, typename Value>
OPKIT_HOST_DEVICE void AtomicAdd(T& element, Value value);

// ---- Loops

// `Device` derives from this class, and supplies the threads and the memory.
template <typename Device>
class Loops {
 public:
  // Calls work(i) for each i in [0, n), in any order, on the intra-op threads
  // and with the widest vectors that this CPU has. With an OPKIT_LAMBDA, it
  // runs on the kernel's device. No call may touch what another writes.
  //
  // `work` takes an int64_t or a Row. On the CPU it may instead take (begin,
  // end), and loop by itself. `cost` is about the number of elements that a
  // call handles, or the nanoseconds that it takes: small loops stay on this
  // thread.
  template <typename Work>
  void ParallelFor(int64_t n, const Work& work, int64_t cost = 1) const;

  // A ParallelFor whose calls may add to the same elements, as in a scatter or
  // the gradient of a weight:
  //
  //   context.ParallelSum(n, opkit::Into(counts),
  //       OPKIT_LAMBDA([=](int64_t i, auto sum) { sum[bins[i]] += 1; }));
  //
  // `work` also takes a Sum for each output. The sums start at zero, and are
  // written to the outputs at the end. Half types add up in float.
  //
  // On a GPU, the order of the additions may vary, unless the framework is set
  // to be deterministic. That setting makes the loop much slower there.
  template <typename Outputs, typename Work>
  void ParallelSum(int64_t n, const Outputs& into, const Work& work,
                   int64_t cost = 1) const;

  // `name` is the input that holds the indexes. A kernel can make up to 8 of
  // these. On a GPU, each later loop then waits until its work is done.
  opkit::Bounds Bounds(const char* name, int64_t limit) const;

 private:
  friend struct internal::LoopAccess;
  mutable internal::AllBounds bounds_;
};

}  // namespace opkit

#include "private/loop_driver.h"

#endif  // TF_OPS_PORTABLE_OPKIT_LOOPS_H_
