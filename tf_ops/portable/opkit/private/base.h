// What op.h needs before its own declarations.
//
// An op must compile in a moment, so these files include only the lightest
// standard headers, and know std::string and the like by their members alone.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_BASE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_BASE_H_

#if __cplusplus < 201703L || !defined(__cpp_exceptions)
#error "opkit/op.h needs -std=c++17 or later, and exceptions."
#endif

// With only <cstdlib>, abs(0.5f) would be the integer 0.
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

#include "opkit/abi.h"
#include "opkit/private/macros.h"

struct CUstream_st;  // What a cudaStream_t points to.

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

template <typename A, typename B>
using IfNumbers = std::enable_if_t<std::is_convertible_v<A, double> &&
                                   std::is_convertible_v<B, double>>;

template <typename A, typename B>
using Common = std::conditional_t<std::is_same_v<A, B>, A, decltype(A() + B())>;

#ifdef __CUDACC__
constexpr bool kIsCuda = true;
#else
constexpr bool kIsCuda = false;
#endif

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_BASE_H_
