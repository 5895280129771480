#include <algorithm>
#include <deque>
#include <set>
#include <sys/mman.h>

#include "op_scope.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

// Per allocation. Older uses are forgotten.
constexpr size_t kMaxUses = 32;

struct State {
  std::deque<Stream> streams = {{0, true}};  // The first is the default one.
  Clock host;
  std::set<Address> protected_pinned;
};

State& TheState() {
  static State& state = *new State;
  return state;
}

void Join(Clock& clock, const Clock& other) {
  if (clock.size() < other.size()) clock.resize(other.size());
  for (size_t i = 0; i < other.size(); ++i) {
    clock[i] = std::max(clock[i], other[i]);
  }
}

bool Covers(const Clock& clock, const Stream& stream, uint64_t time) {
  return stream.number < clock.size() && clock[stream.number] >= time;
}

bool Covers(const Clock& clock, const Work& work) {
  return Covers(clock, work.stream, work.time);
}

std::string Subject(const Work& work) {
  return work.name.rfind("the ", 0) ? work.name : "T" + work.name.substr(1);
}

const char* NameOf(const Stream& stream) {
  return stream.number ? "a stream of its own" : "the default stream";
}

template <typename Predicate>
void ForgetUses(Allocation& allocation, Predicate is_over) {
  std::vector<Use>& uses = allocation.uses;
  uses.erase(std::remove_if(uses.begin(), uses.end(), is_over), uses.end());
}

// Makes the host fault on page-locked memory that the GPU may still be using.
void Protect(Allocation& allocation) {
  ForgetUses(allocation,
             [](const Use& use) { return Covers(TheState().host, *use.work); });
  if (allocation.kind != Allocation::kPinned || allocation.is_freed) return;
  int allowed = PROT_READ | PROT_WRITE;
  for (const Use& use : allocation.uses) {
    allowed &= use.kind == Use::kRead ? PROT_READ : PROT_NONE;
  }
  mprotect(allocation.data, allocation.size, allowed);
  if (!allocation.uses.empty()) {
    TheState().protected_pinned.insert(allocation.base);
  }
}

// TensorFlow hands out memory in the order of its own stream.
void CheckTensor(const Use& use, OpScope& op) {
  const Work& work = *use.work;
  if (&work.stream == &op.stream) return;
  if (!Covers(work.stream.clock, op.stream, op.inputs_ready)) {
    Report({"stream", work.origin.Place(),
            Format("%s uses a tensor on %s, which does not wait for "
                   "TensorFlow's. Use context->eigen_gpu_device().stream().",
                   Subject(work).c_str(), NameOf(work.stream))});
  } else if (op.work_elsewhere.empty() ||
             op.work_elsewhere.back() != use.work) {
    op.work_elsewhere.push_back(use.work);
  }
}

}  // namespace

Stream& NewStream(bool is_blocking) {
  std::deque<Stream>& streams = TheState().streams;
  for (Stream& old : streams) {
    // The clocks would grow without end if each op made a stream.
    if (old.is_destroyed &&
        Covers(TheState().host, old, old.clock[old.number])) {
      return old = {old.number, is_blocking, false, old.clock};
    }
  }
  const size_t number = streams.size();
  return streams.emplace_back(
      Stream{number, is_blocking, false, Clock(number + 1)});
}

cudaStream_t HandleOf(Stream& stream) {
  return reinterpret_cast<cudaStream_t>(&stream);
}

Stream& StreamOf(cudaStream_t handle) {
  std::deque<Stream>& streams = TheState().streams;
  if (!handle || handle == cudaStreamLegacy) return streams[0];
  if (handle == cudaStreamPerThread) {
    thread_local Stream& own = NewStream(/*is_blocking=*/true);
    return own;
  }
  for (Stream& stream : streams) {
    if (HandleOf(stream) == handle && !stream.is_destroyed) return stream;
  }
  ReportHere("stream", "This stream was destroyed, or never created.");
  return streams[0];
}

uint64_t Advance(Stream& stream) {
  Join(stream.clock, TheState().host);
  for (const Stream& other : TheState().streams) {
    const bool either_is_default = !stream.number || !other.number;
    if (either_is_default && stream.is_blocking && other.is_blocking) {
      Join(stream.clock, other.clock);
    }
  }
  if (stream.clock.empty()) stream.clock.resize(1);
  return ++stream.clock[stream.number];
}

std::shared_ptr<const Work> Queue(Stream& stream, std::string name) {
  return std::make_shared<Work>(Work{std::move(name), stream, Advance(stream)});
}

void Wait(Stream& stream, const Clock& clock) { Join(stream.clock, clock); }

void WaitOnHost(const Clock& clock) {
  Join(TheState().host, clock);
  std::set<Address> bases;
  bases.swap(TheState().protected_pinned);
  for (Address base : bases) Protect(*Nearest(base));
}

void WaitOnHostForAll() {
  for (const Stream& stream : TheState().streams) WaitOnHost(stream.clock);
}

void BeforeUse(Allocation& allocation) {
  if (allocation.kind == Allocation::kPinned) {
    mprotect(allocation.data, allocation.size, PROT_READ | PROT_WRITE);
  }
}

void AfterUse(Allocation& allocation, Use use) {
  const Work& work = *use.work;
  OpScope* op = OpScope::Current();
  if (op && allocation.kind == Allocation::kTensor) CheckTensor(use, *op);
  for (const Use& earlier : allocation.uses) {
    const size_t begin = std::max(use.span.begin, earlier.span.begin);
    if (begin < std::min(use.span.end, earlier.span.end) &&
        (use.kind != earlier.kind || use.kind == Use::kWrite) &&
        !Covers(work.stream.clock, *earlier.work)) {
      Report({"stream", work.origin.Place(),
              Format("%s uses %s, and does not wait for %s, which uses it on "
                     "another stream. Use one stream, or an event.",
                     Subject(work).c_str(),
                     Where(allocation, allocation.base + begin).c_str(),
                     earlier.work->name.c_str())});
    }
  }
  ForgetUses(allocation, [&](const Use& earlier) {
    return earlier.kind == use.kind && use.span.begin <= earlier.span.begin &&
           earlier.span.end <= use.span.end &&
           Covers(work.stream.clock, *earlier.work);
  });
  std::vector<Use>& uses = allocation.uses;
  if (use.kind != Use::kRead) allocation.last_writer = use.work;
  if (uses.size() == kMaxUses) uses.erase(uses.begin());
  uses.push_back(std::move(use));
  Protect(allocation);
}

bool ReportIfPending(Allocation& allocation, Address address) {
  const size_t offset = address - allocation.base;
  if (allocation.kind != Allocation::kPinned || allocation.uses.empty() ||
      offset >= allocation.size) {
    return false;
  }
  // The host may legally use another part meanwhile. We then miss its later
  // uses.
  for (const Use& use : allocation.uses) {
    if (use.span.begin <= offset && offset < use.span.end) {
      ReportHere(
          "stream",
          Format("Host code uses %s, and does not wait for %s, which "
                 "uses it too. Call cudaStreamSynchronize first.",
                 Where(allocation, address).c_str(), use.work->name.c_str()));
    }
  }
  allocation.uses.clear();
  Protect(allocation);
  return true;
}

void ReportUnawaited(const OpScope& op) {
  const Clock& host = TheState().host;
  for (const auto& work : op.work_elsewhere) {
    if (!Covers(host, *work) && !Covers(op.stream.clock, *work)) {
      Report({"stream", work->origin.Place(),
              Format("%s uses a tensor on %s, and TensorFlow's stream does not "
                     "wait for that. Use one stream, or an event.",
                     Subject(*work).c_str(), NameOf(work->stream))});
    }
  }
  for (const auto& work : op.copies_to_host) {
    if (!Covers(host, *work)) {
      Report({"stream", work->origin.Place(),
              "The op ends without waiting for this copy to the host. Call "
              "cudaStreamSynchronize before using the copied data."});
    }
  }
}

}  // namespace tf_opkit::simulator
