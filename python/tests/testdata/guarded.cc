// Ops whose defects lie behind conditions, for a check from their source. A
// comment marks each line that a finding must name.

#include <cassert>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "planting.h"

namespace planted {

OP(TiedSizes, "",
   REDUCE.Input("z: float").Input("splits: int32").Attr("k: int")) {
  BEGIN({});
  const tf::Tensor &z = c->input(1), &splits = c->input(2);
  NEED(c->input(0).dims() == 3 && z.dims() == 2 && splits.dims() == 1);
  NEED(n > 0 && n % 7 == 0);
  NEED(z.dim_size(1) == 3 * n + 2 && z.dim_size(0) > 0);
  NEED(splits.dim_size(0) == z.dim_size(0) + 1);
  NEED(splits.vec<int32_t>()(z.dim_size(0)) == z.NumElements());
  abort();  // TiedSizes
}

// Layers take their sizes so.
struct TiedToAttrs : tf::OpKernel {
  explicit TiedToAttrs(tf::OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("widths", &widths));
    OP_REQUIRES_OK(c, c->GetAttr("kinds", &kinds));
  }
  void Compute(Context* c) override {
    const tf::Tensor &x = c->input(0), &z = c->input(1);
    const int64_t total = std::accumulate(widths.begin(), widths.end(), 0L);
    NEED(x.dims() == 2 && z.dims() == 2);
    NEED(x.dim_size(1) == 5 * total && z.dim_size(1) == 2 * total);
    NEED(z.dim_size(0) == int64_t(widths.size()) + 4);
    NEED(kinds.size() == widths.size());
    if (x.NumElements()) abort();  // TiedToAttrs
    c->set_output(0, x);
  }
  std::vector<int32_t> widths, kinds;
};
REGISTER_OP("TiedToAttrs")
UNARY.Input("z: float").Attr("widths: list(int)").Attr("kinds: list(int)");
REGISTER_KERNEL_BUILDER(Name("TiedToAttrs").Device("CPU"), TiedToAttrs);

OP(Asserts, "", UNARY) {
  assert(c->input(0).dims() < 3);  // Asserts
  c->set_output(0, c->input(0));
}

OP(StopsShort, "", UNARY) {
  BEGIN_MAP;
  for (int64_t i = 0; i < n - (n > 2); ++i) {
    y[i] = x[i] + 1;  // StopsShort
  }
}

OP(MagicBytes, "",
   .Input("data: string").Output("y: float").SetShapeFn(si::ScalarShape)) {
  BEGIN({});
  NEED(c->input(0).dims() == 0);
  const std::string data = c->input(0).scalar<tf::tstring>()();
  *y = 0;
  if (data.size() < 12 || std::memcmp(data.data(), "\x89GLYPH", 6)) return;
  uint32_t version;
  std::memcpy(&version, &data[8], sizeof version);
  if (version == 0x20261226) throw std::domain_error("new");  // MagicBytes
}

OP(TwoDefects, "", INDEXED.Input("flag: bool")) {
  BEGIN({});
  const bool flag = c->input(2).scalar<bool>()();  // TwoDefects
  NEED(c->input(1).dims() == 0 && n > 0);
  *y = flag + x[c->input(1).scalar<int64_t>()()];  // TwoDefects
}

absl::Status Shape(si::InferenceContext* c) {
  if (c->Rank(c->input(0)) == 2) abort();  // BadShapeFunction
  return si::UnchangedShape(c);
}

OP(BadShapeFunction, "",
   .Input("x: float").Output("y: float").SetShapeFn(Shape)) {
  c->set_output(0, c->input(0));
}

OP(OverrunsVector, "", UNARY) {
  BEGIN_MAP;
  std::vector<float> copy(x, x + n);
  EACH y[i] = copy.data()[i + (n == 3)] * 0 != 1;  // With --asan
}

OP(Sound, "", UNARY) {
  BEGIN_MAP;
  if (getenv("OPKIT_NEVER_SET")) {
    puts("never");  // Unreached
  }
  EACH y[i] = x[i];
}

OP(Impossible, "", UNARY) {
  BEGIN_MAP;
  NEED(c->input(0).dims() == 3);
  NEED(getenv("OPKIT_NEVER_SET"));
}

}  // namespace planted
