// Finds TensorFlow in the process. Nothing links to it, so the library also
// loads where there is none.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_C_API_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_C_API_H_

#include "opkit/private/bindings.h"
#include "opkit/private/errors.h"
#include "opkit/private/system.h"

// Without these, a library that is built on glibc 2.34 or later would need that
// version.
#define OPKIT_PRIVATE_GLIBC(version)             \
  __asm__(".symver dladdr,dladdr@GLIBC_" version \
          "\n"                                   \
          ".symver dlopen,dlopen@GLIBC_" version \
          "\n"                                   \
          ".symver dlsym,dlsym@GLIBC_" version)
#if defined(__GLIBC__) && defined(__x86_64__)
OPKIT_PRIVATE_GLIBC("2.2.5");
#elif defined(__GLIBC__) && defined(__aarch64__)
OPKIT_PRIVATE_GLIBC("2.17");
#endif

namespace opkit::internal {

using Handle = void*;  // Any of the C API's opaque pointers.
using Text = const char*;

// Each name lacks its TF_. Only some ops call the last kOptionalFunctions,
// which are null if a program was linked without them.
constexpr size_t kOptionalFunctions = 6;
// clang-format off
#define OPKIT_PRIVATE_C_API(F) \
  F(Version, Text, ()) \
  F(NewStatus, Handle, ()) \
  F(DeleteStatus, void, (Handle)) \
  F(SetStatus, void, (Handle, Code, Text)) \
  F(GetCode, Code, (Handle)) \
  F(Message, Text, (Handle)) \
  F(NewBuffer, Bytes*, ()) \
  F(DeleteBuffer, void, (Bytes*)) \
  F(NewOpDefinitionBuilder, Handle, (Text)) \
  F(OpDefinitionBuilderAddInput, void, (Handle, Text)) \
  F(OpDefinitionBuilderAddOutput, void, (Handle, Text)) \
  F(OpDefinitionBuilderAddAttr, void, (Handle, Text)) \
  F(OpDefinitionBuilderSetShapeInferenceFunction, void, (Handle, void (*)(Handle, Handle))) \
  F(RegisterOpDefinition, void, (Handle, Handle)) \
  F(NewKernelBuilder, Handle, (Text, Text, Handle (*)(Handle), void (*)(Handle, Handle), void (*)(Handle))) \
  F(KernelBuilder_TypeConstraint, void, (Handle, Text, Type, Handle)) \
  F(RegisterKernelBuilder, void, (Text, Handle, Handle)) \
  F(GetRegisteredKernelsForOp, Bytes*, (Text, Handle)) \
  F(NewShapeHandle, Handle, ()) \
  F(DeleteShapeHandle, void, (Handle)) \
  F(NewDimensionHandle, Handle, ()) \
  F(DeleteDimensionHandle, void, (Handle)) \
  F(DimensionHandleValue, int64_t, (Handle)) \
  F(ShapeInferenceContextGetInput, void, (Handle, int, Handle, Handle)) \
  F(ShapeInferenceContextSetOutput, void, (Handle, int, Handle, Handle)) \
  F(ShapeInferenceContextSetUnknownShape, void, (Handle, Handle)) \
  F(ShapeInferenceContextRank, int64_t, (Handle, Handle)) \
  F(ShapeInferenceContextDim, void, (Handle, Handle, int64_t, Handle)) \
  F(ShapeInferenceContextScalar, Handle, (Handle)) \
  F(ShapeInferenceContextVectorFromSize, Handle, (Handle, size_t)) \
  F(ShapeInferenceContextConcatenateShapes, void, (Handle, Handle, Handle, Handle, Handle)) \
  F(OpKernelConstruction_GetNodeDef, Bytes*, (Handle, Handle)) \
  F(OpKernelConstruction_Failure, void, (Handle, Handle)) \
  F(OpKernelContext_Failure, void, (Handle, Handle)) \
  F(GetInput, void, (Handle, int, Handle*, Handle)) \
  F(ForwardInputOrAllocateOutput, Handle, (Handle, const int*, int, int, const int64_t*, int, int*, Handle)) \
  F(NumDims, int, (Handle)) \
  F(Dim, int64_t, (Handle, int)) \
  F(TensorData, void*, (Handle)) \
  F(TensorByteSize, size_t, (Handle)) \
  F(DeleteTensor, void, (Handle)) \
  F(OpDefinitionBuilderSetIsStateful, void, (Handle, bool)) \
  F(KernelBuilder_HostMemory, void, (Handle, Text)) \
  F(AllocateTemp, Handle, (Handle, Type, const int64_t*, int, const void*, Handle)) \
  F(StringGetDataPointer, Text, (const String*)) \
  F(StringGetSize, size_t, (const String*)) \
  F(StringCopy, void, (String*, Text, size_t))
// clang-format on

struct CApi {
#define OPKIT_PRIVATE_MEMBER(name, Result, parameters) Result(*name) parameters;
  OPKIT_PRIVATE_C_API(OPKIT_PRIVATE_MEMBER)
};
OPKIT_PRIVATE_VARIABLE CApi tf;

// An absl::Status, as a function returns one.
struct Returned {
  OPKIT_PRIVATE_INLINE ~Returned() {}
  // `status` is a TF_Status that holds OK. It becomes the owner.
  OPKIT_PRIVATE_INLINE void MoveTo(Handle status) const {
    std::memcpy(status, &bits, sizeof bits);
  }
  uintptr_t bits;
};

// TensorFlow's private functions. Each is null, or 0, unless bindings.h lists
// it for this version.
struct Extras {
  struct Cpu {  // Eigen::ThreadPoolDevice
    Handle pool;
    int threads;
  };
  struct Gpu {  // Eigen::GpuDevice
    struct Stream {
      Handle* (**functions)(const Stream*);
    }* stream;
  };
  const Cpu* (*cpu_of)(Handle context);
  const Gpu* (*gpu_of)(Handle context);

  // Unlike the C API's, these allocate no handles. A Tensor is a TensorShape.
  Handle (*input)(Handle context, int index);
  void* (*data)(Handle tensor);
  int64_t (*dim_size)(Handle shape, int axis);
  bool (*forward)(Handle context, int input, int output, Handle shape,
                  Handle* tensor);
  Returned (*allocate)(Handle context, int output, Handle shape,
                       Handle* tensor);

  Returned (*constant_shape)(Handle context, int input, Handle shape);
  Returned (*constant_dim)(Handle context, int input, Handle dim);
  size_t attrs_offset;  // In an InferenceContext.
  Handle (*find_attr)(Handle attrs, size_t name_size, Text name);
  Returned (*serialize)(Handle message, Bytes* buffer);
};
OPKIT_PRIVATE_VARIABLE Extras extras;

OPKIT_PRIVATE_COLD void* Symbol(Text name) {
  for (Text library : kTensorFlowLibraries)
    if (void* found = SymbolIn(library, name)) return found;
  return nullptr;
}

OPKIT_PRIVATE_COLD bool BindAt(void* function, Text name) {
  void* found = Symbol(name);
  return std::memcpy(function, &found, sizeof found), found;
}

template <typename Function>
OPKIT_PRIVATE_INLINE bool Bind(Function*& function, Text name) {
  return BindAt(&function, name);
}

// Ends a text at its first `separator`, and returns what followed, or null.
OPKIT_PRIVATE_COLD char* Cut(char* text, char separator) {
  char* end = text ? std::strchr(text, separator) : nullptr;
  return end ? (*end = 0, end + 1) : nullptr;
}

// Fills `extras` from a table like that of bindings.h. Returns whether the
// table has a line for this minor version.
OPKIT_PRIVATE_COLD bool BindExtras(Text table, unsigned long minor) {
#define OPKIT_PRIVATE_EXTRA(name) \
  {                               \
    #name, &extras.name           \
  }
  const struct {
    Text name;
    void* member;
  } members[] = {
      OPKIT_PRIVATE_EXTRA(cpu_of),       OPKIT_PRIVATE_EXTRA(gpu_of),
      OPKIT_PRIVATE_EXTRA(input),        OPKIT_PRIVATE_EXTRA(data),
      OPKIT_PRIVATE_EXTRA(dim_size),     OPKIT_PRIVATE_EXTRA(forward),
      OPKIT_PRIVATE_EXTRA(allocate),     OPKIT_PRIVATE_EXTRA(constant_shape),
      OPKIT_PRIVATE_EXTRA(constant_dim), OPKIT_PRIVATE_EXTRA(find_attr),
      OPKIT_PRIVATE_EXTRA(serialize)};
  // strtoul and sscanf would need a recent glibc.
  const auto number = [](Text digits) {
    unsigned long value = 0;
    while (*digits >= '0' && *digits <= '9')
      value = 10 * value + *digits++ - '0';
    return value;
  };
  bool is_listed = false;
  char* copy = strdup(table ? table : "");
  for (char *first = copy, *rest; first; first = rest) {
    rest = Cut(first, '\n');
    char *last = Cut(first, ' '), *name = Cut(last, ' ');
    Text value = Cut(name, ' ');
    if (!value || minor < number(first) || minor > number(last)) continue;
    is_listed = true;
    if (!std::strcmp(name, "attrs_offset")) extras.attrs_offset = number(value);
    for (const auto& each : members) {
      if (!std::strcmp(each.name, name)) BindAt(each.member, value);
    }
  }
  std::free(copy);
  return is_listed;
}

OPKIT_PRIVATE_COLD void FindExtras() {
#if defined(__x86_64__) || defined(__aarch64__)
  const char *version = tf.Version(), *only = std::getenv("OPKIT_ONLY_C_API");
  if ((only && *only && *only != '0') || std::strncmp(version, "2.", 2) ||
      std::strlen(version) < 5 || version[4] != '.' ||
      version[std::strspn(version, "0123456789.")]) {
    return;
  }
  const int minor = (version[2] - '0') * 10 + version[3] - '0';
  // tf_opkit sets this variable, and may be newer than this library.
  if (!BindExtras(std::getenv("OPKIT_TENSORFLOW_BINDINGS"), minor))
    BindExtras(kBindings, minor);
  if (!extras.data || !extras.dim_size || !extras.forward || !extras.allocate)
    extras.input = nullptr;
  if (!tf.KernelBuilder_HostMemory || !tf.AllocateTemp) extras.gpu_of = nullptr;
#ifndef __x86_64__
  extras.gpu_of = nullptr;  // pip's TensorFlow has no GPU there to test it on.
#endif
  // The offset depends on protobuf's release, which is known only if protobuf
  // is inside TensorFlow's own library.
  if (!extras.find_attr || !extras.serialize ||
      LibraryAt(Symbol(
          "_ZNK6google8protobuf11MessageLite17SerializeAsStringB5cxx11Ev")) !=
          LibraryAt(Symbol("_ZN10tensorflow10OpRegistry6GlobalEv"))) {
    extras.attrs_offset = 0;
  }
#endif
}

// Whether the user asks what a preloaded library does.
OPKIT_PRIVATE_COLD bool IsVerbose() {
  Text value = std::getenv("OPKIT_SHOW_OPS");
  return value && *value && *value != '0';
}

// Returns whether there is a TensorFlow to register with.
OPKIT_PRIVATE_COLD bool FindTensorFlow() {
  if (tf.Version) return true;
  if (IsInFile(&tf, OPKIT_WITHOUT_TENSORFLOW)) return false;
  if (!Symbol("TF_NewKernelBuilder") && !IsVerbose()) return false;
  // _binary/foreign.py reads these names from a cross-compiled library.
#define OPKIT_PRIVATE_NAME(name, ...) "TF_" #name "\0"
  constexpr size_t kCount = sizeof tf / sizeof(void*);
  void* found[kCount];
  Text name = OPKIT_PRIVATE_C_API(OPKIT_PRIVATE_NAME);
  for (size_t i = 0; i < kCount; ++i, name += std::strlen(name) + 1) {
    if ((found[i] = Symbol(name)) || i >= kCount - kOptionalFunctions) continue;
    std::fprintf(stderr,
                 "opkit: an op is not registered, as this program lacks %s. "
                 "It must export the C API of TensorFlow 2.16 or later.\n",
                 name);
    return false;
  }
  std::memcpy(&tf, found, sizeof tf);
  FindExtras();
  return true;
}

OPKIT_PRIVATE_COLD bool HasStrings() {
  return tf.StringGetDataPointer && tf.StringGetSize && tf.StringCopy;
}

// Whether tf.config.experimental.enable_op_determinism() has been called. The
// function takes no argument, so it is safe on any version that has it.
OPKIT_PRIVATE_COLD int TensorFlowNeedsDeterminism(OpkitHost*) {
  static void* const function =
      Symbol(OPKIT_PRIVATE_NAMED("_ZN3tsl21OpDeterminismRequiredEv",
                                 "?OpDeterminismRequired@tsl@@YA_NXZ"));
  return function && reinterpret_cast<bool (*)()>(function)();
}

// A TF_Status.
struct TfStatus {
  OPKIT_PRIVATE_COLD ~TfStatus() { tf.DeleteStatus(handle); }

  Handle handle = tf.NewStatus();
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_C_API_H_
