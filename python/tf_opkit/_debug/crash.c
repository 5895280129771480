// Writes the stacks of a process that is about to die, for stacks.py.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { kMaxFrames = 200 };

static int report, dumps_python;

static void OnSignal(int number, siginfo_t* info, void* unused) {
  static char crashed;
  while (__atomic_test_and_set(&crashed, __ATOMIC_SEQ_CST)) pause();
  void* frames[kMaxFrames];
  const int count = backtrace(frames, kMaxFrames);
  dprintf(report, "crash %d %d\n", getpid(), number);
  // After this function and the signal's return comes the fault itself. The
  // rest are the addresses after calls.
  for (int i = 2; i < count; ++i) {
    const char* at = (char*)frames[i] - (i > 2);
    Dl_info in;
    if (dladdr(at, &in))
      dprintf(report, "frame %zx %s %s\n", at - (char*)in.dli_fbase,
              in.dli_sname ? in.dli_sname : "?", in.dli_fname);
  }
  raise(dumps_python);
  signal(number, SIG_DFL);
  raise(number);
}

// Appends to `file`, and then raises `python_signal`, for faulthandler.
void opkit_watch(int file, int python_signal) {
  static char stack[1 << 17];  // The usual one may have overflowed.
  void* frame;
  backtrace(&frame, 1);  // Its first call loads a library.
  if (!report)
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  report = file, dumps_python = python_signal;
  const struct sigaction action = {.sa_sigaction = OnSignal,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK};
  const int numbers[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i)
    sigaction(numbers[i], &action, NULL);
}
