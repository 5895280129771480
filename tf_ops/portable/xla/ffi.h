// The parts of XLA's FFI that we use, which are the same in its versions 0.1 to
// 0.6. A test compares them with XLA's header.

#ifndef TF_OPS_PORTABLE_XLA_FFI_H_
#define TF_OPS_PORTABLE_XLA_FFI_H_

#include <cstddef>
#include <cstdint>

namespace opkit::internal::xla::ffi {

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
  struct Metadata {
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
// The arguments of most functions. Its size says how many there are.
struct Arguments {
  Head head;
  uintptr_t words[4];
};
using Function = void*(Arguments*);
struct Api {
  Head head;
  Version version;
  void* internal;
  void* (*new_error)(NewError*);
  Function *error_message, *delete_error, *register_handler, *get_stream;
  Function *others[4], *allocate, *free, *schedule, *count_threads;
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
struct Text {
  const char* data;
  size_t size;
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
  Text** attrs;  // "node" and "op".
};

}  // namespace opkit::internal::xla::ffi

#endif  // TF_OPS_PORTABLE_XLA_FFI_H_
