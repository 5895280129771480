// What op.h needs before its own declarations.
//
// An op must compile in a moment, so these files include only the lightest
// standard headers, and know std::string and the like by their members alone.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_BASE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_BASE_H_

#if __cplusplus < 201703L || !defined(__cpp_exceptions)
#error "opkit/op.h needs -std=c++17 or later, and exceptions."
#endif
#ifdef __CUDACC__
#error \
    "A portable op runs only on the CPU. For a GPU kernel, write a classic op."
#endif

// Not <cstdlib> alone, after which abs(0.5f) would be the integer 0.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <initializer_list>
#include <limits>
#include <new>
#include <stdlib.h>
#include <type_traits>
#include <utility>

#include "opkit/private/macros.h"

namespace opkit::internal {

struct Access;
struct Buffer;
struct Call;
struct Node;
struct Op;

template <typename T>
using IfText =
    std::enable_if_t<std::is_same_v<typename T::value_type, char> &&
                     std::is_constructible_v<T, const char*, size_t>>;

template <typename T, typename = void>
constexpr bool kIsText = false;
template <typename T>
constexpr bool kIsText<T, IfText<T>> = true;

template <typename T>
constexpr bool kNever = false;

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_BASE_H_
