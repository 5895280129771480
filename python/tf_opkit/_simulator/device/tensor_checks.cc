#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <cstring>

#include "../runtime/streams.h"
#include "tensor_checks.h"

namespace tf_opkit::simulator {
namespace {

const tf::Tensor* OutputOf(tf::OpKernelContext* context, int index) {
  if (tf::IsRefType(context->expected_output_dtype(index))) return nullptr;
  const tf::Tensor* tensor = context->mutable_output(index);
  return tensor && tensor->IsInitialized() && tensor->NumElements() ? tensor
                                                                    : nullptr;
}

Allocation* AllocationOf(const tf::Tensor* tensor) {
  return tensor ? Nearest(reinterpret_cast<Address>(tensor->data())) : nullptr;
}

void CheckAllSet(const tf::Tensor& tensor, const Allocation& memory,
                 int index) {
  const size_t size = tf::DataTypeSize(tensor.dtype()),
               count = tensor.NumElements();
  const uint8_t* states =
      &memory.states[reinterpret_cast<Address>(tensor.data()) - memory.base];
  if (*states == kSet && !memcmp(states, states + 1, count * size - 1)) return;
  size_t unset = 0, first = 0;
  for (size_t i = count; i--;) {
    if (states[i * size] != kSet && !memchr(states + i * size, kSet, size)) {
      ++unset, first = i;
    }
  }
  if (!unset) return;
  if (const uint8_t state = states[first * size]; state != kNeverSet) {
    Finding finding = OriginOf(state);
    finding.text +=
        Format(" The value goes into element %zu of output %d.", first, index);
    return Report(std::move(finding));
  }
  Report(
      {"unwritten-output",
       memory.last_writer ? memory.last_writer->origin.Place() : "",
       Format("The op leaves %zu of the %zu elements of output %d unwritten, "
              "from element %zu.",
              unset, count, index, first)});
}

}  // namespace

std::string NameOfTensor(tf::OpKernelContext* context, Address base) {
  const Allocation* wanted = Nearest(base);
  for (int i = 0; wanted && i < context->num_outputs(); ++i) {
    if (AllocationOf(OutputOf(context, i)) == wanted)
      return Format("output %d", i);
  }
  for (int i = 0; wanted && i < context->num_inputs(); ++i) {
    if (context->has_input(i) && !context->input_is_ref(i) &&
        AllocationOf(&context->input(i)) == wanted) {
      return Format("input %d", i);
    }
  }
  return "";
}

void CheckOutputs(tf::OpKernelContext* context) {
  for (int i = 0; i < context->num_outputs(); ++i) {
    const tf::Tensor* tensor = OutputOf(context, i);
    if (!tensor || !tf::DataTypeCanUseMemcpy(tensor->dtype())) continue;
    Allocation* memory = AllocationOf(tensor);
    const bool is_on_gpu = memory && memory->kind != Allocation::kPinned;
    if (is_on_gpu == (context->output_memory_type(i) == tf::HOST_MEMORY)) {
      Report(
          {"wrong-memory", "",
           Format(
               "Output %d is in the %s memory, but the kernel is registered %s "
               "HostMemory for it.",
               i, is_on_gpu ? "GPU's" : "host's",
               is_on_gpu ? "with" : "without")});
    } else if (is_on_gpu && !memory->is_freed) {
      CheckAllSet(*tensor, *memory, i);
    } else if (const Use* use = memory ? PendingUse(*memory) : nullptr) {
      Report({"stream", use->work->origin.Place(),
              Format("Output %d is on the host, and the op ends without "
                     "waiting for %s, which uses it.",
                     i, use->work->name.c_str())});
    }
  }
}

}  // namespace tf_opkit::simulator
