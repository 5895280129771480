// Linked into an instrumented library in place of ThreadSanitizer's runtime,
// this passes each access to memory on to loops.c.

#include "shared.h"

#pragma GCC visibility push(hidden)

static void Note(const volatile void* data, size_t size, int kind,
                 uint32_t site) {
  if (&opkit_watches_accesses && opkit_watches_accesses)
    opkit_note_access(data, size, kind, site);
}

void __tsan_init(void) {
  if (&opkit_sees_accesses) opkit_sees_accesses = 1;
}
void __tsan_func_entry(void* caller) {}
void __tsan_func_exit(void) {}
void __tsan_vptr_read(void** place) {}
void __tsan_vptr_update(void** place, void* value) {}
void __tsan_ignore_thread_begin(void) {}
void __tsan_ignore_thread_end(void) {}

#define PLAIN(name, size, kind) \
  void __tsan_##name##size(void* data) { Note(data, size, kind, SITE); }
#define PLAINS(size)             \
  PLAIN(read, size, 0)           \
  PLAIN(write, size, kWrite)     \
  PLAIN(unaligned_read, size, 0) \
  PLAIN(unaligned_write, size, kWrite)
PLAINS(1)
PLAINS(2)
PLAINS(4)
PLAINS(8)
PLAINS(16)

void __tsan_read_range(void* data, size_t size) { Note(data, size, 0, SITE); }

void __tsan_write_range(void* data, size_t size) {
  Note(data, size, kWrite, SITE);
}

static int Atomic(int order) {
  order &= 7;  // GCC may set higher bits.
  const int acquires = order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE;
  return kAtomic | (acquires ? kAcquire : 0);
}

void __tsan_atomic_thread_fence(int order) {
  Note(NULL, 0, Atomic(order), SITE);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void __tsan_atomic_signal_fence(int order) {}

#define UPDATE(bits, T, name, builtin)                               \
  T __tsan_atomic##bits##_##name(volatile T* data, T x, int order) { \
    Note(data, sizeof x, Atomic(order) | kWrite, SITE);              \
    return builtin(data, x, __ATOMIC_SEQ_CST);                       \
  }
#define FETCH(bits, T, how) UPDATE(bits, T, fetch_##how, __atomic_fetch_##how)
#define SWAP(bits, T, how)                                                   \
  int __tsan_atomic##bits##_compare_exchange_##how(volatile T* data, T* old, \
                                                   T x, int order) {         \
    Note(data, sizeof x, Atomic(order) | kWrite, SITE);                      \
    return __atomic_compare_exchange_n(data, old, x, 0, __ATOMIC_SEQ_CST,    \
                                       __ATOMIC_SEQ_CST);                    \
  }
#define ATOMICS(bits, T)                                                     \
  T __tsan_atomic##bits##_load(const volatile T* data, int order) {          \
    Note(data, sizeof(T), Atomic(order), SITE);                              \
    return __atomic_load_n(data, __ATOMIC_SEQ_CST);                          \
  }                                                                          \
  void __tsan_atomic##bits##_store(volatile T* data, T x, int order) {       \
    Note(data, sizeof x, kAtomic | kWrite, SITE);                            \
    __atomic_store_n(data, x, __ATOMIC_SEQ_CST);                             \
  }                                                                          \
  T __tsan_atomic##bits##_compare_exchange_val(volatile T* data, T old, T x, \
                                               int order) {                  \
    Note(data, sizeof x, Atomic(order) | kWrite, SITE);                      \
    return __sync_val_compare_and_swap(data, old, x);                        \
  }                                                                          \
  SWAP(bits, T, strong)                                                      \
  SWAP(bits, T, weak)                                                        \
  UPDATE(bits, T, exchange, __atomic_exchange_n)                             \
  FETCH(bits, T, add)                                                        \
  FETCH(bits, T, sub)                                                        \
  FETCH(bits, T, and)                                                        \
  FETCH(bits, T, or)                                                         \
  FETCH(bits, T, xor)                                                        \
  FETCH(bits, T, nand)
ATOMICS(8, uint8_t)
ATOMICS(16, uint16_t)
ATOMICS(32, uint32_t)
ATOMICS(64, uint64_t)

// The linker's --wrap sends the library's own calls here. From version 16 on,
// clang calls the other names.
#pragma GCC visibility push(default)
void* __real_memmove(void* to, const void* from, size_t size);
void* __real_memset(void* to, int byte, size_t size);
#pragma GCC visibility pop

void* __wrap_memmove(void* to, const void* from, size_t size) {
  Note(from, size, 0, SITE), Note(to, size, kWrite, SITE);
  return __real_memmove(to, from, size);
}

void* __wrap_memset(void* to, int byte, size_t size) {
  Note(to, size, kWrite, SITE);
  return __real_memset(to, byte, size);
}

#define ALIAS(name, target) \
  __typeof__(target) name __attribute__((alias(#target)))
ALIAS(__wrap_memcpy, __wrap_memmove);
ALIAS(__tsan_memcpy, __wrap_memmove);
ALIAS(__tsan_memmove, __wrap_memmove);
ALIAS(__tsan_memset, __wrap_memset);
