#include <utility>

#include "cursor.h"

namespace tf_opkit::simulator {
namespace {

std::string VerbOf(Use::Kind kind) {
  return kind == Use::kRead ? "reads " : "writes ";
}

}  // namespace

Region* Cursor::RegionAt(Address address, int lane) const {
  const uint32_t offset = address;
  if (address - offset == step_.warp.launch.shared_window) {
    return step_.warp.block.Shared(size_t{offset >> kShareBits} - 1);
  }
  if (Allocation* allocation = Nearest(address)) {
    if (allocation->is_freed) {
      step_.Stop("use-after-free", lane,
                 VerbOf(request_.kind) + Where(*allocation, address) +
                     " and was freed.");
    }
    step_.warp.launch.Touch(*allocation);
    return allocation;
  }
  const auto is_in = [&](Window window) {
    return address - offset == StartOf(window);
  };
  if (is_in(Window::kArgument)) return &step_.warp.launch.arguments;
  if (!is_in(Window::kLocal) && !is_in(Window::kParam)) return nullptr;
  for (Frame* frame = &step_.frame; frame; frame = frame->caller.get()) {
    if (frame->depth == int(offset >> kFrameBits)) {
      return is_in(Window::kLocal) ? &frame->local : &frame->params;
    }
  }
  return nullptr;
}

void Cursor::CheckSpace(const Region& region, Address address, int lane) const {
  const bool is_private = region.space == Region::kPrivate;
  const bool is_on_device = !is_private && region.space != Region::kShared;
  const char* problem = nullptr;
  if (space_ == StateSpace::kGlobal && !is_on_device) {
    problem =
        "which is only for global memory. __ldg and its kin cannot take a "
        "pointer to shared or local memory.";
  } else if ((space_ == StateSpace::kLocal && !is_private) ||
             (space_ == StateSpace::kConst && !is_on_device)) {
    problem = "which is for another state space.";
  } else if (request_.kind == Use::kAtomic && is_private) {
    problem = "but atomics work only on global and shared memory.";
  } else if (request_.kind != Use::kRead && region.space == Region::kReadOnly) {
    problem = "but a kernel can only read that memory.";
  }
  if (!problem) return;
  step_.Stop("wrong-memory", lane,
             VerbOf(request_.kind) + Where(region, address) + ", with " +
                 step_.instruction.opcode + ", " + problem);
}

Region& Cursor::Search(Address address, int lane) const {
  const Use::Kind kind = request_.kind;
  Region* region = RegionAt(address, lane);
  if (!region) {
    if (std::min(address, -address) < (1 << 20)) {
      step_.Stop("out-of-bounds", lane,
                 VerbOf(kind) + "through a null pointer.");
    }
    // A wild index can point anywhere, but seldom to a page that the host has
    // mapped. So this is probably a host pointer.
    if (IsMappedOnHost(address)) {
      step_.Stop(
          "wrong-memory", lane,
          VerbOf(kind) +
              "the host's memory. Copy it to the GPU first. An input "
              "or output that is registered with HostMemory is on the host.");
    }
    step_.Stop("out-of-bounds", lane, VerbOf(kind) + "far outside any memory.");
  }
  const size_t offset = address - region->base, end = region->size;
  const size_t size = request_.size;
  // An atomic on a half or a byte loads and swaps the word that holds it.
  const bool is_last_word = size == 4 && offset % 4 == 0 && kind != Use::kWrite;
  if (offset >= end || (offset + size > end && !is_last_word)) {
    const Address first = offset < end ? region->base + end : address;
    step_.Stop("out-of-bounds", lane,
               VerbOf(kind) + Where(*region, first) + ".");
  }
  if (address & (size - 1)) {
    step_.Stop(
        "misaligned", lane,
        Format("%s%zu bytes at %s. The address must be a multiple of %zu.",
               VerbOf(kind).c_str(), size, Where(*region, address).c_str(),
               size));
  }
  CheckSpace(*region, address, lane);
  return *region;
}

void Cursor::NoteSpan() const {
  Region::Span& touched = request_.region->touched[request_.kind];
  auto [begin, end] = touched;
  constexpr LaneMask kFirstAndLast = 0x80000001;
  for (int lane :
       Lanes{request_.is_consecutive ? kFirstAndLast : request_.lanes}) {
    begin = std::min(begin, request_.offsets[lane]);
    end = std::max(end, request_.offsets[lane] + request_.size);
  }
  touched = {begin, end};
}

// The CPU cannot predict the addresses of blocks that run in a random order. So
// fetch what a thread that is not yet resident will probably need.
void Cursor::Prefetch() const {
  constexpr size_t kThreads = 2 * kMultiprocessors * kMaxResidentThreads;
  const Region& region = *request_.region;
  const size_t begin = request_.offsets[0] + kThreads * request_.size;
  const size_t end = std::min(region.size, begin + kWarpSize * request_.size);
  for (size_t at = begin; at < end; at += 64) {
    __builtin_prefetch(region.data + at);
    __builtin_prefetch(&region.states[at]);
  }
}

uint8_t Cursor::Unset(uint8_t state, size_t offset, int lane) const {
  step_.warp.has_unset = true;
  if (state != kNeverSet) return state;
  const Region& region = *request_.region;
  return step_.Origin([&] {
    return step_.Describe("unset-memory", lane,
                          "reads " + Where(region, region.base + offset) +
                              ", before anything has set it.");
  });
}

}  // namespace tf_opkit::simulator
