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
// OPKIT_SIMULATED or two lists, OPKIT_MACHINE_CODE and OPKIT_PTX, as "80 90a".

#ifndef __CUDA_ARCH__
#pragma GCC system_header

namespace opkit_cuda_guard {

extern "C" {
void* Open(const char*, int) __asm__("dlopen");
void* Find(void*, const char*) __asm__("dlsym");
char* Variable(const char*) __asm__("getenv");
int Compare(const char*, const char*) __asm__("strcmp");
int CompareStart(const char*, const char*, unsigned long) __asm__("strncmp");
unsigned long SpanWithout(const char*, const char*) __asm__("strcspn");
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
// Whether a list has an architecture whose code runs on a compute capability.
// Code for 90a runs only on 9.0. Machine code, and PTX for a family such as
// 100f, run on later GPUs of the same major version. Other PTX runs on all.
static bool HasCodeFor(const char* list, bool is_ptx, int major, int minor) {
  const long gpu = 10 * major + minor;
  for (char* rest; const long found = Number(list, &rest, 10); list = rest) {
    const char suffix = *rest > ' ' ? *rest++ : 0;
    const long least = suffix == 'a' ? gpu : is_ptx && !suffix ? 0 : 10 * major;
    if (least <= found && found <= gpu) return true;
  }
  return false;
}

// Whether CUDA_VISIBLE_DEVICES may include the GPU that has an NVML index.
// CUDA numbers GPUs as NVML does only in the order of their bus.
static bool MayBeVisible(unsigned index, unsigned count, const char* uuid) {
  const char* entry = Variable("CUDA_VISIBLE_DEVICES");
  if (!entry) return true;
  const char* order = Variable("CUDA_DEVICE_ORDER");
  const bool is_by_bus = order && !Compare(order, "PCI_BUS_ID");
  for (;; ++entry) {
    const unsigned long length = SpanWithout(entry, ",");
    char* rest;
    const long number = Number(entry, &rest, 10);
    if (!CompareStart(entry, "GPU-", 4)) {
      if (!*uuid || !CompareStart(entry, uuid, length)) return true;
    } else if (rest == entry) {
      return !CompareStart(entry, "MIG-", 4);
    } else if (number < 0 || number >= count) {
      return false;  // CUDA ignores an invalid entry, and all that follow.
    } else if (!is_by_bus || number == index) {
      return true;
    }
    if (!*(entry += length)) return false;
  }
}

// Calls `visit` with the compute capability of each GPU that may be visible.
// Until CUDA is initialized it asks NVML, because initializing CUDA would fix
// the set of visible GPUs too early, and make CUDA unusable in forked children.
template <typename Visit>
static void ForVisibleGpus(void* cuda, const Visit& visit) {
  int major, minor;
  if (int count; Call(cuda, "cuDeviceGetCount", &count)) {
    constexpr int kMajor = 75, kMinor = 76;  // Of CUdevice_attribute.
    for (int i = 0, gpu; i < count; ++i) {
      if (Call(cuda, "cuDeviceGet", &gpu, i) &&
          Call(cuda, "cuDeviceGetAttribute", &major, kMajor, gpu) &&
          Call(cuda, "cuDeviceGetAttribute", &minor, kMinor, gpu)) {
        visit(major, minor);
      }
    }
    return;
  }
  void* nvml = Open("libnvidia-ml.so.1", /*RTLD_LAZY=*/1);
  if (!Call(nvml, "nvmlInit_v2")) return;
  unsigned count = 0;
  Call(nvml, "nvmlDeviceGetCount_v2", &count);
  for (unsigned i = 0; i < count; ++i) {
    void* gpu;
    char uuid[96] = "";
    if (!Call(nvml, "nvmlDeviceGetHandleByIndex_v2", i, &gpu)) continue;
    Call(nvml, "nvmlDeviceGetUUID", gpu, uuid, unsigned{sizeof uuid});
    if (MayBeVisible(i, count, uuid) &&
        Call(nvml, "nvmlDeviceGetCudaComputeCapability", gpu, &major, &minor)) {
      visit(major, minor);
    }
  }
  Call(nvml, "nvmlShutdown");
}

// Sets `cause` unless every visible GPU can run this code, as an op may be
// placed on any of them.
static void CheckGpus(void* cuda, int driver, char* cause, unsigned long size) {
  int length = 0;
  bool some_fit = false;
  ForVisibleGpus(cuda, [&](int major, int minor) {
    const bool has_ptx = HasCodeFor(OPKIT_PTX, true, major, minor);
    if (HasCodeFor(OPKIT_MACHINE_CODE, false, major, minor) ||
        (has_ptx && driver >= OPKIT_CUDA_VERSION)) {
      some_fit = true;
      return;
    }
    length = Write(
        cause, size,
        "it has no code for compute capability %d.%d%s. Rebuild it with "
        "sm_%d%d "
        "in TF_CUDA_COMPUTE_CAPABILITIES, and an nvcc that supports it",
        major, minor, has_ptx ? " but PTX that is too new for the driver" : "",
        major, minor);
  });
  if (length && some_fit) {
    Write(cause + length, size - length,
          ", or hide that GPU with CUDA_VISIBLE_DEVICES and "
          "CUDA_DEVICE_ORDER=PCI_BUS_ID");
  }
}
#endif

// Sets `cause` if the library's kernels cannot launch in this process. Returns
// whether the process has a GPU driver or the simulated GPU.
static bool Check(char* cause, unsigned long size) {
  const bool is_simulating = Find(nullptr, "opkit_install_device");
  const char* visible = Variable("CUDA_VISIBLE_DEVICES");
  int driver = 0;
  void* cuda = nullptr;
  if (!is_simulating && !(visible && (!*visible || !Compare(visible, "-1")))) {
    cuda = Open("libcuda.so.1", /*RTLD_LAZY=*/1);
    Call(cuda, "cuDriverGetVersion", &driver);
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
    CheckGpus(cuda, driver, cause, size);
  }
#endif
  return is_simulating || driver;
}

static const char* NameForGpu(const void* in_library) {
  char cause[320] = "";
  const bool has_gpu = Check(cause, sizeof cause);
  if (!*cause) return "GPU";
  const char* info[4] = {"an op library"};  // A Dl_info.
  Call(Open(nullptr, /*RTLD_LAZY=*/1), "dladdr", in_library, info);
  if (has_gpu) {
    Print(2, "tf_opkit: %s will not use its GPU kernels, as %s.\n", info[0],
          cause);
  }
  static char name[340];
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
