// Bilinear sampling of images at points (x, y), in pixels, with zeros outside.

#include "plain.h"

// One of the four pixels around a point. Outside the image its weight is zero.
struct Corner {
  template <typename T>
  Corner(Input<T, 4> image, float x, float y, int right, int down) {
    const float px = opkit::Floor(x) + right, py = opkit::Floor(y) + down;
    const bool is_inside =
        px >= 0 && px < image.dim(2) && py >= 0 && py < image.dim(1);
    const float wx = 1 - opkit::Abs(x - px), wy = 1 - opkit::Abs(y - py);
    if (!is_inside) return;
    column = px, line = py, weight = wx * wy;
    by_x = right ? wy : -wy, by_y = down ? wx : -wx;
  }
  int64_t column = 0, line = 0;
  float weight = 0, by_x = 0, by_y = 0;  // The weight, and its derivatives.
};

template <typename T>
void Resample(Context& context, Input<T, 4> image, Input<T, 3> points,
              Output<T, 3> y) {
  const int64_t n = points.dim(1), channels = image.dim(3);
  context.ParallelFor(
      points.dim(0) * n,
      [=](int64_t i) {
        const int64_t b = i / n;
        const float px = points[2 * i], py = points[2 * i + 1];
        const Corner p(image, px, py, 0, 0), q(image, px, py, 1, 0),
            r(image, px, py, 0, 1), s(image, px, py, 1, 1);
        for (int64_t c = 0; c < channels; ++c) {
          const auto term = [=](Corner at) {
            return at.weight * image(b, at.line, at.column, c);
          };
          y[i * channels + c] = term(p) + term(q) + term(r) + term(s);
        }
      },
      4 * channels);
}

template <typename T>
void ResampleGrad(Context& context, Input<T, 4> image, Input<T, 3> points,
                  Input<T, 3> y_grad, Output<T, 4> image_grad,
                  Output<T, 3> points_grad) {
  const int64_t n = points.dim(1), channels = image.dim(3);
  context.ParallelSum(
      points.dim(0) * n, opkit::Into(image_grad),
      [=](int64_t i, auto sum) {
        const int64_t b = i / n;
        float by_x = 0, by_y = 0;
        for (int corner = 0; corner < 4; ++corner) {
          const Corner at(image, points[2 * i], points[2 * i + 1], corner % 2,
                          corner / 2);
          const float dot = opkit::ReduceSum(channels, [=](int64_t c) {
            return y_grad[i * channels + c] * image(b, at.line, at.column, c);
          });
          by_x += at.by_x * dot, by_y += at.by_y * dot;
          for (int64_t c = 0; c < channels; ++c)
            sum(b, at.line, at.column, c) +=
                at.weight * y_grad[i * channels + c];
        }
        points_grad[2 * i] = by_x, points_grad[2 * i + 1] = by_y;
      },
      8 * channels);
}

opkit::Shape Sampled(Shapes& s) {
  const opkit::Shape image = s.Input(0), points = s.Input(1);
  opkit::Require(points[2] == 2, "A point has two coordinates");
  opkit::Require(image[1] * image[2] > 0, "An image needs a pixel");
  return {opkit::Merge(image[0], points[0]), points[1], image[3]};
}

PLAIN_OP(Resample)
    .Input("image: T")
    .Input("points: T")
    .Output("y: T")
    .Shape([](Shapes& s) { s.SetOutput(0, Sampled(s)); })
    .Gradient("PlainResampleGrad");
PLAIN_OP(ResampleGrad)
    .Input("image: T")
    .Input("points: T")
    .Input("y_grad: T")
    .Output("image_grad: T")
    .Output("points_grad: T")
    .Shape([](Shapes& s) {
      opkit::Merge(Sampled(s), s.Input(2));
      s.SetOutput(0, s.Input(0)), s.SetOutput(1, s.Input(1));
    });
