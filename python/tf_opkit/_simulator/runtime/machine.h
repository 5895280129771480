// The state of a running kernel.
//
// The 32 lanes of a warp run each instruction together. After a divergent
// branch they are on several paths. The path with the lowest program counter
// runs first, so that the lanes reconverge. A block runs its warps one at a
// time, each until it must wait.

#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lanes.h"
#include "launch_limits.h"
#include "memory.h"
#include "order.h"
#include "program.h"
#include "races.h"

namespace tf_opkit::simulator {

// A table lets any CPU's vector unit make a mask.
inline constexpr auto kLaneBits = [] {
  std::array<uint64_t, kWarpSize> bits = {};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = uint64_t{1} << lane;
  return bits;
}();

// One register, with a value for each lane. Bits beyond its type's width are
// arbitrary.
struct alignas(32) Row {
  LaneMask TrueLanes() const {
    uint64_t mask = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      mask |= -(values[lane] & 1) & kLaneBits[lane];
    }
    return mask;
  }

  // Records which of `lanes` now hold values from uninitialized memory.
  void Mark(LaneMask lanes, LaneMask unset_lanes, uint8_t from) {
    unset = (unset & ~lanes) | (unset_lanes & lanes);
    if (unset_lanes & lanes) origin = from;
  }

  uint64_t values[kWarpSize];
  LaneMask unset;
  uint8_t origin;
};

// One call of a function, by some lanes of a warp.
struct Frame {
  Frame(Program& program, Function& function, std::shared_ptr<Frame> caller,
        const Instruction* call);

  const Function& function;
  const std::shared_ptr<Frame> caller;
  const Instruction* const call;
  const int depth;
  const size_t stack_bytes;  // Of this call and its callers, but the kernel.
  std::vector<Row> rows;
  Region local, params;
};

// Lanes that are at one instruction.
struct Path {
  enum State { kReady, kSpinning, kAtBarrier, kAtCollective };

  std::shared_ptr<Frame> frame;
  const Instruction* next;
  LaneMask lanes;
  State state = kReady;
};

class Block;
class Counters;
class Launch;

class Warp {
 public:
  Warp(Block& block, int index);

  // Starts again, for another block of the grid.
  void Reset();

  // Runs until every lane has ended, waits or spins.
  void Run();

  // Adds a path, and merges it with any path at the same instruction.
  void Add(Path path);

  Block& block;
  Launch& launch;
  const int index;
  uint64_t thread_index[3][kWarpSize] = {};
  std::vector<Path> paths;
  LaneMask alive = 0, carry = 0;
  bool has_unset = false;   // Whether any register may be uninitialized.
  bool has_polled = false;  // Whether it made a strong read in this iteration.
  const Instruction* last_store = nullptr;
  LaneMask last_store_lanes = 0;
  WarpTicks ticks;

 private:
  template <bool kCounts>
  void Follow(Path path, const Instruction* meeting);
  void Leave(Path path, const Step& step);
  void Call(Path path, const Step& step);
  void Start();
  void Exit(const Step& step);
  bool ShouldYield(const Step& step);

  std::unique_ptr<Frame> first_frame_;  // Null unless it has started and lives.
  int polls_ = 0;
};

class Block {
 public:
  explicit Block(Launch& launch);

  void Reset(uint64_t number);

  // Returns true once it has ended, and false if it spins.
  bool Run();

  // Returns its copy of a shared variable, or null if there is no such one.
  Region* Shared(size_t variable);

  Launch& launch;
  Dimensions index = {};
  BlockTicks ticks = {};
  std::vector<Warp> warps;
  int arrivals[kBarriers] =
      {};  // At each barrier, of threads that did not wait.
  // The store of a thread that has ended since the last barrier.
  const Instruction* store_before_exit = nullptr;
  int exited_thread = 0;

 private:
  std::vector<Warp*> turns_;
  std::map<size_t, Region> shared_;
};

// Thrown to end a launch, once the cause has been reported.
struct Stopped {};

class Launch {
 public:
  Launch(Program& program, Function& kernel, Dimensions grid, Dimensions block,
         size_t dynamic_bytes, void** arguments);
  ~Launch();

  // Returns whether it ran to its end.
  bool Run(const std::shared_ptr<const Work>& work);

  // Returns a description such as "thread 3 of block (1,2)".
  std::string Who(int thread, uint64_t block) const;

  // Returns a line's file and number. For a line in a library's header, it
  // returns the location of the launch, if known.
  std::string Place(int line) const;

  // Notes that the kernel uses an allocation.
  void Touch(Allocation& allocation);

  // Call it in loops. It ends a kernel that has hung.
  void CheckTime(const Step& step);

  Program& program;
  Function& kernel;
  const Dimensions grid_size, block_size;
  const int threads;  // In a block.
  const size_t dynamic_bytes;
  const Address shared_window = StartOf(Window::kShared);
  Region arguments;
  RaceDetector races;
  Order order;
  std::unique_ptr<Counters> counters;  // Null unless counting is on.
  uint64_t clock = 0;
  std::map<int, uint8_t> origins;  // By line.
  // The frames of warps that have ended. They are still in the CPU's cache.
  std::vector<std::unique_ptr<Frame>> spare_frames;

 private:
  void RunBlocks();
  void ReportRace(const RaceDetector::Race& race);

  std::vector<Allocation*> touched_;
  std::set<std::pair<int, int>> raced_sites_;
  const Work* work_ = nullptr;
  const Block* running_ = nullptr;
  uint64_t loops_ = 0, blocks_done_ = 0, blocks_done_at_check_ = -1;
  std::chrono::steady_clock::time_point last_progress_;
};

// One instruction, as some lanes run it.
struct Step {
  Row& Input(size_t i) const { return frame.rows[instruction.inputs[i]]; }
  Row& Output(size_t i) const { return frame.rows[instruction.outputs[i]]; }

  // Returns the innermost line of user code.
  std::string Place() const;

  // `what` follows the thread's name, as in "reads byte 4".
  Finding Describe(const char* kind, int lane, const std::string& what) const;
  [[noreturn]] void Stop(const char* kind, int lane,
                         const std::string& what) const;

  // Returns the state for uninitialized values that originate here. `describe`
  // returns the finding, and is called once for each line.
  uint8_t Origin(const std::function<Finding()>& describe) const;

  // Ends the launch if a lane of `row` is uninitialized. `use` is a phrase such
  // as "a branch".
  void RequireSet(const Row& row, const char* use) const;

  Warp& warp;
  Frame& frame;
  const Instruction& instruction;
  LaneMask lanes;
};

// The operands of a collective, from all the lanes that take part.
struct Exchange {
  const Step& step;  // The step of one of their paths.
  LaneMask lanes;
  LaneMask members[kWarpSize];
  Row inputs[3], outputs[2];
};

}  // namespace tf_opkit::simulator
