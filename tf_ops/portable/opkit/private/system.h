// All that differs between Linux, macOS and Windows. bindings.h has what
// differs between their builds of TensorFlow.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_SYSTEM_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_SYSTEM_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

// By its bare name, as a classic op may not have opkit/ on its path.
#include "threads.h"

#ifdef _WIN32
#include <malloc.h>

// Under our own names, as <windows.h> would give the op's code its macros.
extern "C" {
void* OpkitModule(const char*) __asm__("GetModuleHandleA");
int OpkitModuleAt(uint32_t, const void*, void**) __asm__("GetModuleHandleExW");
uint32_t OpkitFileOf(void*, char16_t*, uint32_t) __asm__("GetModuleFileNameW");
void* OpkitAddress(void*, const char*) __asm__("GetProcAddress");
}

#define OPKIT_PRIVATE_VISIBLE dllexport
#define OPKIT_PRIVATE_NAMED(elsewhere, on_windows) on_windows
#else
#include <dlfcn.h>
#include <sys/mman.h>

#define OPKIT_PRIVATE_VISIBLE visibility("default")
#define OPKIT_PRIVATE_NAMED(elsewhere, on_windows) elsewhere
#endif

#ifdef __APPLE__
#include <dispatch/dispatch.h>
#include <unistd.h>
#endif

#define OPKIT_PRIVATE_EXPORT \
  extern "C" __attribute__((used, OPKIT_PRIVATE_VISIBLE))

// Declares a function whose address is null unless a CUDA build links it.
#ifdef __linux__
#define OPKIT_PRIVATE_IF_LINKED(name, ...) \
  extern "C" __attribute__((weak, visibility("default"))) void name(__VA_ARGS__)
#else
#define OPKIT_PRIVATE_IF_LINKED(name, ...) \
  constexpr void (*name)(__VA_ARGS__) = nullptr
#endif

namespace opkit::internal {

// ---- Libraries

// Those that may have TensorFlow's symbols. Null is the program itself.
OPKIT_PRIVATE_VARIABLE constexpr const char* kTensorFlowLibraries[] = {
#if defined(_WIN32)
    "_pywrap_tensorflow_common.dll", "_pywrap_tensorflow_internal.pyd",
    "tensorflow.dll",
#elif defined(__APPLE__)
    "@rpath/libtensorflow_framework.2.dylib", "@rpath/libtensorflow_cc.2.dylib",
#else
    "libtensorflow_framework.so.2", "libtensorflow_cc.so.2",
    "libtensorflow.so.2",
#endif
    nullptr};

// Returns null unless the library is loaded, and has the symbol.
OPKIT_PRIVATE_COLD void* SymbolIn(const char* library, const char* name) {
#ifdef _WIN32
  void* handle = OpkitModule(library);
  return handle ? OpkitAddress(handle, name) : nullptr;
#else
  if (!library) return dlsym(RTLD_DEFAULT, name);
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle ? dlsym(handle, name) : nullptr;
#endif
}

// Returns where the library that has an address starts, or null.
OPKIT_PRIVATE_COLD void* LibraryAt(const void* address) {
#ifdef _WIN32
  constexpr uint32_t kByAddressWithoutReference = 6;
  void* module = nullptr;
  return OpkitModuleAt(kByAddressWithoutReference, address, &module), module;
#else
  Dl_info found;
  return dladdr(address, &found) ? found.dli_fbase : nullptr;
#endif
}

// Whether the file name of the library that has an address ends with `suffix`.
OPKIT_PRIVATE_COLD bool IsInFile(const void* address, const char* suffix) {
#ifdef _WIN32
  constexpr uint32_t kLongestPath = 32768;
  static char16_t file[kLongestPath];
  size_t size = OpkitFileOf(LibraryAt(address), file, kLongestPath);
#else
  Dl_info found;
  const char* file = dladdr(address, &found) ? found.dli_fname : "";
  size_t size = std::strlen(file);
#endif
  size_t left = std::strlen(suffix);
  while (left && size && file[size - 1] == suffix[left - 1]) --left, --size;
  return !left;
}

// ---- Memory

// Returns null if there is no room.
OPKIT_PRIVATE_COLD void* TakeAligned(size_t alignment, size_t bytes) {
#ifdef _WIN32
  return _aligned_malloc(bytes, alignment);
#else
  void* made;
  return posix_memalign(&made, alignment, bytes) ? nullptr : made;
#endif
}

OPKIT_PRIVATE_COLD void FreeAligned(void* data) {
  OPKIT_PRIVATE_NAMED(std::free, _aligned_free)(data);
}

// In a new buffer this large, page faults can cost more than the kernel's work.
constexpr size_t kHugeBytes = 32 << 20;

OPKIT_PRIVATE_COLD void AdviseHugePages([[maybe_unused]] void* data,
                                        [[maybe_unused]] size_t bytes) {
#ifdef __linux__
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kPage - 1) / kPage * kPage;
  if (bytes >= kHugeBytes) {
    madvise(reinterpret_cast<void*>(begin),
            (address + bytes) / kPage * kPage - begin, MADV_HUGEPAGE);
  }
#endif
}

// Returns false only if `part` is not in `data`. Windows has no quick search.
OPKIT_PRIVATE_COLD bool MayContain(const void* data, size_t size,
                                   const void* part, size_t part_size) {
  return OPKIT_PRIVATE_NAMED(memmem(data, size, part, part_size), true);
}

// ---- Threads

// The threads that the system offers to any program. Only macOS has some.
OPKIT_PRIVATE_COLD Pool SystemPool() {
#ifdef __APPLE__
  const auto schedule = [](void*, void (*task)(void*), void* data) {
    dispatch_async_f(dispatch_get_global_queue(0, 0), data, task);
  };
  static const int64_t threads = sysconf(_SC_NPROCESSORS_ONLN);
  return {threads, schedule, nullptr};
#else
  return {1, nullptr, nullptr};
#endif
}

// Eigen's pool takes the std::function<void()> of TensorFlow's own compiler.
#ifdef _WIN32
struct Closure {  // MSVC's points to this, from the last of its eight words.
  virtual Closure* Copy(void*) const { return new Closure(*this); }
  virtual Closure* MoveInline(void*) { return nullptr; }
  virtual void Call() { task(data); }
  virtual const void* TargetType() const { return nullptr; }
  virtual void Delete(bool) { ::operator delete(this); }
  virtual const void* Target() const { return nullptr; }
  void (*task)(void*);
  void* data;
};

OPKIT_PRIVATE_COLD void Schedule(void* pool, void (*task)(void*), void* data) {
  Closure* closure = new Closure;
  closure->task = task, closure->data = data;
  alignas(16) void* function[8] = {};
  function[7] = closure;  // The callee destroys it.
  (**static_cast<void (***)(void*, void*)>(pool))(pool, function);
}
#else
struct Closure {  // That of libstdc++.
  OPKIT_PRIVATE_COLD static bool Manage(Closure* to, const Closure* from,
                                        int operation) {
    constexpr int kCopy = 2;
    if (operation == kCopy) to->task = from->task, to->data = from->data;
    return false;
  }
  OPKIT_PRIVATE_COLD static void Invoke(const Closure* self) {
    self->task(self->data);
  }
  void (*task)(void*);
  void* data;
  decltype(&Manage) manage = Manage;
  decltype(&Invoke) invoke = Invoke;
};

OPKIT_PRIVATE_COLD void Schedule(void* pool, void (*task)(void*), void* data) {
  Closure closure = {task, data};
  (**static_cast<void (***)(void*, Closure*)>(pool))(pool, &closure);
}
#endif

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_SYSTEM_H_
