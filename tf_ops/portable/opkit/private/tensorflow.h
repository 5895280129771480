// TensorFlow as a host: the op, its shape function and its kernels.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_H_

#include "opkit/private/c_api.h"
#include "opkit/private/calling.h"

namespace opkit::internal {

// ---- The shape function

OPKIT_PRIVATE_COLD void ReadShape(Handle context, int index, Handle status,
                                  Shape& shape) {
  Handle input = tf.NewShapeHandle(), dim = tf.NewDimensionHandle();
  tf.ShapeInferenceContextGetInput(context, index, input, status);
  const int64_t rank = tf.ShapeInferenceContextRank(context, input);
  if (rank >= 0 && rank <= kMaxRank) shape = {};
  for (int i = 0; i < rank && rank <= kMaxRank; ++i) {
    tf.ShapeInferenceContextDim(context, input, i, dim);
    const int64_t size = tf.DimensionHandleValue(dim);
    shape.Append(size < 0 ? kUnknown : size);
  }
  tf.DeleteShapeHandle(input), tf.DeleteDimensionHandle(dim);
  CheckRank(rank);
}

OPKIT_PRIVATE_COLD void WriteShape(Handle context, int index, Handle status,
                                   const Shape& shape) {
  if (!shape.has_rank()) return;
  Handle output = tf.ShapeInferenceContextScalar(context);
  for (int i = 0; i < shape.rank(); ++i) {
    const int64_t size = Access::Dims(shape)[i];
    Handle more =
        tf.ShapeInferenceContextVectorFromSize(context, size < 0 ? -1 : size);
    tf.ShapeInferenceContextConcatenateShapes(context, output, more, output,
                                              status);
    tf.DeleteShapeHandle(more);
  }
  tf.ShapeInferenceContextSetOutput(context, index, output, status);
  tf.DeleteShapeHandle(output);
}

OPKIT_PRIVATE_COLD void InferShapes(const Op& op, Handle context,
                                    Handle status) {
  tf.ShapeInferenceContextSetUnknownShape(context, status);
  Node node{&op};
  Bytes* serialized[kMostSpecs] = {};
  for (int i = 0; i < op.counts[kAttr] && extras.attrs_offset; ++i) {
    const Bytes name = op.specs[kAttr][i].name;
    Handle attrs = static_cast<char*>(context) + extras.attrs_offset;
    if (Handle value = extras.find_attr(attrs, name.size, name.data)) {
      extras.serialize(status, value, serialized[i] = tf.NewBuffer());
      node.attrs[i] = *serialized[i];
    }
  }
  try {
    LayOut(node);
    Call call(node);
    for (int i = 0; i < node.inputs; ++i)
      ReadShape(context, i, status, call.buffers[i].shape);
    try {
      ApplyRule(call);
    } catch (const NotKnown&) {
    }
    for (int i = node.inputs; i < node.tensors; ++i)
      WriteShape(context, i - node.inputs, status, call.buffers[i].shape);
  } catch (const NotKnown&) {
  } catch (...) {
    const Status caught = Caught();
    tf.SetStatus(status, caught.code(), caught.message());
  }
  for (Bytes* buffer : serialized)
    if (buffer) tf.DeleteBuffer(buffer);
}

// ---- Kernels

struct Step {
  Handle context;
  TfStatus status;
};

inline void AllocateOutput(Call& call, int index, int shared) {
  const Step& step = *static_cast<Step*>(call.host);
  Buffer& buffer = call.buffers[index];
  int taken = -1;
  Handle tensor = tf.ForwardInputOrAllocateOutput(
      step.context, &shared, shared >= 0, index - call.node.inputs,
      Access::Dims(buffer.shape), Access::Rank(buffer.shape), &taken,
      step.status.handle);
  if (!tensor) step.status.Check();
  const size_t bytes = tf.TensorByteSize(tensor);
  if (bytes) buffer.data = tf.TensorData(tensor);
  call.is_in_place |= taken >= 0;
  if (taken < 0 && bytes >= kHugeBytes) AdviseHugePages(buffer.data, bytes);
  tf.DeleteTensor(tensor);  // The context keeps its memory.
}

// libstdc++'s std::function<void()>, which Eigen's pool takes.
struct Closure {
  void (*task)(void*);
  void* data;
  bool (*manage)(Closure* to, const Closure* from, int operation);
  void (*invoke)(const Closure*);
};

OPKIT_PRIVATE_COLD bool ManageClosure(Closure* to, const Closure* from,
                                      int operation) {
  if (operation == 2) to->task = from->task, to->data = from->data;  // A copy.
  return false;
}

OPKIT_PRIVATE_COLD void InvokeClosure(const Closure* closure) {
  closure->task(closure->data);
}

OPKIT_PRIVATE_COLD void Schedule(void* pool, void (*task)(void*), void* data) {
  Closure closure = {task, data, ManageClosure, InvokeClosure};
  (**static_cast<void (***)(void*, Closure*)>(pool))(pool, &closure);
}

OPKIT_PRIVATE_COLD Pool IntraOpPool(void* step) {
  if (!extras.device_of) return {};
  const auto* device = extras.device_of(static_cast<Step*>(step)->context);
  return {device->threads, Schedule, device->pool};
}

inline void Compute(Handle kernel, Handle context) {
  Step step = {context, {}};
  try {
    Call call(*static_cast<Node*>(kernel));
    call.host = &step, call.allocate = AllocateOutput, call.pool = IntraOpPool;
    for (int i = 0; i < call.node.inputs; ++i) {
      Buffer& buffer = call.buffers[i];
      Handle tensor = nullptr;
      tf.GetInput(context, i, &tensor, step.status.handle);
      if (!tensor) step.status.Check();
      const int rank = Access::Rank(buffer.shape) = tf.NumDims(tensor);
      uint64_t size = 1;
      for (int k = 0; k < rank && k < kMaxRank; ++k)
        size *= Access::Dims(buffer.shape)[k] = tf.Dim(tensor, k);
      if ((buffer.size = size)) buffer.data = tf.TensorData(tensor);
      tf.DeleteTensor(tensor);  // Or no output could take its memory.
      CheckRank(rank);
    }
    const Status status = Run(call);
    if (!status.ok())
      tf.OpKernelContext_Failure(context, step.status.Set(status));
  } catch (...) {
    tf.OpKernelContext_Failure(context, step.status.Set(Caught()));
  }
}

OPKIT_PRIVATE_COLD void DeleteNode(Handle node) {
  delete static_cast<Node*>(node);
}

// Returns a node, or else sets `failure`.
OPKIT_PRIVATE_COLD Handle CreateNode(const Op& op, Bytes node_def,
                                     const TfStatus& failure) {
  Node* node = nullptr;
  try {
    node = new Node{&op};
    node->node_def = static_cast<char*>(Zeros(node_def.size, 1));
    std::memcpy(node->node_def, node_def.data, node_def.size);
    Prepare(*node, {node->node_def, node_def.size});
    return node;
  } catch (...) {
    failure.Set(Caught());
  }
  delete node;
  return nullptr;
}

// ---- Registering

OPKIT_PRIVATE_COLD Handle OpBuilder(const Op& op, Text name) {
  Handle builder = tf.NewOpDefinitionBuilder(name);
  // No other way makes a load fail: TensorFlow quotes a spec that it cannot
  // read.
  if (op.problem)
    return tf.OpDefinitionBuilderAddAttr(builder, op.problem), builder;
  for (int i = 0; i < op.counts[kInput]; ++i)
    tf.OpDefinitionBuilderAddInput(builder, op.specs[kInput][i].text);
  for (int i = 0; i < op.counts[kOutput]; ++i)
    tf.OpDefinitionBuilderAddOutput(builder, op.specs[kOutput][i].text);
  for (int i = 0; i < op.counts[kAttr]; ++i)
    tf.OpDefinitionBuilderAddAttr(builder, op.specs[kAttr][i].text);
  // Up to 2.21, `false` would make it stateful too.
  if (op.is_stateful) tf.OpDefinitionBuilderSetIsStateful(builder, true);
  tf.OpDefinitionBuilderSetShapeInferenceFunction(builder, op.infer);
  return builder;
}

#ifndef OPKIT_RELOADABLE
OPKIT_PRIVATE_COLD Handle Create(Op& op, Handle construction) {
  const TfStatus status;
  Bytes* def = tf.OpKernelConstruction_GetNodeDef(construction, status.handle);
  Handle node = def ? CreateNode(op, *def, status) : nullptr;
  if (def) tf.DeleteBuffer(def);
  if (!node) tf.OpKernelConstruction_Failure(construction, status.handle);
  return node;
}

OPKIT_PRIVATE_COLD void Infer(const Op& op, Handle context, Handle status) {
  InferShapes(op, context, status);
}

OPKIT_PRIVATE_COLD void Register(Op& op) {
  const TfStatus status;
  tf.RegisterOpDefinition(OpBuilder(op, op.name), status.handle);
  for (const Kernel* kernel = op.kernels; kernel && !op.problem;
       kernel = kernel->next) {
    Handle builder =
        tf.NewKernelBuilder(op.name, "CPU", op.create, Compute, DeleteNode);
    for (int i = 0; i < op.counts[kAttr]; ++i) {
      if (kernel->types[i] == Type::kAny) continue;
      Message attr;
      attr.Add(op.specs[kAttr][i].name);
      tf.KernelBuilder_TypeConstraint(builder, attr.chars, kernel->types[i],
                                      status.handle);
    }
    tf.RegisterKernelBuilder(op.name, builder, status.handle);
  }
}
#endif

}  // namespace opkit::internal

#ifdef OPKIT_RELOADABLE
#include "opkit/private/reloadable.h"
#endif

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_H_
