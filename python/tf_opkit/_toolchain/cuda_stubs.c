// Linked in place of CUDA's runtime into what is built for the simulator.
//
// Each function goes to the simulator's, which has `opkit_` before its name. If
// there is no such one, the call is refused by name. The build lists the
// functions in OPKIT_FUNCTIONS, as F(cudaMalloc) F(cudaFree) and so on.

#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define WEAK __attribute__((weak, visibility("default")))

WEAK long opkit_refuse(const char* name);

static long Refuse(const char* name) {
  enum { kNoDevice = 100 };
  if (opkit_refuse) return opkit_refuse(name);
  if (!strstr(name, "GetError")) return kNoDevice;
  return (long)"this library was built for the simulated GPU, which is off";
}

typedef long Function(void);

// The loader asks for each function once, and calls then go straight there.
#define F(name)                                                \
  WEAK Function opkit_##name;                                  \
  static long Refuse_##name(void) { return Refuse(#name); }    \
  __attribute__((used)) static Function* Choose_##name(void) { \
    return opkit_##name ? opkit_##name : Refuse_##name;        \
  }                                                            \
  HIDDEN Function name __attribute__((ifunc("Choose_" #name)));

OPKIT_FUNCTIONS
