// Reads attrs from protocol buffers, which is how every host gives them.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_ATTRS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_ATTRS_H_

#include "opkit/private/shapes.h"

namespace opkit {
namespace internal {

// A cursor over the fields of a message.
struct Fields {
  explicit Fields(Bytes message) : at(message.data), end(at + message.size) {}

  OPKIT_PRIVATE_SHARED int64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; at < end && shift < 64; shift += 7) {
      value |= uint64_t(*at & 0x7f) << shift;
      if (!(*at++ & 0x80)) break;
    }
    return static_cast<int64_t>(value);
  }

  // Reads a value of one of the protocol's wire types.
  OPKIT_PRIVATE_SHARED void Take(int wire) {
    if (!wire) return void(number = Varint());
    const size_t wanted = wire == 2 ? Varint() : wire == 5 ? 4 : 8;
    const size_t left = end - at;
    bytes = {at, wanted < left ? wanted : left};
    at += bytes.size;
  }

  // Goes to the next value of a field, and says whether there is one.
  OPKIT_PRIVATE_SHARED bool Find(int field) {
    while (at < end) {
      const int64_t tag = Varint();
      Take(tag & 7);
      if (tag >> 3 == field) return true;
    }
    return false;
  }

  const char *at, *end;
  int64_t number = 0;
  Bytes bytes = {"", 0};
};

// Returns a cursor for `NextInList`. Numbers are packed into one field.
OPKIT_PRIVATE_COLD Fields ListIn(Bytes attr, int kind) {
  Fields outer(attr);
  if (!outer.Find(1)) throw NotKnown();
  Fields list(outer.bytes);
  if (kind == kText || kind == kShape) return list;
  return Fields(list.Find(kind) ? list.bytes : Bytes{"", 0});
}

inline bool NextInList(Fields& list, int kind) {
  if (kind == kText || kind == kShape) return list.Find(kind);
  return list.at < list.end && (list.Take(kind == kFloat ? 5 : 0), true);
}

inline Fields ValueIn(Bytes attr, int kind) {
  Fields value(attr);
  if (!value.Find(kind)) throw NotKnown();
  return value;
}

OPKIT_PRIVATE_COLD Shape ParseShape(Bytes proto) {
  Fields unknown(proto), dims(proto);
  if (unknown.Find(3) && unknown.number) return Shape::Unknown();
  Shape shape;
  while (dims.Find(2)) {
    Fields dim(dims.bytes);
    const int64_t size = dim.Find(1) ? dim.number : 0;
    shape.Append(size < 0 ? kUnknown : size);
  }
  return shape;
}

OPKIT_PRIVATE_COLD int IndexOf(const Op& op, Role role, Bytes name) {
  for (int i = 0; i < op.counts[role]; ++i) {
    const Bytes other = op.specs[role][i].name;
    if (other.size == name.size &&
        !std::memcmp(other.data, name.data, name.size))
      return i;
  }
  return -1;
}

template <typename T, typename = void>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<T, std::void_t<decltype(T().reserve(0))>> = !kIsText<T>;

template <typename T>
constexpr Kind KindOf() {
  if constexpr (kIsList<T>) {
    static_assert(!kIsList<typename T::value_type>, "Attrs do not nest lists.");
    return KindOf<typename T::value_type>();
  } else {
    static_assert(std::is_arithmetic_v<T> || kIsText<T> ||
                      std::is_same_v<T, Type> || std::is_same_v<T, Shape>,
                  "No input, output or attr fits this type. See op.h.");
    return std::is_same_v<T, bool>       ? kBool
           : std::is_integral_v<T>       ? kInt
           : std::is_floating_point_v<T> ? kFloat
           : std::is_same_v<T, Type>     ? kType
           : std::is_same_v<T, Shape>    ? kShape
                                         : kText;
  }
}

template <typename T>
T Converted(const Fields& value, const Spec& spec) {
  constexpr Kind kKind = KindOf<T>();
  if constexpr (kKind == kText) {
    return T(value.bytes.data, value.bytes.size);
  } else if constexpr (kKind == kShape) {
    return ParseShape(value.bytes);
  } else if constexpr (kKind == kFloat) {
    float real = 0;
    if (value.bytes.size == 4) std::memcpy(&real, value.bytes.data, 4);
    return real;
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
  const Spec& spec = node.op->specs[kAttr][index];
  if constexpr (kIsList<T>) {
    T items;
    Fields list = ListIn(node.attrs[index], spec.kind);
    while (NextInList(list, spec.kind))
      items.push_back(Converted<typename T::value_type>(list, spec));
    return items;
  } else {
    return Converted<T>(ValueIn(node.attrs[index], spec.kind), spec);
  }
}

}  // namespace internal

template <typename T>
T Attrs::Attr(const char* name) const {
  using namespace internal;
  const Op& op = *node_->op;
  const int index = IndexOf(op, kAttr, {name, std::strlen(name)});
  if (index < 0) Fail(Code::kInternal, op.name, " has no attr ", name);
  const Spec& spec = op.specs[kAttr][index];
  if (spec.kind != KindOf<T>() || spec.is_list != kIsList<T>)
    Fail(Code::kInternal, "Attr<>() has the wrong type for ", spec.text);
  return AttrAt<T>(*node_, index);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_ATTRS_H_
