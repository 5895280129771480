// Error messages, and converting an exception to a Status.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_ERRORS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_ERRORS_H_

#include "opkit/private/model.h"

namespace opkit {
namespace internal {

// A message, which is cut short if it must be.
struct Message {
  OPKIT_PRIVATE_COLD void Add(Bytes text) {
    const size_t room = sizeof chars - 1 - size;
    const size_t taken = text.size < room ? text.size : room;
    if (taken) std::memcpy(chars + size, text.data, taken);
    chars[size += taken] = 0;
  }
  OPKIT_PRIVATE_COLD void Add(const char* text) {
    Add(Bytes{text, text ? std::strlen(text) : 0});
  }
  template <typename T>
  OPKIT_PRIVATE_COLD void Print(const char* format, T value) {
    char digits[32];
    std::snprintf(digits, sizeof digits, format, value);
    Add(static_cast<const char*>(digits));
  }
  OPKIT_PRIVATE_COLD void Add(Dim dim) {
    dim.known() ? Print<long long>("%lld", Access::Bits(dim)) : Add("?");
  }
  OPKIT_PRIVATE_COLD void Add(Type type) {
    const int code = static_cast<int>(type);
    code >= 0 && code < kTypes ? Add(kTypeNames[code]) : Print("type %d", code);
  }
  OPKIT_PRIVATE_COLD void Add(const Shape& shape) {
    if (!shape.has_rank()) return Add("unknown");
    Add("[");
    for (int i = 0; i < Access::Rank(shape); ++i) {
      Add(i ? ", " : "");
      Add(Dim(Access::Dims(shape)[i]));
    }
    Add("]");
  }
  template <typename T>
  OPKIT_PRIVATE_COLD void Add(const T& part) {
    if constexpr (std::is_convertible_v<T, const char*>) {
      Add(static_cast<const char*>(part));
    } else if constexpr (std::is_same_v<T, char>) {
      Add(Bytes{&part, 1});
    } else if constexpr (std::is_unsigned_v<T>) {
      Print<unsigned long long>("%llu", part);
    } else if constexpr (std::is_integral_v<T>) {
      Print<long long>("%lld", part);
    } else if constexpr (std::is_convertible_v<T, double>) {
      Print<double>("%g", part);
    } else {
      Add(Bytes{part.data(), part.size()});
    }
  }

  // Python cannot show an error that is not UTF-8, and a part may be any bytes.
  OPKIT_PRIVATE_COLD char* Copy() {
    const auto* bytes = reinterpret_cast<unsigned char*>(chars);
    for (size_t i = 0; i < size;) {
      const int first = bytes[i], second = bytes[i + 1];
      const int length =
          first < 0x80 ? 1 : __builtin_clz((0xffu - first) << 24 | 1);
      bool valid = first && (first < 0x80 || (first >= 0xc2 && first <= 0xf4));
      for (int k = 1; k < length && valid; ++k) valid = bytes[i + k] >> 6 == 2;
      const int start =
          first << 8 | second;  // Overlong, a surrogate, too high?
      valid &= !(first == 0xe0 && start < 0xe0a0) &&
               start >> 5 != 0xeda0 >> 5 &&
               !(first == 0xf0 && start < 0xf090) && start < 0xf490;
      if (!valid) chars[i] = '?';
      i += valid ? length : 1;
    }
    return strdup(chars);
  }

  char chars[1000] = {};
  size_t size = 0;
};

// Arrays of any length become one type, and so share their code.
template <typename T>
using Part = std::conditional_t<std::is_array_v<T>, const char*, const T&>;

template <typename... Parts>
OPKIT_PRIVATE_COLD char* Joined(Parts... parts) {
  Message message;
  (message.Add(parts), ...);
  return message.Copy();
}

[[noreturn]] OPKIT_PRIVATE_COLD void Throw(Code code, char* message) {
  const Status status(code, static_cast<const char*>(message));
  std::free(message);
  throw status;
}

template <typename... Parts>
[[noreturn]] OPKIT_PRIVATE_INLINE void Fail(Code code, const Parts&... parts) {
  Throw(code, Joined<Part<Parts>...>(parts...));
}

// Call it in a `catch (...)`.
OPKIT_PRIVATE_COLD Status Caught() {
  try {
    throw;
  } catch (const Status& status) {
    return status.ok() ? Status(Code::kInternal, "It threw success") : status;
  } catch (const NotKnown&) {
    return Status(Code::kInternal, "It asked for an unknown size");
  } catch (const std::bad_alloc&) {
    return Status(Code::kResourceExhausted, "Out of memory");
  } catch (const std::exception& error) {
    return Status(Code::kInternal, "Exception: ", error.what());
  } catch (...) {
    return Status(Code::kInternal, "Exception of an unknown type");
  }
}

// Call it in a `catch (...)`. It returns the error's code.
OPKIT_PRIVATE_COLD int Report(OpkitHost* host) {
  const Status status = Caught();
  host->fail(host, static_cast<int>(status.code()), status.message());
  return static_cast<int>(status.code());
}

}  // namespace internal

template <typename... Parts>
OPKIT_PRIVATE_INLINE Status::Status(Code code, const Parts&... parts)
    : code_(code),
      message_(internal::Joined<internal::Part<Parts>...>(parts...)) {}

inline Status::Status(const Status& other) { *this = other; }

OPKIT_PRIVATE_COLD Status& Status::operator=(const Status& other) {
  char* copy = other.message_ ? strdup(other.message_) : nullptr;
  std::free(message_);
  code_ = other.code_, message_ = copy;
  return *this;
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_ERRORS_H_
