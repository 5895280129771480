// What nvcc's code calls to register kernels, and CUDA's functions to launch
// them.

#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

#include "api.h"
#include "machine.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

// One CUDA source. Each device reads it when it first needs it, and so has its
// own variables and attributes of kernels.
struct Source {
  Program& Read() {
    if (!Program::IsProgram(text)) {
      throw Unsupported{
          "the PTX of this kernel, whose object file was compiled for a real "
          "GPU. Add its source to the library's sources"};
    }
    std::optional<Program>& program = programs[CurrentDevice()];
    if (program) return *program;
    program.emplace(text);
    for (const auto& [name, memory] : managed) {
      program->FindVariable(name)->memory = memory;
    }
    return *program;
  }

  const char* text;
  std::optional<Program> programs[kMaxDevices] = {};
  std::map<std::string, Allocation*> managed = {};  // All devices share these.
};

struct Symbol {
  Source* source;
  const char* name;
};

// Keyed by host address. A library may register symbols before this file's
// static variables are initialized.
std::map<const void*, Symbol>& Symbols() {
  static auto& symbols = *new std::map<const void*, Symbol>;
  return symbols;
}

int capability = 80;

struct Configuration {
  dim3 grid, block;
  size_t dynamic_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

// Calls `use` with a kernel and its program.
template <typename F>
cudaError_t WithKernel(const void* stub, F use) {
  const ApiLock lock;
  const auto found = Symbols().find(stub);
  if (found == Symbols().end()) return Fail(cudaErrorInvalidDeviceFunction);
  try {
    Program& program = found->second.source->Read();
    Function* kernel = program.FindFunction(found->second.name);
    return kernel ? use(program, *kernel)
                  : Fail(cudaErrorInvalidDeviceFunction);
  } catch (const Unsupported& lack) {
    Refuse(lack.what);
    return Fail(cudaErrorNotSupported);
  }
}

size_t MaxDynamicBytes(const Function& kernel) {
  return kernel.max_dynamic_bytes
             ? kernel.max_dynamic_bytes
             : kDefaultSharedBytes -
                   std::min(kDefaultSharedBytes, kernel.shared_bytes);
}

// Says why a GPU would refuse a launch, or returns "".
std::string LaunchError(const Function& kernel, Dimensions grid,
                        Dimensions block, size_t dynamic_bytes) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!grid[axis] || !block[axis]) {
      return "That is empty, which is an error. Return before the launch if "
             "there is no work.";
    }
    if (grid[axis] > kLargestGrid[axis] || block[axis] > kLargestBlock[axis]) {
      return Format("Along %c, the limits are %u blocks and %u threads.",
                    'x' + axis, kLargestGrid[axis], kLargestBlock[axis]);
    }
  }
  if (block[0] * block[1] * block[2] > MaxThreads(kernel)) {
    if (MaxThreads(kernel) == kernel.max_threads ||
        MaxThreads(kernel) == kMaxBlockThreads) {
      return Format("Its blocks can have at most %zu threads.",
                    MaxThreads(kernel));
    }
    return Format(
        "Each thread needs %zu registers, so its blocks can have at most %zu "
        "threads. Use smaller blocks, or __launch_bounds__.",
        kernel.resources.registers, MaxThreads(kernel));
  }
  if (kernel.resources.stack_bytes > kMaxStackBytes) {
    return Format("Each thread needs %zu bytes of stack, and the limit is %zu.",
                  kernel.resources.stack_bytes, kMaxStackBytes);
  }
  if (dynamic_bytes > MaxDynamicBytes(kernel)) {
    return Format(
        "It asks for %zu bytes of dynamic shared memory, and the limit is %zu.",
        dynamic_bytes, MaxDynamicBytes(kernel));
  }
  return "";
}

// Returns whether the kernel ran to its end.
bool Run(Program& program, Function& kernel, Configuration how,
         void** arguments) {
  const std::string name = "the kernel " + ShortName(kernel.name);
  const Dimensions grid = {how.grid.x, how.grid.y, how.grid.z};
  const Dimensions block = {how.block.x, how.block.y, how.block.z};
  if (const std::string launch_error =
          LaunchError(kernel, grid, block, how.dynamic_bytes);
      !launch_error.empty()) {
    ReportHere("launch",
               Format("It launches %s with (%u,%u,%u) blocks of (%u,%u,%u) "
                      "threads. %s",
                      name.c_str(), grid[0], grid[1], grid[2], block[0],
                      block[1], block[2], launch_error.c_str()));
    return IsIgnored("launch");
  }
  const auto work = Queue(StreamOf(how.stream), name);
  // TensorFlow's threads flush subnormal numbers to zero, so reset that.
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  const bool has_ended =
      Launch(program, kernel, grid, block, how.dynamic_bytes, arguments)
          .Run(work);
  fesetenv(&callers);
  return has_ended;
}

}  // namespace

int Capability() { return capability; }

Allocation* MemoryOfSymbol(const void* symbol) {
  const GpuLock lock;
  const auto found = Symbols().find(symbol);
  if (found == Symbols().end()) {
    // The host knows a __managed__ variable by its address.
    Allocation* memory = Nearest(reinterpret_cast<Address>(symbol));
    return memory && memory->kind == Allocation::kManaged ? memory : nullptr;
  }
  try {
    Program& program = found->second.source->Read();
    Program::Variable* variable = program.FindVariable(found->second.name);
    return variable ? &program.MemoryOf(*variable) : nullptr;
  } catch (const Unsupported& lack) {
    Refuse(lack.what);
    return nullptr;
  }
}

struct FatBinaryWrapper {
  int magic, version;
  const char* data;
};

OPKIT_EXPORT Source* opkit___cudaRegisterFatBinary(FatBinaryWrapper* wrapper) {
  const GpuLock lock;
  if (Program::IsProgram(wrapper->data)) {
    capability = std::max(capability, atoi(strchr(wrapper->data, ' ')));
  }
  return new Source{wrapper->data};
}

OPKIT_EXPORT void opkit___cudaRegisterFatBinaryEnd(Source*) {}
OPKIT_EXPORT void opkit___cudaUnregisterFatBinary(Source*) {}
OPKIT_EXPORT char opkit___cudaInitModule(Source*) { return 1; }

OPKIT_EXPORT void opkit___cudaRegisterFunction(Source* source, const void* stub,
                                               char*, const char* name) {
  const GpuLock lock;
  Symbols()[stub] = {source, name};
}

OPKIT_EXPORT void opkit___cudaRegisterVar(Source* source, const void* on_host,
                                          char*, const char* name) {
  opkit___cudaRegisterFunction(source, on_host, nullptr, name);
}

OPKIT_EXPORT void opkit___cudaRegisterManagedVar(Source* source,
                                                 Address* on_host, char*,
                                                 const char* name) {
  const GpuLock lock;
  Program& program = source->Read();
  Allocation& memory =
      program.MemoryOf(*program.FindVariable(name), Allocation::kManaged);
  source->managed[name] = &memory;
  *on_host = memory.base;
}

OPKIT_EXPORT unsigned opkit___cudaPushCallConfiguration(dim3 grid, dim3 block,
                                                        size_t dynamic_bytes,
                                                        cudaStream_t stream) {
  configurations.push_back({grid, block, dynamic_bytes, stream});
  return 0;
}

OPKIT_EXPORT cudaError_t opkit___cudaPopCallConfiguration(
    dim3* grid, dim3* block, size_t* dynamic_bytes, cudaStream_t* stream) {
  if (configurations.empty()) return Fail(cudaErrorInvalidConfiguration);
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid;
  *block = last.block;
  *dynamic_bytes = last.dynamic_bytes;
  *stream = last.stream;
  return cudaSuccess;
}

CUDA_API(cudaLaunchKernel)(const void* stub, dim3 grid, dim3 block,
                           void** arguments, size_t dynamic_bytes,
                           cudaStream_t stream) {
  return WithKernel(stub, [&](Program& program, Function& kernel) {
    OpScope* op = OpScope::Current();
    if (op) op->CountCall();
    if (op && op->is_broken) return cudaSuccess;
    if (const int device = StreamOf(stream).device; device != CurrentDevice()) {
      return Reject(
          cudaErrorInvalidResourceHandle, "wrong-device",
          Format("It launches the kernel %s on a stream of GPU %d, "
                 "while GPU %d is current in this thread.",
                 ShortName(kernel.name).c_str(), device, CurrentDevice()));
    }
    const bool has_ended =
        Run(program, kernel, {grid, block, dynamic_bytes, stream}, arguments);
    if (op) op->is_broken = !has_ended;
    return cudaSuccess;
  });
}

#if CUDART_VERSION >= 12000
CUDA_API(cudaLaunchKernelExC)(const cudaLaunchConfig_t* how, const void* stub,
                              void** arguments) {
  for (unsigned i = 0; i < how->numAttrs; ++i) {
    // These attributes affect only when the kernel may start.
    const cudaLaunchAttributeID id = how->attrs[i].id;
    if (id != cudaLaunchAttributeIgnore && id != cudaLaunchAttributePriority &&
        id != cudaLaunchAttributeProgrammaticStreamSerialization) {
      Refuse(Format("attribute %d of cudaLaunchKernelEx", id));
      return Fail(cudaErrorNotSupported);
    }
  }
  return opkit_cudaLaunchKernel(stub, how->gridDim, how->blockDim, arguments,
                                how->dynamicSmemBytes, how->stream);
}
#endif

// CUDA 13 launches kernels through these functions.
OPKIT_EXPORT cudaError_t opkit___cudaGetKernel(const void** kernel,
                                               const void* stub) {
  return *kernel = stub, cudaSuccess;
}

OPKIT_EXPORT cudaError_t opkit___cudaLaunchKernel(const void* stub, dim3 grid,
                                                  dim3 block, void** arguments,
                                                  size_t dynamic_bytes,
                                                  cudaStream_t stream) {
  return opkit_cudaLaunchKernel(stub, grid, block, arguments, dynamic_bytes,
                                stream);
}

CUDA_API(cudaFuncGetAttributes)(cudaFuncAttributes* attributes,
                                const void* stub) {
  return WithKernel(stub, [=](Program& program, Function& kernel) {
    *attributes = {};
    attributes->sharedSizeBytes = kernel.shared_bytes;
    attributes->localSizeBytes = kernel.resources.stack_bytes;
    attributes->maxThreadsPerBlock = MaxThreads(kernel);
    attributes->maxDynamicSharedSizeBytes = MaxDynamicBytes(kernel);
    attributes->numRegs = kernel.resources.registers;
    attributes->ptxVersion = program.target;
    attributes->binaryVersion = capability;
    return cudaSuccess;
  });
}

CUDA_API(cudaFuncSetAttribute)(const void* stub, cudaFuncAttribute attribute,
                               int value) {
  return WithKernel(stub, [=](Program&, Function& kernel) {
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      if (value < 0 || value + kernel.shared_bytes > kMaxSharedBytes) {
        return Fail(cudaErrorInvalidValue);
      }
      kernel.max_dynamic_bytes = value;
    } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
      if (value < -1 || value > 100) return Fail(cudaErrorInvalidValue);
    } else {
      throw Unsupported{
          Format("attribute %d of cudaFuncSetAttribute", attribute)};
    }
    return cudaSuccess;
  });
}

CUDA_API(cudaFuncSetCacheConfig)(const void*, cudaFuncCache) {
  return cudaSuccess;
}

CUDA_API(cudaOccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks,
                                                        const void* stub,
                                                        int threads,
                                                        size_t dynamic_bytes) {
  return WithKernel(stub, [=](Program&, Function& kernel) {
    const bool fits = size_t(threads) <= MaxThreads(kernel) &&
                      dynamic_bytes <= MaxDynamicBytes(kernel);
    *blocks =
        fits ? BlocksPerMultiprocessor(kernel, threads, dynamic_bytes) : 0;
    return cudaSuccess;
  });
}

CUDA_API(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(
    int* blocks, const void* stub, int threads, size_t dynamic_bytes,
    unsigned) {
  return opkit_cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      blocks, stub, threads, dynamic_bytes);
}

}  // namespace tf_opkit::simulator
