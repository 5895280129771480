// Non-maximum suppression, as two portable ops. The first has an output whose
// size depends on the data. The second pads its output to a fixed size, so it
// also runs in XLA and JAX.

#include <algorithm>
#include <vector>

#include "opkit/op.h"

namespace {

// A box, given as y1, x1, y2, x2 of any two opposite corners.
struct Box {
  explicit Box(const float* at)
      : top(std::min(at[0], at[2])),
        left(std::min(at[1], at[3])),
        bottom(std::max(at[0], at[2])),
        right(std::max(at[1], at[3])) {}
  float Area() const { return (bottom - top) * (right - left); }

  float top, left, bottom, right;
};

float IntersectionOverUnion(const Box& a, const Box& b) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (!(height > 0 && width > 0)) return 0;
  return height * width / (a.Area() + b.Area() - height * width);
}

// Returns the boxes to keep, best first. A NaN score drops its box.
std::vector<int32_t> Select(const float* boxes, const float* scores, int64_t n,
                            int64_t most, float threshold) {
  opkit::Require(threshold >= 0 && threshold <= 1,
                 "Need iou_threshold from 0 to 1, got ", threshold);
  opkit::Require(n <= INT32_MAX, "Need under 2^31 boxes, got ", n);
  std::vector<int32_t> order, kept;
  for (int32_t i = 0; i < n; ++i)
    if (scores[i] == scores[i]) order.push_back(i);
  std::stable_sort(order.begin(), order.end(),
                   [&](int32_t a, int32_t b) { return scores[a] > scores[b]; });
  for (int64_t i : order) {
    if (static_cast<int64_t>(kept.size()) == most) break;
    const Box box(boxes + 4 * i);
    const auto hides = [&](int64_t k) {
      return IntersectionOverUnion(Box(boxes + 4 * k), box) > threshold;
    };
    if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(i);
  }
  return kept;
}

void Suppress(opkit::Input<float, 2> boxes, opkit::Input<float, 1> scores,
              opkit::DynamicOutput<int32_t, 1> indices, float threshold) {
  const int64_t n = scores.size();
  const auto kept = Select(boxes.data(), scores.data(), n, n, threshold);
  const auto output = indices.Allocate({static_cast<int64_t>(kept.size())});
  std::copy(kept.begin(), kept.end(), output.begin());
}

void SuppressPadded(opkit::Context& context, opkit::Input<float, 3> boxes,
                    opkit::Input<float, 2> scores,
                    opkit::Output<int32_t, 2> indices, int64_t size,
                    float threshold) {
  const int64_t n = scores.dim(1);
  if (!indices.size()) return;
  const auto one_image = [&](int64_t image) {
    auto kept = Select(boxes.data() + image * n * 4, scores.data() + image * n,
                       n, size, threshold);
    kept.resize(size, -1);
    std::copy(kept.begin(), kept.end(), &indices(image, 0));
  };
  context.ParallelFor(scores.dim(0), one_image, /*cost=*/100 * n);
}

// There must be a box for each score.
opkit::Shape Boxes(const opkit::Shapes& shapes) {
  return opkit::Merge(shapes.Input(0), shapes.Input(1).Append(4));
}

void PaddedShape(opkit::Shapes& shapes) {
  shapes.SetOutput(0, {Boxes(shapes)[0], shapes.Attr<int64_t>("size")});
}

}  // namespace

OPKIT_OP("Examples>NonMaxSuppression")
    .Input("boxes: float")
    .Input("scores: float")
    .Output("indices: int32")
    .Attr("iou_threshold: float = 0.5")
    .Shape([](opkit::Shapes& shapes) { Boxes(shapes); })
    .Kernels(Suppress)
    .Doc(R"doc(
Picks boxes in order of score, skipping any that overlaps a picked box.

boxes: [n, 4], each as y1, x1, y2, x2.
scores: [n]. Among equal scores the first box wins. NaN drops a box.
iou_threshold: The largest intersection over union allowed between picks.
indices: The indices of the picked boxes, best first.
)doc");

OPKIT_OP("Examples>PaddedNonMaxSuppression")
    .Input("boxes: float")
    .Input("scores: float")
    .Output("indices: int32")
    .Attr("size: int >= 0")
    .Attr("iou_threshold: float = 0.5")
    .Shape(PaddedShape)
    .Kernels(SuppressPadded)
    .Doc(R"doc(
Does non-maximum suppression on each of a batch of images.

boxes: [images, n, 4], each as y1, x1, y2, x2.
scores: [images, n].
size: The maximum number of boxes to pick from an image.
iou_threshold: The largest intersection over union allowed between picks.
indices: [images, size]: the picked boxes, best first, and then -1.
)doc");
