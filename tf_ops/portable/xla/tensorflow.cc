// TensorFlow's XLA as a host. To compile an op, it runs TensorFlow's own kernel
// for XlaCustomCallV2 in that op's place. So it needs none of XLA's headers,
// and one binary fits every version.

#include <vector>

#include "opkit/op.h"
#include "tf_ops/portable/xla/calls.h"
#include "tf_ops/portable/xla/determinism.h"
#include "tf_ops/portable/xla/libstdcxx.h"

namespace opkit::internal::xla {
namespace {

// ---- Running

Pool intra_op_pool = {1, nullptr, nullptr};

// An XlaCustomCallStatus, whose functions most wheels do not export.
using Failure = libstdcxx::OptionalString;

struct TensorFlowCall : CustomCall {
  using CustomCall::CustomCall;
  ~TensorFlowCall() {
    for (void* data : taken) Driver::Get().free(data, stream);
  }

  // This kind of custom call cannot reach TensorFlow's allocator.
  static void* TakeScratch(OpkitHost* host, size_t bytes) {
    auto& call = *static_cast<TensorFlowCall*>(host);
    void* data = nullptr;
    constexpr int kOutOfMemory = 2;
    const int result = Driver::Get().allocate(&data, bytes, call.stream);
    if (result == kOutOfMemory) {
      Fail(Code::kResourceExhausted, "the GPU has no room for a Temporary of ",
           bytes,
           " bytes. Under XLA it comes from the memory that TensorFlow has not "
           "reserved, and by default TensorFlow reserves nearly all. Set "
           "TF_FORCE_GPU_ALLOW_GROWTH=true, or use jit_compile=False");
    }
    Driver::Check(result);
    return call.taken.emplace_back(data);
  }

  std::vector<void*> taken;
};

// tensorflow_xla.py writes `config`. On a GPU the outputs follow the inputs. On
// the CPU, `result` is a lone output's buffer, or a table of several.
void Execute(int device, void* stream, void** inputs, void* result,
             Bytes config, Failure* failure) {
  Fields fields(config);
  const auto next = [&](int field) { return fields.Find(field), fields; };
  const Bytes name = next(1).bytes, node_def = next(2).bytes;
  const int input_count = next(3).number, count = next(4).number;
  void** outputs = device == kOpkitCuda       ? inputs + input_count
                   : count - input_count == 1 ? &result
                                              : static_cast<void**>(result);
  try {
    TensorFlowCall call(input_count, count);
    call.is_on_gpu = device == kOpkitCuda, call.pool = intra_op_pool;
    call.stream = stream, call.scratch = TensorFlowCall::TakeScratch;
    call.needs_determinism = [](OpkitHost* host) -> int {
      return TensorFlowNeedsDeterminism(host) || FlagsNeedDeterminism(host);
    };
    for (int i = 0; i < count; ++i) {
      const Bytes sizes = next(5).bytes;
      OpkitTensor& tensor = call.tensors.Start(i, device, {});
      tensor.data = i < input_count ? inputs[i] : outputs[i - input_count];
      CheckRank(tensor.ndim = sizes.size / sizeof(int64_t));
      std::memcpy(tensor.shape, sizes.data, sizes.size);
    }
    call.Run(name, node_def);
  } catch (...) {
    failure->Set(std::string(name.data, name.size) + ": " + Caught().message());
  }
}

// ---- Compiling

void Check(const Returned& returned) {
  const TfStatus status;
  returned.MoveTo(status.handle);
  if (tf.GetCode(status.handle) != Code::kOk)
    Fail(tf.GetCode(status.handle), tf.Message(status.handle));
}

// Room for a NodeDef, or an XlaOpKernelContext.
struct alignas(16) Object {
  char bytes[1024];
};

struct Api {
  void (*new_node_def)(Object*, void* arena, bool is_owned);
  void (*delete_node_def)(Object*);
  Returned (*parse)(const Bytes*, Object*);
  Handle (*op_registry)();
  Returned (*properties)(Object* node_def, Handle registry,
                         libstdcxx::SharedPointer*);
  Returned (*new_kernel)(libstdcxx::String device_type, Handle, Handle, Handle,
                         const libstdcxx::SharedPointer&, int version, Handle*);
  void (*compute)(Handle kernel, Handle context);
  Handle (*targets)();
  void (*add_target)(Handle, const libstdcxx::String&, void*,
                     const libstdcxx::String&);
  void (*new_context)(Object*, Handle context);
  Returned (*scalar)(Object*, int input, int64_t*, int mode);
  Returned (*vector)(Object*, int input, libstdcxx::Vector<int64_t>*, int mode);
};

template <typename Function>
void Need(Function*& function, Text name) {
  if (!Bind(function, name))
    Fail(Code::kUnimplemented, "TensorFlow ", tf.Version(), " lacks ", name);
}

const Api& GetApi() {
  static const Api api = [] {
    Require(FindTensorFlow(), "There is no TensorFlow");
    Api f;
    // clang-format off
    if (!Bind(f.new_node_def, "_ZN10tensorflow7NodeDefC2EPN6google8protobuf5ArenaEb"))
      Need(f.new_node_def, "_ZN10tensorflow7NodeDefC2EPN6google8protobuf5ArenaE");
    Need(f.delete_node_def, "_ZN10tensorflow7NodeDefD2Ev");
    Need(f.parse, "_ZN10tensorflow15BufferToMessageEPK9TF_BufferPN6google8protobuf11MessageLiteE");
    Need(f.op_registry, "_ZN10tensorflow10OpRegistry6GlobalEv");
    Need(f.properties, "_ZN10tensorflow14NodeProperties17CreateFromNodeDefENS_7NodeDefEPKNS_19OpRegistryInterfaceEPSt10shared_ptrIKS0_E");
    Need(f.new_kernel, "_ZN10tensorflow14CreateOpKernelEN3tsl10DeviceTypeEPNS_10DeviceBaseEPNS0_9AllocatorEPNS_22FunctionLibraryRuntimeERKSt10shared_ptrIKNS_14NodePropertiesEEiPPNS_8OpKernelE");
    Need(f.compute, "_ZN10tensorflow11XlaOpKernel7ComputeEPNS_15OpKernelContextE");
    Need(f.targets, "_ZN3xla24CustomCallTargetRegistry6GlobalEv");
    Need(f.add_target, "_ZN3xla24CustomCallTargetRegistry8RegisterERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEPvS8_");
    Need(f.new_context, "_ZN10tensorflow18XlaOpKernelContextC2EPNS_15OpKernelContextE");
    Need(f.scalar, "_ZN10tensorflow18XlaOpKernelContext24ConstantInputAsIntScalarEiPlN3xla18ValueInferenceModeE");
    Need(f.vector, "_ZN10tensorflow18XlaOpKernelContext24ConstantInputAsIntVectorEiPSt6vectorIlSaIlEEN3xla18ValueInferenceModeE");
    // clang-format on
    return f;
  }();
  return api;
}

void Emit(Handle context, Text device, Bytes serialized) {
  constexpr int kGraphVersion = 1000, kDeletingDestructor = 1;
  const Api& api = GetApi();
  Object node_def;
  api.new_node_def(&node_def, nullptr, false);
  const std::unique_ptr<Object, void (*)(Object*)> owner(&node_def,
                                                         api.delete_node_def);
  Check(api.parse(&serialized, &node_def));
  libstdcxx::SharedPointer properties;
  Check(api.properties(&node_def, api.op_registry(), &properties));
  Handle kernel = nullptr;
  Check(api.new_kernel(libstdcxx::String(device), nullptr, nullptr, nullptr,
                       properties, kGraphVersion, &kernel));
  api.compute(kernel, context);
  (*static_cast<void (***)(Handle)>(kernel))[kDeletingDestructor](kernel);
}

// Returns null, or a message that lasts until this thread's next.
template <typename Work>
Text Try(const Work& work) try {
  return work(), nullptr;
} catch (...) {
  thread_local std::string message;
  return (message = Caught().message()).c_str();
}

}  // namespace

OPKIT_PRIVATE_EXPORT void opkit_xla_run_cpu(void* result, void** inputs,
                                            Text config, size_t size,
                                            Failure* failure) {
  Execute(kOpkitCpu, nullptr, inputs, result, {config, size}, failure);
}

OPKIT_PRIVATE_EXPORT void opkit_xla_run_cuda(void* stream, void** buffers,
                                             Text config, size_t size,
                                             Failure* failure) {
  Execute(kOpkitCuda, stream, buffers, nullptr, {config, size}, failure);
}

// Registers a name by which custom calls reach this adapter. Call it once for
// each name, with the context of an op that XLA compiles.
OPKIT_PRIVATE_EXPORT Text opkit_xla_start(Handle context, Text target) {
  return Try([&] {
    const Api& api = GetApi();
    api.add_target(api.targets(), libstdcxx::String(target),
                   reinterpret_cast<void*>(opkit_xla_run_cpu),
                   libstdcxx::String("Host"));
    api.add_target(api.targets(), libstdcxx::String(target),
                   reinterpret_cast<void*>(opkit_xla_run_cuda),
                   libstdcxx::String("CUDA"));
    // With this, the threads would end with the compiler's device.
    if (std::getenv("TF_OVERRIDE_GLOBAL_THREADPOOL")) return;
    [[maybe_unused]] static const Pool once = intra_op_pool =
        IntraOpPool(context);
  });
}

// Reads the `count` values of an input, which XLA must be able to work out.
OPKIT_PRIVATE_EXPORT Text opkit_xla_constant(Handle context, int input,
                                             int rank, int count,
                                             int64_t* values) {
  return Try([&] {
    Object xla_context;
    GetApi().new_context(&xla_context, context);
    if (!rank) return Check(GetApi().scalar(&xla_context, input, values, 0));
    libstdcxx::Vector<int64_t> found;
    Check(GetApi().vector(&xla_context, input, &found, 0));
    Require(found.end - found.begin >= count, "A constant has too few values");
    for (int i = 0; i < count; ++i) values[i] = found.begin[i];
  });
}

// Compiles an op as the serialized XlaCustomCallV2 node.
OPKIT_PRIVATE_EXPORT Text opkit_xla_emit(Handle context, Text device,
                                         Text node_def, size_t size) {
  return Try([&] { Emit(context, device, {node_def, size}); });
}

}  // namespace opkit::internal::xla
