#include <algorithm>
#include <cstdio>
#include <cstring>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory.h"
#include "op_scope.h"

namespace tf_opkit::simulator {
namespace {

// An allocation has whole slots, and starts in the middle of the first.
constexpr size_t kSlotBytes = size_t{1} << 26;
constexpr size_t kWindowBytes = size_t{1} << 32;
constexpr size_t kWindows = static_cast<size_t>(Window::kForbidden) + 1;
constexpr size_t kHugePage = size_t{1} << 21;
constexpr size_t kMaxSpareBytes = size_t{1} << 29;

struct AddressSpace {
  AddressSpace() {
    // Some processors have a smaller address space.
    for (size_t size = size_t{1} << 44; size > 8 * kWindowBytes; size /= 2) {
      void* found = mmap(nullptr, size, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (found == MAP_FAILED) continue;
      const Address first = reinterpret_cast<Address>(found);
      start = (first + kWindowBytes - 1) & -kWindowBytes;
      slots_start = start + kWindows * kWindowBytes;
      slots.resize((first + size - slots_start) / kSlotBytes);
      end = slots_start + slots.size() * kSlotBytes;
      return;
    }
    fputs(
        "The simulated GPU needs 64 GB of address space. Raise `ulimit -v`.\n",
        stderr);
    _exit(EXIT_FAILURE);
  }

  // Returns the first of `count` free slots, or -1. It allocates round-robin,
  // so that a use after free stays detectable for as long as possible.
  ptrdiff_t FindSlots(size_t count) {
    for (size_t tried = 0, run = 0; tried < slots.size() + count; ++tried) {
      if (next == slots.size()) next = run = 0;
      const auto& slot = slots[next++];
      run = slot && !slot->is_freed ? 0 : run + 1;
      if (run == count) return next - count;
    }
    return -1;
  }

  Address start, slots_start, end;
  std::vector<std::shared_ptr<Allocation>> slots;
  size_t next = 0;
  size_t used[kMaxDevices] = {}, used_of_heap[kMaxDevices] = {};
};

AddressSpace& Space() {
  static AddressSpace& space = *new AddressSpace;
  return space;
}

std::vector<Finding>& origins = *new std::vector<Finding>(256);

// Large arrays that were freed, oldest first. Clearing one is several times
// faster than getting new pages from the system.
class SpareArrays {
 public:
  // Returns one of about that size. Otherwise it frees as many bytes, so that
  // spare arrays do not add to the peak, and returns null.
  void* Take(size_t bytes) {
    const auto found = std::find_if(
        arrays_.begin(), arrays_.end(),
        [=](void* x) { return malloc_usable_size(x) - bytes < bytes / 8; });
    if (found != arrays_.end()) return Remove(found);
    ShrinkTo(bytes_ - std::min(bytes, bytes_));
    return nullptr;
  }

  void Keep(void* array) {
    arrays_.push_back(array);
    bytes_ += malloc_usable_size(array);
    ShrinkTo(kMaxSpareBytes);
  }

 private:
  void* Remove(std::vector<void*>::iterator at) {
    void* array = *at;
    arrays_.erase(at);
    bytes_ -= malloc_usable_size(array);
    return array;
  }

  void ShrinkTo(size_t bytes) {
    while (bytes_ > bytes) free(Remove(arrays_.begin()));
  }

  std::vector<void*> arrays_;
  size_t bytes_ = 0;
};

SpareArrays& Spares() {
  static SpareArrays& spares = *new SpareArrays;
  return spares;
}

}  // namespace

void FreeZeros(void* zeros) {
  if (malloc_usable_size(zeros) < kHugePage) return free(zeros);
  const GpuLock lock;
  Spares().Keep(zeros);
}

void* AllocateZeros(size_t bytes) {
  if (bytes >= kHugePage) {
    const GpuLock lock;
    if (void* spare = Spares().Take(bytes)) return memset(spare, 0, bytes);
  }
  void* zeros = calloc(bytes, 1);
  if (!zeros) throw std::bad_alloc();
  if (bytes >= 2 * kHugePage) {
    const Address start = reinterpret_cast<Address>(zeros);
    const Address first = (start + kHugePage - 1) & -kHugePage;
    madvise(reinterpret_cast<void*>(first),
            (start + bytes - first) & -kHugePage, MADV_HUGEPAGE);
  }
  return zeros;
}

uint8_t NewOrigin(Finding finding) {
  static size_t count = 0;
  auto found = std::find_if(origins.begin(), origins.end(), [&](auto& other) {
    return other.place == finding.place && other.kind == finding.kind;
  });
  if (found == origins.end()) found = origins.begin() + 2 + count++ % 254;
  *found = std::move(finding);
  return found - origins.begin();
}

const Finding& OriginOf(uint8_t state) { return origins[state]; }

Region::Region(Space space, std::string name, Address base, size_t size,
               size_t copies)
    : space(space), name(std::move(name)), base(base), size(size) {
  // Pad to whole words, the smallest unit that atomics work on.
  const size_t padded = (size + 3) & -4;
  lane_stride = copies > 1 ? padded : 0;
  storage = Zeros<char>(padded * copies);
  states = Zeros<uint8_t>(padded * copies);
  data = storage.get();
}

Address StartOf(Window window) {
  return Space().start + static_cast<size_t>(window) * kWindowBytes;
}

bool IsGpuAddress(Address address) {
  return Space().start <= address && address < Space().end;
}

bool IsMappedOnHost(Address address) {
  unsigned char is_resident;
  void* page = reinterpret_cast<void*>(address & -Address(getpagesize()));
  return !IsGpuAddress(address) && !mincore(page, 1, &is_resident);
}

size_t TotalBytes() { return Setting("OPKIT_GPU_MEMORY_MB", 4096) * (1 << 20); }
size_t FreeBytes(int device) {
  return TotalBytes() - std::min(Space().used[device], TotalBytes());
}

Allocation* Allocate(Allocation::Kind kind, size_t size, std::string name,
                     int device) {
  AddressSpace& space = Space();
  if (size > FreeBytes(device)) return nullptr;
  const size_t count = (size + kSlotBytes * 3 / 4) / kSlotBytes + 1;
  const ptrdiff_t first = space.FindSlots(count);
  if (first < 0) return nullptr;
  const Address base = space.slots_start + first * kSlotBytes + kSlotBytes / 2;
  std::shared_ptr<Allocation> made;
  try {
    made = std::make_shared<Allocation>(Region::kGlobal, std::move(name), base,
                                        size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  made->kind = kind;
  made->device = device;
  if (made->IsOnHost() && size) {
    made->storage.reset();
    made->data = reinterpret_cast<char*>(base);
    if (mprotect(made->data, size, PROT_READ | PROT_WRITE)) return nullptr;
    memset(made->states.get(), kSet, size);  // Host writes are invisible.
  }
  std::fill_n(space.slots.begin() + first, count, made);
  space.used[device] += size;
  return made.get();
}

Allocation* AllocateOnHeap(size_t size, std::string name) {
  Limit& limit = *FindLimit(cudaLimitMallocHeapSize);
  limit.is_fixed = true;
  size_t& used = Space().used_of_heap[CurrentDevice()];
  if (size > limit.value - used) return nullptr;
  Allocation* made = Allocate(Allocation::kDevice, size, std::move(name));
  if (!made) return nullptr;
  made->pool = Allocation::kHeap;
  used += size;
  return made;
}

void Free(Allocation& allocation) {
  if (allocation.IsOnHost() && allocation.size) {
    mmap(allocation.data, allocation.size, PROT_NONE,
         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  }
  allocation.is_freed = true;
  allocation.data = nullptr;
  allocation.storage.reset();
  allocation.states.reset();
  allocation.uses = {};
  allocation.last_writer = nullptr;
  Space().used[allocation.device] -= allocation.size;
  if (allocation.pool == Allocation::kHeap) {
    Space().used_of_heap[allocation.device] -= allocation.size;
  }
}

Allocation* Nearest(Address address) {
  const AddressSpace& space = Space();
  const size_t slot = (address - space.slots_start) / kSlotBytes;
  return slot < space.slots.size() ? space.slots[slot].get() : nullptr;
}

std::string Where(const Region& region, Address address) {
  const OpScope* op = OpScope::Current();
  const std::string own = op ? op->name_of(region.base) : "";
  return Format("byte %ld of %s, which has %zu bytes",
                static_cast<long>(address - region.base - region.header),
                (own.empty() ? region.name : own).c_str(),
                region.size - region.header);
}

}  // namespace tf_opkit::simulator
