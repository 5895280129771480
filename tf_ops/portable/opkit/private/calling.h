// Runs a shape rule and a kernel, for any host.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_CALLING_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_CALLING_H_

#include "opkit/private/attrs.h"

namespace opkit {
namespace internal {

struct Call {
  OPKIT_PRIVATE_SHARED Call(OpkitNode* of, const OpkitTensor* inputs,
                            OpkitHost* by)
      : node(*static_cast<Node*>(of)), host(by), buffers(room) {
    const int tensors = node.inputs + node.outputs;
    if (tensors > kRoom)
      buffers = static_cast<Buffer*>(arena.Take(tensors * sizeof(Buffer)));
    for (int i = 0; i < tensors; ++i) {
      Buffer& buffer = buffers[i];
      buffer.spec = static_cast<const Spec*>(node.specs[i]);
      buffer.type = static_cast<Type>(node.types[i]);
      buffer.data = nullptr, buffer.size = -1;
      Access::Rank(buffer.shape) = kAnyRank;
      if (i >= node.inputs) continue;
      const OpkitTensor& input = inputs[i];
      CheckRank(Access::Rank(buffer.shape) = input.ndim);
      uint64_t size = 1;
      for (int k = 0; k < input.ndim; ++k)
        size *= Access::Dims(buffer.shape)[k] = input.shape[k];
      buffer.data = static_cast<char*>(input.data) + input.byte_offset;
      buffer.size = static_cast<int64_t>(size);
    }
  }

  Node& node;
  OpkitHost* host;
  Buffer* buffers;  // The inputs, and then the outputs.
  Arena arena;

  static constexpr int kRoom = 8;
  Buffer room[kRoom];
};

// Rethrows a shape rule's error, with the shapes that the rule was given.
[[noreturn]] OPKIT_PRIVATE_COLD void Blame(const Call& call,
                                           const Status& status) {
  Message said;
  said.Add(status.message());
  const bool is_of_inputs = status.code() == Code::kInvalidArgument;
  for (int i = 0; i < call.node.inputs && is_of_inputs; ++i) {
    said.Add(i ? ", " : " (given "), said.Add(call.buffers[i].spec->name);
    said.Add(" of shape "), said.Add(call.buffers[i].shape);
    said.Add(i + 1 < call.node.inputs ? "" : ")");
  }
  throw Status(status.code(), said.chars);
}

// Sets the outputs' shapes from the inputs'.
OPKIT_PRIVATE_SHARED void ApplyRule(Call& call) {
  const Op& op = call.node.own_op();
  for (int i = 0; i < call.node.inputs + call.node.outputs; ++i) {
    Buffer& buffer = call.buffers[i];
    Constrain(buffer.shape, *buffer.spec, buffer.spec->rank);
  }
  Shapes shapes = Access::Over<Shapes>(&call.node, &call);
  try {
    if (op.rule) op.rule(shapes);
    if (op.rule_with_status) {
      const Status status = op.rule_with_status(shapes);
      if (!status.ok()) throw status;
    }
  } catch (const Status& status) {
    Blame(call, status);
  }
}

OPKIT_PRIVATE_COLD int Infer(OpkitNode* node, const OpkitTensor* inputs,
                             OpkitTensor* outputs, OpkitHost* host) try {
  struct Scope {
    OPKIT_PRIVATE_COLD ~Scope() { symbols = before; }
    OpkitHost* before;
  } scope = {symbols};
  symbols = host->calculate ? host : nullptr;
  Call call(node, inputs, host);
  for (int i = 0; i < node->inputs; ++i) call.buffers[i].type = Type::kInt64;
  try {
    ApplyRule(call);
  } catch (const NotKnown&) {
  }
  for (int i = 0; i < node->outputs; ++i) {
    const Shape& shape = call.buffers[node->inputs + i].shape;
    outputs[i].ndim = Access::Rank(shape);
    outputs[i].dtype = node->dtypes[node->inputs + i];
    for (int k = 0; k < outputs[i].ndim; ++k)
      outputs[i].shape[k] = Access::Dims(shape)[k];
  }
  return 0;
} catch (...) {
  return Report(host);
}

// A `size` of -1 is worked out from the shape.
inline void Allocate(Call& call, int index, int64_t size = -1) {
  const Node& node = call.node;
  Buffer& buffer = call.buffers[index];
  const Spec& spec = *buffer.spec;
  if (size < 0) size = CheckedSize(buffer.shape, spec);
  if (size < 0) {
    Fail(Code::kInternal, spec.name,
         " needs a whole shape, or to be a DynamicOutput, but has ",
         buffer.shape);
  }
  int shared = spec.shared_input;
  if (shared >= 0) {
    const auto output = &spec - node.own_op().own_specs[kOpkitOutput];
    shared = node.starts[kOpkitInput][shared] + index -
             node.starts[kOpkitOutput][output];
  }
  OpkitTensor tensor = {nullptr,
                        node.kernel->device,
                        0,
                        Access::Rank(buffer.shape),
                        node.dtypes[index],
                        Access::Dims(buffer.shape)};
  if (!call.host->allocate(call.host, index - node.inputs, shared, &tensor))
    Fail(Code::kResourceExhausted, spec.name, " could not be allocated");
  buffer.data = tensor.data, buffer.size = size;
}

OPKIT_PRIVATE_COLD void CheckGpu(const Gpu& gpu) {
  if (const char* error = gpu.take_error())
    Fail(Code::kInternal, "CUDA failed: ", error);
}

// A fast path for the rule Elementwise. Returns false where the rule would
// fail.
inline bool CopyShape(Call& call) {
  const Node& node = call.node;
  if (!node.inputs) return false;
  const Shape& first = call.buffers->shape;
  for (int i = 1; i < node.inputs + node.outputs; ++i) {
    Shape& shape = call.buffers[i].shape;
    if (i >= node.inputs) Access::Rank(shape) = Access::Rank(first);
    if (Access::Rank(shape) != Access::Rank(first)) return false;
    for (int k = 0; k < Access::Rank(first); ++k) {
      if (i >= node.inputs) Access::Dims(shape)[k] = Access::Dims(first)[k];
      if (Access::Dims(shape)[k] != Access::Dims(first)[k]) return false;
    }
  }
  return true;
}

// tf_opkit's CUDA builds link these, from tf_ops/streams.
OPKIT_PRIVATE_IF_LINKED(opkit_enter_stream, CUstream_st*);
OPKIT_PRIVATE_IF_LINKED(opkit_leave_stream, void);

// While it exists, CUDA's default stream stands for a GPU kernel's own.
struct StreamScope {
  StreamScope(const Kernel& kernel, void* stream)
      : is_entered(kernel.gpu && opkit_enter_stream) {
    if (is_entered) opkit_enter_stream(static_cast<CUstream_st*>(stream));
  }
  ~StreamScope() {
    if (is_entered) opkit_leave_stream();
  }
  const bool is_entered;
};

inline int Compute(OpkitNode* of, const OpkitTensor* inputs,
                   OpkitHost* host) try {
  Call call(of, inputs, host);
  Node& node = call.node;
  const int tensors = node.inputs + node.outputs;
  for (int i = 0; i < node.inputs; ++i) {
    if (std::memcmp(&inputs[i].dtype, node.dtypes + i, sizeof(OpkitDataType))) {
      Fail(Code::kInvalidArgument, node.specs[i]->name, " must be of ",
           call.buffers[i].type);
    }
  }
  const bool is_shaped = node.op->is_elementwise && CopyShape(call);
  if (!is_shaped) ApplyRule(call);
  for (int i = node.inputs; i < tensors; ++i) {
    if (!call.buffers[i].spec->is_dynamic)
      Allocate(call, i, is_shaped ? call.buffers->size : -1);
  }
  const Parameter* state = node.kernel->state;
  struct Turn {
    ~Turn() {
      if (mutex) pthread_mutex_unlock(mutex);
    }
    pthread_mutex_t* mutex;
  } turn = {state && (state->is_mutable || node.kernel->gpu) ? &node.turn
                                                             : nullptr};
  if (turn.mutex) pthread_mutex_lock(turn.mutex);
  const StreamScope scope(*node.kernel, host->stream);
  // A GPU's state is made here, where its device and its stream are current.
  if (state && !node.state) node.state = state->make(Access::AttrsOf(&node));
  const Status status = node.kernel->invoke(*node.kernel, call);
  if (!status.ok()) throw status;
  if (node.kernel->gpu) CheckGpu(*node.kernel->gpu);
  for (int i = node.inputs; i < tensors; ++i) {
    if (call.buffers[i].size < 0)
      Fail(Code::kInternal, call.buffers[i].spec->name, " was never allocated");
  }
  return 0;
} catch (...) {
  return Report(host);
}

inline void CheckIndex(int index, int count, const char* what) {
  if (index < 0 || index >= count)
    Fail(Code::kInvalidArgument, what, " has no index ", index);
}

// Narrows what is known of an output's shape.
OPKIT_PRIVATE_SHARED void SetShape(Buffer& buffer, const Shape& shape) {
  CheckedSize(shape, *buffer.spec);
  const Shape before = buffer.shape;
  if (!MergeInto(buffer.shape, shape)) {
    Fail(Code::kInvalidArgument, buffer.spec->name,
         " cannot have both shapes, ", before, " and ", shape);
  }
}

}  // namespace internal

inline int Shapes::inputs() const { return call_->node.inputs; }
inline int Shapes::outputs() const { return call_->node.outputs; }

inline Shape Shapes::Input(int index) const {
  internal::CheckIndex(index, inputs(), "Shapes::Input");
  return call_->buffers[index].shape;
}

inline Shape Shapes::Constant(int index) const {
  const Dim count = Input(index).size();
  const internal::Buffer& buffer = call_->buffers[index];
  if (!buffer.spec->is_constant) {
    internal::Fail(Code::kInternal, buffer.spec->name,
                   " must be a ConstantInput() for the rule to read it");
  }
  if (!count.known()) return Shape::Unknown();
  Shape values;
  for (int64_t i = 0; i < count.value(); ++i) {
    values.Append(!buffer.data ? kUnknown
                  : buffer.type == Type::kInt32
                      ? Dim(static_cast<int32_t*>(buffer.data)[i])
                      : Dim(static_cast<int64_t*>(buffer.data)[i]));
  }
  return values;
}

inline void Shapes::SetOutput(int index, const Shape& shape) {
  internal::CheckIndex(index, outputs(), "Shapes::SetOutput");
  internal::SetShape(call_->buffers[inputs() + index], shape);
}

inline void SameAsInput(Shapes& shapes) {
  for (int i = 0; i < shapes.outputs(); ++i)
    shapes.SetOutput(i, shapes.Input(0));
}

OPKIT_PRIVATE_COLD void Elementwise(Shapes& shapes) {
  Shape shape = shapes.Input(0);
  for (int i = 1; i < shapes.inputs(); ++i)
    shape = Merge(shape, shapes.Input(i));
  for (int i = 0; i < shapes.outputs(); ++i) shapes.SetOutput(i, shape);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CALLING_H_
