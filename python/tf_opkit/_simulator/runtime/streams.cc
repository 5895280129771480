#include <algorithm>
#include <deque>
#include <optional>
#include <set>
#include <sys/mman.h>

#include "host_faults.h"
#include "op_scope.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

// Per allocation. Older uses are forgotten.
constexpr size_t kMaxUses = 32;

struct State {
  std::deque<Stream> streams;
  Stream* defaults[kMaxDevices] = {};
  Clock host, polled, devices[kMaxDevices];
  std::set<Address> protected_bases;
  std::optional<HostFaultWatch> watch;  // While any memory is protected.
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

bool Covers(const Clock& clock, const Clock& other) {
  for (size_t i = 0; i < other.size(); ++i) {
    if (other[i] > (i < clock.size() ? clock[i] : 0)) return false;
  }
  return true;
}

std::string Subject(const Work& work) {
  return work.name.rfind("the ", 0) ? work.name : "T" + work.name.substr(1);
}

const char* NameOf(const Stream& stream) {
  return stream.is_default ? "the default stream" : "a stream of its own";
}

template <typename Predicate>
void ForgetUses(Allocation& allocation, Predicate is_over) {
  std::vector<Use>& uses = allocation.uses;
  uses.erase(std::remove_if(uses.begin(), uses.end(), is_over), uses.end());
}

// Makes the host fault on its own memory while the GPU may still be using that.
void Protect(Allocation& allocation) {
  const bool is_pending = PendingUse(allocation);
  if (!allocation.IsOnHost() || allocation.is_freed) return;
  int allowed = PROT_READ | PROT_WRITE;
  for (const Use& use : allocation.uses) {
    allowed &= use.kind == Use::kRead ? PROT_READ : PROT_NONE;
  }
  mprotect(allocation.data, allocation.size, allowed);
  if (!is_pending) return;
  State& state = TheState();
  state.protected_bases.insert(allocation.base);
  if (!state.watch) state.watch.emplace();
}

Stream& DefaultStream() {
  Stream*& stream = TheState().defaults[CurrentDevice()];
  if (!stream) (stream = &NewStream(/*is_blocking=*/true))->is_default = true;
  return *stream;
}

// Returns false, after a report, if the work cannot reach the allocation.
bool CheckReach(const Allocation& allocation, const Use& use) {
  const Work& work = *use.work;
  if (allocation.device == work.stream.device || allocation.IsOnHost() ||
      work.may_cross_devices) {
    return true;
  }
  Report({"wrong-device", work.origin.Place(),
          Format("%s runs on GPU %d, and uses %s and is on GPU %d. %s",
                 Subject(work).c_str(), work.stream.device,
                 Where(allocation, allocation.base + use.span.begin).c_str(),
                 allocation.device,
                 allocation.kind == Allocation::kTensor
                     ? "Run it on the GPU that the op is placed on."
                     : "Keep one buffer for each GPU.")});
  return false;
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

Stream& NewStream(bool is_blocking, int device) {
  std::deque<Stream>& streams = TheState().streams;
  for (Stream& old : streams) {
    // The clocks would grow without end if each op made a stream.
    if (old.is_destroyed &&
        Covers(TheState().host, old, old.clock[old.number])) {
      return old = {old.number, device, is_blocking, false, false, old.clock};
    }
  }
  const size_t number = streams.size();
  return streams.emplace_back(
      Stream{number, device, is_blocking, false, false, Clock(number + 1)});
}

cudaStream_t HandleOf(Stream& stream) {
  return reinterpret_cast<cudaStream_t>(&stream);
}

Stream& StreamOf(cudaStream_t handle) {
  if (!handle || handle == cudaStreamLegacy) return DefaultStream();
  if (handle == cudaStreamPerThread) {
    thread_local Stream* own[kMaxDevices];
    Stream*& stream = own[CurrentDevice()];
    return *(stream = stream ? stream : &NewStream(/*is_blocking=*/true));
  }
  for (Stream& stream : TheState().streams) {
    if (HandleOf(stream) == handle && !stream.is_destroyed) return stream;
  }
  ReportHere("stream", "This stream was destroyed, or never created.");
  return DefaultStream();
}

const Clock& QueuedOn(Stream& stream) {
  const State& state = TheState();
  Join(stream.clock, state.host);
  Join(stream.clock, state.devices[stream.device]);
  for (const Stream& other : state.streams) {
    if (other.device == stream.device &&
        (stream.is_default || other.is_default) && stream.is_blocking &&
        other.is_blocking) {
      Join(stream.clock, other.clock);
    }
  }
  return stream.clock;
}

Clock QueuedOnDevice(int device) {
  Clock all = TheState().devices[device];
  for (const Stream& stream : TheState().streams) {
    if (stream.device == device) Join(all, stream.clock);
  }
  return all;
}

uint64_t Advance(Stream& stream) {
  QueuedOn(stream);
  return ++stream.clock[stream.number];
}

std::shared_ptr<const Work> Queue(Stream& stream, std::string name,
                                  bool may_cross_devices) {
  return std::make_shared<Work>(
      Work{std::move(name), stream, Advance(stream), may_cross_devices});
}

void Wait(Stream& stream, const Clock& clock) { Join(stream.clock, clock); }

void WaitOnDevice(int device, const Clock& clock) {
  Join(TheState().devices[device], clock);
}

void WaitOnHost(const Clock& clock) {
  State& state = TheState();
  Join(state.host, clock);
  std::set<Address> bases;
  bases.swap(state.protected_bases);
  for (Address base : bases) Protect(*Nearest(base));
  if (state.protected_bases.empty()) state.watch.reset();
}

bool Poll(const Clock& clock) {
  State& state = TheState();
  Join(state.polled, state.host);
  if (Covers(state.polled, clock)) return WaitOnHost(clock), true;
  return Join(state.polled, clock), false;
}

const Use* PendingUse(Allocation& allocation) {
  ForgetUses(allocation,
             [](const Use& use) { return Covers(TheState().host, *use.work); });
  return allocation.uses.empty() ? nullptr : &allocation.uses.back();
}

void BeforeUse(Allocation& allocation) {
  if (allocation.IsOnHost()) {
    mprotect(allocation.data, allocation.size, PROT_READ | PROT_WRITE);
  }
}

void AfterUse(Allocation& allocation, Use use) {
  const Work& work = *use.work;
  if (!CheckReach(allocation, use)) return;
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
  if (!allocation.IsOnHost() || allocation.is_freed ||
      offset >= allocation.size) {
    return false;
  }
  // The fault does not say whether the host reads or writes. So first lift the
  // protection against reads, and see whether it faults again. The host may
  // legally use another part meanwhile. We then miss its later uses.
  const std::vector<Use>& uses = allocation.uses;
  const bool is_written =
      std::any_of(uses.begin(), uses.end(),
                  [](const Use& use) { return use.kind != Use::kRead; });
  const auto is_cause = [&](const Use& use) {
    return !is_written || use.kind != Use::kRead;
  };
  for (const Use& use : uses) {
    if (is_cause(use) && use.span.begin <= offset && offset < use.span.end) {
      ReportHere(
          "stream",
          Format("Host code uses %s, and does not wait for %s, which "
                 "uses it too. Call cudaStreamSynchronize first.",
                 Where(allocation, address).c_str(), use.work->name.c_str()));
    }
  }
  ForgetUses(allocation, is_cause);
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
