// stream_executor::Stream has different pure virtual functions in each
// TensorFlow release, and none in 2.16, so no subclass could fit them all. We
// fill in its vtable by hand.

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "../runtime/api.h"
#include "executor_stream.h"
#include "xla/stream_executor/device_memory.h"
#include "xla/stream_executor/stream.h"

namespace tf_opkit::simulator {

OPKIT_EXPORT decltype(cudaMemcpyAsync) opkit_cudaMemcpyAsync;
OPKIT_EXPORT decltype(cudaMemsetAsync) opkit_cudaMemsetAsync;
OPKIT_EXPORT decltype(cudaStreamSynchronize) opkit_cudaStreamSynchronize;

namespace {

namespace se = ::stream_executor;
using Memory = se::DeviceMemoryBase;

cudaStream_t handle;
void (*table[256])();

void RefuseMethod() {
  Refuse(
      "this function of TensorFlow's StreamExecutor, nor cuBLAS or cuDNN "
      "behind it");
  abort();  // Outside an op, there is no way to recover.
}

// Sets a vtable entry. It relies on the Itanium ABI's layout of a pointer to a
// member function.
template <typename Result, typename Member, typename... Arguments>
void Override(Member member, Result (*function)(Arguments...)) {
  struct {
    uintptr_t pointer, adjustment;
  } parts;
  memcpy(&parts, &member, sizeof parts);
  table[parts.pointer / sizeof(void*)] = reinterpret_cast<void (*)()>(function);
}

absl::Status Copy(void* to, const void* from, uint64_t size) {
  opkit_cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, handle);
  return absl::OkStatus();
}

se::Stream::PlatformSpecificHandle Handle(void*) { return {handle}; }

template <typename S>
void FillTable() {
  std::fill(std::begin(table), std::end(table), RefuseMethod);
  if constexpr (std::is_abstract_v<S>) {
    using ToHost = absl::Status (S::*)(void*, const Memory&, uint64_t);
    using ToGpu = absl::Status (S::*)(Memory*, const void*, uint64_t);
    using OnGpu = absl::Status (S::*)(Memory*, const Memory&, uint64_t);
    Override(&S::platform_specific_handle, Handle);
    Override(&S::ok, +[](S*) { return true; });
    Override(
        &S::BlockHostUntilDone, +[](S*) {
          opkit_cudaStreamSynchronize(handle);
          return absl::OkStatus();
        });
    Override(
        ToHost{&S::Memcpy},
        +[](S*, void* to, const Memory& from, uint64_t size) {
          return Copy(to, from.opaque(), size);
        });
    Override(
        ToGpu{&S::Memcpy},
        +[](S*, Memory* to, const void* from, uint64_t size) {
          return Copy(to->opaque(), from, size);
        });
    Override(
        OnGpu{&S::Memcpy},
        +[](S*, Memory* to, const Memory& from, uint64_t size) {
          return Copy(to->opaque(), from.opaque(), size);
        });
    Override(
        &S::MemZero, +[](S*, Memory* to, uint64_t size) {
          opkit_cudaMemsetAsync(to->opaque(), 0, size, handle);
          return absl::OkStatus();
        });
  }
}

}  // namespace

// Where the function is not virtual, _toolchain/cuda_stubs.c sends its calls
// here.
OPKIT_EXPORT se::Stream::PlatformSpecificHandle
opkit__ZNK15stream_executor6Stream24platform_specific_handleEv(void* stream) {
  return Handle(stream);
}

se::Stream* ExecutorStream(Stream& stream) {
  static Address* const object = [&stream] {
    handle = HandleOf(stream);
    FillTable<se::Stream>();
    // Point every member at the forbidden window, so that dereferencing one is
    // reported.
    constexpr size_t kWords = sizeof(se::Stream) / sizeof(Address) + 1;
    auto* words = new Address[kWords];
    std::fill_n(words, kWords, StartOf(Window::kForbidden));
    if (std::is_polymorphic_v<se::Stream>)
      words[0] = reinterpret_cast<Address>(table);
    return words;
  }();
  return reinterpret_cast<se::Stream*>(object);
}

}  // namespace tf_opkit::simulator
