#include <cstdio>
#include <cstdlib>

__attribute__((constructor)) static void Abort() {
  std::fputs("last words\n", stderr);
  std::abort();
}
