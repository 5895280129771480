// Lets a cross-compile compare a library with its twin: the same sources, built
// for the build machine. Only the twin can be loaded and asked for its table.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TWIN_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TWIN_H_

#include "opkit/private/tensors.h"

namespace opkit::internal {

// Puts a kernel's parameters into the object file. _binary/foreign.py finds
// them.
template <typename... P>
struct KernelMark {
  char start[16] = "opkit: kernel: ";
  uint8_t count = sizeof...(P);
  int8_t parameters[sizeof...(P) + 1][5] = {
      {Binding<P>::kParameter.role, Binding<P>::kParameter.type,
       Binding<P>::kParameter.rank, Binding<P>::kParameter.is_list,
       Binding<P>::kParameter.is_dynamic}...};
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TWIN_H_
