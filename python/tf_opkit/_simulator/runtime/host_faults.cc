#include <algorithm>
#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

#include "host_faults.h"
#include "memory.h"
#include "op_scope.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

int watches;
struct sigaction previous;
std::vector<Address>& copied_pages = *new std::vector<Address>;

bool Map(Address page, int protection) {
  return mmap(reinterpret_cast<void*>(page), getpagesize(), protection,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
              0) != MAP_FAILED;
}

// Reports a fault. Returns whether the faulting code can continue.
bool Handle(Address address) {
  const GpuLock lock;
  Allocation* found = Nearest(address);
  const bool is_inside =
      found && !found->is_freed && address - found->base < found->size;
  if (found && ReportIfPending(*found, address)) return true;
  const std::string what = found ? Where(*found, address) : "the GPU's memory";
  if (found && found->IsOnHost()) {
    ReportHere(found->is_freed ? "use-after-free" : "out-of-bounds",
               "Host code reads or writes " + what +
                   (found->is_freed ? " and was freed." : "."));
  } else {
    ReportHere("wrong-memory",
               "Host code reads or writes " + what +
                   " and is on the GPU. Copy it to the host first, or register "
                   "the kernel with HostMemory for it.");
  }
  const Address page = address & -static_cast<Address>(getpagesize());
  if (!Map(page, PROT_READ | PROT_WRITE)) return false;
  copied_pages.push_back(page);
  if (is_inside) {
    const size_t offset = page - found->base;
    memcpy(reinterpret_cast<void*>(page), found->data + offset,
           std::min<size_t>(getpagesize(), found->size - offset));
  }
  return true;
}

// The signal is synchronous, so the handler may lock and allocate.
void OnFault(int number, siginfo_t* info, void* context) {
  const Address address = reinterpret_cast<Address>(info->si_addr);
  OpScope* op = OpScope::Current();
  if (info->si_code > 0 && IsGpuAddress(address)) {
    if ((address - StartOf(Window::kForbidden)) >> 32) {
      if (Handle(address)) return;
    } else if (op) {
      ReportHere("unsupported",
                 "The simulator does not have TensorFlow's StreamExecutor, nor "
                 "cuBLAS or cuDNN behind it. Test this code on a real GPU.");
      op->JumpOut();
    }
  }
  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);
  } else {
    sigaction(SIGSEGV, &previous, nullptr);
    if (info->si_code <= 0) raise(number);  // A real fault recurs by itself.
  }
}

// Other code may replace the handler while a watch lasts from op to op.
bool IsInstalled() {
  struct sigaction now;
  sigaction(SIGSEGV, nullptr, &now);
  return now.sa_sigaction == OnFault;
}

}  // namespace

HostFaultWatch::HostFaultWatch() {
  const GpuLock lock;
  ++watches;
  if (IsInstalled()) return;
  struct sigaction action = {};
  action.sa_sigaction = OnFault;
  // Not on the signal stack, which is too small for a report.
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &previous);
}

HostFaultWatch::~HostFaultWatch() {
  const GpuLock lock;
  for (Address page : copied_pages) Map(page, PROT_NONE);
  copied_pages.clear();
  if (!--watches && IsInstalled()) sigaction(SIGSEGV, &previous, nullptr);
}

}  // namespace tf_opkit::simulator
