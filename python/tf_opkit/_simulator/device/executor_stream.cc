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

struct Object {
  Address words[sizeof(se::Stream) / sizeof(Address) + 1];
  Stream& stream;
};

void (*table[256])();

cudaStream_t HandleOf(const se::Stream* wrapper) {
  return HandleOf(StreamBehind(wrapper));
}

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
  if (parts.pointer >= sizeof table) return;  // It is not virtual.
  table[parts.pointer / sizeof(void*)] = reinterpret_cast<void (*)()>(function);
}

absl::Status Copy(se::Stream* self, void* to, const void* from, uint64_t size) {
  opkit_cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, HandleOf(self));
  return absl::OkStatus();
}

se::Stream::PlatformSpecificHandle Handle(se::Stream* self) {
  return {HandleOf(self)};
}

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
        &S::BlockHostUntilDone, +[](S* self) {
          opkit_cudaStreamSynchronize(HandleOf(self));
          return absl::OkStatus();
        });
    Override(
        ToHost{&S::Memcpy},
        +[](S* self, void* to, const Memory& from, uint64_t size) {
          return Copy(self, to, from.opaque(), size);
        });
    Override(
        ToGpu{&S::Memcpy},
        +[](S* self, Memory* to, const void* from, uint64_t size) {
          return Copy(self, to->opaque(), from, size);
        });
    Override(
        OnGpu{&S::Memcpy},
        +[](S* self, Memory* to, const Memory& from, uint64_t size) {
          return Copy(self, to->opaque(), from.opaque(), size);
        });
    Override(
        &S::MemZero, +[](S* self, Memory* to, uint64_t size) {
          opkit_cudaMemsetAsync(to->opaque(), 0, size, HandleOf(self));
          return absl::OkStatus();
        });
    // EventMgr::ThenExecute records the null event that we gave it.
    Override(
        &S::RecordEvent, +[](S*, se::Event* event) {
          if (event) RefuseMethod();
          return absl::OkStatus();
        });
  }
}

}  // namespace

// Where the function is not virtual, _toolchain/cuda_stubs.c sends its calls
// here.
OPKIT_EXPORT se::Stream::PlatformSpecificHandle
opkit__ZNK15stream_executor6Stream24platform_specific_handleEv(
    se::Stream* stream) {
  return Handle(stream);
}

se::Stream* NewExecutorStream(Stream& stream) {
  if (!table[0]) FillTable<se::Stream>();
  auto* object = new Object{{}, stream};
  // Point every member at the forbidden window, so that dereferencing one is
  // reported.
  for (Address& word : object->words) word = StartOf(Window::kForbidden);
  if (std::is_polymorphic_v<se::Stream>)
    object->words[0] = reinterpret_cast<Address>(table);
  return reinterpret_cast<se::Stream*>(object);
}

Stream& StreamBehind(const se::Stream* wrapper) {
  return reinterpret_cast<const Object*>(wrapper)->stream;
}

}  // namespace tf_opkit::simulator
