// Replaces the CUDA runtime in libraries that are built for the simulator.
//
// Each function resolves to the simulator's function of the same name with the
// prefix `opkit_`. If the simulator lacks it, the call fails with an error that
// names the function. The build lists the functions in OPKIT_FUNCTIONS, as
// F(cudaMalloc) F(cudaFree) and so on.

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

// The dynamic loader resolves each ifunc once, so calls have no extra cost.
#define F(name)                                                \
  WEAK Function opkit_##name;                                  \
  static long Refuse_##name(void) { return Refuse(#name); }    \
  __attribute__((used)) static Function* Choose_##name(void) { \
    return opkit_##name ? opkit_##name : Refuse_##name;        \
  }                                                            \
  HIDDEN Function name __attribute__((ifunc("Choose_" #name)));

OPKIT_FUNCTIONS
