// CUDA's functions for the device's properties, and for errors.

#include <cstring>
#include <map>
#include <utility>

#include "api.h"
#include "machine.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

thread_local cudaError_t last_error;

constexpr int kRegisters = 1 << 16, kConstantBytes = 1 << 16;
constexpr int kCacheBytes = 4 << 20, kKilohertz = 1000000, kBusBits = 256;

// Its name and its description.
std::pair<const char*, const char*> TextOf(cudaError_t error) {
  switch (error) {
#define ERROR(name, text) \
  case name:              \
    return {#name, text}
    ERROR(cudaSuccess, "no error");
    ERROR(cudaErrorInvalidValue, "invalid argument");
    ERROR(cudaErrorMemoryAllocation, "out of memory");
    ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument");
    ERROR(cudaErrorInvalidSymbol, "invalid device symbol");
    ERROR(cudaErrorInvalidDevice, "invalid device ordinal");
    ERROR(cudaErrorInvalidDeviceFunction, "invalid device function");
    ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle");
    ERROR(cudaErrorNotSupported, "operation not supported");
#undef ERROR
    default:
      return {"cudaErrorUnknown",
              "an error that the simulated GPU never gives"};
  }
}

cudaError_t CheckDevice(int device) {
  return device ? Fail(cudaErrorInvalidDevice) : cudaSuccess;
}

std::map<cudaLimit, size_t>& Limits() {
  static auto& limits =
      *new std::map<cudaLimit, size_t>{{cudaLimitStackSize, 1 << 10},
                                       {cudaLimitPrintfFifoSize, 1 << 20},
                                       {cudaLimitMallocHeapSize, 8 << 20}};
  return limits;
}

}  // namespace

cudaError_t Fail(cudaError_t error) { return last_error = error; }

// What _toolchain/cuda_stubs.c calls for a function that is not here.
OPKIT_EXPORT long opkit_refuse(const char* name) {
  Refuse(std::string("the function ") + name);
  return Fail(cudaErrorNotSupported);
}

CUDA_API(cudaGetLastError)() { return std::exchange(last_error, cudaSuccess); }
CUDA_API(cudaPeekAtLastError)() { return last_error; }

CUDA_API_RETURNING(const char*, cudaGetErrorName)(cudaError_t error) {
  return TextOf(error).first;
}

CUDA_API_RETURNING(const char*, cudaGetErrorString)(cudaError_t error) {
  return TextOf(error).second;
}

CUDA_API(cudaGetDeviceCount)(int* count) { return *count = 1, cudaSuccess; }
CUDA_API(cudaGetDevice)(int* device) { return *device = 0, cudaSuccess; }
CUDA_API(cudaSetDevice)(int device) { return CheckDevice(device); }
CUDA_API(cudaDeviceSetCacheConfig)(cudaFuncCache) { return cudaSuccess; }

CUDA_API(cudaDriverGetVersion)(int* version) {
  return *version = CUDART_VERSION, cudaSuccess;
}

CUDA_API(cudaRuntimeGetVersion)(int* version) {
  return *version = CUDART_VERSION, cudaSuccess;
}

CUDA_API(cudaDeviceSetLimit)(cudaLimit limit, size_t value) {
  const GpuLock lock;
  return Limits()[limit] = value, cudaSuccess;
}

CUDA_API(cudaDeviceGetLimit)(size_t* value, cudaLimit limit) {
  const GpuLock lock;
  return *value = Limits()[limit], cudaSuccess;
}

CUDA_API(cudaMemGetInfo)(size_t* free, size_t* total) {
  const GpuLock lock;
  *free = FreeBytes();
  *total = TotalBytes();
  return cudaSuccess;
}

CUDA_API(cudaGetDeviceProperties)(cudaDeviceProp* p, int device) {
  *p = {};
  strcpy(p->name, "Simulated GPU");
  p->major = Capability() / 10;
  p->minor = Capability() % 10;
  p->totalGlobalMem = TotalBytes();
  p->totalConstMem = kConstantBytes;
  p->multiProcessorCount = kMultiprocessors;
  p->warpSize = kWarpSize;
  p->maxThreadsPerBlock = kMaxBlockThreads;
  p->maxThreadsPerMultiProcessor = kMaxResidentThreads;
  p->maxBlocksPerMultiProcessor = kMaxResidentBlocks;
  std::copy_n(kLargestBlock.begin(), 3, p->maxThreadsDim);
  std::copy_n(kLargestGrid.begin(), 3, p->maxGridSize);
  p->sharedMemPerBlock = kDefaultSharedBytes;
  p->sharedMemPerBlockOptin = p->sharedMemPerMultiprocessor = kMaxSharedBytes;
  p->regsPerBlock = p->regsPerMultiprocessor = kRegisters;
  p->l2CacheSize = kCacheBytes;
  p->memoryBusWidth = kBusBits;
  p->memPitch = INT32_MAX;
  p->textureAlignment = 512;
  p->unifiedAddressing = p->managedMemory = p->canMapHostMemory = 1;
  p->concurrentKernels = p->asyncEngineCount = p->memoryPoolsSupported = 1;
#if CUDART_VERSION < 13000
  p->clockRate = p->memoryClockRate = kKilohertz;
#endif
  return CheckDevice(device);
}

CUDA_API(cudaDeviceGetAttribute)(int* value, cudaDeviceAttr attribute,
                                 int device) {
  const std::map<cudaDeviceAttr, int> values = {
      {cudaDevAttrComputeCapabilityMajor, Capability() / 10},
      {cudaDevAttrComputeCapabilityMinor, Capability() % 10},
      {cudaDevAttrMultiProcessorCount, kMultiprocessors},
      {cudaDevAttrWarpSize, kWarpSize},
      {cudaDevAttrMaxThreadsPerBlock, kMaxBlockThreads},
      {cudaDevAttrMaxThreadsPerMultiProcessor, kMaxResidentThreads},
      {cudaDevAttrMaxBlocksPerMultiprocessor, kMaxResidentBlocks},
      {cudaDevAttrMaxBlockDimX, kLargestBlock[0]},
      {cudaDevAttrMaxBlockDimY, kLargestBlock[1]},
      {cudaDevAttrMaxBlockDimZ, kLargestBlock[2]},
      {cudaDevAttrMaxGridDimX, kLargestGrid[0]},
      {cudaDevAttrMaxGridDimY, kLargestGrid[1]},
      {cudaDevAttrMaxGridDimZ, kLargestGrid[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, kDefaultSharedBytes},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, kMaxSharedBytes},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, kMaxSharedBytes},
      {cudaDevAttrReservedSharedMemoryPerBlock, 0},
      {cudaDevAttrTotalConstantMemory, kConstantBytes},
      {cudaDevAttrMaxRegistersPerBlock, kRegisters},
      {cudaDevAttrMaxRegistersPerMultiprocessor, kRegisters},
      {cudaDevAttrL2CacheSize, kCacheBytes},
      {cudaDevAttrClockRate, kKilohertz},
      {cudaDevAttrMemoryClockRate, kKilohertz},
      {cudaDevAttrGlobalMemoryBusWidth, kBusBits},
      {cudaDevAttrUnifiedAddressing, 1},
      {cudaDevAttrManagedMemory, 1},
      {cudaDevAttrMemoryPoolsSupported, 1},
      {cudaDevAttrCooperativeLaunch, 0},
  };
  if (const auto found = values.find(attribute); found != values.end()) {
    *value = found->second;
    return CheckDevice(device);
  }
  Refuse(Format("attribute %d of cudaDeviceGetAttribute", attribute));
  return Fail(cudaErrorNotSupported);
}

}  // namespace tf_opkit::simulator
