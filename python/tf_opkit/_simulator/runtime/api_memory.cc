// CUDA's functions that allocate and free.

#include "api.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

// With a stream, the memory can be used only in that stream's order.
cudaError_t AllocateFor(const char* function, Allocation::Kind kind,
                        void** pointer, size_t size, Stream* stream = nullptr) {
  const ApiLock lock;
  *pointer = nullptr;
  if (!size) return cudaSuccess;
  Allocation* made = Allocate(kind, size, Format("a buffer from %s", function),
                              stream ? stream->device : CurrentDevice());
  if (!made) return Fail(cudaErrorMemoryAllocation);
  if (stream) {
    made->pool = Allocation::kStreamOrdered;
    AfterUse(*made, {Use::kWrite, {0, size}, Queue(*stream, function)});
  }
  *pointer = reinterpret_cast<void*>(made->base);
  return cudaSuccess;
}

// Does what the function does before it frees, about work that uses the memory.
void OrderFree(const char* function, Allocation& memory, Stream* stream) {
  if (stream) {
    AfterUse(memory, {Use::kWrite,
                      {0, memory.size},
                      Queue(*stream, function, /*may_cross_devices=*/true)});
  } else if (memory.pool != Allocation::kStreamOrdered) {
    for (int device = 0; device < DeviceCount(); ++device) {
      if (device == memory.device || memory.IsOnHost())
        WaitOnHost(QueuedOnDevice(device));
    }
  } else if (const Use* use = PendingUse(memory)) {
    ReportHere("stream",
               Format("%s frees %s, and does not wait for %s, which "
                      "uses it. Use cudaFreeAsync.",
                      function, memory.name.c_str(), use->work->name.c_str()));
  }
}

cudaError_t FreeFor(const char* function, void* pointer, bool is_pinned,
                    Stream* stream = nullptr) {
  if (!pointer) return cudaSuccess;
  const Address address = reinterpret_cast<Address>(pointer);
  Allocation* found = Nearest(address);
  if (found && found->is_freed) {
    return Reject(
        cudaErrorInvalidValue, "use-after-free",
        Format("%s gets %s, which was freed.", function, found->name.c_str()));
  }
  if (!found || found->base != address || found->kind == Allocation::kTensor ||
      found->kind == Allocation::kVariable ||
      (found->kind == Allocation::kPinned) != is_pinned) {
    return Reject(
        cudaErrorInvalidValue, "wrong-memory",
        Format("%s cannot free %s.", function,
               found ? Where(*found, address).c_str() : "the host's memory"));
  }
  OrderFree(function, *found, stream);
  Free(*found);
  return cudaSuccess;
}

}  // namespace

CUDA_API(cudaMalloc)(void** pointer, size_t size) {
  return AllocateFor("cudaMalloc", Allocation::kDevice, pointer, size);
}

CUDA_API(cudaMallocAsync)(void** pointer, size_t size, cudaStream_t stream) {
  const ApiLock lock;
  return AllocateFor("cudaMallocAsync", Allocation::kDevice, pointer, size,
                     &StreamOf(stream));
}

CUDA_API(cudaMallocPitch)(void** pointer, size_t* pitch, size_t width,
                          size_t height) {
  *pitch = (width + 511) & -512;
  return AllocateFor("cudaMallocPitch", Allocation::kDevice, pointer,
                     *pitch * height);
}

CUDA_API(cudaMallocManaged)(void** pointer, size_t size, unsigned flags) {
  if (flags != cudaMemAttachGlobal && flags != cudaMemAttachHost) {
    const cudaError_t error =
        Reject(cudaErrorInvalidValue, "invalid-call",
               "cudaMallocManaged needs cudaMemAttachGlobal or "
               "cudaMemAttachHost as its flags.");
    if (error) return error;
  }
  if (!size) return *pointer = nullptr, Fail(cudaErrorInvalidValue);
  return AllocateFor("cudaMallocManaged", Allocation::kManaged, pointer, size);
}

CUDA_API(cudaMallocHost)(void** pointer, size_t size) {
  return AllocateFor("cudaMallocHost", Allocation::kPinned, pointer, size);
}

CUDA_API(cudaHostAlloc)(void** pointer, size_t size, unsigned flags) {
  const cudaError_t error = CheckFlags(
      "cudaHostAlloc", flags,
      cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined);
  if (error) return error;
  return AllocateFor("cudaHostAlloc", Allocation::kPinned, pointer, size);
}

CUDA_API(cudaFree)(void* pointer) {
  const ApiLock lock;
  return FreeFor("cudaFree", pointer, /*is_pinned=*/false);
}

CUDA_API(cudaFreeAsync)(void* pointer, cudaStream_t stream) {
  const ApiLock lock;
  return FreeFor("cudaFreeAsync", pointer, /*is_pinned=*/false,
                 &StreamOf(stream));
}

CUDA_API(cudaFreeHost)(void* pointer) {
  const ApiLock lock;
  return FreeFor("cudaFreeHost", pointer, /*is_pinned=*/true);
}

CUDA_API(cudaPointerGetAttributes)(cudaPointerAttributes* attributes,
                                   const void* pointer) {
  const ApiLock lock;
  *attributes = {};
  const Allocation* found = Nearest(reinterpret_cast<Address>(pointer));
  attributes->device = cudaInvalidDeviceId;
  if (!found || found->is_freed) return cudaSuccess;
  attributes->device = found->device;
  attributes->type = found->kind == Allocation::kPinned ? cudaMemoryTypeHost
                     : found->kind == Allocation::kManaged
                         ? cudaMemoryTypeManaged
                         : cudaMemoryTypeDevice;
  attributes->devicePointer = const_cast<void*>(pointer);
  if (found->IsOnHost()) {
    attributes->hostPointer = attributes->devicePointer;
  }
  return cudaSuccess;
}

CUDA_API(cudaHostGetDevicePointer)(void** on_device, void* on_host,
                                   unsigned flags) {
  const cudaError_t error = CheckFlags("cudaHostGetDevicePointer", flags, 0);
  if (error) return error;
  cudaPointerAttributes attributes;
  opkit_cudaPointerGetAttributes(&attributes, on_host);
  return (*on_device = attributes.hostPointer) ? cudaSuccess
                                               : Fail(cudaErrorInvalidValue);
}

CUDA_API(cudaGetSymbolAddress)(void** pointer, const void* symbol) {
  const Allocation* found = MemoryOfSymbol(symbol);
  if (!found) return Fail(cudaErrorInvalidSymbol);
  *pointer = reinterpret_cast<void*>(found->base);
  return cudaSuccess;
}

CUDA_API(cudaGetSymbolSize)(size_t* size, const void* symbol) {
  const Allocation* found = MemoryOfSymbol(symbol);
  if (!found) return Fail(cudaErrorInvalidSymbol);
  return *size = found->size, cudaSuccess;
}

}  // namespace tf_opkit::simulator
