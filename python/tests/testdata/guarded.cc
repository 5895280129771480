// Ops whose defects lie behind conditions, for a check from their source. A
// comment marks each line that a finding must name.

#include <cstring>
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
