// The functions of PyTorch's stable C ABI that we use, as of 2.10. A test
// compares them with PyTorch's headers.

#ifndef TF_OPS_PORTABLE_TORCH_SHIMS_H_
#define TF_OPS_PORTABLE_TORCH_SHIMS_H_

#include <cstddef>
#include <cstdint>

namespace opkit::internal::torch {

using Object = void*;    // Any opaque handle.
using Value = uint64_t;  // A StableIValue.
using Boxed = void(Value* stack, uint64_t arguments, uint64_t results);
using Loop = void(int64_t begin, int64_t end, void* data);

// Each returns 0, or else has failed.
// clang-format off
#define OPKIT_PRIVATE_CPU_SHIMS(F) \
  F(aoti_torch_library_init_impl, const char*, const char*, const char*, uint32_t, Object*) \
  F(torch_library_impl, Object, const char*, Boxed*, uint64_t) \
  F(aoti_torch_get_dim, Object, int64_t*) \
  F(aoti_torch_get_sizes, Object, int64_t**) \
  F(aoti_torch_get_dtype, Object, int32_t*) \
  F(aoti_torch_get_device_type, Object, int32_t*) \
  F(aoti_torch_get_device_index, Object, int32_t*) \
  F(aoti_torch_is_contiguous, Object, bool*) \
  F(torch_get_const_data_ptr, Object, const void**) \
  F(torch_get_mutable_data_ptr, Object, void**) \
  F(aoti_torch_empty_strided, int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, Object*) \
  F(aoti_torch_copy_, Object, Object, int32_t) \
  F(aoti_torch_delete_tensor_object, Object) \
  F(torch_new_list_reserve_size, size_t, Object*) \
  F(torch_list_size, Object, size_t*) \
  F(torch_list_get_item, Object, size_t, Value*) \
  F(torch_list_push_back, Object, Value) \
  F(torch_delete_list, Object) \
  F(torch_string_length, Object, size_t*) \
  F(torch_string_c_str, Object, const char**) \
  F(torch_delete_string, Object) \
  F(torch_get_num_threads, uint32_t*) \
  F(torch_parallel_for, int64_t, int64_t, int64_t, Loop*, void*)
#define OPKIT_PRIVATE_CUDA_SHIMS(F) \
  F(aoti_torch_create_cuda_guard, int32_t, Object*) \
  F(aoti_torch_delete_cuda_guard, Object) \
  F(aoti_torch_get_current_cuda_stream, int32_t, void**)
// clang-format on

#define OPKIT_PRIVATE_SHIM(name, ...) inline int32_t (*name)(__VA_ARGS__);
OPKIT_PRIVATE_CPU_SHIMS(OPKIT_PRIVATE_SHIM)
OPKIT_PRIVATE_CUDA_SHIMS(OPKIT_PRIVATE_SHIM)

// Throws unless `holds`.
inline void (*aoti_torch_check)(bool holds, const char* function,
                                const char* file, uint32_t line,
                                const char* message);

}  // namespace opkit::internal::torch

#endif  // TF_OPS_PORTABLE_TORCH_SHIMS_H_
