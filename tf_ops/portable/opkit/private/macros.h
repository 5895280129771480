// Attributes of our own functions and variables.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_MACROS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_MACROS_H_

// Code that runs once, or on an error, is not worth the optimizer's time.
#ifdef __clang__
#define OPKIT_PRIVATE_COLD __attribute__((noinline, optnone)) inline
#else
#define OPKIT_PRIVATE_COLD __attribute__((optimize("O0"))) inline
#endif
#define OPKIT_PRIVATE_INLINE __attribute__((always_inline)) inline
#define OPKIT_PRIVATE_SHARED __attribute__((noinline)) inline

// Otherwise all the libraries in a process would share one variable.
#define OPKIT_PRIVATE_VARIABLE __attribute__((visibility("hidden"))) inline

#ifdef __CUDACC__
#define OPKIT_PRIVATE_ANYWHERE __host__ __device__
#define OPKIT_PRIVATE_NODISCARD  // nvcc would warn of each assignment.
#else
#define OPKIT_PRIVATE_NODISCARD [[nodiscard]]
#define OPKIT_PRIVATE_ANYWHERE
#endif

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_MACROS_H_
