// CUDA's functions that copy and fill memory.

#include <algorithm>
#include <cstring>
#include <optional>

#include "api.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

// `height` rows of `width` bytes.
struct Extent {
  size_t width, height = 1;
};

// One side of a copy.
struct Side {
  char* Row(size_t row) const {
    return (allocation ? allocation->data + offset : pointer) + row * pitch;
  }

  // Null for host memory, as we cannot observe the host's writes.
  uint8_t* States(size_t row) const {
    if (!allocation || allocation->IsOnHost()) return nullptr;
    return &allocation->states[offset + row * pitch];
  }

  bool IsPageableOrPinned() const {
    return !allocation || allocation->kind == Allocation::kPinned;
  }

  void Used(Use::Kind kind, const std::shared_ptr<const Work>& work) const {
    if (allocation)
      AfterUse(*allocation, {kind, {offset, offset + size}, work});
  }

  char* pointer;
  size_t pitch, size;
  Allocation* allocation;  // Null for the host's ordinary memory.
  size_t offset;
};

enum Expected { kAnywhere, kOnHost, kOnGpu };

// Reports a defect, and returns nothing, if the range is bad.
std::optional<Side> SideOf(const char* function, const char* verb,
                           const void* pointer, size_t pitch, Extent extent,
                           Expected expected) {
  const Address address = reinterpret_cast<Address>(pointer);
  Allocation* found = Nearest(address);
  const size_t offset = found ? address - found->base : 0;
  const size_t size = (extent.height - 1) * pitch + extent.width;
  const auto fail = [&](const char* kind, const std::string& what) {
    ReportHere(kind, Format("%s %s %s.", function, verb, what.c_str()));
    return std::nullopt;
  };
  if (!found && (!pointer || IsGpuAddress(address))) {
    return fail("out-of-bounds", "through a null or wild pointer");
  } else if (!found && expected == kOnGpu) {
    return fail("wrong-memory",
                "the host's memory, but is told that it is the GPU's");
  } else if (found && found->is_freed) {
    return fail("use-after-free", Where(*found, address) + " and was freed");
  } else if (found && (offset > found->size || size > found->size - offset)) {
    return fail("out-of-bounds", Format("%zu bytes from %s", size,
                                        Where(*found, address).c_str()));
  } else if (found && found->pool == Allocation::kHeap) {
    return fail("wrong-memory",
                "memory from a kernel's malloc, which only kernels can use");
  } else if (found && expected == kOnHost && !found->IsOnHost()) {
    return fail("wrong-memory", Where(*found, address) +
                                    ", but is told that it is on the host");
  }
  if (found) BeforeUse(*found);
  return Side{reinterpret_cast<char*>(address), pitch, size, found, offset};
}

// Reports only a range that is entirely uninitialized, since it is common to
// copy a whole buffer and use just the part that was written.
void CheckSomeIsSet(const char* function, const Side& from) {
  const uint8_t* states = from.States(0);
  if (!states || memchr(states, kSet, from.size)) return;
  const uint8_t state = *std::max_element(states, states + from.size);
  if (state == kNeverSet) {
    const Address address = reinterpret_cast<Address>(from.pointer);
    return ReportHere(
        "unset-memory",
        Format("%s fetches from %s, before anything has set it.", function,
               Where(*from.allocation, address).c_str()));
  }
  Finding finding = OriginOf(state);
  finding.text += " The value is copied to the host.";
  Report(std::move(finding));
}

// A call to the API. `stream` is set only for functions whose names end in
// Async.
struct Call {
  const char* function;
  std::optional<cudaStream_t> stream = std::nullopt;
  bool is_tensorflows = false;
};

// Copying a range onto itself is harmless, and so is not counted.
bool Overlap(const Side& a, const Side& b, Extent extent) {
  const size_t distance =
      std::max(a.pointer, b.pointer) - std::min(a.pointer, b.pointer);
  if (!distance || a.allocation != b.allocation) return false;
  if (extent.height == 1) return distance < extent.width;
  if (a.pitch != b.pitch) return false;
  const size_t rows = distance / a.pitch, columns = distance % a.pitch;
  return (rows < extent.height && columns < extent.width) ||
         (rows + 1 < extent.height && a.pitch - columns < extent.width);
}

// How much the host has waited for when a copy returns, as "API synchronization
// behavior" in cuda_runtime_api.h promises.
enum class Awaited { kNothing, kEarlierWork, kCopy };

Awaited AwaitedBy(const Call& call, const Side& to, const Side& from) {
  if (call.is_tensorflows ||
      (to.IsPageableOrPinned() && from.IsPageableOrPinned())) {
    return Awaited::kCopy;
  }
  if (call.stream || (from.States(0) && to.States(0))) return Awaited::kNothing;
  return !from.allocation && to.States(0) ? Awaited::kEarlierWork
                                          : Awaited::kCopy;
}

cudaError_t RejectPitch(cudaError_t error, const Call& call, size_t pitch,
                        Extent extent) {
  return Reject(error, "invalid-call",
                Format("%s gets rows of %zu bytes, and a pitch of only %zu.",
                       call.function, extent.width, pitch));
}

cudaError_t Copy(Call call, void* to_pointer, size_t to_pitch,
                 const void* from_pointer, size_t from_pitch, Extent extent,
                 cudaMemcpyKind kind) {
  if (!extent.width || !extent.height) return cudaSuccess;
  const ApiLock lock;
  OpScope* op = OpScope::Current();
  if (op) op->CountCall();
  if (unsigned(kind) > cudaMemcpyDefault) {
    return Reject(cudaErrorInvalidMemcpyDirection, "invalid-call",
                  Format("%s gets %d as its kind.", call.function, kind));
  }
  if (const size_t pitch = std::min(to_pitch, from_pitch);
      extent.height > 1 && pitch < extent.width) {
    return RejectPitch(cudaErrorInvalidPitchValue, call, pitch, extent);
  }
  const auto expected = [kind](bool is_on_gpu) {
    return kind == cudaMemcpyDefault ? kAnywhere : is_on_gpu ? kOnGpu : kOnHost;
  };
  const auto from = SideOf(call.function, "reads", from_pointer, from_pitch,
                           extent, expected(kind & cudaMemcpyDeviceToHost));
  const auto to = SideOf(call.function, "writes", to_pointer, to_pitch, extent,
                         expected(kind & cudaMemcpyHostToDevice));
  if (!from || !to) {
    if (op) op->is_broken = true;
    return cudaSuccess;
  }
  if (Overlap(*to, *from, extent)) {
    ReportHere(
        "invalid-call",
        Format("The source and the destination of %s overlap.", call.function));
  }
  const bool is_sound = !call.is_tensorflows && !(op && op->is_broken);
  if (!to->States(0) && is_sound) CheckSomeIsSet(call.function, *from);
  for (size_t row = 0; row < extent.height; ++row) {
    memmove(to->Row(row), from->Row(row), extent.width);
    if (uint8_t* states = to->States(row)) {
      from->States(row) ? memmove(states, from->States(row), extent.width)
                        : memset(states, kSet, extent.width);
    }
  }
  Stream& stream = StreamOf(call.stream.value_or(nullptr));
  const Awaited awaited = AwaitedBy(call, *to, *from);
  if (awaited == Awaited::kEarlierWork) WaitOnHost(QueuedOn(stream));
  const auto work = Queue(stream, call.function, /*may_cross_devices=*/true);
  from->Used(Use::kRead, work);
  to->Used(Use::kWrite, work);
  if (awaited == Awaited::kCopy) {
    WaitOnHost(stream.clock);
  } else if (op && !to->allocation) {
    op->copies_to_host.push_back(work);
  }
  return cudaSuccess;
}

cudaError_t Fill(Call call, void* pointer, size_t pitch, int value,
                 Extent extent) {
  if (!extent.width || !extent.height) return cudaSuccess;
  const ApiLock lock;
  if (extent.height > 1 && pitch < extent.width) {
    return RejectPitch(cudaErrorInvalidValue, call, pitch, extent);
  }
  const auto to =
      SideOf(call.function, "writes", pointer, pitch, extent, kOnGpu);
  if (!to) return cudaSuccess;
  for (size_t row = 0; row < extent.height; ++row) {
    memset(to->Row(row), value, extent.width);
    if (to->States(row)) memset(to->States(row), kSet, extent.width);
  }
  Stream& stream = StreamOf(call.stream.value_or(nullptr));
  to->Used(Use::kWrite, Queue(stream, call.function));
  if (!call.stream && to->allocation->IsOnHost()) WaitOnHost(stream.clock);
  return cudaSuccess;
}

// Calls `copy` with the address of a byte of a variable.
template <typename F>
cudaError_t WithSymbol(const void* symbol, size_t offset, F copy) {
  const Allocation* found = MemoryOfSymbol(symbol);
  if (found) return copy(reinterpret_cast<void*>(found->base + offset));
  return Reject(cudaErrorInvalidSymbol, "invalid-call",
                "The symbol is not a __device__ or __constant__ variable. Pass "
                "the variable itself, and not its name or its address.");
}

// Without a stream, it is ordered with all work on the devices involved.
cudaError_t CopyPeer(Call call, void* to, int to_device, const void* from,
                     int from_device, size_t size) {
  if (CheckDevice(to_device) || CheckDevice(from_device)) {
    return cudaErrorInvalidDevice;
  }
  const ApiLock lock;
  std::vector<int> ordered;
  if (!call.stream) ordered = {to_device, from_device, CurrentDevice()};
  for (int device : ordered) Wait(StreamOf(nullptr), QueuedOnDevice(device));
  const cudaError_t error =
      Copy(call, to, 0, from, 0, {size}, cudaMemcpyDeviceToDevice);
  for (int device : ordered) WaitOnDevice(device, StreamOf(nullptr).clock);
  return error;
}

}  // namespace

void CopyAndWait(void* to, const void* from, size_t size, Stream& stream) {
  Copy({"TensorFlow's copy", HandleOf(stream), true}, to, 0, from, 0, {size},
       cudaMemcpyDefault);
}

CUDA_API(cudaMemcpy)(void* to, const void* from, size_t size,
                     cudaMemcpyKind kind) {
  return Copy({"cudaMemcpy"}, to, 0, from, 0, {size}, kind);
}

CUDA_API(cudaMemcpyAsync)(void* to, const void* from, size_t size,
                          cudaMemcpyKind kind, cudaStream_t stream) {
  return Copy({"cudaMemcpyAsync", stream}, to, 0, from, 0, {size}, kind);
}

CUDA_API(cudaMemcpyPeer)(void* to, int to_device, const void* from,
                         int from_device, size_t size) {
  return CopyPeer({"cudaMemcpyPeer"}, to, to_device, from, from_device, size);
}

CUDA_API(cudaMemcpyPeerAsync)(void* to, int to_device, const void* from,
                              int from_device, size_t size,
                              cudaStream_t stream) {
  return CopyPeer({"cudaMemcpyPeerAsync", stream}, to, to_device, from,
                  from_device, size);
}

CUDA_API(cudaMemcpy2D)(void* to, size_t to_pitch, const void* from,
                       size_t from_pitch, size_t width, size_t height,
                       cudaMemcpyKind kind) {
  return Copy({"cudaMemcpy2D"}, to, to_pitch, from, from_pitch, {width, height},
              kind);
}

CUDA_API(cudaMemcpy2DAsync)(void* to, size_t to_pitch, const void* from,
                            size_t from_pitch, size_t width, size_t height,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return Copy({"cudaMemcpy2DAsync", stream}, to, to_pitch, from, from_pitch,
              {width, height}, kind);
}

CUDA_API(cudaMemcpyToSymbol)(const void* symbol, const void* from, size_t size,
                             size_t offset, cudaMemcpyKind kind) {
  return WithSymbol(symbol, offset, [=](void* to) {
    return Copy({"cudaMemcpyToSymbol"}, to, 0, from, 0, {size}, kind);
  });
}

CUDA_API(cudaMemcpyToSymbolAsync)(const void* symbol, const void* from,
                                  size_t size, size_t offset,
                                  cudaMemcpyKind kind, cudaStream_t stream) {
  return WithSymbol(symbol, offset, [=](void* to) {
    return Copy({"cudaMemcpyToSymbolAsync", stream}, to, 0, from, 0, {size},
                kind);
  });
}

CUDA_API(cudaMemcpyFromSymbol)(void* to, const void* symbol, size_t size,
                               size_t offset, cudaMemcpyKind kind) {
  return WithSymbol(symbol, offset, [=](void* from) {
    return Copy({"cudaMemcpyFromSymbol"}, to, 0, from, 0, {size}, kind);
  });
}

CUDA_API(cudaMemcpyFromSymbolAsync)(void* to, const void* symbol, size_t size,
                                    size_t offset, cudaMemcpyKind kind,
                                    cudaStream_t stream) {
  return WithSymbol(symbol, offset, [=](void* from) {
    return Copy({"cudaMemcpyFromSymbolAsync", stream}, to, 0, from, 0, {size},
                kind);
  });
}

CUDA_API(cudaMemset)(void* to, int value, size_t size) {
  return Fill({"cudaMemset"}, to, 0, value, {size});
}

CUDA_API(cudaMemsetAsync)(void* to, int value, size_t size,
                          cudaStream_t stream) {
  return Fill({"cudaMemsetAsync", stream}, to, 0, value, {size});
}

CUDA_API(cudaMemset2D)(void* to, size_t pitch, int value, size_t width,
                       size_t height) {
  return Fill({"cudaMemset2D"}, to, pitch, value, {width, height});
}

CUDA_API(cudaMemset2DAsync)(void* to, size_t pitch, int value, size_t width,
                            size_t height, cudaStream_t stream) {
  return Fill({"cudaMemset2DAsync", stream}, to, pitch, value, {width, height});
}

}  // namespace tf_opkit::simulator
