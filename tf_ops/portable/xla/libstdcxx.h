// The classes of libstdc++ that TensorFlow's functions take, by their layouts.
// A cross-compiled adapter has another standard library.

#ifndef TF_OPS_PORTABLE_XLA_LIBSTDCXX_H_
#define TF_OPS_PORTABLE_XLA_LIBSTDCXX_H_

#include <cstring>
#include <new>
#include <string_view>

namespace opkit::internal::libstdcxx {

struct String {
  explicit String(std::string_view text)
      : data(static_cast<char*>(::operator new(text.size() + 1))),
        size(text.size()),
        capacity(text.size()) {
    data[text.copy(data, size)] = 0;
  }
  String(const String&) = delete;
  ~String() {
    if (data != inline_data) ::operator delete(data);
  }

  char* data;  // A move from the string points this to `inline_data`.
  size_t size;
  union {
    size_t capacity;
    char inline_data[16];
  };
};

// Only for one that TensorFlow owns.
struct OptionalString {
  void Set(std::string_view text) {
    if (has_value) has_value = false, value.~String();
    new (&value) String(text), has_value = true;
  }

  String value;
  bool has_value;
};

template <typename Number>
struct Vector {
  ~Vector() { ::operator delete(begin); }

  Number *begin = nullptr, *end = nullptr, *end_of_storage = nullptr;
};

struct SharedPointer {
  struct Counts {
    void (**functions)(Counts*);
    int strong, weak;
  };
  ~SharedPointer() {
    constexpr int kDispose = 2, kDestroy = 3;
    if (!counts || __atomic_sub_fetch(&counts->strong, 1, __ATOMIC_ACQ_REL))
      return;
    counts->functions[kDispose](counts);
    if (!__atomic_sub_fetch(&counts->weak, 1, __ATOMIC_ACQ_REL))
      counts->functions[kDestroy](counts);
  }

  void* object = nullptr;
  Counts* counts = nullptr;
};

}  // namespace opkit::internal::libstdcxx

#endif  // TF_OPS_PORTABLE_XLA_LIBSTDCXX_H_
