// Preloaded into a compiler and its subprocesses, this logs each path that they
// access, whether or not it exists. tracing.py reads the log.
//
// A record is four NUL-terminated strings: the kind, the file's stamp just
// before the call, the base folder of a relative path, and the path.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kinds of dependency in dependencies.py.
enum { kRead = 'r', kSeen = 's', kLink = 'l', kNone = 0 };

// Uses raw system calls, since this file intercepts libc's file functions.
static void Log(char kind, int at, const char* path) {
  const char* log = getenv("OPKIT_TRACE");
  if (!kind || !log || !path || !*path || strlen(path) >= PATH_MAX) return;
  const int error = errno;
  char folder[PATH_MAX] = "", stamp[96] = "", record[2 * PATH_MAX + 128];
  if (*path != '/') {
    char link[32] = "/proc/self/cwd";
    if (at != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    syscall(SYS_readlinkat, AT_FDCWD, link, folder, sizeof folder - 1);
  }
  struct stat s;
  if (syscall(SYS_newfstatat, at, path, &s, 0) == 0) {
    snprintf(stamp, sizeof stamp, "%llu %lld %lld %lld",
             (unsigned long long)s.st_ino, (long long)s.st_size,
             s.st_mtim.tv_sec * 1000000000LL + s.st_mtim.tv_nsec,
             s.st_ctim.tv_sec * 1000000000LL + s.st_ctim.tv_nsec);
  }
  const int size = 1 + snprintf(record, sizeof record, "%c%c%s%c%s%c%s", kind,
                                0, stamp, 0, folder, 0, path);
  const int file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND);
  // An incomplete log would look complete, so delete the log if a write fails.
  if (file >= 0 && write(file, record, size) != size) {
    syscall(SYS_unlinkat, AT_FDCWD, log, 0);
  }
  close(file);
  errno = error;
}

__attribute__((constructor)) static void Start(void) {
  // Killing the compiler then kills its subprocesses too.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Log(kRead, AT_FDCWD, (const char*)getauxval(AT_EXECFN));
}

static char Opened(long flags) {
  if (flags & (O_WRONLY | O_TRUNC | O_EXCL)) return kNone;
  return flags & O_PATH ? kSeen : kRead;
}

// All these functions take and return only integers and pointers. So one
// signature can forward them all, on every 64-bit Linux.
typedef long Function(long, long, long, long, long);

#define WRAP(name, kind, at, path)                           \
  Function Wrap_##name __asm__(#name);                       \
  long Wrap_##name(long a, long b, long c, long d, long e) { \
    static Function* real;                                   \
    if (!real) real = (Function*)dlsym(RTLD_NEXT, #name);    \
    Log(kind, at, (const char*)path);                        \
    return real(a, b, c, d, e);                              \
  }
#define WRAP_AND_64(name, ...) \
  WRAP(name, __VA_ARGS__) WRAP(name##64, __VA_ARGS__)

WRAP_AND_64(open, Opened(b), AT_FDCWD, a)
WRAP_AND_64(openat, Opened(c), a, b)
WRAP_AND_64(fopen, *(const char*)b == 'r' ? kRead : kNone, AT_FDCWD, a)
WRAP_AND_64(freopen, *(const char*)b == 'r' ? kRead : kNone, AT_FDCWD, a)
WRAP(__open_2, Opened(b), AT_FDCWD, a)
WRAP(__open64_2, Opened(b), AT_FDCWD, a)
WRAP(__openat_2, Opened(c), a, b)
WRAP(__openat64_2, Opened(c), a, b)
WRAP(opendir, kRead, AT_FDCWD, a)

WRAP_AND_64(stat, kSeen, AT_FDCWD, a)
WRAP_AND_64(lstat, kSeen, AT_FDCWD, a)
WRAP_AND_64(fstatat, kSeen, a, b)
WRAP_AND_64(__xstat, kSeen, AT_FDCWD, b)
WRAP_AND_64(__lxstat, kSeen, AT_FDCWD, b)
WRAP_AND_64(__fxstatat, kSeen, b, c)
WRAP(statx, kSeen, a, b)
WRAP(access, kSeen, AT_FDCWD, a)
WRAP(eaccess, kSeen, AT_FDCWD, a)
WRAP(faccessat, kSeen, a, b)

WRAP(readlink, kLink, AT_FDCWD, a)
WRAP(readlinkat, kLink, a, b)
WRAP(realpath, kLink, AT_FDCWD, a)
WRAP(canonicalize_file_name, kLink, AT_FDCWD, a)
WRAP(__readlink_chk, kLink, AT_FDCWD, a)
WRAP(__realpath_chk, kLink, AT_FDCWD, a)
