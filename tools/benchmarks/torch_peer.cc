// SoftClip as a native C++ op of PyTorch's.

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

namespace {

at::Tensor SoftClip(const at::Tensor& given, double wide_limit) {
  const float limit = wide_limit;
  TORCH_CHECK(limit > 0, "Need limit > 0");
  const at::Tensor input = given.contiguous();
  at::Tensor output = at::empty(input.sizes(), input.options());
  const float* x = input.const_data_ptr<float>();
  float* y = output.mutable_data_ptr<float>();
  at::parallel_for(0, input.numel(), 1 << 17, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      y[i] = x[i] / (1 + (x[i] < 0 ? -x[i] : x[i]) / limit);
  });
  return output;
}

}  // namespace

TORCH_LIBRARY(peer, library) {
  library.def("plain(Tensor x, float limit) -> Tensor");
  library.def("trained(Tensor x, float limit) -> Tensor");
}

TORCH_LIBRARY_IMPL(peer, CPU, library) {
  library.impl("plain", SoftClip);
  library.impl("trained", SoftClip);
}
