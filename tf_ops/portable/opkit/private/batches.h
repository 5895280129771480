// Declaration::Batched(). A shape rule and a kernel see all the batch axes as
// one. A library that declares no batch compiles none of this.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_BATCHES_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_BATCHES_H_

#include "opkit/private/declaring.h"

namespace opkit {
namespace internal {

// Replaces a tensor's batch axes, if it has any.
OPKIT_PRIVATE_SHARED void SetBatch(Buffer& buffer, const Shape& batch) {
  if (buffer.spec->batching != kOpkitBatched) return;
  const int item = buffer.spec->item_rank, rank = Access::Rank(buffer.shape);
  int64_t* dims = Access::Dims(buffer.shape);
  int64_t kept[kMaxRank];
  for (int k = 0; k < item; ++k)
    kept[k] = rank < 0 ? OPKIT_UNKNOWN : dims[rank - item + k];
  buffer.shape = batch;
  for (int k = 0; k < item; ++k) buffer.shape.Append(kept[k]);
}

// Returns the batch axes, on which the inputs must agree.
inline Shape BatchOf(const Call& call) {
  Shape batch = Shape::Unknown();
  for (int i = 0; i < call.node.inputs; ++i) {
    const Spec& spec = *call.buffers[i].spec;
    Shape own = call.buffers[i].shape;
    if (spec.batching != kOpkitBatched || !own.has_rank()) continue;
    if ((Access::Rank(own) -= spec.item_rank) < 0) {
      Fail(Code::kInvalidArgument, spec.name, " must have a rank of at least ",
           int{spec.item_rank});
    }
    if (!MergeInto(batch, own)) {
      Fail(Code::kInvalidArgument, spec.name, " must have the batch axes ",
           batch, ", but has ", own);
    }
  }
  return batch;
}

// Runs the op's own rule. It leaves the inputs merged, for the kernel, and
// gives the outputs the caller's batch axes, for the host.
inline void RuleOnBatch(Shapes& shapes) {
  Call& call = Access::CallOf(shapes);
  const Op& op = call.node.own_op();
  const int inputs = call.node.inputs, tensors = inputs + call.node.outputs;
  const Shape batch = BatchOf(call), merged = {batch.size()};
  const auto set = [&](int first, const Shape& axes) {
    for (int i = first; i < tensors; ++i) SetBatch(call.buffers[i], axes);
  };
  set(0, merged);
  try {
    if (op.merged_rule) op.merged_rule(shapes);
    if (op.merged_rule_with_status) {
      const Status status = op.merged_rule_with_status(shapes);
      if (!status.ok()) throw status;
    }
  } catch (...) {
    set(0, batch);  // An error shows the caller's shapes.
    throw;
  }
  set(inputs, batch);
}

inline void MergeOutputs(Call& call) {
  for (int i = 0; i < call.node.outputs; ++i) {
    Buffer& buffer = call.buffers[call.node.inputs + i];
    if (buffer.spec->batching != kOpkitBatched) continue;
    Shape batch = buffer.shape;
    Access::Rank(batch) -= buffer.spec->item_rank;
    SetBatch(buffer, {batch.size()});
  }
}

// Follows Complete(), and likewise throws for a mistake.
OPKIT_PRIVATE_COLD void CompleteBatch(Op& op) {
  bool has_input = false;
  for (int role = kOpkitInput; role <= kOpkitOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i) {
      Spec& spec = op.own_specs[role][i];
      if (role == kOpkitOutput && !spec.batching)
        Refuse(spec, "must be named in Batched() or SummedOverBatch().");
      if (spec.is_dynamic)
        Refuse(spec, "is a DynamicOutput, so the op cannot be Batched().");
      if (spec.batching == kOpkitSummed && role == kOpkitInput)
        Refuse(spec, "is an input, and only an output is SummedOverBatch().");
      if (spec.batching != kOpkitBatched) continue;
      if (spec.is_constant)
        Refuse(spec, "is a ConstantInput(), so it cannot be Batched().");
      if (spec.rank < 1) {
        Refuse(spec,
               "is Batched(), so its parameter needs a rank that counts the "
               "batch as one axis, as Input<T, 2> does for rows.");
      }
      spec.item_rank = static_cast<uint8_t>(spec.rank - 1);
      spec.rank = kAnyRank;
      has_input |= role == kOpkitInput;
    }
  }
  if (!has_input) Fail(Code::kInvalidArgument, "Batched() must name an input.");
  if (op.is_stateful)
    Fail(Code::kInvalidArgument, "it is stateful, so it cannot be Batched().");
  op.merged_rule = std::exchange(op.rule, RuleOnBatch);
  op.merged_rule_with_status = std::exchange(op.rule_with_status, nullptr);
  op.merge_outputs = MergeOutputs;
}

OPKIT_PRIVATE_COLD void SetBatching(Op& op, uint8_t batching,
                                    const char* name) {
  Spec* spec = TensorNamed(
      op, batching == kOpkitBatched ? "Batched" : "SummedOverBatch", name);
  if (!spec) return;
  if (spec->batching && spec->batching != batching)
    op.problem = Joined(name, " is both Batched() and SummedOverBatch().");
  spec->batching = batching, op.complete_batch = CompleteBatch;
}

}  // namespace internal

template <typename... Names>
OPKIT_PRIVATE_COLD Declaration& Declaration::Batched(const char* name,
                                                     Names... others) {
  for (const char* each : {name, static_cast<const char*>(others)...})
    internal::SetBatching(*op_, kOpkitBatched, each);
  return *this;
}

template <typename... Names>
OPKIT_PRIVATE_COLD Declaration& Declaration::SummedOverBatch(const char* name,
                                                             Names... others) {
  for (const char* each : {name, static_cast<const char*>(others)...})
    internal::SetBatching(*op_, kOpkitSummed, each);
  return *this;
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_BATCHES_H_
