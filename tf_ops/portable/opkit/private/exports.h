// The functions that tf_opkit and XLA call. See abi.h.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_EXPORTS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_EXPORTS_H_

#include <dlfcn.h>

#include "opkit/private/calling.h"

namespace opkit::internal {

// Says why XLA and JAX cannot run an op, or returns null.
OPKIT_PRIVATE_COLD const char* Obstacle(const Op& op) {
  if (op.is_stateful) return "it is stateful";
  if (!op.counts[kOutput]) return "it has no output";
  for (int role = kInput; role <= kOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i) {
      const Spec& spec = op.specs[role][i];
      if (spec.is_dynamic) return "the size of an output depends on the data";
      if (spec.type == Type::kString) return "it has a string tensor";
    }
  }
  return nullptr;
}

// Gives the kernel's address in the file, and "role:name" for each parameter.
OPKIT_PRIVATE_COLD void SayBinding(const Op& op, const Kernel& kernel,
                                   void (*say)(const char*, const char*)) {
  Dl_info file;
  if (!dladdr(reinterpret_cast<void*>(kernel.function), &file)) return;
  char text[32];
  std::snprintf(text, sizeof text, "%zx",
                static_cast<size_t>(reinterpret_cast<char*>(kernel.function) -
                                    static_cast<char*>(file.dli_fbase)));
  say("binding", text);
  for (int i = 0; i < kernel.parameter_count && !op.problem; ++i) {
    const Parameter& parameter = kernel.parameters[i];
    Message bound;
    if (parameter.role <= kAttr) {
      bound.Add(kRoleNames[parameter.role]), bound.Add(":");
      bound.Add(op.specs[parameter.role][parameter.index].name);
    }
    say("parameter", parameter.role <= kAttr ? bound.chars : "other");
  }
}

// Calls `say` with each fact. An "op" comes before those that are about it, and
// a "kernel" before each "attr=type" of that.
OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_describe_1(
    void (*say)(const char* key, const char* value)) {
  for (const Op* op = ops; op; op = op->next) {
    say("op", op->name);
    if (op->problem) say("problem", op->problem);
    if (op->doc) say("doc", op->doc);
    if (op->is_stateful) say("stateful", "");
    if (Obstacle(*op)) say("obstacle", Obstacle(*op));
    bool is_elementwise = op->is_elementwise;
    for (int role = kInput; role <= kAttr; ++role) {
      for (int i = 0; i < op->counts[role]; ++i) {
        say(kRoleNames[role], op->specs[role][i].text);
        is_elementwise &= role == kAttr || op->specs[role][i].rank == kAnyRank;
      }
    }
    if (is_elementwise) say("elementwise", "");
    for (const Kernel* kernel = op->kernels; kernel; kernel = kernel->next) {
      say("kernel", "");
      for (int i = 0; i < op->counts[kAttr]; ++i) {
        if (kernel->types[i] == Type::kAny) continue;
        Message bound;
        bound.Add(op->specs[kAttr][i].name), bound.Add("="),
            bound.Add(kernel->types[i]);
        say("type", bound.chars);
      }
      SayBinding(*op, *kernel, say);
    }
  }
}

OPKIT_PRIVATE_COLD void TakeOperand(Call& call, int index, int) {
  const Operand& given = static_cast<Request*>(call.host)->operands[index];
  Buffer& buffer = call.buffers[index];
  if (given.rank != buffer.shape.rank() ||
      std::memcmp(given.dims, Access::Dims(buffer.shape), given.rank * 8)) {
    Fail(Code::kFailedPrecondition, buffer.spec->name,
         " had another shape when this was compiled. Compile it again");
  }
  buffer.data = given.data;
}

OPKIT_PRIVATE_COLD Pool PoolOf(void* request) {
  return *static_cast<Request*>(request)->pool;
}

OPKIT_PRIVATE_COLD Status Serve(Request& request) try {
  const Op* op = ops;
  while (op && std::strcmp(op->name, request.op)) op = op->next;
  if (!op) Fail(Code::kNotFound, "There is no op ", request.op);
  if (Obstacle(*op)) Fail(Code::kUnimplemented, Obstacle(*op));
  Node node{op};
  Prepare(node, {request.node, static_cast<size_t>(request.node_size)});
  if (node.tensors != request.operand_count)
    Fail(Code::kInternal, "Wrong number of operands for ", request.op);
  Call call(node);
  call.host = &request, call.allocate = TakeOperand, call.pool = PoolOf;
  for (int i = 0; i < node.inputs; ++i) {
    const Operand& given = request.operands[i];
    Buffer& buffer = call.buffers[i];
    CheckRank(given.rank);
    Access::Rank(buffer.shape) = static_cast<int>(given.rank);
    std::memcpy(Access::Dims(buffer.shape), given.dims, sizeof given.dims);
    buffer.data = given.data,
    buffer.size = CheckedSize(buffer.shape, *buffer.spec);
  }
  if (request.pool) return Run(call);
  ApplyRule(call);
  for (int i = node.inputs; i < node.tensors; ++i) {
    const Shape& shape = call.buffers[i].shape;
    WholeSize(call.buffers[i]);
    request.operands[i].rank = shape.rank();
    std::memcpy(request.operands[i].dims, Access::Dims(shape),
                shape.rank() * 8);
  }
  return {};
} catch (...) {
  return Caught();
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD int opkit_call_1(Request* request) {
  const Status status = Serve(*request);
  std::snprintf(request->message, sizeof request->message, "%s",
                status.message());
  return static_cast<int>(status.code());
}

// The parts of XLA's FFI that we use, as of its version 0.1.
namespace ffi {
struct Head {
  size_t size;
  struct Extension* extension;
};
struct Version {
  Head head;
  int major, minor;
};
struct Extension {
  size_t size;
  int type;
  Extension* next;
  struct {
    size_t size;
    Version version;
    uint32_t traits;
  }* metadata;
};
struct NewError {
  Head head;
  const char* message;
  int code;
};
struct ToPool {
  Head head;
  void *context, *task_or_count, *data;
};
struct Api {
  Head head;
  Version version;
  void* internal;
  void* (*new_error)(NewError*);
  void* error_message;
  void (*delete_error)(void*);
  void* others[8];
  void* (*schedule)(ToPool*);
  void* (*count_threads)(ToPool*);
};
struct Array {
  Head head;
  int type;
  void* data;
  int64_t rank, *dims;
};
struct Arrays {
  Head head;
  int64_t count;
  int* kinds;
  Array** items;
};
struct Frame {
  Head head;
  const Api* api;
  void* context;
  int stage;
  Arrays inputs, outputs;
  Head attrs_head;
  int64_t attr_count;
  void *attr_kinds, *attr_names;
  Bytes** attrs;  // "node", and "op" with a NUL.
};

OPKIT_PRIVATE_COLD bool Succeeds(const Api& api, void* error) {
  struct {
    Head head;
    void* error;
  } arguments = {{sizeof arguments, nullptr}, error};
  if (error) api.delete_error(&arguments);
  return !error;
}

OPKIT_PRIVATE_COLD void Schedule(void* self, void (*task)(void*), void* data) {
  const Frame* frame = static_cast<Frame*>(self);
  ToPool arguments = {{sizeof arguments, nullptr},
                      frame->context,
                      reinterpret_cast<void*>(task),
                      data};
  if (!Succeeds(*frame->api, frame->api->schedule(&arguments))) task(data);
}
}  // namespace ffi

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void* opkit_ffi_1(ffi::Frame* frame) {
  if (ffi::Extension* asked = frame->head.extension;
      asked && asked->type == 1) {
    asked->metadata->version = {{sizeof(ffi::Version), nullptr}, 0, 1};
    asked->metadata->traits = 0;
    return nullptr;
  }
  const ffi::Api& api = *frame->api;
  Pool pool = {1, ffi::Schedule, frame};
  if (!api.version.major && api.version.minor <= 3 &&
      api.head.size >= sizeof api) {
    ffi::ToPool count = {{offsetof(ffi::ToPool, data), nullptr},
                         frame->context,
                         &pool.threads,
                         nullptr};
    ffi::Succeeds(api, api.count_threads(&count));
  }
  const int64_t inputs = frame->inputs.count,
                count = inputs + frame->outputs.count;
  auto* operands = static_cast<Operand*>(std::calloc(count, sizeof(Operand)));
  for (int64_t i = 0; i < count && operands; ++i) {
    const ffi::Array& array = i < inputs ? *frame->inputs.items[i]
                                         : *frame->outputs.items[i - inputs];
    operands[i].data = array.data, operands[i].rank = array.rank;
    for (int k = 0; k < array.rank && k < kMaxRank; ++k)
      operands[i].dims[k] = array.dims[k];
  }
  Request request = {frame->attrs[1]->data,
                     frame->attrs[0]->data,
                     static_cast<int64_t>(frame->attrs[0]->size),
                     operands,
                     operands ? count : -1,
                     &pool,
                     ""};
  ffi::NewError error = {{offsetof(ffi::NewError, code) + sizeof(int), nullptr},
                         request.message,
                         opkit_call_1(&request)};
  std::free(operands);
  return error.code ? api.new_error(&error) : nullptr;
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_EXPORTS_H_
