// How tf_opkit calls into a portable library. Libraries that have shipped
// depend on all of it, so a change needs a new number in the functions' names.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_ABI_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_ABI_H_

#include <cstdint>

namespace opkit::internal {

struct Operand {
  void* data;
  int64_t rank;
  int64_t dims[16];  // The first, of a higher rank.
};

struct Pool {
  int64_t threads;
  // Runs task(data) once, soon, on another thread.
  void (*schedule)(void* self, void (*task)(void*), void* data);
  void* self;
};

struct Request {
  const char* op;
  const char* node;  // A serialized NodeDef, of which only the attrs count.
  int64_t node_size;
  Operand* operands;  // The inputs, and then the outputs.
  int64_t operand_count;
  const Pool* pool;  // Null asks only for the outputs' shapes.
  char message[1024];
};

// The type of opkit_call_1, which returns an error's code, or 0.
using CallFunction = int(Request*);

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_ABI_H_
