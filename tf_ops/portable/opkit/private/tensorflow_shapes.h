// An op's shape function in TensorFlow.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_SHAPES_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_SHAPES_H_

#include "opkit/private/c_api.h"
#include "opkit/private/node_def.h"
#include "opkit/private/table.h"

namespace opkit::internal {

// A host that puts its error into a TF_Status.
struct StatusHost : OpkitHost {
  OPKIT_PRIVATE_COLD explicit StatusHost(Handle into)
      : OpkitHost{sizeof(OpkitHost), SetStatus}, status(into) {}
  OPKIT_PRIVATE_COLD static void SetStatus(OpkitHost* host, int32_t code,
                                           Text message) {
    tf.SetStatus(static_cast<StatusHost*>(host)->status, Code(code), message);
  }

  Handle status;
};

OPKIT_PRIVATE_COLD int64_t SizeOf(Handle dim) {
  const int64_t size =
      *static_cast<void**>(dim) ? tf.DimensionHandleValue(dim) : -1;
  return size < 0 ? OPKIT_UNKNOWN : size;
}

// Returns the rank, or -1.
OPKIT_PRIVATE_COLD int ReadSizes(Handle context, Handle shape, int64_t* sizes) {
  const int64_t rank = tf.ShapeInferenceContextRank(context, shape);
  Handle dim = tf.NewDimensionHandle();
  for (int i = 0; i < rank && i < kMaxRank; ++i) {
    tf.ShapeInferenceContextDim(context, shape, i, dim);
    sizes[i] = SizeOf(dim);
  }
  tf.DeleteDimensionHandle(dim);
  return static_cast<int>(rank);
}

// Gives a constant input those of its values that the graph knows.
OPKIT_PRIVATE_COLD void ReadConstant(Handle context, int index, int rank,
                                     int64_t* values, OpkitTensor& input) {
  if (!extras.constant_shape || !extras.constant_dim || input.ndim != rank)
    return;
  const TfStatus ignored;
  Handle shape = tf.NewShapeHandle(), dim = tf.NewDimensionHandle();
  if (!rank) {
    extras.constant_dim(context, index, dim).MoveTo(ignored.handle);
    *values = SizeOf(dim), input.data = values;
  } else {
    extras.constant_shape(context, index, shape).MoveTo(ignored.handle);
    const int count = ReadSizes(context, shape, values);
    if (count == *input.shape && count <= kMaxRank) input.data = values;
  }
  tf.DeleteShapeHandle(shape), tf.DeleteDimensionHandle(dim);
}

OPKIT_PRIVATE_COLD void WriteShape(Handle context, int index, Handle status,
                                   const OpkitTensor& tensor) {
  if (tensor.ndim < 0) return;
  Handle output = tf.ShapeInferenceContextScalar(context);
  for (int i = 0; i < tensor.ndim; ++i) {
    const int64_t size = tensor.shape[i];
    Handle more =
        tf.ShapeInferenceContextVectorFromSize(context, size < 0 ? -1 : size);
    tf.ShapeInferenceContextConcatenateShapes(context, output, more, output,
                                              status);
    tf.DeleteShapeHandle(more);
  }
  tf.ShapeInferenceContextSetOutput(context, index, output, status);
  tf.DeleteShapeHandle(output);
}

OPKIT_PRIVATE_COLD void InferNode(OpkitNode* node, Handle context,
                                  StatusHost& host) {
  const int inputs = node->inputs, count = inputs + node->outputs;
  Tensors tensors(count);
  for (int i = 0; i < count; ++i) {
    OpkitTensor& tensor = tensors.Start(i, kOpkitCpu, node->dtypes[i]);
    if (i >= inputs) continue;
    Handle shape = tf.NewShapeHandle();
    tf.ShapeInferenceContextGetInput(context, i, shape, host.status);
    tensor.ndim = ReadSizes(context, shape, tensor.shape);
    tf.DeleteShapeHandle(shape);
    if (!node->specs[i]->is_constant) continue;
    auto* values =
        static_cast<int64_t*>(tensors.arena.Take(sizeof(Tensors::Sizes)));
    ReadConstant(context, i, node->specs[i]->rank, values, tensor);
  }
  if (table.infer(node, tensors.all, tensors.all + inputs, &host)) return;
  for (int i = inputs; i < count; ++i)
    WriteShape(context, i - inputs, host.status, tensors.all[i]);
}

OPKIT_PRIVATE_COLD void InferShapes(const OpkitOp& op, Handle context,
                                    Handle status) {
  tf.ShapeInferenceContextSetUnknownShape(context, status);
  StatusHost host(status);
  OpkitNode* node = nullptr;
  try {
    NodeAttrs read;
    for (int i = 0; i < op.counts[kOpkitAttr] && extras.attrs_offset; ++i) {
      Text name = op.specs[kOpkitAttr][i]->name;
      Handle attrs = static_cast<char*>(context) + extras.attrs_offset;
      Handle value = extras.find_attr(attrs, std::strlen(name), name);
      if (!value) continue;
      Bytes* buffer = tf.NewBuffer();
      extras.serialize(value, buffer).MoveTo(status);
      void* copy = read.arena.Copy(buffer->data, buffer->size);
      read.ReadAttr(op, i, {static_cast<char*>(copy), buffer->size});
      tf.DeleteBuffer(buffer);
    }
    node = table.create(&op, kOpkitShapesOnly, read.attrs, &host);
    if (node) InferNode(node, context, host);
  } catch (...) {
    Report(&host);
  }
  table.destroy(node);
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_SHAPES_H_
