// Replaces libc++'s operators new and delete on macOS, where zig's linker would
// export them. The system would then let other libraries bind to them.

#include <cstdlib>
#include <new>

using std::align_val_t, std::size_t;

void* operator new(size_t size) {
  if (void* made = std::malloc(size ? size : 1)) return made;
  throw std::bad_alloc();
}

void* operator new(size_t size, align_val_t alignment) {
  const size_t to =
      size_t(alignment) < sizeof(void*) ? sizeof(void*) : size_t(alignment);
  if (void* made; !posix_memalign(&made, to, size ? size : 1)) return made;
  throw std::bad_alloc();
}

// Defines the two operators delete that also take these parameters.
#define DELETE(...)                                            \
  void operator delete(void* data, ##__VA_ARGS__) noexcept {   \
    std::free(data);                                           \
  }                                                            \
  void operator delete[](void* data, ##__VA_ARGS__) noexcept { \
    std::free(data);                                           \
  }
DELETE()
DELETE(size_t)
DELETE(align_val_t)
DELETE(size_t, align_val_t)
DELETE(const std::nothrow_t&)
DELETE(align_val_t, const std::nothrow_t&)

void* operator new[](size_t size) { return operator new(size); }

void* operator new[](size_t size, align_val_t alignment) {
  return operator new(size, alignment);
}

#define WITHOUT_THROWING(name)                                  \
  void* name(size_t size, const std::nothrow_t&) noexcept try { \
    return name(size);                                          \
  } catch (...) {                                               \
    return nullptr;                                             \
  }                                                             \
  void* name(size_t size, align_val_t to,                       \
             const std::nothrow_t&) noexcept try {              \
    return name(size, to);                                      \
  } catch (...) {                                               \
    return nullptr;                                             \
  }
WITHOUT_THROWING(operator new)
WITHOUT_THROWING(operator new[])
