// The entry point of a library of record format 2, which has no table. Users
// have such files, so none of this may change.

#ifndef TF_OPS_PORTABLE_XLA_FORMAT2_H_
#define TF_OPS_PORTABLE_XLA_FORMAT2_H_

#include <vector>

#include "tf_ops/portable/xla/calls.h"

namespace opkit::internal::xla::format2 {

struct Operand {
  void* data;
  int64_t rank;
  int64_t dims[16];
};

struct Request {
  const char* op;
  const char* node_def;
  int64_t node_def_size;
  Operand* operands;
  int64_t operand_count;
  const Pool* pool;
  char message[1024];
};

using Function = int(Request*);  // The library's opkit_call_1.

inline void Run(Function* function, const char* op, Bytes node_def,
                const CustomCall& call) {
  std::vector<Operand> operands(call.inputs + call.outputs);
  for (size_t i = 0; i < operands.size(); ++i) {
    const OpkitTensor& tensor = call.tensors.all[i];
    operands[i].data = tensor.data, operands[i].rank = tensor.ndim;
    std::memcpy(operands[i].dims, tensor.shape, tensor.ndim * sizeof(int64_t));
  }
  Request request = {op,
                     node_def.data,
                     static_cast<int64_t>(node_def.size),
                     operands.data(),
                     call.inputs + call.outputs,
                     &call.pool,
                     ""};
  if (const int code = function(&request)) Fail(Code(code), request.message);
}

}  // namespace opkit::internal::xla::format2

#endif  // TF_OPS_PORTABLE_XLA_FORMAT2_H_
