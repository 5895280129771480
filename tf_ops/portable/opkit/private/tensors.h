// The views that a kernel gets.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORS_H_

#include "opkit/private/c_api.h"
#include "opkit/private/calling.h"

namespace opkit {
namespace internal {

// Aborts as a sanitizer does, so that `opkit check` or `opkit debug` can show
// the stack.
[[noreturn]] OPKIT_PRIVATE_COLD void StrayIndex(const Buffer& buffer, int axis,
                                                int64_t index) {
  const Status along(Code::kOk, " along axis ", axis);
  std::fprintf(
      stderr, "opkit: %s\n",
      Joined("index ", index, axis < 0 ? "" : along.message(), " is outside ",
             buffer.spec->name, ", which has shape ", buffer.shape));
  std::abort();
}

OPKIT_PRIVATE_VARIABLE constexpr Spec kTemporary = {{0, "", "a temporary"}};

// Returns it without its `data`.
OPKIT_PRIVATE_COLD Buffer& NewTemporary(Call& call, Shape shape, int rank,
                                        Type type) {
  Constrain(shape, kTemporary, rank);
  const int64_t size = CheckedSize(shape, kTemporary);
  if (size < 0) throw NotKnown();
  return *new (call.arena.Take(sizeof(Buffer)))
      Buffer{shape, nullptr, size, type, &kTemporary};
}

// How a kernel's parameter of type T is described, and made for a call.
template <typename T>
struct Binding {
  static constexpr Parameter kParameter = {kOpkitAttr, KindOf<T>(), 0,
                                           kIsList<T>};
  static T Make(Call& call, int index) { return AttrAt<T>(call.node, index); }
};

template <>
struct Binding<Context> {
  static constexpr Parameter kParameter = {kContextRole};
  static Context Make(Call& call, int) {
    return Access::Over<Context>(&call.node, &call);
  }
};

template <typename S>
struct Binding<State<S>> {
  using Plain = std::remove_const_t<S>;
  static void* New([[maybe_unused]] const Attrs& attrs) {
    if constexpr (std::is_constructible_v<Plain, const Attrs&>) {
      return new Plain(attrs);
    } else {
      return new Plain();
    }
  }
  static void Delete(void* state) { delete static_cast<S*>(state); }
  static constexpr Parameter kParameter = {
      kStateRole, 0, 0, false, false, !std::is_const_v<S>, New, Delete};
  static State<S> Make(Call& call, int) {
    return Access::StateOf<S>(call.node.state);
  }
};

template <typename T, int kRank>
struct Binding<Tensor<T, kRank>> {
  static_assert(kRank >= kAnyRank && kRank <= kMaxRank);
  static constexpr int kRole = std::is_const_v<T> ? kOpkitInput : kOpkitOutput;
  static constexpr Parameter kParameter = {kRole, int(TypeOf<T>()), kRank};
  static Tensor<T, kRank> At(Call& call, int tensor) {
    return Access::TensorOf<Tensor<T, kRank>>(call.buffers[tensor]);
  }
  static Tensor<T, kRank> Make(Call& call, int index) {
    return At(call, call.node.starts[kRole][index]);
  }
};

template <typename T, int kRank>
struct Binding<DynamicOutput<T, kRank>> {
  static constexpr Parameter kParameter = {kOpkitOutput, int(TypeOf<T>()),
                                           kRank, false, true};
  static DynamicOutput<T, kRank> At(Call& call, int tensor) {
    return Access::DynamicOutputOf<DynamicOutput<T, kRank>>(&call, tensor);
  }
  static DynamicOutput<T, kRank> Make(Call& call, int index) {
    return At(call, call.node.starts[kOpkitOutput][index]);
  }
};

template <typename Item>
struct Binding<List<Item>> {
  static constexpr Parameter kItem = Binding<Item>::kParameter;
  static_assert(kItem.role <= kOpkitOutput,
                "For a list attr, use std::vector.");
  static constexpr Parameter kParameter = {kItem.role, kItem.type, kItem.rank,
                                           true, kItem.is_dynamic};
  static List<Item> Make(Call& call, int index) {
    const int* starts = call.node.starts[kItem.role] + index;
    return Access::ListOf<List<Item>>(&call, starts[0], starts[1] - starts[0]);
  }
};

}  // namespace internal

inline const char* String::data() const {
  return internal::tf.StringGetDataPointer(this);
}

inline size_t String::size() const { return internal::tf.StringGetSize(this); }

template <typename Text>
void String::operator=(const Text& text) {
  if constexpr (std::is_convertible_v<Text, const char*>) {
    *this = internal::Bytes{text, std::strlen(text)};
  } else if constexpr (!std::is_same_v<Text, internal::Bytes>) {
    *this = internal::Bytes{text.data(), text.size()};
  } else if (const uintptr_t old = reinterpret_cast<uintptr_t>(data());
             reinterpret_cast<uintptr_t>(text.data) - old >= size()) {
    internal::tf.StringCopy(this, text.size ? text.data : "", text.size);
  } else {  // A substring of itself, which resizing could free.
    internal::Arena arena;
    void* copy = arena.Copy(text.data, text.size);
    internal::tf.StringCopy(this, static_cast<char*>(copy), text.size);
  }
}

inline void String::operator=(const String& text) {
  *this = internal::Bytes{text.data(), text.size()};
}

template <typename T, int kRank>
const Shape& Tensor<T, kRank>::shape() const {
  return buffer_->shape;
}

template <typename T, int kRank>
OPKIT_PRIVATE_ANYWHERE int64_t Tensor<T, kRank>::dim(int axis) const {
  if (axis < -rank() || axis >= rank()) {
#ifdef __CUDA_ARCH__
    __trap();
#else
    internal::NoAxis(shape(), axis);
#endif
  }
  return dims_[axis < 0 ? axis + rank() : axis];
}

template <typename T, int kRank>
Type Tensor<T, kRank>::type() const {
  return buffer_->type;
}

template <typename T, int kRank>
OPKIT_PRIVATE_ANYWHERE auto Tensor<T, kRank>::operator[](int64_t index) const
    -> Element& {
  static_assert(!std::is_void_v<T>, "Choose the element type with As<>().");
#if defined(OPKIT_CHECKED) && !defined(__CUDA_ARCH__)
  if (index < 0 || index >= size_) internal::StrayIndex(*buffer_, -1, index);
#endif
  return data_[index];
}

template <typename T, int kRank>
template <typename... Indexes>
OPKIT_PRIVATE_ANYWHERE auto Tensor<T, kRank>::operator()(
    Indexes... indexes) const -> Element& {
  const auto check = [&]([[maybe_unused]] int axis,
                         [[maybe_unused]] int64_t index) {
#if defined(OPKIT_CHECKED) && !defined(__CUDA_ARCH__)
    if (index < 0 || index >= dims_[axis])
      internal::StrayIndex(*buffer_, axis, index);
#endif
  };
  return data_[internal::FlatIndex<kRank>(dims_, check, indexes...)];
}

template <typename T, int kRank>
template <typename U>
auto Tensor<T, kRank>::As() const {
  using View =
      Tensor<std::conditional_t<std::is_const_v<T>, const U, U>, kRank>;
  Require(type() == internal::TypeOf<U>(), buffer_->spec->name, " is of ",
          type(), ", and not ", internal::TypeOf<U>());
  return internal::Access::TensorOf<View>(*buffer_);
}

template <typename T, int kRank>
Output<T, kRank> DynamicOutput<T, kRank>::Allocate(const Shape& shape) const {
  internal::Buffer& buffer = call_->buffers[index_];
  if (buffer.size >= 0)
    internal::Fail(Code::kInternal, buffer.spec->name, " is allocated twice");
  internal::SetShape(buffer, shape);
  internal::Allocate(*call_, index_);
  return internal::Access::TensorOf<Output<T, kRank>>(buffer);
}

template <typename Item>
Item List<Item>::operator[](int index) const {
  internal::CheckIndex(index, size_, "A List");
  return internal::Binding<Item>::At(*call_, first_ + index);
}

template <typename T, int kRank>
Tensor<T, kRank> Context::Temporary(const Shape& shape) const {
  static_assert(!std::is_same_v<T, String>, "For strings, use a std::vector.");
  internal::Buffer& buffer =
      internal::NewTemporary(*call_, shape, kRank, internal::TypeOf<T>());
  buffer.data = Scratch(buffer.size * sizeof(T));
  return internal::Access::TensorOf<Tensor<T, kRank>>(buffer);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TENSORS_H_
