// The part of ONNX Runtime's C API that the adapter needs. Its wheels have no
// headers. The API is a table of functions, which grows only at its end.

#ifndef TF_OPS_PORTABLE_ONNXRUNTIME_C_API_H_
#define TF_OPS_PORTABLE_ONNXRUNTIME_C_API_H_

#include "opkit/op.h"

namespace opkit::internal::onnxruntime {

// Each release 1.N has the API of version N.
constexpr int kOldestApi = 18, kNewestApi = 24;

using Error = struct OpaqueError*;  // An OrtStatus. Null is success.
enum ErrorCode { kFail = 1, kInvalidArgument = 2, kNotImplemented = 9 };

struct ApiBase {
  void* const* (*api)(uint32_t version);
  Text (*release)();
};

// An OrtCustomOp.
struct CustomOp {
  using Self = const CustomOp*;
  uint32_t version;
  void* create_v1;
  Text (*name)(Self), (*provider)(Self);
  int (*input_type)(Self, size_t);
  size_t (*input_count)(Self);
  int (*output_type)(Self, size_t);
  size_t (*output_count)(Self);
  void* compute_v1;
  void (*destroy)(void* kernel);
  int (*input_kind)(Self, size_t), (*output_kind)(Self, size_t);
  int (*input_memory)(Self, size_t);
  int (*fewest_inputs)(Self), (*inputs_share_a_type)(Self);
  int (*fewest_outputs)(Self), (*outputs_share_a_type)(Self);
  Error (*create)(Self, const void* api, Handle info, void** kernel);
  Error (*compute)(void* kernel, Handle context);
  // Must stay null. It would be given an unknown rank as a scalar, and a size
  // of -1 that it returned would be folded into the model as a constant.
  void* infer;
  void *versions[2], *aliasing[4];
};
constexpr int kVariadic = 2;
constexpr size_t kLongestKey = 128;  // Of a session's config entry.

// By ONNX's TensorProto.DataType.
// clang-format off
constexpr Type kTensorTypes[] = {
    Type::kAny, Type::kFloat32, Type::kUInt8, Type::kInt8, Type::kUInt16,
    Type::kInt16, Type::kInt32, Type::kInt64, Type::kString, Type::kBool,
    Type::kFloat16, Type::kFloat64, Type::kUInt32, Type::kUInt64,
    Type::kComplex64, Type::kComplex128, Type::kBFloat16};
// clang-format on

OPKIT_PRIVATE_VARIABLE void* const* api;
OPKIT_PRIVATE_VARIABLE int api_version;

// The function at an index of the table.
template <int kIndex, typename Result, typename... Parameters>
struct Function {
  Result operator()(Parameters... arguments) const {
    return reinterpret_cast<Result (*)(Parameters...)>(api[kIndex])(
        arguments...);
  }
};

constexpr Function<0, Error, int, Text> CreateStatus;
constexpr Function<2, Text, Error> GetErrorMessage;
constexpr Function<93, void, Error> ReleaseStatus;
constexpr Function<98, void, Handle> ReleaseTypeInfo;
constexpr Function<99, void, Handle> ReleaseTensorTypeAndShapeInfo;

[[noreturn]] OPKIT_PRIVATE_COLD void Throw(Error error) {
  const Status status(Code::kInternal, GetErrorMessage(error));
  ReleaseStatus(error);
  throw status;
}

// One that may fail. A call throws its error.
template <int kIndex, typename... Parameters>
struct Checked {
  void operator()(Parameters... arguments) const {
    if (Error error = Function<kIndex, Error, Parameters...>()(arguments...))
      Throw(error);
  }
};

// clang-format off
constexpr Checked<26, Text, Handle*> CreateCustomOpDomain;
constexpr Checked<27, Handle, const CustomOp*> CustomOpDomain_Add;
constexpr Checked<28, Handle, Handle> AddCustomOpDomain;
constexpr Checked<51, Handle, void**> GetTensorMutableData;
constexpr Checked<53, Handle, size_t*> GetStringTensorDataLength;
constexpr Checked<54, Handle, void*, size_t, size_t*, size_t> GetStringTensorContent;
constexpr Checked<55, Handle, Handle*> CastTypeInfoToTensorInfo;
constexpr Checked<60, Handle, int*> GetTensorElementType;
constexpr Checked<61, Handle, size_t*> GetDimensionsCount;
constexpr Checked<62, Handle, int64_t*, size_t> GetDimensions;
constexpr Checked<65, Handle, Handle*> GetTensorTypeAndShape;
constexpr Checked<87, Handle, Text, char*, size_t*> KernelInfoGetAttribute_string;
constexpr Checked<90, Handle, size_t, Handle*> KernelContext_GetInput;
constexpr Checked<91, Handle, size_t, const int64_t*, size_t, Handle*> KernelContext_GetOutput;
constexpr Checked<130, Handle, Text, Text> AddSessionConfigEntry;
constexpr Checked<230, Handle, size_t*> KernelInfo_GetInputCount;
constexpr Checked<231, Handle, size_t*> KernelInfo_GetOutputCount;
constexpr Checked<234, Handle, size_t, Handle*> KernelInfo_GetInputTypeInfo;
constexpr Checked<235, Handle, size_t, Handle*> KernelInfo_GetOutputTypeInfo;
constexpr Checked<237, Handle, Text, int*> HasSessionConfigEntry;
constexpr Checked<252, Handle, size_t, size_t, char**> GetResizedStringTensorElementBuffer;
constexpr Checked<274, Handle, void (*)(void*, size_t), size_t, size_t, void*> KernelContext_ParallelFor;
// From version 24.
constexpr Checked<414, Handle, int*, const int64_t**, size_t*> GetTensorElementTypeAndShapeDataReference;
// clang-format on

}  // namespace opkit::internal::onnxruntime

#endif  // TF_OPS_PORTABLE_ONNXRUNTIME_C_API_H_
