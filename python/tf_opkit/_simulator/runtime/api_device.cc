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
bool returns_defects = true;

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
    ERROR(cudaErrorInvalidPitchValue, "invalid pitch argument");
    ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy");
    ERROR(cudaErrorNotReady, "device not ready");
    ERROR(cudaErrorUnsupportedLimit,
          "limit is not supported on this architecture");
    ERROR(cudaErrorPeerAccessUnsupported,
          "peer access is not supported between these two devices");
    ERROR(cudaErrorPeerAccessNotEnabled, "peer access has not been enabled");
    ERROR(cudaErrorNotSupported, "operation not supported");
#undef ERROR
    default:
      return {"cudaErrorUnknown",
              "an error that the simulated GPU never gives"};
  }
}

}  // namespace

cudaError_t Fail(cudaError_t error) { return last_error = error; }

cudaError_t Reject(cudaError_t error, const char* kind, std::string text) {
  ReportHere(kind, std::move(text));
  if (returns_defects || IsIgnored(kind)) return Fail(error);
  if (OpScope* op = OpScope::Current()) op->is_broken = true;
  return cudaSuccess;
}

void StopReturningDefects() { returns_defects = false; }

cudaError_t CheckFlags(const char* function, unsigned flags, unsigned allowed) {
  if (!(flags & ~allowed)) return cudaSuccess;
  return Reject(cudaErrorInvalidValue, "invalid-call",
                Format("%s does not allow the flags %#x.", function, flags));
}

cudaError_t CheckDevice(int device) {
  return 0 <= device && device < DeviceCount() ? cudaSuccess
                                               : Fail(cudaErrorInvalidDevice);
}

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

CUDA_API(cudaGetDeviceCount)(int* count) {
  return *count = DeviceCount(), cudaSuccess;
}

CUDA_API(cudaGetDevice)(int* device) {
  return *device = CurrentDevice(), cudaSuccess;
}

CUDA_API(cudaSetDevice)(int device) {
  if (const cudaError_t error = CheckDevice(device)) return error;
  OpScope* op = OpScope::Current();
  if (op && device != CurrentDevice()) op->device_change.emplace();
  return SetCurrentDevice(device), cudaSuccess;
}

CUDA_API(cudaSetDeviceFlags)(unsigned flags) {
  return CheckFlags("cudaSetDeviceFlags", flags, cudaDeviceMask);
}

CUDA_API(cudaDeviceCanAccessPeer)(int* can, int device, int peer) {
  *can = 0;
  const cudaError_t error = CheckDevice(device);
  return error ? error : CheckDevice(peer);
}

CUDA_API(cudaDeviceEnablePeerAccess)(int peer, unsigned) {
  return Fail(CheckDevice(peer) || peer == CurrentDevice()
                  ? cudaErrorInvalidDevice
                  : cudaErrorPeerAccessUnsupported);
}

CUDA_API(cudaDeviceDisablePeerAccess)(int peer) {
  return Fail(CheckDevice(peer) ? cudaErrorInvalidDevice
                                : cudaErrorPeerAccessNotEnabled);
}

CUDA_API(cudaDeviceSetCacheConfig)(cudaFuncCache) { return cudaSuccess; }

CUDA_API(cudaDriverGetVersion)(int* version) {
  return *version = CUDART_VERSION, cudaSuccess;
}

CUDA_API(cudaRuntimeGetVersion)(int* version) {
  return *version = CUDART_VERSION, cudaSuccess;
}

CUDA_API(cudaDeviceSetLimit)(cudaLimit which, size_t value) {
  const ApiLock lock;
  Limit* limit = FindLimit(which);
  if (!limit) return Fail(cudaErrorUnsupportedLimit);
  if ((limit->is_fixed && value != limit->value) ||
      (which == cudaLimitStackSize && value > kMaxStackBytes)) {
    return Fail(cudaErrorInvalidValue);
  }
  return limit->value = value, cudaSuccess;
}

CUDA_API(cudaDeviceGetLimit)(size_t* value, cudaLimit which) {
  const ApiLock lock;
  if (!FindLimit(which)) return Fail(cudaErrorUnsupportedLimit);
  return *value = LimitOf(which), cudaSuccess;
}

CUDA_API(cudaMemGetInfo)(size_t* free, size_t* total) {
  const ApiLock lock;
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
  p->sharedMemPerBlockOptin = kMaxSharedBytes;
  p->sharedMemPerMultiprocessor = kMaxSharedBytes + kReservedSharedBytes;
  p->reservedSharedMemPerBlock = kReservedSharedBytes;
  p->regsPerBlock = p->regsPerMultiprocessor = kRegisters;
  p->l2CacheSize = kCacheBytes;
  p->memoryBusWidth = kBusBits;
  p->memPitch = INT32_MAX;
  p->concurrentManagedAccess = 1;
  p->pciBusID = device;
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
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor,
       kMaxSharedBytes + kReservedSharedBytes},
      {cudaDevAttrReservedSharedMemoryPerBlock, kReservedSharedBytes},
      {cudaDevAttrTotalConstantMemory, kConstantBytes},
      {cudaDevAttrMaxRegistersPerBlock, kRegisters},
      {cudaDevAttrMaxRegistersPerMultiprocessor, kRegisters},
      {cudaDevAttrL2CacheSize, kCacheBytes},
      {cudaDevAttrClockRate, kKilohertz},
      {cudaDevAttrMemoryClockRate, kKilohertz},
      {cudaDevAttrGlobalMemoryBusWidth, kBusBits},
      {cudaDevAttrUnifiedAddressing, 1},
      {cudaDevAttrManagedMemory, 1},
      {cudaDevAttrConcurrentManagedAccess, 1},
      {cudaDevAttrCanMapHostMemory, 1},
      {cudaDevAttrConcurrentKernels, 1},
      {cudaDevAttrAsyncEngineCount, 1},
      {cudaDevAttrGpuOverlap, 1},
      {cudaDevAttrComputeMode, cudaComputeModeDefault},
      {cudaDevAttrIntegrated, 0},
      {cudaDevAttrPciBusId, device},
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
