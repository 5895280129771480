// y = k x, as one of ONNX Runtime's own "lite" custom ops.

#define ORT_API_MANUAL_INIT
#include "onnxruntime_lite_custom_op.h"

namespace {

struct Times {
  Times(const OrtApi*, const OrtKernelInfo* info)
      : k(Ort::ConstKernelInfo(info).GetAttribute<float>("k")) {}

  void Compute(const Ort::Custom::Tensor<float>& input,
               Ort::Custom::Tensor<float>& output) {
    const float *x = input.Data(), factor = k;
    float* y = output.Allocate(input.Shape());
    for (int64_t i = 0, n = input.NumberOfElement(); i < n; ++i)
      y[i] = factor * x[i];
  }

  float k;
};

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                        const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  auto* domain = new Ort::CustomOpDomain("peer");
  domain->Add(
      Ort::Custom::CreateLiteCustomOp<Times>("Times", "CPUExecutionProvider"));
  return Ort::GetApi().AddCustomOpDomain(options, *domain);
}
