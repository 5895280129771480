// Runs a warp's paths: branches, calls, and propagation of uninitialized
// values.

#include <algorithm>
#include <cstring>

#include "builtins.h"
#include "counters.h"
#include "devices.h"
#include "machine.h"
#include "synchronization.h"

namespace tf_opkit::simulator {
namespace {

constexpr int kMaxCallDepth = (1 << (32 - kFrameBits)) - 1;

// A loop that polls memory yields after this many iterations. That is more than
// a whole warp's compare-and-swap loop takes, so its lanes stay together.
constexpr int kPollsBeforeYield = 64;

// An uninitialized value is harmless until a branch or an address depends on
// it. Correct kernels load such values, and then discard them with a select.
void SpreadUnset(const Step& step) {
  const Instruction& instruction = step.instruction;
  if (instruction.spread == Instruction::kByItself) return;
  LaneMask any = 0, all = kAllLanes;
  uint8_t origin = kSet;
  for (int input : instruction.inputs) {
    const Row& row = step.frame.rows[input];
    any |= row.unset;
    all &= row.unset;
    if (row.unset & step.lanes) origin = row.origin;
  }
  if (!(any & step.lanes)) {
    any = 0;
  } else if (instruction.spread == Instruction::kIfAll) {
    any = all;
  } else if (instruction.spread == Instruction::kAsSelect) {
    const LaneMask first = step.Input(2).TrueLanes();
    any = step.Input(2).unset | (step.Input(0).unset & first) |
          (step.Input(1).unset & ~first);
  } else if (instruction.spread != Instruction::kIfAny) {
    // One operand can decide the result.
    const bool is_and = instruction.spread == Instruction::kAsAnd;
    for (const Row* row : {&step.Input(0), &step.Input(1)}) {
      any &= row->unset | (is_and ? row->TrueLanes() : ~row->TrueLanes());
    }
  }
  for (int output : instruction.outputs) {
    step.frame.rows[output].Mark(step.lanes, any, origin);
  }
}

void CopyParam(const Region& from, size_t from_offset, Region& to,
               size_t to_offset, size_t size, LaneMask lanes) {
  for (int lane : Lanes{lanes}) {
    const size_t source = lane * from.lane_stride + from_offset;
    const size_t target = lane * to.lane_stride + to_offset;
    memcpy(to.data + target, from.data + source, size);
    memcpy(&to.states[target], &from.states[source], size);
  }
}

// The driver makes the stack large enough for any calls but recursive ones.
void CheckStack(const Step& step, const Function& callee) {
  const int lane = *Lanes{step.lanes};
  if (step.frame.depth == kMaxCallDepth) {
    step.Stop(
        "unsupported", lane,
        Format("nests more than %d calls, which is the simulator's limit.",
               kMaxCallDepth));
  }
  const size_t limit = LimitOf(cudaLimitStackSize);
  if (step.frame.stack_bytes + callee.resources.stack_bytes <= limit) return;
  for (const Frame* at = &step.frame; at; at = at->caller.get()) {
    if (&at->function != &callee) continue;
    step.Stop(
        "crash", lane,
        Format("overflows its stack of %zu bytes, %d calls deep. Raise "
               "cudaLimitStackSize with cudaDeviceSetLimit, or use a loop.",
               limit, step.frame.depth + 1));
  }
}

// Returns the active lanes whose input 0, under `mask`, equals the first
// lane's.
LaneMask AlikeLanes(const Step& step, uint64_t mask) {
  const Row& row = step.Input(0);
  step.RequireSet(row, "a branch");
  const uint64_t first = row.values[*Lanes{step.lanes}];
  LaneMask alike = 0;
  for (int lane : Lanes{step.lanes}) {
    alike |= LaneMask{!((row.values[lane] ^ first) & mask)} << lane;
  }
  return alike;
}

}  // namespace

Frame::Frame(Program& program, Function& function,
             std::shared_ptr<Frame> caller, const Instruction* call)
    : function(function),
      caller(caller),
      call(call),
      depth(caller ? caller->depth + 1 : 0),
      stack_bytes(caller ? caller->stack_bytes + function.resources.stack_bytes
                         : 0),
      rows(function.rows),
      local(Region::kPrivate, "its local arrays",
            program.ValueOf({"local", 0, 0}, depth), function.local_bytes,
            kWarpSize),
      params(Region::kPrivate, "its parameters",
             program.ValueOf({"param", 0, 0}, depth), function.param_bytes,
             kWarpSize) {
  program.Decode(function);
  for (const auto& [row, constant] : function.constants) {
    std::fill_n(rows[row].values, kWarpSize, program.ValueOf(constant, depth));
  }
}

Warp::Warp(Block& block, int index)
    : block(block), launch(block.launch), index(index) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int axis = 0, rest = index * kWarpSize + lane; axis < 3; ++axis) {
      thread_index[axis][lane] = rest % launch.block_size[axis];
      rest /= launch.block_size[axis];
    }
  }
}

void Warp::Reset() {
  const int lanes = std::min(kWarpSize, launch.threads - index * kWarpSize);
  alive = kAllLanes >> (kWarpSize - lanes);
  last_store_lanes = 0;
}

void Warp::Start() {
  if (launch.spare_frames.empty()) {
    first_frame_ = std::make_unique<Frame>(launch.program, launch.kernel,
                                           nullptr, nullptr);
  } else {
    first_frame_ = std::move(launch.spare_frames.back());
    launch.spare_frames.pop_back();
  }
  Frame& frame = *first_frame_;
  std::fill_n(frame.local.states.get(), frame.local.lane_stride * kWarpSize,
              kNeverSet);
  // The paths do not share ownership, which would take atomic instructions.
  paths.push_back(
      {{std::shared_ptr<Frame>(), &frame}, frame.function.code.data(), alive});
}

void Warp::Add(Path path) {
  if (!path.lanes) return;
  for (Path& other : paths) {
    if (other.next == path.next && other.frame == path.frame &&
        other.state == path.state) {
      other.lanes |= path.lanes;
      return;
    }
  }
  paths.push_back(std::move(path));
}

void Warp::Run() {
  if (alive && !first_frame_) Start();
  launch.races.Enter(ticks);
  const auto wake = [](Path& path) { return path.state == Path::kSpinning; };
  for (auto at = paths.begin();
       (at = std::find_if(paths.begin(), paths.end(), wake)) != paths.end();) {
    Path path = std::move(*at);
    paths.erase(at);
    path.state = Path::kReady;
    Add(std::move(path));
  }
  const auto is_behind = [](const Path& a, const Path& b) {
    return std::tuple(a.state, -a.frame->depth, a.next) <
           std::tuple(b.state, -b.frame->depth, b.next);
  };
  while (!paths.empty()) {
    const auto last = std::min_element(paths.begin(), paths.end(), is_behind);
    if (last->state != Path::kReady) return;
    Path path = std::move(*last);
    paths.erase(last);
    const Instruction* meeting = &path.frame->function.code.back() + 1;
    for (const Path& other : paths) {
      if (other.state == Path::kReady && other.frame == path.frame) {
        meeting = std::min(meeting, other.next);
      }
    }
    if (launch.counters) {
      Follow<true>(std::move(path), meeting);
    } else {
      Follow<false>(std::move(path), meeting);
    }
  }
}

// Runs a path until it diverges, waits, or catches up with another path.
template <bool kCounts>
void Warp::Follow(Path path, const Instruction* meeting) {
  Frame& frame = *path.frame;
  while (path.next < meeting) {
    const Instruction& instruction = *path.next++;
    Step step{*this, frame, instruction, path.lanes};
    if (instruction.guard >= 0) {
      const Row& guard = frame.rows[instruction.guard];
      if (has_unset && instruction.outputs.empty()) {
        step.RequireSet(guard, "a branch");
      }
      step.lanes &= guard.TrueLanes() ^ -LaneMask{instruction.is_negated};
    }
    if constexpr (kCounts) launch.counters->Count(step, path.lanes);
    if (!step.lanes) continue;
    if (instruction.flow == Instruction::kNext) {
      if (has_unset) SpreadUnset(step);
      instruction.operation(step);
      continue;
    }
    if (instruction.flow == Instruction::kBranch && step.lanes == path.lanes &&
        instruction.inputs.empty()) {
      path.next = &frame.function.code[instruction.numbers[0]];
      if (path.next > &instruction || !ShouldYield(step)) continue;
      path.state = Path::kSpinning;
      break;
    }
    if (step.lanes != path.lanes) {
      Add({path.frame, path.next, path.lanes & ~step.lanes});
      path.lanes = step.lanes;
    }
    return Leave(std::move(path), step);
  }
  Add(std::move(path));
}

// Runs an instruction that decides where the path goes next.
void Warp::Leave(Path path, const Step& step) {
  const Instruction& instruction = step.instruction;
  Frame& frame = step.frame;
  switch (instruction.flow) {
    case Instruction::kBranch: {
      uint32_t target = 0;
      if (!instruction.inputs.empty()) {
        path.lanes = AlikeLanes(step, UINT32_MAX);
        Add({path.frame, &instruction, step.lanes & ~path.lanes});
        target = step.Input(0).values[*Lanes{step.lanes}];
      }
      if (target >= instruction.numbers.size()) {
        step.Stop("crash", *Lanes{step.lanes}, "branches beyond its table.");
      }
      path.next = &frame.function.code[instruction.numbers[target]];
      launch.CheckTime(step);
      return Add(std::move(path));
    }
    case Instruction::kCall:
      path.lanes = AlikeLanes(step, UINT64_MAX);
      Add({path.frame, &instruction, step.lanes & ~path.lanes});
      return Call(path, {*this, frame, instruction, path.lanes});
    case Instruction::kReturn:
      if (!frame.caller) return Exit(step);
      for (size_t i = 0; i < frame.function.results.size(); ++i) {
        const auto [offset, size] = frame.function.results[i];
        CopyParam(frame.params, offset, frame.caller->params,
                  frame.call->numbers[i], size, step.lanes);
      }
      return Add({frame.caller, frame.call + 1, step.lanes});
    case Instruction::kExit:
      return Exit(step);
    case Instruction::kBarrier:
      return ArriveAtBarrier(std::move(path), step);
    default:
      return ArriveAtCollective(std::move(path), step);
  }
}

void Warp::Call(Path path, const Step& step) {
  const int first = *Lanes{step.lanes};
  std::vector<Function>& functions = launch.program.functions;
  const size_t number =
      step.Input(0).values[first] - StartOf(Window::kFunction);
  const std::vector<int64_t>& offsets = step.instruction.numbers;
  if (number >= functions.size() ||
      offsets.size() != functions[number].results.size() +
                            functions[number].parameters.size()) {
    step.Stop(
        "crash", first,
        "calls through a pointer that does not point to a matching device "
        "function of this source.");
  }
  Function& callee = functions[number];
  if (callee.text.empty()) {
    CallBuiltin(callee, step);
    return Add(std::move(path));
  }
  CheckStack(step, callee);
  launch.CheckTime(step);
  auto frame = std::make_shared<Frame>(launch.program, callee, path.frame,
                                       &step.instruction);
  for (size_t i = 0; i < callee.parameters.size(); ++i) {
    const auto [offset, size] = callee.parameters[i];
    CopyParam(step.frame.params, offsets[callee.results.size() + i],
              frame->params, offset, size, step.lanes);
  }
  Add({std::move(frame), callee.code.data(), step.lanes});
}

void Warp::Exit(const Step& step) {
  alive &= ~step.lanes;
  if (const LaneMask stored = last_store_lanes & step.lanes) {
    block.store_before_exit = last_store;
    block.exited_thread = index * kWarpSize + *Lanes{stored};
  }
  if (alive) return ReleaseCollectives(*this);
  if (std::exchange(has_unset, false)) {
    for (Row& row : first_frame_->rows) row.unset = 0;
  }
  launch.spare_frames.push_back(std::move(first_frame_));
}

// For a branch back to the start of a loop.
bool Warp::ShouldYield(const Step& step) {
  launch.CheckTime(step);
  polls_ = std::exchange(has_polled, false) ? polls_ + 1 : 0;
  return polls_ && polls_ % kPollsBeforeYield == 0;
}

}  // namespace tf_opkit::simulator
