// Shared by the files that implement the CUDA runtime API. A library that is
// built for the simulator calls `opkit_cudaX` through _toolchain/cuda_stubs.c.

#pragma once

#include <cuda_runtime_api.h>

#include "devices.h"
#include "findings.h"
#include "memory.h"
#include "op_scope.h"
#include "program.h"

// Starts the definition of a function, and checks it against CUDA's
// declaration. The name may be a macro for a versioned function.
#define CUDA_API(name) CUDA_API_RETURNING(cudaError_t, name)
#define CUDA_API_RETURNING(Result, name)       \
  OPKIT_EXPORT decltype(name) CUDA_NAME(name); \
  Result CUDA_NAME(name)
#define CUDA_NAME(name) CUDA_NAME_EXPANDED(name)
#define CUDA_NAME_EXPANDED(name) opkit_##name

namespace tf_opkit::simulator {

// The lock for a function of the API, which a stream's callback must not call.
struct ApiLock : GpuLock {
  ApiLock();
};

// Keeps an error for cudaGetLastError, and returns it.
cudaError_t Fail(cudaError_t error);

// Reports a call that CUDA refuses with `error`, and that no correct program
// makes. Returns what the call should return.
cudaError_t Reject(cudaError_t error, const char* kind, std::string text);

// Makes `Reject` return cudaSuccess. In TensorFlow the finding becomes the op's
// error, and TF_CHECK_OK around the call would end the process.
void StopReturningDefects();

// Rejects a call that has any flag but the `allowed` ones.
cudaError_t CheckFlags(const char* function, unsigned flags, unsigned allowed);

// Fails unless there is such a device.
cudaError_t CheckDevice(int device);

// The compute capability that the GPU claims, such as 80.
int Capability();

// Returns the current device's copy of a __device__ or __constant__ variable,
// or null.
Allocation* MemoryOfSymbol(const void* symbol);

// Copies bytes for TensorFlow, even uninitialized bytes. Either side may be on
// the host.
void CopyAndWait(void* to, const void* from, size_t size, Stream& stream);

}  // namespace tf_opkit::simulator
