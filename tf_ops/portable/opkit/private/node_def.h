// Reads attrs from protocol buffers, which is how TensorFlow and XLA give them.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_NODE_DEF_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_NODE_DEF_H_

#include "opkit/private/attrs.h"

namespace opkit::internal {

// A cursor over the fields of a message.
struct Fields {
  explicit Fields(Bytes message) : at(message.data), end(at + message.size) {}

  OPKIT_PRIVATE_COLD int64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; at < end && shift < 64; shift += 7) {
      value |= uint64_t(*at & 0x7f) << shift;
      if (!(*at++ & 0x80)) break;
    }
    return static_cast<int64_t>(value);
  }

  // Reads a value of one of the protocol's wire types.
  OPKIT_PRIVATE_COLD void Take(int wire) {
    if (!wire) return void(number = Varint());
    const size_t wanted = wire == 2 ? Varint() : wire == 5 ? 4 : 8;
    const size_t left = end - at;
    bytes = {at, wanted < left ? wanted : left};
    at += bytes.size;
  }

  // Goes to the next value of a field, and says whether there is one.
  OPKIT_PRIVATE_COLD bool Find(int field) {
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

// The attrs of one node. Its strings point into what was read.
struct NodeAttrs {
  OPKIT_PRIVATE_COLD NodeAttrs() {
    for (OpkitAttr& attr : attrs) attr = {-1, nullptr};
  }

  OPKIT_PRIVATE_COLD OpkitValue ValueAt(const Fields& field, int kind) {
    if (kind == kOpkitFloat) {
      float real = 0;
      if (field.bytes.size == 4) std::memcpy(&real, field.bytes.data, 4);
      return {0, real, nullptr};
    }
    if (kind == kOpkitString)
      return {static_cast<int64_t>(field.bytes.size), 0, field.bytes.data};
    if (kind != kOpkitShape) return {field.number, 0, nullptr};
    Fields unknown(field.bytes), dims(field.bytes);
    if (unknown.Find(3) && unknown.number) return {-1, 0, nullptr};
    auto* sizes = static_cast<int64_t*>(arena.Take(field.bytes.size * 4));
    int64_t rank = 0;
    while (dims.Find(2)) {
      Fields dim(dims.bytes);
      sizes[rank++] = dim.Find(1) ? dim.number : 0;
    }
    return {rank, 0, sizes};
  }

  // Reads a serialized AttrValue.
  OPKIT_PRIVATE_COLD void ReadAttr(const OpkitOp& op, int index, Bytes attr) {
    const OpkitSpec& spec = *op.specs[kOpkitAttr][index];
    const int kind = spec.kind;
    const bool is_packed =
        spec.is_list && kind != kOpkitString && kind != kOpkitShape;
    Fields items(attr);
    if (spec.is_list && !items.Find(1)) return;
    if (spec.is_list) items = Fields(items.bytes);
    if (is_packed)
      items = Fields(items.Find(kind) ? items.bytes : Bytes{"", 0});
    auto* values = static_cast<OpkitValue*>(
        arena.Take((items.end - items.at + 1) * sizeof(OpkitValue)));
    int64_t count = 0;
    while (is_packed ? items.at < items.end : items.Find(kind)) {
      if (is_packed) items.Take(kind == kOpkitFloat ? 5 : 0);
      values[count++] = ValueAt(items, kind);
    }
    if (count || spec.is_list) attrs[index] = {count, values};
  }

  // Reads a serialized NodeDef.
  OPKIT_PRIVATE_COLD void ReadNode(const OpkitOp& op, Bytes node_def) {
    for (Fields entries(node_def); entries.Find(5);) {
      Fields key(entries.bytes), value(entries.bytes);
      const int index = key.Find(1) ? IndexOf(op, kOpkitAttr, key.bytes) : -1;
      if (index >= 0 && value.Find(2)) ReadAttr(op, index, value.bytes);
    }
  }

  OpkitAttr attrs[kOpkitMaxSpecs];
  Arena arena;
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_NODE_DEF_H_
