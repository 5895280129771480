// Preloaded into the checker's processes, this counts the runs of an op's
// kernel. TensorFlow may drop a node, and report success.
//
// The vtables of TensorFlow's devices bind to the last four functions here.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "shared.h"

// Set by the checker. In eager mode, a node has the name of its op.
char opkit_watched_op[256];
// Read by the checker.
size_t opkit_kernel_runs;

static void* InTensorFlow(const char* name) {
  void* found = dlsym(
      dlopen("libtensorflow_framework.so.2", RTLD_LAZY | RTLD_NOLOAD), name);
  return found ? found
               : dlsym(dlopen("libtensorflow_cc.so.2", RTLD_LAZY | RTLD_NOLOAD),
                       name);
}

void opkit_note_kernel(void* context) {
  typedef struct {
    const char* data;
    size_t size;
  } Text;
  static Text (*name_of)(void* context);
  if (!name_of && !(name_of = InTensorFlow("TF_GetOpKernelName"))) return;
  const Text name = name_of(context);
  if (name.size != strlen(opkit_watched_op) ||
      memcmp(name.data, opkit_watched_op, name.size))
    return;
  __atomic_fetch_add(&opkit_kernel_runs, 1, __ATOMIC_RELAXED);
  if (opkit_shared)
    opkit_shared->blocks_before_compute = opkit_shared->block_count;
}

// ComputeAsync has the last parameter, and Compute ignores it.
#define WATCH(symbol)                                                  \
  void symbol(void* device, void* kernel, void* context, void* done) { \
    static __typeof__(symbol)* real;                                   \
    if (!real) real = InTensorFlow(#symbol);                           \
    opkit_note_kernel(context);                                        \
    real(device, kernel, context, done);                               \
  }

// clang-format off
WATCH(_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE)
WATCH(_ZN10tensorflow16ThreadPoolDevice12ComputeAsyncEPNS_13AsyncOpKernelEPNS_15OpKernelContextESt8functionIFvvEE)
WATCH(_ZN10tensorflow13BaseGPUDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE)
WATCH(_ZN10tensorflow13BaseGPUDevice12ComputeAsyncEPNS_13AsyncOpKernelEPNS_15OpKernelContextESt8functionIFvvEE)
// clang-format on
