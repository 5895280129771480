#include <utility>

#include "cursor.h"

namespace tf_opkit::simulator {
namespace {

const char* VerbOf(Use::Kind kind) {
  return kind == Use::kRead ? "reads " : "writes ";
}

}  // namespace

Region* Cursor::RegionAt(Address address, int lane) const {
  if (Allocation* allocation = Nearest(address)) {
    if (allocation->is_freed) {
      step_.Stop(
          "use-after-free", lane,
          VerbOf(kind_) + Where(*allocation, address) + " and was freed.");
    }
    step_.warp.launch.Touch(*allocation);
    return allocation;
  }
  const uint32_t offset = address;
  const auto is_in = [&](Window window) {
    return address - offset == StartOf(window);
  };
  if (is_in(Window::kShared)) {
    return step_.warp.block.Shared(size_t{offset >> kShareBits} - 1);
  }
  if (is_in(Window::kArgument)) return &step_.warp.launch.arguments;
  if (!is_in(Window::kLocal) && !is_in(Window::kParam)) return nullptr;
  for (Frame* frame = &step_.frame; frame; frame = frame->caller.get()) {
    if (frame->depth == int(offset >> kFrameBits)) {
      return is_in(Window::kLocal) ? &frame->local : &frame->params;
    }
  }
  return nullptr;
}

size_t Cursor::Search(Address address, size_t size, int lane) {
  Leave();
  const std::string verb = VerbOf(kind_);
  if (!(region_ = RegionAt(address, lane))) {
    if (std::min(address, -address) < (1 << 20)) {
      step_.Stop("out-of-bounds", lane, verb + "through a null pointer.");
    }
    // A wild index can point anywhere, but seldom to a page that the host has
    // mapped. So this is probably a host pointer.
    if (IsMappedOnHost(address)) {
      step_.Stop(
          "wrong-memory", lane,
          verb +
              "the host's memory. Copy it to the GPU first. An input "
              "or output that is registered with HostMemory is on the host.");
    }
    step_.Stop("out-of-bounds", lane, verb + "far outside any memory.");
  }
  base_ = region_->base;
  size_ = region_->size;
  const size_t offset = address - base_;
  // An atomic on a half or a byte loads and swaps the word that holds it.
  const bool is_last_word =
      size == 4 && offset % 4 == 0 && kind_ != Use::kWrite;
  if (offset >= size_ || (offset + size > size_ && !is_last_word)) {
    step_.Stop(
        "out-of-bounds", lane,
        verb + Where(*region_, offset < size_ ? base_ + size_ : address) + ".");
  }
  if (address & (size - 1)) {
    step_.Stop(
        "misaligned", lane,
        Format("%s%zu bytes at %s. The address must be a multiple of %zu.",
               verb.c_str(), size, Where(*region_, address).c_str(), size));
  }
  if (region_->space == Region::kReadOnly && kind_ != Use::kRead) {
    step_.Stop("out-of-bounds", lane, "writes to the kernel's parameters.");
  }
  return offset;
}

void Cursor::Leave() {
  if (!span_.end) return;
  Region::Span& all = region_->touched[kind_];
  all = {std::min(all.begin, span_.begin), std::max(all.end, span_.end)};
  span_ = {};
}

uint8_t Cursor::Unset(uint8_t state, Address address, int lane) const {
  step_.warp.has_unset = true;
  if (state != kNeverSet) return state;
  return step_.Origin([&] {
    return step_.Describe(
        "unset-memory", lane,
        "reads " + Where(*region_, address) + ", before anything has set it.");
  });
}

}  // namespace tf_opkit::simulator
