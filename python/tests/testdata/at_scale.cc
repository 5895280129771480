// Ops that go wrong only on large inputs, each beside sound ones that resemble
// it. A comment marks each line that `opkit check` must name for an op.

#include <algorithm>
#include <mutex>
#include <unistd.h>
#include <vector>

#include "opkit/op.h"

namespace {

using opkit::BFloat16, opkit::Context, opkit::Half;
using In = opkit::Input<float, 2>;
using Out = opkit::Output<float, 2>;
using Sums = opkit::Output<float, 1>;

void Columns(opkit::Shapes& shapes) {
  shapes.SetOutput(0, {shapes.Input(0)[1]});
}

#define OP(name, rule) \
  OPKIT_OP(#name).Input("x: float").Output("y: float").Shape(rule).Kernels(name)

// ---- Calls that share memory

float Paused(float x, int64_t row) {
  if (row % 8192 == 8191) usleep(200);
  return x;
}

void SharesSums(Context& context, In x, Sums y) {
  std::fill(y.begin(), y.end(), 0);
  context.ParallelFor(x.dim(0), [=](int64_t row) {
    for (int64_t j = 0; j < x.dim(1); ++j) {
      // The pause makes threads overlap, even on a busy machine.
      y[j] = Paused(y[j], row) + x(row, j);  // SharesSums
    }
  });
}
OP(SharesSums, Columns);

void ReadsNeighbor(Context& context, In x, Out y) {
  context.ParallelFor(x.size(), [=](int64_t begin, int64_t end) {
    float* to = y.data();
    for (int64_t i = begin; i < end; ++i) {
      const volatile float before = i >= 4 ? to[i - 4] : 0;  // ReadsNeighbor
      to[i] = x[i] + before;                                 // ReadsNeighbor
    }
  });
}
OP(ReadsNeighbor, opkit::SameAsInput);

void SharesScratch(Context& context, In x, Out y) {
  std::vector<float> row(x.dim(1));
  context.ParallelFor(x.size() ? x.dim(0) : 0, [&](int64_t i) {
    std::memcpy(row.data(), &x(i, 0), 4 * row.size());  // SharesScratch
    std::reverse_copy(row.begin(), row.end(), &y(i, 0));
  });
}
OP(SharesScratch, opkit::SameAsInput);

void SoundAtomic(Context& context, In x, Sums y) {
  std::vector<int64_t> counts(y.size());
  context.ParallelFor(x.size(), [&](int64_t i) {
    __atomic_fetch_add(&counts[i % y.size()], x[i] > 0, __ATOMIC_RELAXED);
  });
  std::copy(counts.begin(), counts.end(), y.begin());
}
OP(SoundAtomic, Columns);

void SoundLocked(Context& context, In x, Sums y) {
  std::fill(y.begin(), y.end(), 0);
  std::mutex mutex;
  context.ParallelFor(x.size(), [&](int64_t i) {
    const std::lock_guard<std::mutex> lock(mutex);
    y[i % y.size()] += x[i] > 0;
  });
}
OP(SoundLocked, Columns);

void SoundScratch(Context& context, In x, Out y) {
  const auto doubled = context.Temporary<float, 2>(x.shape());
  const int64_t rows = x.size() ? x.dim(0) : 0;
  context.ParallelFor(rows, [=](int64_t i) {
    thread_local std::vector<float> kept;
    kept.assign(&x(i, 0), &x(i, 0) + x.dim(1));
    const std::vector<float> own = kept;
    for (int64_t j = 0; j < x.dim(1); ++j) doubled(i, j) = own[j] + kept[j];
  });
  context.ParallelFor(x.size(), [=](int64_t i) {
    static const std::vector<float> table(1, 2);
    y[i] = doubled[x.size() - 1 - i] * table[0];
  });
}
OP(SoundScratch, opkit::SameAsInput);

void SoundInPlace(Context& context, In x, Out y) {
  context.ParallelFor(x.size(), [=](int64_t i) { y[i] = x[i], y[i] *= 2; });
}
OP(SoundInPlace, opkit::Elementwise).InPlace("x", "y");

// ---- Sizes in an int

void IntSize(In x, Out y) {
  const unsigned n = x.size();
  std::copy_n(x.data(), n, y.data());
}
OP(IntSize, opkit::Elementwise);

void IntCounter(In x, Out y) {
  for (int i = 0; i < x.size(); ++i) y[i] = x[i];  // IntCounter
}
OP(IntCounter, opkit::Elementwise);

void IntProduct(In x, Out y) {
  opkit::Require(x.dim(0) <= INT32_MAX && x.dim(1) <= INT32_MAX, "Too long");
  const int rows = x.dim(0), width = x.dim(1);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < width; ++j) {
      y[i * width + j] = x(i, j);  // IntProduct
    }
  }
}
OP(IntProduct, opkit::Elementwise);

void IntParameter(Context& context, In x, Out y) {
  context.ParallelFor(x.size(), [=](int i) { y[i] = x[i]; });
}
OP(IntParameter, opkit::Elementwise);

void SoundChecksSize(In x, Out y) {
  opkit::Require(x.size() <= INT32_MAX, "Too large");
  IntCounter(x, y);
}
OP(SoundChecksSize, opkit::Elementwise);

void SoundChoosesIndex(In x, Out y) {
  if (x.size() <= INT32_MAX) return IntCounter(x, y);
  for (int64_t start = 0; start < x.size(); start += 4096) {
    const int count = opkit::Min(4096, x.size() - start);
    for (int i = 0; i < count; ++i) y[start + i] = x[start + i];
  }
}
OP(SoundChoosesIndex, opkit::Elementwise);

void SoundFirstRow(In x, Sums y) {
  for (int64_t j = 0; j < y.size(); ++j) y[j] = x.size() ? x(0, j) : 0;
}
OP(SoundFirstRow, Columns);

// ---- Sums in a half type

template <typename T, typename Sum>
void Normalize(opkit::Input<T, 2> x, opkit::Input<T, 1> w,
               opkit::Output<T, 2> y) {
  opkit::Require(w.size() == x.dim(1), "Need a weight for each column");
  for (int64_t i = 0; i < x.dim(0); ++i) {
    Sum sum = Sum(0);
    for (int64_t j = 0; j < w.size(); ++j) sum = sum + x(i, j) * w[j];
    for (int64_t j = 0; j < w.size(); ++j) y(i, j) = T(x(i, j) / sum);
  }
}

#define NORMALIZE(name, HalfSum)                                     \
  OPKIT_OP(name)                                                     \
      .Input("x: T")                                                 \
      .Input("w: T")                                                 \
      .Output("y: T")                                                \
      .Attr("T: {half, bfloat16, float}")                            \
      .Shape(opkit::SameAsInput)                                     \
      .Kernels(Normalize<Half, HalfSum>, Normalize<BFloat16, float>, \
               Normalize<float, float>)
NORMALIZE("HalfSum", Half);
NORMALIZE("SoundSum", float);

}  // namespace
