// Gives attrs the types that a kernel or a shape rule asks for.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_ATTRS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_ATTRS_H_

#include "opkit/private/shapes.h"

namespace opkit {
namespace internal {

OPKIT_PRIVATE_COLD bool Is(Bytes token, const char* word) {
  return token.size == std::strlen(word) &&
         !std::memcmp(token.data, word, token.size);
}

OPKIT_PRIVATE_COLD int IndexOf(const OpkitOp& op, int role, Bytes name) {
  for (int i = 0; i < op.counts[role]; ++i)
    if (Is(name, op.specs[role][i]->name)) return i;
  return -1;
}

inline const OpkitAttr& Known(const OpkitAttr& attr) {
  if (attr.count < 0) throw NotKnown();
  return attr;
}

template <typename T, typename = void>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<T, std::void_t<decltype(T().reserve(0))>> = !kIsText<T>;

template <typename T>
constexpr int KindOf() {
  if constexpr (kIsList<T>) {
    static_assert(!kIsList<typename T::value_type>, "Attrs do not nest lists.");
    return KindOf<typename T::value_type>();
  } else {
    static_assert(std::is_arithmetic_v<T> || kIsText<T> ||
                      std::is_same_v<T, Type> || std::is_same_v<T, Shape>,
                  "No input, output or attr fits this type. See op.h.");
    return std::is_same_v<T, bool>       ? kOpkitBool
           : std::is_integral_v<T>       ? kOpkitInt
           : std::is_floating_point_v<T> ? kOpkitFloat
           : std::is_same_v<T, Type>     ? kOpkitType
           : std::is_same_v<T, Shape>    ? kOpkitShape
                                         : kOpkitString;
  }
}

template <typename T>
T Converted(const OpkitValue& value, const OpkitSpec& spec) {
  constexpr int kKind = KindOf<T>();
  if constexpr (kKind == kOpkitString) {
    return T(static_cast<const char*>(value.data), value.number);
  } else if constexpr (kKind == kOpkitShape) {
    Shape shape = value.number < 0 ? Shape::Unknown() : Shape();
    for (int64_t i = 0; i < value.number; ++i) {
      const int64_t size = static_cast<const int64_t*>(value.data)[i];
      shape.Append(size < 0 ? kUnknown : size);
    }
    return shape;
  } else if constexpr (kKind == kOpkitFloat) {
    return static_cast<float>(value.real);  // As in TensorFlow.
  } else {
    const T result = static_cast<T>(value.number);
    if (static_cast<int64_t>(result) != value.number ||
        (std::is_unsigned_v<T> && value.number < 0)) {
      Fail(Code::kInvalidArgument, spec.name, " cannot be ", value.number);
    }
    return result;
  }
}

template <typename T>
T AttrAt(const Node& node, int index) {
  const OpkitSpec& spec = *node.op->specs[kOpkitAttr][index];
  const OpkitAttr& attr = Known(node.attrs[index]);
  if constexpr (kIsList<T>) {
    T items;
    for (int64_t i = 0; i < attr.count; ++i)
      items.push_back(Converted<typename T::value_type>(attr.values[i], spec));
    return items;
  } else {
    return Converted<T>(*attr.values, spec);
  }
}

}  // namespace internal

template <typename T>
T Attrs::Attr(const char* name) const {
  using namespace internal;
  const OpkitOp& op = *node_->op;
  const int index = IndexOf(op, kOpkitAttr, {name, std::strlen(name)});
  if (index < 0) Fail(Code::kInternal, op.name, " has no attr ", name);
  const OpkitSpec& spec = *op.specs[kOpkitAttr][index];
  if (spec.kind != KindOf<T>() || spec.is_list != kIsList<T>)
    Fail(Code::kInternal, "Attr<>() has the wrong type for ", spec.text);
  return AttrAt<T>(*node_, index);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_ATTRS_H_
