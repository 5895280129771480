// Preloaded into the checker's processes, this makes threads overlap inside the
// library, even on one core: a timer keeps pausing each of them there.

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "shared.h"

enum { kRunNanos = 60000, kPauseNanos = 300000, kMaxPauses = 40 };

static _Thread_local struct {
  int timer, pauses_left;
} own __attribute__((tls_model("initial-exec")));

static int InLibrary(const ucontext_t* context) {
#if defined(__x86_64__)
  const uint64_t address = context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
  const uint64_t address = context->uc_mcontext.pc;
#else
  const uint64_t address = opkit_shared->begin;
#endif
  return opkit_shared->begin <= address && address < opkit_shared->end;
}

// By system calls, as an old glibc has timers in a library of their own.
static void Arm(void) {
  const struct itimerspec once = {.it_value = {.tv_nsec = kRunNanos}};
  if (own.pauses_left > 0) syscall(SYS_timer_settime, own.timer, 0, &once, 0);
}

static void OnTimer(int number, siginfo_t* info, void* context) {
  const int error = errno;
  if (InLibrary(context)) {
    --own.pauses_left;
    nanosleep(&(struct timespec){.tv_nsec = kPauseNanos}, 0);
  }
  Arm();
  errno = error;
}

// Starts pausing this thread.
void opkit_stagger(void) {
  const struct sigaction action = {.sa_sigaction = OnTimer,
                                   .sa_flags = SA_SIGINFO | SA_RESTART};
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                           .sigev_signo = SIGRTMAX};
  event._sigev_un._tid = syscall(SYS_gettid);
  sigaction(SIGRTMAX, &action, 0);
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &own.timer)) return;
  own.pauses_left = kMaxPauses;
  Arm();
}

void opkit_stop_staggering(void) {
  own.pauses_left = 0;
  syscall(SYS_timer_delete, own.timer);
}
