// Asks for huge pages.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_PAGES_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_PAGES_H_

#include <cstddef>
#include <cstdint>
#include <sys/mman.h>

#include "macros.h"

namespace opkit::internal {

// In a new buffer this large, page faults can cost more than the kernel's work.
constexpr size_t kHugeBytes = 32 << 20;

OPKIT_PRIVATE_COLD void AdviseHugePages(void* data, size_t bytes) {
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kPage - 1) / kPage * kPage;
  if (bytes >= kHugeBytes) {
    madvise(reinterpret_cast<void*>(begin),
            (address + bytes) / kPage * kPage - begin, MADV_HUGEPAGE);
  }
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_PAGES_H_
