// This library's table. See abi.h.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_TABLE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_TABLE_H_

#include "opkit/private/c_api.h"
#include "opkit/private/calling.h"
#include "opkit/private/nodes.h"

namespace opkit::internal {

OPKIT_PRIVATE_VARIABLE OpkitTable table = {
    sizeof(OpkitTable), nullptr, CreateNode, Infer, Compute, DestroyNode};

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD const OpkitTable* opkit_table(
    int32_t version) {
  return version == OPKIT_TABLE_VERSION ? &table : nullptr;
}

OPKIT_PRIVATE_INLINE void UseStrings(Text (*data)(const String*),
                                     size_t (*size)(const String*),
                                     void (*assign)(String*, Text, size_t)) {
  tf.StringGetDataPointer = data, tf.StringGetSize = size;
  tf.StringCopy = assign;
}

// Lets a host other than TensorFlow have string tensors. It lays out each
// String's 24 bytes as it likes, and these functions read and assign one.
OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_use_strings(
    Text (*data)(const String*), size_t (*size)(const String*),
    void (*assign)(String*, Text, size_t)) {
  UseStrings(data, size, assign);
}

// For a host: tensors, each with room for its shape.
struct Tensors {
  explicit Tensors(int count) {
    if (count <= kRoom) return;
    all = static_cast<OpkitTensor*>(arena.Take(count * sizeof *all));
    shapes = static_cast<Sizes*>(arena.Take(count * sizeof *shapes));
  }
  OpkitTensor& Start(int index, int device, OpkitDataType dtype) {
    return all[index] = {nullptr, device, 0, kAnyRank, dtype, shapes[index]};
  }

  static constexpr int kRoom = 8;
  using Sizes = int64_t[kMaxRank];
  OpkitTensor room[kRoom], *all = room;
  Sizes room_for_shapes[kRoom], *shapes = room_for_shapes;
  Arena arena;
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_TABLE_H_
