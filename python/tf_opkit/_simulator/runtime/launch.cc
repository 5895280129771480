// Runs a grid: one block at a time, until it ends or spins.

#include <algorithm>
#include <cstring>
#include <deque>

#include "counters.h"
#include "machine.h"
#include "op_scope.h"
#include "streams.h"
#include "synchronization.h"

namespace tf_opkit::simulator {
namespace {

constexpr double kDefaultTimeout = 20;  // Seconds.
constexpr size_t kMaxRaces = 4;

Dimensions IndexIn(Dimensions size, uint64_t number) {
  Dimensions index;
  for (int axis = 0; axis < 3; ++axis) {
    index[axis] = number % size[axis];
    number /= size[axis];
  }
  return index;
}

std::string IndexText(Dimensions size, uint64_t number) {
  const auto [x, y, z] = IndexIn(size, number);
  return size[2] > 1   ? Format("(%u,%u,%u)", x, y, z)
         : size[1] > 1 ? Format("(%u,%u)", x, y)
                       : Format("%u", x);
}

// Says how to mend a race. `block` made its later access.
const char* AdviceFor(const RaceDetector::Race& race, uint64_t block) {
  if (race.is_stale) {
    return "The read goes through the read-only cache, and may miss the write. "
           "Remove __ldg, or the pointer's __restrict__.";
  }
  if (race.earlier_block >= 0 && uint64_t(race.earlier_block) != block) {
    return race.now.IsStrong() && race.earlier.IsStrong()
               ? "An atomic with the scope of a block is not atomic for other "
                 "blocks. Use the scope of the device."
               : "Make both atomic, or use two launches.";
  }
  if (race.earlier_block >= 0 &&
      race.now.thread / kWarpSize == race.earlier.thread / kWarpSize) {
    return "Put a barrier or __syncwarp between them, or make both atomic. A "
           "shuffle or a vote does not order memory.";
  }
  return "Put a barrier between them, or make both atomic.";
}

}  // namespace

Block::Block(Launch& launch) : launch(launch) {
  for (int first = 0; first < launch.threads; first += kWarpSize) {
    warps.emplace_back(*this, first / kWarpSize);
  }
  for (Warp& warp : warps) turns_.push_back(&warp);
}

void Block::Reset(uint64_t number) {
  index = IndexIn(launch.grid_size, number);
  launch.races.Start(ticks, number);
  store_before_exit = nullptr;
  std::fill(std::begin(arrivals), std::end(arrivals), 0);
  for (auto& [variable, region] : shared_) {
    std::fill_n(region.states.get(), region.size, kNeverSet);
  }
  for (Warp& warp : warps) warp.Reset();
}

bool Block::Run() {
  launch.races.Resume(ticks);
  for (;;) {
    bool is_alive = false, spins = false;
    launch.order.Shuffle(turns_.data(), turns_.size());
    for (Warp* warp : turns_) {
      warp->Run();
      is_alive |= warp->alive != 0;
      for (const Path& path : warp->paths)
        spins |= path.state == Path::kSpinning;
    }
    if (!is_alive) return true;
    if (ReleaseBarriers(*this)) continue;
    if (spins) return false;
    ReportDeadlock(*this);
  }
}

Region* Block::Shared(size_t variable) {
  if (auto found = shared_.find(variable); found != shared_.end()) {
    return &found->second;
  }
  if (variable >= launch.program.shared.size()) return nullptr;
  const auto& [name, size] = launch.program.shared[variable];
  const Address base = StartOf(Window::kShared) +
                       launch.program.ValueOf({"shared", variable, 0}, 0);
  return &(shared_[variable] =
               Region(Region::kShared,
                      variable ? "the shared variable " + ShortName(name)
                               : "the dynamic shared memory",
                      base, variable ? size : launch.dynamic_bytes));
}

Launch::Launch(Program& program, Function& kernel, Dimensions grid,
               Dimensions block, size_t dynamic_bytes, void** values)
    : program(program),
      kernel(kernel),
      grid_size(grid),
      block_size(block),
      threads(block[0] * block[1] * block[2]),
      dynamic_bytes(dynamic_bytes),
      races([this](const RaceDetector::Race& race) { ReportRace(race); }) {
  const auto& parameters = kernel.parameters;
  const size_t size = parameters.empty()
                          ? 0
                          : parameters.back().offset + parameters.back().size;
  arguments = Region(Region::kReadOnly, "the kernel's parameters",
                     StartOf(Window::kArgument), size);
  std::fill_n(arguments.states.get(), size, kSet);
  for (size_t i = 0; i < parameters.size(); ++i) {
    memcpy(arguments.data + parameters[i].offset, values[i],
           parameters[i].size);
  }
}

Launch::~Launch() = default;

bool Launch::Run(const std::shared_ptr<const Work>& work) {
  work_ = work.get();
  if (Counters::AreOn()) counters = std::make_unique<Counters>();
  bool has_ended = false;
  try {
    RunBlocks();
    has_ended = true;
  } catch (const Stopped&) {
  } catch (const Unsupported& lack) {
    ReportHere("unsupported", "The simulator does not have " + lack.what + ".");
  } catch (const std::bad_alloc&) {
    ReportHere("memory",
               "The simulator ran out of memory in " + work->name + ".");
  }
  if (counters) counters->Keep(*this, work->origin.Place());
  for (Allocation* allocation : touched_) {
    allocation->is_in_launch = false;
    allocation->shadow.reset();
    for (Use::Kind kind : {Use::kRead, Use::kWrite, Use::kAtomic}) {
      const Region::Span span = std::exchange(allocation->touched[kind], {});
      if (span.end && !allocation->is_freed) {
        AfterUse(*allocation, {kind, span, work});
      }
    }
  }
  return has_ended;
}

// As on a GPU, blocks become resident in ascending order, which scans with a
// look-back rely on. The resident ones run in any order.
void Launch::RunBlocks() {
  struct Resident {
    uint64_t number;
    std::unique_ptr<Block> block;  // Null until it first runs.
  };
  const uint64_t blocks = uint64_t{grid_size[0]} * grid_size[1] * grid_size[2];
  const size_t max_resident =
      kMultiprocessors *
      std::max(1, BlocksPerMultiprocessor(kernel, threads, dynamic_bytes));
  std::deque<Resident> resident;
  std::vector<std::unique_ptr<Block>> spare;
  for (uint64_t next = 0; blocks_done_ < blocks;) {
    while (next < blocks && resident.size() < max_resident) {
      resident.push_back({next++, nullptr});
    }
    std::swap(resident.front(), resident[order.Below(resident.size())]);
    auto [number, block] = std::move(resident.front());
    resident.pop_front();
    if (!block) {
      if (spare.empty()) spare.push_back(std::make_unique<Block>(*this));
      block = std::move(spare.back());
      spare.pop_back();
      block->Reset(number);
    }
    running_ = block.get();
    const bool has_ended = block->Run();
    races.Suspend(has_ended);
    if (has_ended) {
      ++blocks_done_;
      spare.push_back(std::move(block));
    } else {
      resident.push_back({number, std::move(block)});
    }
  }
}

void Launch::Touch(Allocation& allocation) {
  if (std::exchange(allocation.is_in_launch, true)) return;
  touched_.push_back(&allocation);
  BeforeUse(allocation);
}

void Launch::CheckTime(const Step& step) {
  if (++loops_ % 4096) return;
  const auto now = std::chrono::steady_clock::now();
  if (std::exchange(blocks_done_at_check_, blocks_done_) != blocks_done_) {
    last_progress_ = now;
  }
  const double limit = Setting("OPKIT_GPU_TIMEOUT", kDefaultTimeout);
  if (std::chrono::duration<double>(now - last_progress_).count() > limit) {
    step.Stop("hang", *Lanes{step.lanes},
              Format("still loops, and no block has ended for %g s. If it is "
                     "only slow, set OPKIT_GPU_TIMEOUT to more seconds.",
                     limit));
  }
}

std::string Launch::Place(int line) const {
  std::string place = program.Place(line, /*only_own=*/true);
  if (place.empty()) place = work_->origin.Place();
  return place.empty() ? program.Place(line) : place;
}

std::string Launch::Who(int thread, uint64_t block) const {
  return "thread " + IndexText(block_size, thread) + " of block " +
         IndexText(grid_size, block);
}

void Launch::ReportRace(const RaceDetector::Race& race) {
  if (raced_sites_.size() >= kMaxRaces ||
      !raced_sites_
           .insert(std::minmax(int(race.now.site), int(race.earlier.site)))
           .second) {
    return;
  }
  const char* const verbs[] = {"reads", "writes", "writes atomically"};
  const uint64_t block = running_->ticks.block;
  const std::string other = race.earlier_block < 0
                                ? "another thread"
                                : Who(race.earlier.thread, race.earlier_block);
  Report({"race", Place(program.LineOfSite(race.now.site)),
          Format("In the kernel %s, %s %s %s, and %s %s it at %s. %s",
                 ShortName(kernel.name).c_str(),
                 Who(race.now.thread, block).c_str(), verbs[race.kind],
                 Where(race.region, race.address).c_str(), other.c_str(),
                 verbs[race.earlier_kind],
                 Place(program.LineOfSite(race.earlier.site)).c_str(),
                 AdviceFor(race, block))});
}

}  // namespace tf_opkit::simulator
