// Included before each CUDA source. It keeps a library's GPU kernels from being
// chosen over its CPU kernels on a machine where they cannot launch.
//
// The library's calls to KernelDefBuilder::Device bind to the hidden function
// at the end of this file. If the GPU kernels cannot launch, that function
// replaces the device name "GPU" with the reason, which TensorFlow then shows
// if the op has no other kernel. This file includes no header, so that it adds
// no macros to the source.
//
// nvcc.py defines OPKIT_CUDA_VERSION, as 12090 for 12.9, and either
// OPKIT_SIMULATED or two lists, OPKIT_MACHINE_CODE and OPKIT_PTX, as "80 90".

#ifndef __CUDA_ARCH__
#pragma GCC system_header

namespace opkit_cuda_guard {

extern "C" {
void* Open(const char*, int) __asm__("dlopen");
void* Find(void*, const char*) __asm__("dlsym");
char* Variable(const char*) __asm__("getenv");
int Compare(const char*, const char*) __asm__("strcmp");
long Number(const char*, char**, int) __asm__("strtol");
int Write(char*, unsigned long, const char*, ...) __asm__("snprintf");
int Print(int, const char*, ...) __asm__("dprintf");
}

template <typename... Arguments>
static bool Call(void* library, const char* name, Arguments... arguments) {
  void* function = library ? Find(library, name) : nullptr;
  return function && !((int (*)(Arguments...))function)(arguments...);
}

#ifndef OPKIT_SIMULATED
// Whether a list has an architecture from `least` to `most`.
static bool HasBetween(const char* list, long least, long most) {
  for (char* rest; const long found = Number(list, &rest, 10); list = rest) {
    if (least <= found && found <= most) return true;
  }
  return false;
}

// Sets `cause` if none of the GPUs can run this code. It uses NVML, because
// initializing CUDA would fix the set of visible GPUs too early, and make CUDA
// unusable in forked children.
static void CheckGpus(int driver, char* cause, unsigned long size) {
  void* nvml = Open("libnvidia-ml.so.1", /*RTLD_LAZY=*/1);
  if (!Call(nvml, "nvmlInit_v2")) return;
  unsigned count = 0;
  Call(nvml, "nvmlDeviceGetCount_v2", &count);
  for (unsigned i = 0; i < count; ++i) {
    void* gpu;
    int major, minor;
    *cause = 0;
    if (!Call(nvml, "nvmlDeviceGetHandleByIndex_v2", i, &gpu) ||
        !Call(nvml, "nvmlDeviceGetCudaComputeCapability", gpu, &major,
              &minor) ||
        HasBetween(OPKIT_MACHINE_CODE, 10 * major, 10 * major + minor)) {
      break;
    }
    const bool has_ptx = HasBetween(OPKIT_PTX, 0, 10 * major + minor);
    if (has_ptx && driver >= OPKIT_CUDA_VERSION) break;
    Write(cause, size,
          "it has no code for compute capability %d.%d%s. Rebuild it with "
          "TF_CUDA_COMPUTE_CAPABILITIES=sm_%d%d, and an nvcc that supports it",
          major, minor,
          has_ptx ? " but PTX that is too new for the driver" : "", major,
          minor);
  }
  Call(nvml, "nvmlShutdown");
}
#endif

// Sets `cause` if the library's kernels cannot launch in this process. Returns
// whether the process has a GPU driver or the simulated GPU.
static bool Check(char* cause, unsigned long size) {
  const bool is_simulating = Find(nullptr, "opkit_install_device");
  const char* visible = Variable("CUDA_VISIBLE_DEVICES");
  int driver = 0;
  if (!is_simulating && !(visible && (!*visible || !Compare(visible, "-1")))) {
    Call(Open("libcuda.so.1", /*RTLD_LAZY=*/1), "cuDriverGetVersion", &driver);
  }
#ifdef OPKIT_SIMULATED
  // Let the build's probe see the GPU kernels, as it would in the simulator.
  if (!is_simulating && !Variable("OPKIT_PROBE")) {
    Write(cause, size,
          "it was built for the simulated GPU, which is off. Run the program "
          "with `opkit debug --simulate-gpu`");
  }
#else
  if (is_simulating) {
    Write(cause, size,
          "it was built for a real GPU, and this GPU is simulated");
  } else if (driver && driver / 1000 < OPKIT_CUDA_VERSION / 1000) {
    Write(cause, size,
          "it was built with CUDA %d, and the driver runs at most CUDA %d.%d. "
          "Upgrade the driver, or rebuild it with an older nvcc",
          OPKIT_CUDA_VERSION / 1000, driver / 1000, driver % 1000 / 10);
  } else if (driver) {
    CheckGpus(driver, cause, size);
  }
#endif
  return is_simulating || driver;
}

static const char* NameForGpu(const void* in_library) {
  char cause[256] = "";
  const bool has_gpu = Check(cause, sizeof cause);
  if (!*cause) return "GPU";
  const char* info[4] = {"an op library"};  // A Dl_info.
  Call(Open(nullptr, /*RTLD_LAZY=*/1), "dladdr", in_library, info);
  if (has_gpu) {
    Print(2, "tf_opkit: %s will not use its GPU kernels, as %s.\n", info[0],
          cause);
  }
  static char name[300];
  Write(name, sizeof name, "a GPU, but %s", cause);
  return name;
}

#define OPKIT_DEVICE "_ZN10tensorflow16KernelDefBuilder6DeviceEPKc"
extern "C" __attribute__((weak, visibility("hidden"))) void* Device(
    void* builder, const char* device) __asm__(OPKIT_DEVICE);

void* Device(void* builder, const char* device) {
  if (!Compare(device, "GPU")) {
    static const char* const name = NameForGpu(&name);
    device = name;
  }
  // RTLD_DEFAULT also searches the libraries that this library links to.
  void* real = Find(/*RTLD_DEFAULT=*/nullptr, OPKIT_DEVICE);
  return ((void* (*)(void*, const char*))real)(builder, device);
}
#undef OPKIT_DEVICE

}  // namespace opkit_cuda_guard

#endif
