// The start of each of LiteRT's structs that a delegate needs. Its wheels have
// no headers and export no functions, so all goes through a context's pointers.

#ifndef TF_OPS_PORTABLE_LITERT_C_API_H_
#define TF_OPS_PORTABLE_LITERT_C_API_H_

#include <cstddef>
#include <cstdint>

#include "opkit/op.h"

namespace opkit::internal::litert {

struct Ints {
  int* begin() { return &size + 1; }
  int* end() { return begin() + size; }
  int size;
};

enum Allocation { kInModel = 1, kDynamic = 4, kFolded = 5 };

struct Tensor {
  int type;
  void* data;
  Ints* dims;
  float scale;
  int32_t zero_point;
  int allocation;
  char rest[76];
};
static_assert(sizeof(Tensor) == 112);

struct Node {
  Ints *inputs, *outputs, *intermediates, *temporaries;
  void *user_data, *builtin_data;
  const char* options;
  int options_size;
};

struct Context;

struct Delegate {
  void* data;
  int (*prepare)(Context*, Delegate*);
  void* buffer_functions[3];
  int64_t flags;
  void* opaque_builder;
};
constexpr int64_t kAllowsDynamicTensors = 1;

struct DelegateParams {
  Delegate* delegate;
  Ints *nodes, *inputs, *outputs;
};

struct Registration {
  void* (*init)(Context*, const char*, size_t);
  void (*free)(Context*, void*);
  int (*prepare)(Context*, Node*), (*invoke)(Context*, Node*);
  void* profiling;
  int32_t code;
  const char* name;
  int version;
  void *external, *async;
  uint64_t in_place;
};
constexpr int32_t kCustomOp = 32;

struct Context {
  size_t tensor_count;
  int (*plan)(Context*, Ints**);
  Tensor* tensors;
  void* impl;
  int (*resize)(Context*, Tensor*, Ints*);
  void (*report)(Context*, const char*, ...);
  void* add_tensors;
  int (*node)(Context*, int, Node**, Registration**);
  int (*replace)(Context*, Registration, const Ints*, Delegate*);
};

// By a tensor's TfLiteType, and by the TensorType of an attr in a model.
// clang-format off
constexpr Type kTensorTypes[] = {
    Type::kAny, Type::kFloat32, Type::kInt32, Type::kUInt8, Type::kInt64,
    Type::kAny, Type::kBool, Type::kInt16, Type::kComplex64, Type::kInt8,
    Type::kFloat16, Type::kFloat64, Type::kComplex128, Type::kUInt64,
    Type::kAny, Type::kAny, Type::kUInt32, Type::kUInt16, Type::kAny,
    Type::kBFloat16};
constexpr Type kAttrTypes[] = {
    Type::kFloat32, Type::kFloat16, Type::kInt32, Type::kUInt8, Type::kInt64,
    Type::kString, Type::kBool, Type::kInt16, Type::kComplex64, Type::kInt8,
    Type::kFloat64, Type::kComplex128, Type::kUInt64, Type::kAny, Type::kAny,
    Type::kUInt32, Type::kUInt16, Type::kAny, Type::kBFloat16};
// clang-format on

}  // namespace opkit::internal::litert

#endif  // TF_OPS_PORTABLE_LITERT_C_API_H_
