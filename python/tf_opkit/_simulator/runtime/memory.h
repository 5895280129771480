// The simulated GPU's memory. Allocations get widely spaced addresses in a
// range that the host cannot access. Their bytes are stored elsewhere.

#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "devices.h"
#include "findings.h"

namespace tf_opkit::simulator {

using Address = uint64_t;
struct Shadow;
struct Work;

template <typename T>
using ZeroedArray = std::unique_ptr<T[], void (*)(void*)>;

// Returns zeroed memory. New pages are committed only when they are used.
void* AllocateZeros(size_t bytes);
void FreeZeros(void* zeros);

template <typename T>
ZeroedArray<T> Zeros(size_t n) {
  return {n ? static_cast<T*>(AllocateZeros(n * sizeof(T))) : nullptr,
          FreeZeros};
}

// The state of a byte or a register: one of these values, or else the index of
// the uninitialized read that its value comes from.
enum : uint8_t { kNeverSet, kSet };

// Returns the state for values that come from the uninitialized read that
// `finding` describes.
uint8_t NewOrigin(Finding finding);
const Finding& OriginOf(uint8_t state);

// Bytes that a kernel can reach by one range of addresses.
struct Region {
  enum Space { kGlobal, kShared, kPrivate, kReadOnly };

  Region() = default;
  // With `copies` of 32, each lane of a warp has its own.
  Region(Space space, std::string name, Address base, size_t size,
         size_t copies = 1);

  Space space = kGlobal;
  std::string name;  // For messages.
  Address base = 0;
  size_t size = 0;
  size_t header = 0;  // Bytes at its start that messages do not count.
  size_t lane_stride = 0;
  char* data = nullptr;
  ZeroedArray<char> storage{nullptr, free};
  ZeroedArray<uint8_t> states{nullptr, free};

  // The running kernel's last accesses to each word. Allocated on first use.
  std::shared_ptr<Shadow> shadow;
  struct Span {
    size_t begin = SIZE_MAX, end = 0;
  } touched[3];  // By `Use::Kind`.
};

// What some work on a stream did to part of an allocation.
struct Use {
  enum Kind { kRead, kWrite, kAtomic } kind;
  Region::Span span;
  std::shared_ptr<const Work> work;
};

struct Allocation : Region {
  // The host can access kPinned and kManaged memory.
  enum Kind { kDevice, kTensor, kVariable, kPinned, kManaged };

  // kDevice memory may come from cudaMallocAsync, or from a kernel's malloc.
  enum Pool { kNoPool, kStreamOrdered, kHeap };

  using Region::Region;

  bool IsOnHost() const { return kind >= kPinned; }

  Kind kind = kDevice;
  Pool pool = kNoPool;
  int device = 0;
  bool is_freed = false;
  bool is_in_launch = false;
  std::vector<Use> uses;  // The uses that the host has not waited for.
  std::shared_ptr<const Work> last_writer;
};

// Ranges of 4 GiB, for what is not an allocation.
enum class Window { kShared, kLocal, kParam, kArgument, kFunction, kForbidden };
Address StartOf(Window window);

// Whether an address is in a window, or in or near any allocation there can be.
bool IsGpuAddress(Address address);

bool IsMappedOnHost(Address address);

// Both return null if there is no room. The heap is the current device's, and
// has cudaLimitMallocHeapSize bytes.
Allocation* Allocate(Allocation::Kind kind, size_t size, std::string name,
                     int device = CurrentDevice());
Allocation* AllocateOnHeap(size_t size, std::string name);
void Free(Allocation& allocation);

// Returns the allocation that is, or was, at or near an address, or null.
Allocation* Nearest(Address address);

// Of one device.
size_t TotalBytes();
size_t FreeBytes(int device = CurrentDevice());

// Returns a description such as "byte -4 of input 0, which has 12 bytes".
std::string Where(const Region& region, Address address);

}  // namespace tf_opkit::simulator
