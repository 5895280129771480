// JAX as a host: the handlers for XLA's FFI.

#include <vector>

#include "opkit/op.h"
#include "tf_ops/portable/xla/calls.h"
#include "tf_ops/portable/xla/determinism.h"
#include "tf_ops/portable/xla/ffi.h"

namespace opkit::internal::xla::ffi {
namespace {

struct FfiCall : CustomCall {
  explicit FfiCall(const Frame& of)
      : CustomCall(of.inputs.count, of.inputs.count + of.outputs.count),
        frame(of) {}
  ~FfiCall() {
    for (const auto& [bytes, data] : taken) Ask(frame.api->free, bytes, data);
  }

  // Calls a function of the FFI with the context and `words`. Returns the last
  // word, which holds the result, or 0 after an error.
  template <typename... Words>
  uintptr_t Ask(Function* function, Words... words) const {
    Arguments arguments = {{offsetof(Arguments, words) +
                                (1 + sizeof...(words)) * sizeof(uintptr_t),
                            nullptr},
                           {uintptr_t(frame.context), uintptr_t(words)...}};
    void* error = function(&arguments);
    if (!error) return arguments.words[sizeof...(words)];
    arguments = {{offsetof(Arguments, words) + sizeof error, nullptr},
                 {uintptr_t(error)}};
    frame.api->delete_error(&arguments);
    return 0;
  }

  static void Schedule(void* self, void (*task)(void*), void* data) {
    const auto& call = *static_cast<FfiCall*>(self);
    if (!call.Ask(call.frame.api->schedule, task, data)) task(data);
  }

  static void* TakeScratch(OpkitHost* host, size_t bytes) {
    auto& call = *static_cast<FfiCall*>(host);
    constexpr size_t kAlignment = 16;  // XLA promises no more.
    const uintptr_t data =
        call.Ask(call.frame.api->allocate, bytes, kAlignment, 0);
    if (data) call.taken.emplace_back(bytes, data);
    return reinterpret_cast<void*>(data);
  }

  const Frame& frame;
  std::vector<std::pair<size_t, uintptr_t>> taken;
};

void Execute(const Frame& frame, int device) {
  const Api& api = *frame.api;
  FfiCall call(frame);
  call.needs_determinism = FlagsNeedDeterminism;
  if ((call.is_on_gpu = device == kOpkitCuda)) {
    call.stream = reinterpret_cast<void*>(call.Ask(api.get_stream, 0));
    call.scratch = FfiCall::TakeScratch;
  } else if (api.head.size >= sizeof api) {
    call.pool = {1, FfiCall::Schedule, &call};
    call.Ask(api.count_threads, &call.pool.threads);
  }
  for (int i = 0; i < call.inputs + call.outputs; ++i) {
    const Array& array = i < call.inputs
                             ? *frame.inputs.items[i]
                             : *frame.outputs.items[i - call.inputs];
    CheckRank(array.rank);
    OpkitTensor& tensor = call.tensors.Start(i, device, {});
    tensor.data = array.data, tensor.ndim = array.rank,
    tensor.shape = array.dims;
  }
  const Text &node = *frame.attrs[0], &op = *frame.attrs[1];
  if (op.size && !op.data[op.size - 1]) {
    // It was exported with a library of record format 2.
    const std::string name = std::string("jax/") + op.data;
    return call.Run({name.data(), name.size()}, {node.data, node.size});
  }
  call.Run({op.data, op.size}, {node.data, node.size});
}

void* Handle(const Frame& frame, int device) try {
  Extension* asked = frame.head.extension;
  if (!asked || asked->type != 1) return Execute(frame, device), nullptr;
  // XLA drops old minor versions, and refuses one above its own. They differ
  // only by additions, so this handler fits the host's.
  const bool is_known = frame.api && frame.api->version.major == 0;
  asked->metadata->version = {
      {sizeof(Version), nullptr}, 0, is_known ? frame.api->version.minor : 1};
  asked->metadata->traits = 0;
  return nullptr;
} catch (...) {
  const Status status = Caught();
  NewError error = {{offsetof(NewError, code) + sizeof(int), nullptr},
                    status.message(),
                    static_cast<int>(status.code())};
  return frame.api->new_error(&error);
}

}  // namespace

OPKIT_PRIVATE_EXPORT void* opkit_ffi_cpu(const Frame* frame) {
  return Handle(*frame, kOpkitCpu);
}

OPKIT_PRIVATE_EXPORT void* opkit_ffi_cuda(const Frame* frame) {
  return Handle(*frame, kOpkitCuda);
}

}  // namespace opkit::internal::xla::ffi
