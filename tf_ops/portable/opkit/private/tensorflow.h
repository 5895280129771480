// TensorFlow as a host. Unlike the other adapters, it is in every library, so
// that tf.load_op_library needs nothing more.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_H_

#include "opkit/private/tensorflow_kernels.h"

namespace opkit::internal {

OPKIT_PRIVATE_COLD Handle OpBuilder(const Op& op, Text name) {
  Handle builder = tf.NewOpDefinitionBuilder(name);
  // No other way makes a load fail: TensorFlow quotes a spec that it cannot
  // read.
  if (op.problem)
    return tf.OpDefinitionBuilderAddAttr(builder, op.problem), builder;
  for (int i = 0; i < op.counts[kOpkitInput]; ++i)
    tf.OpDefinitionBuilderAddInput(builder, op.specs[kOpkitInput][i]->text);
  for (int i = 0; i < op.counts[kOpkitOutput]; ++i)
    tf.OpDefinitionBuilderAddOutput(builder, op.specs[kOpkitOutput][i]->text);
  for (int i = 0; i < op.counts[kOpkitAttr]; ++i)
    tf.OpDefinitionBuilderAddAttr(builder, op.specs[kOpkitAttr][i]->text);
  // Up to 2.21, `false` would make it stateful too.
  if (op.is_stateful) tf.OpDefinitionBuilderSetIsStateful(builder, true);
  tf.OpDefinitionBuilderSetShapeInferenceFunction(builder, op.infer);
  return builder;
}

OPKIT_PRIVATE_COLD bool CanRun(const Kernel& kernel) {
  if (kernel.gpu && !extras.gpu_of)
    SayUnknown(times_without_gpu, "ops run on the CPU, and not on a GPU");
  return !kernel.gpu || (extras.gpu_of && kernel.gpu->fits());
}

// With no `kernel`, it is for the CPU and for all types.
OPKIT_PRIVATE_COLD Handle KernelBuilder(const Op& op, Text name,
                                        const Kernel* kernel,
                                        KernelFunction* run,
                                        void (*destroy)(Handle)) {
  const bool is_gpu = kernel && kernel->gpu;
  Handle builder = tf.NewKernelBuilder(name, is_gpu ? "GPU" : "CPU",
                                       op.create[is_gpu], run, destroy);
  for (int i = 0; i < op.counts[kOpkitAttr] && kernel; ++i) {
    if (!kernel->types[i]) continue;
    tf.KernelBuilder_TypeConstraint(builder, op.specs[kOpkitAttr][i]->name,
                                    Type(kernel->types[i]), TfStatus().handle);
  }
  for (int i = 0; i < op.counts[kOpkitInput] && is_gpu; ++i) {
    const OpkitSpec& spec = *op.specs[kOpkitInput][i];
    if (spec.is_constant) tf.KernelBuilder_HostMemory(builder, spec.name);
  }
  return builder;
}

#ifndef OPKIT_RELOADABLE
OPKIT_PRIVATE_COLD Handle CreateKernel(Op& op, int device,
                                       Handle construction) {
  const TfStatus status;
  Bytes* def = tf.OpKernelConstruction_GetNodeDef(construction, status.handle);
  auto* node = static_cast<OpkitNode*>(
      def ? NewKernel(op, device, *def, status.handle) : nullptr);
  if (def) tf.DeleteBuffer(def);
  for (int i = 0; node && i < node->inputs + node->outputs; ++i) {
    if (Type(node->types[i]) != Type::kString || HasStrings()) continue;
    tf.SetStatus(status.handle, Code::kUnimplemented,
                 "String tensors need TF_StringCopy, TF_StringGetDataPointer "
                 "and TF_StringGetSize. Link this program with them.");
    DeleteKernel(node), node = nullptr;
  }
  if (!node) tf.OpKernelConstruction_Failure(construction, status.handle);
  return node;
}

OPKIT_PRIVATE_COLD void ShapeFunction(const Op& op, Handle context,
                                      Handle status) {
  InferShapes(op, context, status);
}

// The serialized KernelList of the process, once a library has several ops.
OPKIT_PRIVATE_VARIABLE Bytes* earlier_kernels;

// TensorFlow 2.22 copies its whole registry of kernels at the first query after
// each registration. So after a library's first few ops, one list of all
// kernels rules out most names.
OPKIT_PRIVATE_COLD bool HasKernels(const Op& op, Handle status) {
  constexpr int kFewOps = 4;
  int count = 0;
  bool is_repeated = false;
  for (const OpkitOp* other = table.ops; other != &op; other = other->next)
    ++count, is_repeated |= !std::strcmp(other->name, op.name);
  Bytes* (*list_all)(Handle status);
  if (count == kFewOps && Bind(list_all, "TF_GetAllRegisteredKernels"))
    earlier_kernels = list_all(status);
  const size_t size = std::strlen(op.name);
  if (earlier_kernels && !is_repeated && size < 128) {
    char field[130] = {'\n', static_cast<char>(size)};  // KernelDef.op
    std::memcpy(field + 2, op.name, size);
    if (!MayContain(earlier_kernels->data, earlier_kernels->size, field,
                    size + 2))
      return false;
  }
  Bytes* kernels = tf.GetRegisteredKernelsForOp(op.name, status);
  const bool has_some = kernels && kernels->size;
  return tf.DeleteBuffer(kernels), has_some;
}

OPKIT_PRIVATE_COLD void Register(Op& op) {
  if (op.is_stateful && !tf.OpDefinitionBuilderSetIsStateful) {
    std::fprintf(stderr,
                 "opkit: %s is not registered, as this program lacks "
                 "TF_OpDefinitionBuilderSetIsStateful.\n",
                 op.name);
    return;
  }
  const TfStatus status;
  // TensorFlow would keep both libraries' kernels, and then could use neither.
  if (HasKernels(op, status.handle) && !op.problem) {
    op.problem = Joined("The op ", op.name,
                        " is registered already. Load only one library that "
                        "has it, or rename it, as in MyProject>",
                        op.name);
  }
  tf.RegisterOpDefinition(OpBuilder(op, op.name), status.handle);
  if (IsVerbose()) {
    std::fprintf(stderr, "opkit: %s in TensorFlow %s: %s\n", op.name,
                 tf.Version(),
                 op.problem     ? op.problem
                 : HasStrings() ? "registered"
                                : "registered, but not for string tensors");
  }
  if (op.problem) return;
  for (const Kernel* kernel = Own(op.kernels); kernel;
       kernel = Own(kernel->next)) {
    if (!CanRun(*kernel)) continue;
    Handle builder =
        KernelBuilder(op, op.name, kernel, RunOn(kernel->device), DeleteKernel);
    tf.RegisterKernelBuilder(op.name, builder, status.handle);
  }
}
#endif

}  // namespace opkit::internal

#ifdef OPKIT_RELOADABLE
#include "opkit/private/reloadable.h"
#endif

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_H_
