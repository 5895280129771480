// Stand-ins for what XLA, CUDA's driver and PyTorch give to an adapter beside a
// GPU, over the simulated one. XLA's structs are those of its own header.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "xla/ffi/api/c_api.h"

extern "C" {

int opkit_cudaMalloc(void**, size_t);
int opkit_cudaFree(void*);
int opkit_cudaMemcpyAsync(void*, const void*, size_t, int kind, void* stream);
int opkit_cudaStreamSynchronize(void*);

constexpr int kToGpu = 1, kToHost = 2, kEitherWay = 4;
void* stream;  // The test sets it.
int copies, scratches, guards, alive;
int gpu;      // The GPU that the test's tensors claim to be on.
int current;  // The GPU that the host has made current.
int is_full;

// ---- CUDA's driver

int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes, void* on) {
  return ++copies, opkit_cudaMemcpyAsync(to, from, bytes, kToHost, on);
}
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes, void* on) {
  return ++copies, opkit_cudaMemcpyAsync(to, from, bytes, kToGpu, on);
}
int cuCtxGetDevice(int* device) { return *device = current, 0; }
int cuStreamSynchronize(void* on) { return opkit_cudaStreamSynchronize(on); }
int cuMemAllocAsync(void** data, size_t bytes, void* on) {
  if (is_full) return /*CUDA_ERROR_OUT_OF_MEMORY=*/2;
  return ++scratches, ++alive, on != stream || opkit_cudaMalloc(data, bytes);
}
int cuMemFreeAsync(void* data, void* on) {
  return --alive, cuStreamSynchronize(on), opkit_cudaFree(data);
}

// ---- XLA's FFI

struct Operand {
  void* data;
  int64_t rank, dims[4];
};

// Returns an error's message, or null.
const char* call_ffi(XLA_FFI_Handler* handler, const char* op, const char* node,
                     size_t node_size, Operand* operands, int inputs,
                     int count) {
  XLA_FFI_Api api = {XLA_FFI_Api_STRUCT_SIZE};
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* args) {
    return reinterpret_cast<XLA_FFI_Error*>(strdup(args->message));
  };
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* args) -> XLA_FFI_Error* {
    if (args->struct_size == XLA_FFI_Stream_Get_Args_STRUCT_SIZE)
      args->stream = stream;
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Allocate =
      [](XLA_FFI_DeviceMemory_Allocate_Args* args) -> XLA_FFI_Error* {
    if (args->struct_size == XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE)
      cuMemAllocAsync(&args->data, args->size, stream);
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Free =
      [](XLA_FFI_DeviceMemory_Free_Args* args) -> XLA_FFI_Error* {
    if (args->struct_size == XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE)
      cuMemFreeAsync(args->data, stream);
    return nullptr;
  };
  std::vector<XLA_FFI_Buffer> buffers(count);
  std::vector<void*> listed;
  for (int i = 0; i < count; ++i) {
    buffers[i].data = operands[i].data, buffers[i].rank = operands[i].rank;
    buffers[i].dims = operands[i].dims;
    listed.push_back(&buffers[i]);
  }
  XLA_FFI_ByteSpan texts[] = {{node, node_size}, {op, std::strlen(op)}};
  void* attrs[] = {texts, texts + 1};
  XLA_FFI_CallFrame frame = {XLA_FFI_CallFrame_STRUCT_SIZE, nullptr, &api};
  frame.args.size = inputs, frame.args.args = listed.data();
  frame.rets.size = count - inputs, frame.rets.rets = listed.data() + inputs;
  frame.attrs.size = 2, frame.attrs.attrs = attrs;
  return reinterpret_cast<const char*>(handler(&frame));
}

// ---- PyTorch, with tensors of 4-byte elements, or of bytes

struct Tensor {
  size_t bytes() const {
    size_t size = dtype ? 4 : 1;
    for (int64_t dim : sizes) size *= dim;
    return size;
  }
  std::vector<int64_t> sizes;
  int32_t dtype, device;
  void* data;
  bool is_owner;
};
using List = std::vector<uint64_t>;
using Boxed = void(uint64_t*, uint64_t, uint64_t);
Boxed* last_kernel;

#define CONSTANT(name, value) \
  int32_t aoti_torch_##name() { return value; }
#define GETTER(name, Self, Type, value) \
  int32_t name(Self* self, Type* to) { return *to = (value), 0; }
#define UNUSED(name) \
  int32_t name() { std::abort(); }
// clang-format off
CONSTANT(device_type_cpu, 0) CONSTANT(device_type_cuda, 1)
CONSTANT(dtype_uint8, 0) CONSTANT(dtype_int8, 1) CONSTANT(dtype_int16, 2)
CONSTANT(dtype_int32, 3) CONSTANT(dtype_int64, 4) CONSTANT(dtype_float16, 5)
CONSTANT(dtype_float32, 6) CONSTANT(dtype_float64, 7) CONSTANT(dtype_complex64, 9)
CONSTANT(dtype_complex128, 10) CONSTANT(dtype_bool, 11) CONSTANT(dtype_bfloat16, 15)
CONSTANT(dtype_uint16, 27) CONSTANT(dtype_uint32, 28) CONSTANT(dtype_uint64, 29)
CONSTANT(library_init_impl, 0)
GETTER(aoti_torch_get_dim, Tensor, int64_t, self->sizes.size())
GETTER(aoti_torch_get_sizes, Tensor, int64_t*, self->sizes.data())
GETTER(aoti_torch_get_dtype, Tensor, int32_t, self->dtype)
GETTER(aoti_torch_get_device_type, Tensor, int32_t, self->device)
GETTER(aoti_torch_get_device_index, Tensor, int32_t, self->device ? gpu : -1)
GETTER(aoti_torch_is_contiguous, Tensor, bool, self)
GETTER(torch_get_const_data_ptr, Tensor, void*, self->data)
GETTER(torch_get_mutable_data_ptr, Tensor, void*, self->data)
GETTER(torch_list_size, List, size_t, self->size())
UNUSED(torch_new_list_reserve_size) UNUSED(torch_list_push_back)
UNUSED(torch_string_length) UNUSED(torch_string_c_str) UNUSED(torch_delete_string)
UNUSED(torch_get_num_threads) UNUSED(torch_parallel_for)
int32_t torch_delete_list(List* list) { return delete list, 0; }
// clang-format on

int32_t torch_list_get_item(List* list, size_t index, uint64_t* item) {
  return *item = list->at(index), 0;
}
int32_t torch_library_impl(void*, const char*, Boxed* kernel, uint64_t) {
  return last_kernel = kernel, 0;
}
int32_t aoti_torch_empty_strided(int64_t rank, int64_t* sizes, int64_t*,
                                 int32_t dtype, int32_t device, int32_t,
                                 Tensor** made) {
  Tensor& tensor = *(*made = new Tensor{
                         {sizes, sizes + rank}, dtype, device, nullptr, true});
  ++alive, scratches += !dtype;
  if (device) return opkit_cudaMalloc(&tensor.data, tensor.bytes());
  return !(tensor.data = std::malloc(tensor.bytes()));
}
int32_t aoti_torch_delete_tensor_object(Tensor* tensor) {
  cuStreamSynchronize(stream);
  if (tensor->is_owner)
    tensor->device ? void(opkit_cudaFree(tensor->data))
                   : std::free(tensor->data);
  return --alive, delete tensor, 0;
}
int32_t aoti_torch_copy_(Tensor* to, Tensor* from, int32_t) {
  ++copies;
  return opkit_cudaMemcpyAsync(to->data, from->data, to->bytes(), kEitherWay,
                               stream) ||
         cuStreamSynchronize(stream);
}
int32_t aoti_torch_create_cuda_guard(int32_t device, void** guard) {
  return ++guards, current = device, *guard = &guards, 0;
}
void aoti_torch_check(bool holds, const char*, const char*, uint32_t,
                      const char* message) {
  if (!holds) throw std::runtime_error(message);
}
int32_t aoti_torch_delete_cuda_guard(void*) { return --guards, current = 0; }
int32_t aoti_torch_get_current_cuda_stream(int32_t, void** found) {
  return *found = stream, !guards;
}

List* new_list(uint64_t* items, int count) {
  return new List(items, items + count);
}

// Runs a kernel that has one float tensor on each side.
const char* call_torch(Boxed* kernel, Operand* operands, uint64_t* stack) {
  const Operand &x = operands[0], &y = operands[1];
  ++alive;
  stack[0] = reinterpret_cast<uint64_t>(
      new Tensor{{x.dims, x.dims + x.rank}, 6, 1, x.data, false});
  try {
    kernel(stack, 0, 0);
  } catch (const std::exception& error) {
    return strdup(error.what());
  }
  auto* result = reinterpret_cast<Tensor*>(stack[0]);
  if (!result->device) return "the result is on the CPU";
  opkit_cudaMemcpyAsync(y.data, result->data, result->bytes(), kEitherWay,
                        stream);
  return aoti_torch_delete_tensor_object(result), nullptr;
}

}  // extern "C"
