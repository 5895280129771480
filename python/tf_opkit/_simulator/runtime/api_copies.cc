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
    if (!allocation || allocation->kind >= Allocation::kPinned) return nullptr;
    return &allocation->states[offset + row * pitch];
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
  } else if (found && expected == kOnHost &&
             found->kind < Allocation::kPinned) {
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

cudaError_t Copy(Call call, void* to_pointer, size_t to_pitch,
                 const void* from_pointer, size_t from_pitch, Extent extent,
                 cudaMemcpyKind kind) {
  if (!extent.width || !extent.height) return cudaSuccess;
  const GpuLock lock;
  OpScope* op = OpScope::Current();
  if (op) op->CountCall();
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
  const auto work = Queue(stream, call.function);
  from->Used(Use::kRead, work);
  to->Used(Use::kWrite, work);
  if (call.is_tensorflows ||
      (!call.stream && !(from->States(0) && to->States(0)))) {
    WaitOnHost(stream.clock);
  } else if (op && from->allocation && !to->allocation) {
    op->copies_to_host.push_back(work);
  }
  return cudaSuccess;
}

cudaError_t Fill(Call call, void* pointer, size_t pitch, int value,
                 Extent extent) {
  if (!extent.width || !extent.height) return cudaSuccess;
  const GpuLock lock;
  const auto to =
      SideOf(call.function, "writes", pointer, pitch, extent, kOnGpu);
  if (!to) return cudaSuccess;
  for (size_t row = 0; row < extent.height; ++row) {
    memset(to->Row(row), value, extent.width);
    if (to->States(row)) memset(to->States(row), kSet, extent.width);
  }
  to->Used(Use::kWrite,
           Queue(StreamOf(call.stream.value_or(nullptr)), call.function));
  return cudaSuccess;
}

// Calls `copy` with the address of a byte of a variable.
template <typename F>
cudaError_t WithSymbol(const void* symbol, size_t offset, F copy) {
  const Allocation* found = MemoryOfSymbol(symbol);
  return found ? copy(reinterpret_cast<void*>(found->base + offset))
               : Fail(cudaErrorInvalidSymbol);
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
