// CUDA's functions that allocate and free.

#include "api.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

cudaError_t AllocateFor(const char* function, Allocation::Kind kind,
                        void** pointer, size_t size) {
  const GpuLock lock;
  *pointer = nullptr;
  if (!size) return cudaSuccess;
  const Allocation* made =
      Allocate(kind, size, Format("a buffer from %s", function));
  if (!made) return Fail(cudaErrorMemoryAllocation);
  *pointer = reinterpret_cast<void*>(made->base);
  return cudaSuccess;
}

// Without a stream, it waits for the whole GPU first.
cudaError_t FreeFor(const char* function, void* pointer, bool is_pinned,
                    Stream* stream = nullptr) {
  if (!pointer) return cudaSuccess;
  const Address address = reinterpret_cast<Address>(pointer);
  Allocation* found = Nearest(address);
  if (found && found->is_freed) {
    ReportHere("use-after-free", Format("%s gets %s, which was freed.",
                                        function, found->name.c_str()));
  } else if (!found || found->base != address ||
             found->kind == Allocation::kTensor ||
             found->kind == Allocation::kVariable ||
             (found->kind == Allocation::kPinned) != is_pinned) {
    ReportHere("wrong-memory", Format("%s cannot free %s.", function,
                                      found ? Where(*found, address).c_str()
                                            : "the host's memory"));
  } else {
    if (stream) {
      AfterUse(*found,
               {Use::kWrite, {0, found->size}, Queue(*stream, function)});
    } else {
      WaitOnHostForAll();
    }
    Free(*found);
  }
  return cudaSuccess;
}

}  // namespace

CUDA_API(cudaMalloc)(void** pointer, size_t size) {
  return AllocateFor("cudaMalloc", Allocation::kDevice, pointer, size);
}

CUDA_API(cudaMallocAsync)(void** pointer, size_t size, cudaStream_t) {
  return AllocateFor("cudaMallocAsync", Allocation::kDevice, pointer, size);
}

CUDA_API(cudaMallocPitch)(void** pointer, size_t* pitch, size_t width,
                          size_t height) {
  *pitch = (width + 511) & -512;
  return AllocateFor("cudaMallocPitch", Allocation::kDevice, pointer,
                     *pitch * height);
}

CUDA_API(cudaMallocManaged)(void** pointer, size_t size, unsigned) {
  return AllocateFor("cudaMallocManaged", Allocation::kManaged, pointer, size);
}

CUDA_API(cudaMallocHost)(void** pointer, size_t size) {
  return AllocateFor("cudaMallocHost", Allocation::kPinned, pointer, size);
}

CUDA_API(cudaHostAlloc)(void** pointer, size_t size, unsigned) {
  return AllocateFor("cudaHostAlloc", Allocation::kPinned, pointer, size);
}

CUDA_API(cudaFree)(void* pointer) {
  const GpuLock lock;
  return FreeFor("cudaFree", pointer, /*is_pinned=*/false);
}

CUDA_API(cudaFreeAsync)(void* pointer, cudaStream_t stream) {
  const GpuLock lock;
  return FreeFor("cudaFreeAsync", pointer, /*is_pinned=*/false,
                 &StreamOf(stream));
}

CUDA_API(cudaFreeHost)(void* pointer) {
  const GpuLock lock;
  return FreeFor("cudaFreeHost", pointer, /*is_pinned=*/true);
}

CUDA_API(cudaPointerGetAttributes)(cudaPointerAttributes* attributes,
                                   const void* pointer) {
  const GpuLock lock;
  *attributes = {};
  const Allocation* found = Nearest(reinterpret_cast<Address>(pointer));
  if (!found || found->is_freed) return cudaSuccess;
  attributes->type = found->kind == Allocation::kPinned ? cudaMemoryTypeHost
                     : found->kind == Allocation::kManaged
                         ? cudaMemoryTypeManaged
                         : cudaMemoryTypeDevice;
  attributes->devicePointer = const_cast<void*>(pointer);
  if (found->kind >= Allocation::kPinned) {
    attributes->hostPointer = attributes->devicePointer;
  }
  return cudaSuccess;
}

CUDA_API(cudaHostGetDevicePointer)(void** on_device, void* on_host, unsigned) {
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
