// Records the stack of whichever thread is running, at each tick of CPU time.

#include <errno.h>
#include <execinfo.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

enum { kMaxStacks = 1024, kDepth = 24 };

static void* stacks[kMaxStacks][kDepth];
static int count;
static struct sigaction old_action;
static struct itimerval old_timer;

static void Record(int signal) {
  const int saved = errno;
  const int index = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  if (index < kMaxStacks) backtrace(stacks[index], kDepth);
  errno = saved;
}

int opkit_stack_count(void) {
  const int found = __atomic_load_n(&count, __ATOMIC_RELAXED);
  return found < kMaxStacks ? found : kMaxStacks;
}

// Returns null past the stack's end.
void* opkit_frame(int stack, int depth) {
  return depth < kDepth ? stacks[stack][depth] : NULL;
}

void opkit_start(void) {
  backtrace(stacks[0],
            1);  // Its first call loads a library, as no handler may.
  memset(stacks, 0, sizeof stacks);
  count = 0;
  const struct sigaction action = {.sa_handler = Record,
                                   .sa_flags = SA_RESTART};
  const struct itimerval timer = {{0, 1000}, {0, 1000}};
  sigaction(SIGPROF, &action, &old_action);
  setitimer(ITIMER_PROF, &timer, &old_timer);
}

void opkit_stop(void) {
  const struct itimerval none = {{0, 0}, {0, 0}};
  setitimer(ITIMER_PROF, &none, NULL);
  signal(SIGPROF, SIG_IGN);  // Drops a pending tick, which would be fatal.
  sigaction(SIGPROF, &old_action, NULL);
  setitimer(ITIMER_PROF, &old_timer, NULL);
}
