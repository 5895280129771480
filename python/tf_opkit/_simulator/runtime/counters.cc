#include <algorithm>
#include <initializer_list>

#include "counters.h"
#include "op_scope.h"

namespace tf_opkit::simulator {
namespace {

constexpr size_t kSectorBytes = 32, kBanks = 32, kBankBytes = 4;

bool are_on = false;
std::string& kept = *new std::string;  // A line of JSON for each launch.

// The distinct units of memory at which some lanes' accesses start.
struct Units {
  Units(const Request& request, LaneMask lanes, size_t unit_bytes) {
    size_t count = 0;
    for (int lane : Lanes{lanes}) {
      sorted[count++] =
          (request.region->base + request.offsets[lane]) / unit_bytes;
    }
    std::sort(sorted, sorted + count);
    for (size_t i = 0, run = 0; i < count; ++i) {
      if (!i || sorted[i] != sorted[size - 1])
        sorted[size++] = sorted[i], run = 0;
      most_lanes = std::max(most_lanes, ++run);
    }
  }

  Address sorted[kWarpSize];
  size_t size = 0;
  size_t most_lanes = 0;  // That share one unit.
};

// Shared memory serves 128 bytes in a pass, so wide accesses go by halves or
// quarters of a warp. Within such a part, a bank serves one word in a pass.
size_t BankConflicts(const Request& request) {
  const size_t words = std::max<size_t>(1, request.size / kBankBytes);
  const size_t part = kWarpSize / words;
  size_t conflicts = 0;
  for (size_t first = 0; first < kWarpSize; first += part) {
    const Units units(request,
                      request.lanes & kAllLanes >> (kWarpSize - part) << first,
                      kBankBytes);
    size_t passes[kBanks] = {}, most = 1;
    for (size_t i = 0; i < units.size; ++i) {
      most = std::max(most, ++passes[units.sorted[i] % kBanks]);
    }
    conflicts += most - 1;
  }
  return conflicts;
}

std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    quoted += c < ' ' || c == '"' || c == '\\' ? Format("\\u%04x", c)
                                               : std::string(1, c);
  }
  return quoted + '"';
}

std::string Fields(
    std::initializer_list<std::pair<const char*, uint64_t>> fields) {
  std::string text;
  for (const auto& [name, value] : fields) {
    text +=
        (text.empty() ? "" : ",") + Quoted(name) + ":" + std::to_string(value);
  }
  return text;
}

std::string ListOf(Dimensions size) {
  return Format("[%u,%u,%u]", size[0], size[1], size[2]);
}

}  // namespace

bool Counters::AreOn() { return are_on; }

Counters::Line& Counters::LineOf(const Step& step) {
  uint64_t key = step.instruction.line;
  for (const Frame* at = &step.frame; at->call; at = at->caller.get()) {
    key = (key + 1) * 0x9e3779b97f4a7c15 + at->call->line;
  }
  Line*& line = known_[key];
  return *(line ? line : line = &lines_[step.Place()]);
}

void Counters::Count(const Step& step, LaneMask lanes) {
  Line& line = LineOf(step);
  ++line.instructions;
  line.active_lanes += __builtin_popcount(lanes);
  line.live_lanes += __builtin_popcount(step.warp.alive);
  const Instruction& instruction = step.instruction;
  if (instruction.flow != Instruction::kBranch) return;
  if (!instruction.inputs.empty()) {  // Through a table.
    const uint64_t* targets = step.Input(0).values;
    LaneMask alike = 0;
    for (int lane : Lanes{step.lanes}) {
      alike |= LaneMask{uint32_t(targets[lane] ^ targets[*Lanes{lanes}]) == 0}
               << lane;
    }
    ++line.branches;
    line.divergent_branches += alike != lanes;
  } else if (instruction.guard >= 0) {
    ++line.branches;
    line.divergent_branches += step.lanes && step.lanes != lanes;
  }
}

void Counters::CountAtomic(const Request& request, Line& line) {
  ++line.atomic_requests;
  line.atomic_lanes += __builtin_popcount(request.lanes);
  line.atomic_conflicts +=
      Units(request, request.lanes, request.size).most_lanes - 1;
  if (request.region->space == Region::kShared) return;
  for (int lane : Lanes{request.lanes}) {
    const Address address = request.region->base + request.offsets[lane];
    line.busiest_address =
        std::max(line.busiest_address, ++line.atomics[address]);
  }
}

void Counters::Count(const Step& step, const Request& request) {
  Line& line = LineOf(step);
  const Region::Space space = request.region->space;
  if (request.kind == Use::kAtomic) {
    CountAtomic(request, line);
  } else if (space == Region::kPrivate) {
    ++line.local_requests;
  } else if (space == Region::kShared) {
    ++line.shared_requests;
    line.bank_conflicts += BankConflicts(request);
  } else if (space == Region::kReadOnly) {
    ++line.constant_requests;
    line.constant_addresses += Units(request, request.lanes, request.size).size;
  } else {
    Traffic& traffic = request.kind == Use::kRead ? line.loads : line.stores;
    const size_t bytes =
        Units(request, request.lanes, request.size).size * request.size;
    ++traffic.requests;
    traffic.sectors += Units(request, request.lanes, kSectorBytes).size;
    traffic.ideal_sectors += (bytes + kSectorBytes - 1) / kSectorBytes;
  }
}

void Counters::Keep(const Launch& launch, const std::string& place) const {
  std::string lines;
  for (const auto& [where, line] : lines_) {
    lines += (lines.empty() ? "" : ",") + Quoted(where) + ":{" +
             Fields({{"instructions", line.instructions},
                     {"active_lanes", line.active_lanes},
                     {"live_lanes", line.live_lanes},
                     {"branches", line.branches},
                     {"divergent_branches", line.divergent_branches},
                     {"load_requests", line.loads.requests},
                     {"load_sectors", line.loads.sectors},
                     {"ideal_load_sectors", line.loads.ideal_sectors},
                     {"store_requests", line.stores.requests},
                     {"store_sectors", line.stores.sectors},
                     {"ideal_store_sectors", line.stores.ideal_sectors},
                     {"shared_requests", line.shared_requests},
                     {"bank_conflicts", line.bank_conflicts},
                     {"local_requests", line.local_requests},
                     {"constant_requests", line.constant_requests},
                     {"constant_addresses", line.constant_addresses},
                     {"atomic_requests", line.atomic_requests},
                     {"atomic_lanes", line.atomic_lanes},
                     {"atomic_conflicts", line.atomic_conflicts},
                     {"busiest_address", line.busiest_address}}) +
             "}";
  }
  const Function& kernel = launch.kernel;
  const size_t warps = (launch.threads + kWarpSize - 1) / kWarpSize;
  const size_t blocks =
      BlocksPerMultiprocessor(kernel, launch.threads, launch.dynamic_bytes);
  kept += "{\"kernel\":" + Quoted(ShortName(kernel.name)) +
          ",\"place\":" + Quoted(place) +
          ",\"grid\":" + ListOf(launch.grid_size) +
          ",\"block\":" + ListOf(launch.block_size) + "," +
          Fields({{"registers", kernel.resources.registers},
                  {"spill_store_bytes", kernel.resources.spill_store_bytes},
                  {"spill_load_bytes", kernel.resources.spill_load_bytes},
                  {"stack_bytes", kernel.resources.stack_bytes},
                  {"static_shared_bytes", kernel.shared_bytes},
                  {"dynamic_shared_bytes", launch.dynamic_bytes},
                  {"resident_warps", warps * blocks}}) +
          ",\"lines\":{" + lines + "}}\n";
}

// Returns whether counting was off, and is now on.
OPKIT_EXPORT int opkit_start_counters() {
  const GpuLock lock;
  return !std::exchange(are_on, true);
}

// Turns counting off. The text is valid until this thread's next call.
OPKIT_EXPORT const char* opkit_take_counters() {
  thread_local std::string taken;
  const GpuLock lock;
  are_on = false;
  taken = std::exchange(kept, {});
  return taken.c_str();
}

}  // namespace tf_opkit::simulator
