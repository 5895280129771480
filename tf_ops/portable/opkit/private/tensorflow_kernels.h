// An op's kernels in TensorFlow.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_KERNELS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_KERNELS_H_

#include "opkit/private/tensorflow_shapes.h"
#include "opkit/private/threads.h"

namespace opkit::internal {

// Prints, once for the library, a feature that an unknown TensorFlow turns off.
OPKIT_PRIVATE_COLD void SayUnknown(int64_t& times, Text loss) {
  if (Increase(times, 1)) return;
  std::fprintf(
      stderr,
      "opkit: %s, as this library knows only the C API of TensorFlow %s. "
      "Upgrading tf-opkit, and loading the library with it, may mend that.\n",
      loss, tf.Version());
}
OPKIT_PRIVATE_VARIABLE int64_t times_on_one_thread, times_without_gpu;

// The intra-op threads of a CPU device's OpKernelContext.
OPKIT_PRIVATE_COLD Pool IntraOpPool(Handle context) {
  if (!extras.cpu_of) {
    const Pool pool = SystemPool();
    if (!pool.schedule)
      SayUnknown(times_on_one_thread, "ParallelFor runs on one thread");
    return pool;
  }
  const Extras::Cpu* cpu = extras.cpu_of(context);
  return {cpu->threads, Schedule, cpu->pool};
}

// One run of a kernel.
struct Step : OpkitHost {
  struct Scratch {
    Handle tensor;
    Scratch* next;
  };

  OPKIT_PRIVATE_COLD static void Fail(OpkitHost* host, int32_t code,
                                      Text message) {
    const TfStatus status;
    tf.SetStatus(status.handle, Code(code), message);
    tf.OpKernelContext_Failure(static_cast<Step*>(host)->context,
                               status.handle);
  }

  OPKIT_PRIVATE_COLD static int64_t CountThreads(OpkitHost* host) {
    return IntraOpPool(static_cast<Step*>(host)->context).threads;
  }

  OPKIT_PRIVATE_COLD static void ParallelFor(OpkitHost* host, int64_t n,
                                             int64_t threads, Range* range,
                                             const void* work) {
    const Step& step = *static_cast<Step*>(host);
    ShareLoop(IntraOpPool(step.context), threads, n, step.is_in_place, range,
              work);
  }

  OPKIT_PRIVATE_COLD static void* TakeScratch(OpkitHost* host, size_t bytes) {
    Step& step = *static_cast<Step*>(host);
    const TfStatus status;
    const int64_t size = bytes;
    const size_t attributes[2] = {sizeof(size_t) + 1, /*on_host=*/0};
    Handle tensor = tf.AllocateTemp(step.context, Type::kUInt8, &size, 1,
                                    attributes, status.handle);
    if (!tensor) return nullptr;
    step.held = new Scratch{tensor, step.held};
    return tf.TensorData(tensor);
  }

  OPKIT_PRIVATE_COLD void FreeScratch() {
    while (Scratch* last = held)
      held = last->next, tf.DeleteTensor(last->tensor), delete last;
  }

  OPKIT_PRIVATE_COLD void ReadByCApi(int index, OpkitTensor& input) {
    const TfStatus status;
    Handle tensor = nullptr;
    tf.GetInput(context, index, &tensor, status.handle);
    if (!tensor)
      internal::Fail(tf.GetCode(status.handle), tf.Message(status.handle));
    input.ndim = tf.NumDims(tensor);
    for (int k = 0; k < input.ndim && k < kMaxRank; ++k)
      input.shape[k] = tf.Dim(tensor, k);
    if (tf.TensorByteSize(tensor)) input.data = tf.TensorData(tensor);
    tf.DeleteTensor(tensor);  // Lets an output take its memory.
  }

  OPKIT_PRIVATE_COLD bool AllocateByCApi(int output, int reusable,
                                         OpkitTensor& wanted) {
    const TfStatus status;
    int taken = -1;
    Handle tensor = tf.ForwardInputOrAllocateOutput(
        context, &reusable, reusable >= 0, output, wanted.shape, wanted.ndim,
        &taken, status.handle);
    if (!tensor)
      return tf.OpKernelContext_Failure(context, status.handle), false;
    const size_t bytes = tf.TensorByteSize(tensor);
    if (bytes) wanted.data = tf.TensorData(tensor);
    is_in_place |= taken >= 0;
    if (taken < 0 && bytes >= kHugeBytes && wanted.device_type == kOpkitCpu)
      AdviseHugePages(wanted.data, bytes);
    tf.DeleteTensor(tensor);  // The context keeps its memory.
    return true;
  }

  // The fast path borrows the TensorShape of a small first input.
  static int Allocate(OpkitHost* host, int32_t output, int32_t reusable,
                      OpkitTensor* wanted) {
    Step& step = *static_cast<Step*>(host);
    bool is_quick = step.first && step.inputs->ndim == wanted->ndim;
    size_t bytes = wanted->dtype.bits / 8;
    for (int k = 0; k < wanted->ndim && is_quick; ++k)
      is_quick = wanted->shape[k] == step.inputs->shape[k],
      bytes *= wanted->shape[k];
    if (!is_quick || bytes >= kHugeBytes)
      return step.AllocateByCApi(output, reusable, *wanted);
    Handle tensor = nullptr;
    if (reusable >= 0 &&
        extras.forward(step.context, reusable, output, step.first, &tensor)) {
      step.is_in_place = true;
    } else {
      const Returned status =
          extras.allocate(step.context, output, step.first, &tensor);
      if (!tensor) {
        const TfStatus owner;
        status.MoveTo(owner.handle);
        return tf.OpKernelContext_Failure(step.context, owner.handle), false;
      }
    }
    wanted->data = extras.data(tensor);
    return true;
  }

  Handle context;
  const OpkitTensor* inputs;
  Handle first;  // TensorFlow's own Tensor, or null.
  bool is_in_place;
  Scratch* held;
};

template <int kDevice>
void RunKernel(Handle kernel, Handle context) {
  constexpr int kRankByte = 14, kStreamFunction = 2;
  auto* node = static_cast<OpkitNode*>(kernel);
  Step step = {{sizeof(OpkitHost), Step::Fail, Step::Allocate}, context};
  step.needs_determinism = TensorFlowNeedsDeterminism;
  if constexpr (kDevice == kOpkitCpu) {
    step.count_threads = Step::CountThreads,
    step.parallel_for = Step::ParallelFor;
  } else {
    const Extras::Gpu::Stream* stream = extras.gpu_of(context)->stream;
    step.stream = *stream->functions[kStreamFunction](stream);
    step.scratch = Step::TakeScratch;
  }
  try {
    Tensors inputs(node->inputs);
    for (int i = node->inputs; i--;) {
      OpkitTensor& input =
          inputs.Start(i, node->specs[i]->is_constant ? kOpkitCpu : kDevice,
                       node->dtypes[i]);
      if (!extras.input) {
        step.ReadByCApi(i, input);
        continue;
      }
      Handle tensor = step.first = extras.input(context, i);
      input.data = extras.data(tensor);
      input.ndim = static_cast<uint8_t*>(tensor)[kRankByte];
      for (int k = 0; k < input.ndim && k < kMaxRank; ++k)
        input.shape[k] = extras.dim_size(tensor, k);
    }
    table.compute(node, step.inputs = inputs.all, &step);
  } catch (...) {
    Report(&step);
  }
  if constexpr (kDevice != kOpkitCpu) step.FreeScratch();
}

using KernelFunction = void(Handle kernel, Handle context);

// Only a source that nvcc compiles instantiates the GPU's version.
OPKIT_PRIVATE_VARIABLE KernelFunction* run_on_gpu;

OPKIT_PRIVATE_COLD KernelFunction* RunOn(int device) {
  return device == kOpkitCpu ? RunKernel<kOpkitCpu> : run_on_gpu;
}

OPKIT_PRIVATE_COLD void DeleteKernel(Handle node) {
  table.destroy(static_cast<OpkitNode*>(node));
}

// Returns a node, or else sets `failure`.
OPKIT_PRIVATE_COLD Handle NewKernel(const OpkitOp& op, int device,
                                    Bytes node_def, Handle failure) {
  StatusHost host(failure);
  try {
    NodeAttrs read;
    read.ReadNode(op, node_def);
    return table.create(&op, device, read.attrs, &host);
  } catch (...) {
    return Report(&host), nullptr;
  }
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORFLOW_KERNELS_H_
