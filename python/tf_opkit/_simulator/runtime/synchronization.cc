#include <algorithm>

#include "synchronization.h"

namespace tf_opkit::simulator {
namespace {

Step StepOf(Warp& warp, const Path& path) {
  return {warp, *path.frame, *path.next, path.lanes};
}

uint32_t UniformInput(const Step& step, size_t i) {
  return step.Input(i).values[*Lanes{step.lanes}];
}

// Resumes the paths of a warp that contain any of `lanes`.
void Release(Warp& warp, LaneMask lanes) {
  for (size_t i = 0; i < warp.paths.size();) {
    if (!(warp.paths[i].lanes & lanes)) {
      ++i;
      continue;
    }
    Path path = std::move(warp.paths[i]);
    warp.paths.erase(warp.paths.begin() + i);
    lanes &= ~path.lanes;
    ++path.next;
    path.state = Path::kReady;
    warp.Add(std::move(path));
  }
}

LaneMask MembersOf(const Path& path, int lane) {
  const int row = path.next->members;
  return row < 0 ? path.lanes : path.frame->rows[row].values[lane];
}

LaneMask MembersOf(const Path& path) {
  LaneMask members = 0;
  for (int lane : Lanes{path.lanes}) members |= MembersOf(path, lane);
  return members;
}

// Returns the lanes that run a collective with `first`, or 0 if some are still
// to come. They may be at other instructions with the same opcode.
LaneMask GroupOf(const Warp& warp, const Path& first) {
  LaneMask group = first.lanes, wanted = MembersOf(first);
  while (const LaneMask missing = wanted & warp.alive & ~group) {
    const Path& other =
        *std::find_if(warp.paths.begin(), warp.paths.end(),
                      [&](const Path& path) { return path.lanes & missing; });
    if (other.state != Path::kAtCollective ||
        other.next->opcode != first.next->opcode) {
      return 0;
    }
    group |= other.lanes;
    wanted |= MembersOf(other);
  }
  return group;
}

void CopyLanes(const Row& from, Row& to, LaneMask lanes) {
  for (int lane : Lanes{lanes}) to.values[lane] = from.values[lane];
  to.Mark(lanes, from.unset, from.origin);
}

void RunCollective(Warp& warp, const Path& first, LaneMask group) {
  const Step step = StepOf(warp, first);
  Exchange exchange{step, group, {}, {}, {}};
  for (const Path& path : warp.paths) {
    if (!(path.lanes & group)) continue;
    const Step own = StepOf(warp, path);
    for (int lane : Lanes{path.lanes}) {
      exchange.members[lane] = MembersOf(path, lane) & group;
    }
    for (size_t i = 0; i < own.instruction.inputs.size(); ++i) {
      CopyLanes(own.Input(i), exchange.inputs[i], path.lanes);
    }
  }
  step.instruction.exchange(exchange);
  for (const Path& path : warp.paths) {
    if (!(path.lanes & group)) continue;
    const Step own = StepOf(warp, path);
    for (size_t i = 0; i < own.instruction.outputs.size(); ++i) {
      CopyLanes(exchange.outputs[i], own.Output(i), path.lanes);
    }
  }
}

// Whether the code can go from one instruction to another.
bool Reaches(const Function& function, const Instruction* from,
             const Instruction* to) {
  std::vector<bool> seen(function.code.size());
  std::vector<size_t> waiting = {size_t(from - function.code.data())};
  while (!waiting.empty()) {
    const size_t at = waiting.back();
    waiting.pop_back();
    if (at == seen.size() || seen[at]) continue;
    seen[at] = true;
    const Instruction& instruction = function.code[at];
    if (&instruction == to) return true;
    const Instruction::Flow flow = instruction.flow;
    if (flow == Instruction::kBranch) {
      waiting.insert(waiting.end(), instruction.numbers.begin(),
                     instruction.numbers.end());
    }
    if (instruction.guard >= 0 ||
        (flow != Instruction::kBranch && flow != Instruction::kReturn &&
         flow != Instruction::kExit)) {
      waiting.push_back(at + 1);
    }
  }
  return false;
}

// Threads may return before a barrier, but must not branch around it.
void CheckNoneSkipped(Block& block, const Step& step) {
  const Instruction* store = std::exchange(block.store_before_exit, nullptr);
  if (store > &step.instruction &&
      Reaches(step.frame.function, &step.instruction, store)) {
    Report(step.Describe(
        "divergent-barrier", *Lanes{step.lanes},
        "waits at a barrier that " +
            block.launch.Who(block.exited_thread, block.ticks.block) +
            " branches around. Every thread of a block must reach it."));
  }
}

// Returns how many threads a barrier waits for, or 0 for all.
uint32_t CountOf(const Step& step) {
  const Instruction& instruction = step.instruction;
  const bool has_predicate = instruction.reduction != Instruction::kNone;
  return instruction.inputs.size() - has_predicate > 1 ? UniformInput(step, 1)
                                                       : 0;
}

void Reduce(const std::vector<Step>& waiting) {
  int threads = 0, true_threads = 0;
  for (const Step& step : waiting) {
    if (step.instruction.reduction == Instruction::kNone) return;
    const Row& row = step.Input(step.instruction.inputs.size() - 1);
    step.RequireSet(row, "a vote");
    threads += __builtin_popcount(step.lanes);
    true_threads += __builtin_popcount(row.TrueLanes() & step.lanes);
  }
  for (const Step& step : waiting) {
    const Instruction::Reduction reduction = step.instruction.reduction;
    const int result = reduction == Instruction::kCount ? true_threads
                       : reduction == Instruction::kAll
                           ? true_threads == threads
                           : true_threads > 0;
    for (int lane : Lanes{step.lanes}) step.Output(0).values[lane] = result;
    step.Output(0).Mark(step.lanes, 0, kSet);
  }
}

bool ReleaseBarrier(Block& block, uint32_t barrier) {
  std::vector<Step> waiting;
  std::vector<LaneMask> arrived(block.warps.size());
  uint32_t whole_warps = 0, living_warps = 0;
  for (Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      const Step step = StepOf(warp, path);
      if (path.state == Path::kAtBarrier && UniformInput(step, 0) == barrier) {
        waiting.push_back(step);
        arrived[warp.index] |= path.lanes;
      }
    }
    living_warps += warp.alive != 0;
    whole_warps += warp.alive && arrived[warp.index] == warp.alive;
  }
  const Step& first = waiting.front();
  if (const uint32_t count = CountOf(first)) {
    const int spare = whole_warps * kWarpSize + block.arrivals[barrier] - count;
    if (spare < 0) return false;
    block.arrivals[barrier] = std::min(spare, block.arrivals[barrier]);
  } else {
    if (whole_warps < living_warps) return false;
    for (const Step& other : waiting) {
      if (first.instruction.is_aligned &&
          other.instruction.line != first.instruction.line) {
        Report(first.Describe(
            "divergent-barrier", *Lanes{first.lanes},
            "waits at this barrier, and other threads wait at " +
                other.Place() +
                ". Every thread of a block must reach the same barrier."));
        break;
      }
    }
    if (first.instruction.is_aligned) CheckNoneSkipped(block, first);
  }
  Reduce(waiting);
  block.launch.races.Barrier();
  for (Warp& warp : block.warps) {
    warp.last_store_lanes = 0;
    Release(warp, arrived[warp.index]);
  }
  return true;
}

}  // namespace

void ArriveAtBarrier(Path path, const Step& step) {
  const uint32_t barrier = UniformInput(step, 0), count = CountOf(step);
  if (barrier >= kBarriers || count % kWarpSize) {
    step.Stop("divergent-barrier", *Lanes{step.lanes},
              Format("waits at barrier %u for %u threads. A block has barriers "
                     "0 to 15, and the count must be a multiple of 32.",
                     barrier, count));
  }
  if (step.instruction.only_arrives) {
    step.warp.block.arrivals[barrier] += kWarpSize;
  } else {
    path.next = &step.instruction;
    path.state = Path::kAtBarrier;
  }
  step.warp.Add(std::move(path));
}

void ArriveAtCollective(Path path, const Step& step) {
  path.next = &step.instruction;
  path.state = Path::kAtCollective;
  if (step.instruction.members >= 0) {
    step.RequireSet(step.frame.rows[step.instruction.members], "a warp's mask");
  }
  for (int lane : Lanes{step.lanes}) {
    if (const LaneMask mask = MembersOf(path, lane); !(mask >> lane & 1)) {
      step.Stop("warp-mask", lane,
                Format("runs %s with the mask %#x, which lacks its own lane.",
                       step.instruction.opcode.c_str(), mask));
    }
  }
  step.warp.Add(std::move(path));
  ReleaseCollectives(step.warp);
}

void ReleaseCollectives(Warp& warp) {
  for (size_t i = 0; i < warp.paths.size(); ++i) {
    const Path& path = warp.paths[i];
    if (path.state != Path::kAtCollective) continue;
    if (const LaneMask group = GroupOf(warp, path)) {
      // Only __syncwarp, which exchanges nothing, orders memory.
      if (path.next->exchange) {
        RunCollective(warp, path, group);
      } else {
        warp.launch.races.WarpSync(group, group == warp.alive);
      }
      Release(warp, group);
      i = -1;  // The paths have moved.
    }
  }
}

bool ReleaseBarriers(Block& block) {
  uint32_t tried = 0;
  for (Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      if (path.state != Path::kAtBarrier) continue;
      const uint32_t barrier = UniformInput(StepOf(warp, path), 0);
      if (!(tried >> barrier & 1) && ReleaseBarrier(block, barrier))
        return true;
      tried |= 1 << barrier;
    }
  }
  return false;
}

void ReportDeadlock(Block& block) {
  std::vector<Step> at_barriers;
  for (Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      const Step step = StepOf(warp, path);
      if (path.state == Path::kAtCollective) {
        step.Stop("warp-mask", *Lanes{path.lanes},
                  Format("runs %s with the mask %#x, but the lanes %#x never "
                         "come to it.",
                         step.instruction.opcode.c_str(), MembersOf(path),
                         MembersOf(path) & warp.alive & ~path.lanes));
      }
      at_barriers.push_back(step);
    }
  }
  const Step& first = at_barriers.front();
  first.Stop("divergent-barrier", *Lanes{first.lanes},
             "waits at a barrier for threads that never come to it.");
}

}  // namespace tf_opkit::simulator
