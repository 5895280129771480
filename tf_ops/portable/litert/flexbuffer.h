// Reads the FlexBuffer map in which a model holds a custom op's attrs. A model
// is input, so each offset is checked.

#ifndef TF_OPS_PORTABLE_LITERT_FLEXBUFFER_H_
#define TF_OPS_PORTABLE_LITERT_FLEXBUFFER_H_

#include "opkit/op.h"

namespace opkit::internal::litert {

class Flex {
 public:
  enum Kind {
    kNull,
    kInt,
    kUInt,
    kFloat,
    kKey,
    kString,
    kMap = 9,
    kVector,
    kStrings = 15,
    kBool = 26
  };

  // The root, which is null if there are no bytes.
  explicit Flex(Bytes buffer) : buffer_(buffer) {
    if (!buffer.size) return;
    width_ = Read(buffer.size - 1, 1);
    at_ = buffer.size - 2 - width_;
    Unpack(Read(buffer.size - 2, 1));
  }

  bool is_null() const { return kind_ == kNull; }

  bool Bool() const {
    Expect(kind_ == kBool);
    return Read(at_, width_);
  }

  int64_t Integer() const {
    Expect(kind_ == kInt || kind_ == kUInt);
    const uint64_t bits = Read(at_, width_);
    const int spare = kind_ == kInt ? 64 - 8 * width_ : 0;
    return static_cast<int64_t>(bits << spare) >> spare;
  }

  double Real() const {
    Expect(kind_ == kFloat && width_ >= 4);
    const uint64_t bits = Read(at_, width_);
    return width_ == 4 ? SameBits<float>(static_cast<uint32_t>(bits))
                       : SameBits<double>(bits);
  }

  Bytes Text() const {
    Expect(kind_ == kString || kind_ == kKey);
    const size_t start = Target(), room = buffer_.size - start;
    const size_t size =
        kind_ == kString ? size_before() : strnlen(buffer_.data + start, room);
    Expect(size < room && !buffer_.data[start + size]);
    return {buffer_.data + start, size};
  }

  // Of a list or a map.
  size_t size() const {
    Expect(kind_ >= kMap && kind_ <= kStrings && size_before() < buffer_.size);
    return size_before();
  }

  Flex operator[](size_t index) const {
    Flex item = *this;
    item.at_ = Target() + index * child_width_, item.width_ = child_width_;
    if (kind_ <= kVector) {
      item.Unpack(Read(Target() + size() * child_width_ + index, 1));
    } else {
      item.kind_ = kind_ - kVector;  // Each typed vector follows in that order.
    }
    if (kind_ == kStrings) {
      Flex next = item;
      next.at_ += child_width_;
      const bool is_last =
          index + 1 == size() || next.Target() <= item.Target();
      item.FindWidthOfLength(is_last ? Target() : next.Target());
    }
    return item;
  }

  // Returns a map's value, or null.
  Flex Find(const char* name) const {
    Expect(is_null() || kind_ == kMap);
    for (size_t i = 0; !is_null() && i < size(); ++i) {
      Flex keys = *this;
      keys.at_ = Target() - 3 * child_width_, keys.width_ = child_width_;
      keys.child_width_ = Read(Target() - 2 * child_width_, child_width_);
      keys.kind_ = kVector + kKey;
      if (Is(keys[i].Text(), name)) return (*this)[i];
    }
    return Flex({nullptr, 0});
  }

 private:
  static void Expect(bool condition) {
    Require(condition,
            "The model's attrs are damaged, or have other types than the op "
            "declares. Convert it again with this build of the op");
  }

  uint64_t Read(size_t at, size_t width) const {
    Expect(width >= 1 && width <= 8 && at <= buffer_.size &&
           width <= buffer_.size - at);
    uint64_t bits = 0;
    std::memcpy(&bits, buffer_.data + at, width);
    return bits;
  }

  void Unpack(uint64_t packed) {
    kind_ = packed >> 2, child_width_ = 1 << (packed & 3);
  }

  // A list does not say how wide each string's length is. That is the least
  // width that holds it, and a wider reading would pass `end`, where the next
  // value starts.
  void FindWidthOfLength(size_t end) {
    const size_t start = Target();
    child_width_ = 1;
    for (size_t width = 2; width <= 4 && width <= start; width *= 2) {
      const uint64_t size = Read(start - width, width);
      if (size >> 4 * width && start + size < end) child_width_ = width;
    }
  }

  size_t Target() const {
    const uint64_t back = Read(at_, width_);
    Expect(back <= at_);
    return at_ - back;
  }

  size_t size_before() const {
    return Read(Target() - child_width_, child_width_);
  }

  Bytes buffer_;
  size_t at_ = 0, width_ = 1, child_width_ = 1;
  int kind_ = kNull;
};

}  // namespace opkit::internal::litert

#endif  // TF_OPS_PORTABLE_LITERT_FLEXBUFFER_H_
