// Preloaded into the checker's processes, this notes how and where one ends.
//
// An exception that leaves the library ends it too. TensorFlow catches none, so
// it would otherwise corrupt the process, or look like a clean error in Python.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared.h"

Shared* opkit_shared;

void opkit_describe_stray(const char* address, char* text, size_t size);
int opkit_allow_touch(const char* address);
int opkit_allow_write(const char* address);

// The exception that this thread last threw from under the library.
static _Thread_local struct {
  int is_flying, is_ours, frame_count;
  void *frames[kFrames], *object, **type;
} thrown __attribute__((tls_model("initial-exec")));

static int InLibrary(const void* p) {
  return opkit_shared && opkit_shared->begin <= (uint64_t)p &&
         (uint64_t)p < opkit_shared->end;
}

// It is not among the global symbols, as Python loads TensorFlow privately.
static void* InLibstdcxx(const char* name) {
  static void* library;
  if (!library) library = dlopen("libstdc++.so.6", RTLD_LAZY);
  return dlsym(library, name);
}

static const char* What(void** type, void* object) {
  int (*can_catch)(void*, void*, void**, unsigned) = InLibstdcxx(
      "_ZNK10__cxxabiv117__class_type_info10__do_catchEPKSt9type_infoPPvj");
  if (!can_catch(InLibstdcxx("_ZTISt9exception"), type, &object, 1)) return "";
  const char* (*what)(void*) = (*(void***)object)[2];  // After the destructors.
  return what(object);
}

static void Note(void) {
  static char noted;
  Shared* s = opkit_shared;
  if (__atomic_test_and_set(&noted, __ATOMIC_SEQ_CST)) return;
  s->lacked_memory = errno == ENOMEM;
  if (thrown.is_flying) {
    memcpy(s->frames, thrown.frames, sizeof thrown.frames);
    snprintf(s->exception_type, sizeof s->exception_type, "%s",
             (const char*)thrown.type[1]);
    snprintf(s->exception_text, sizeof s->exception_text, "%s",
             What(thrown.type, thrown.object));
    s->frame_count = thrown.frame_count;
  } else {
    s->frame_count = backtrace((void**)s->frames, kFrames);
  }
}

static void OnSignal(int number, siginfo_t* info, void* unused) {
  if (number == SIGSEGV && opkit_allow_touch(info->si_addr)) return;
  if (number == SIGSEGV && opkit_allow_write(info->si_addr)) return;
  if (number == SIGSEGV)
    opkit_describe_stray(info->si_addr, opkit_shared->stray,
                         sizeof opkit_shared->stray);
  Note();
  signal(number, SIG_DFL);
  raise(number);
}

// Watches from now on. The checker sends SIGUSR2 to see where a call hangs.
void opkit_watch(Shared* shared) {
  static char stack[1 << 17];  // The usual one may have overflowed.
  void* frame;
  backtrace(&frame, 1);  // Its first call loads a library.
  opkit_shared = shared;
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  const struct sigaction action = {.sa_sigaction = OnSignal,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK};
  const int numbers[] = {SIGABRT, SIGBUS,  SIGFPE, SIGILL,
                         SIGSEGV, SIGTRAP, SIGUSR2};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i)
    sigaction(numbers[i], &action, NULL);
  atexit(Note);
}

void opkit_before_call(void) { errno = 0; }

#define REAL(name)               \
  static __typeof__(name)* real; \
  if (!real) real = InLibstdcxx(#name)

void __cxa_throw(void* object, void* type, void (*destroy)(void*)) {
  REAL(__cxa_throw);
  thrown.is_ours = 0;
  // The simulated GPU throws through an op's code, and catches that itself.
  if (opkit_shared && !strstr(((char**)type)[1], "tf_opkit9simulator")) {
    thrown.frame_count = backtrace(thrown.frames, kFrames);
    thrown.object = object, thrown.type = type;
    for (int i = 0; i < thrown.frame_count; ++i)
      thrown.is_ours |= InLibrary(thrown.frames[i]);
  }
  thrown.is_flying = thrown.is_ours;
  real(object, type, destroy);
}

void __cxa_rethrow(void) {
  REAL(__cxa_rethrow);
  thrown.is_flying = thrown.is_ours;
  real();
}

void* __cxa_begin_catch(void* exception) {
  REAL(__cxa_begin_catch);
  if (thrown.is_flying) {
    void* frames[kFrames];
    int is_inside = 0;
    for (int i = backtrace(frames, kFrames); i--;)
      is_inside |= InLibrary(frames[i]);
    if (!is_inside) abort();
    thrown.is_flying = 0;
  }
  return real(exception);
}
