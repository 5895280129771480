// Small helpers for code that must stay free of branches.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_BITS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_BITS_H_

#include <cstring>

#include "macros.h"

namespace opkit::internal {

template <typename To, typename From>
OPKIT_PRIVATE_ANYWHERE To SameBits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Both return x if it is NaN.
template <typename T>
OPKIT_PRIVATE_ANYWHERE T AtLeast(T x, T least) {
  return x < least ? least : x;
}
template <typename T>
OPKIT_PRIVATE_ANYWHERE T AtMost(T x, T most) {
  return most < x ? most : x;
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_BITS_H_
