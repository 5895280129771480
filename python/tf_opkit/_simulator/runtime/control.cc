// Instructions that branch, wait or tell a thread where it is.

#include <algorithm>

#include "decoder.h"

namespace tf_opkit::simulator {
namespace {

// For a register that depends only on the lane.
template <typename F>
void OfLane(Decoder& decoder, F value) {
  decoder.RequireOperands(1, 0);
  decoder.instruction.operation = [value](const Step& step) {
    uint64_t* output = step.Output(0).values;
    for (int lane : Lanes{step.lanes}) output[lane] = value(lane);
  };
}

// For a register that all lanes share.
void Uniform(Decoder& decoder, std::function<uint64_t(Warp&)> value) {
  decoder.RequireOperands(1, 0);
  decoder.instruction.operation = Vectorized([value](const Step& step) {
    internal::EachLane([x = value(step.warp)] { return x; }, step.lanes,
                       step.Output(0).values);
  });
}

void ThreadIndex(Decoder& decoder, int axis) {
  decoder.RequireOperands(1, 0);
  decoder.instruction.operation = Vectorized([axis](const Step& step) {
    internal::EachLane([](uint64_t x) { return x; }, step.lanes,
                       step.Output(0).values, step.warp.thread_index[axis]);
  });
}

void DecodeSpecialRegister(Decoder& d) {
  const int axis = d.TakeAny({"x", "y", "z"});
  if (axis >= 0) {
    switch (d.TakeOne({"tid", "ntid", "ctaid", "nctaid"})) {
      case 0:
        return ThreadIndex(d, axis);
      case 1:
        return Uniform(d, [=](Warp& w) { return w.launch.block_size[axis]; });
      case 2:
        return Uniform(d, [=](Warp& w) { return w.block.index[axis]; });
      default:
        return Uniform(d, [=](Warp& w) { return w.launch.grid_size[axis]; });
    }
  }
  if (d.Take("laneid")) return OfLane(d, [](int lane) { return lane; });
  if (d.Take("warpid")) return Uniform(d, [](Warp& w) { return w.index; });
  if (d.Take("nsmid"))
    return Uniform(d, [](Warp&) { return kMultiprocessors; });
  if (d.Take("smid")) {
    return Uniform(
        d, [](Warp& w) { return w.block.ticks.block % kMultiprocessors; });
  }
  if (d.Take("dynamic_smem_size")) {
    return Uniform(d, [](Warp& w) { return w.launch.dynamic_bytes; });
  }
  if (d.TakeAny({"clock", "clock64", "globaltimer"}) >= 0) {
    return Uniform(d, [](Warp& w) { return w.launch.clock += 1000; });
  }
  // The bits of `parts` select the lower lanes, this lane, and the higher
  // lanes.
  const int parts = 1 + d.TakeOne({"lanemask_lt", "lanemask_eq", "lanemask_le",
                                   "lanemask_gt", "", "lanemask_ge"});
  OfLane(d, [parts](int lane) {
    const LaneMask own = LaneMask{1} << lane, below = own - 1;
    return (parts & 1 ? below : 0) | (parts & 2 ? own : 0) |
           (parts & 4 ? ~(below | own) : 0);
  });
}

void DecodeBarrier(Decoder& d) {
  Instruction& instruction = d.instruction;
  instruction.flow = Instruction::kBarrier;
  instruction.is_aligned = d.Take("aligned") || d.name == "bar";
  d.Take("cta");
  const int kind = d.TakeOne({"sync", "arrive", "red"});
  instruction.only_arrives = kind == 1;
  if (kind == 2) {
    instruction.reduction = static_cast<Instruction::Reduction>(
        1 + d.TakeOne({"popc", "and", "or"}));
    d.TakeType();
  }
}

void DoNothing(Decoder& d) {
  d.instruction.operation = [](const Step&) {};
}

}  // namespace

bool DecodeControl(Decoder& d) {
  Instruction& instruction = d.instruction;
  if (d.name == "special") {
    DecodeSpecialRegister(d);
  } else if (d.name == "bra" || (d.name == "brx" && d.Take("idx"))) {
    d.Take("uni");
    instruction.flow = Instruction::kBranch;
  } else if (d.name == "call" || d.name == "ret") {
    d.Take("uni");
    instruction.flow =
        d.name == "call" ? Instruction::kCall : Instruction::kReturn;
  } else if (d.name == "exit") {
    instruction.flow = Instruction::kExit;
  } else if (d.name == "bar" && d.Take("warp") && d.Take("sync")) {
    d.RequireOperands(0, 1);
    instruction.flow = Instruction::kCollective;
    instruction.members = instruction.inputs[0];
  } else if (d.name == "bar" || d.name == "barrier") {
    DecodeBarrier(d);
  } else if (d.name == "membar" || d.name == "fence") {
    d.TakeAny({"sc", "acq_rel", "acquire", "release"});
    const bool is_for_device = d.TakeOne({"cta", "gl", "gpu", "sys"}) > 0;
    instruction.operation = [is_for_device](const Step& step) {
      step.warp.launch.races.Fence(is_for_device);
    };
  } else if (d.name == "trap" || d.name == "brkpt") {
    instruction.operation = [](const Step& step) {
      step.Stop("crash", *Lanes{step.lanes}, "runs a trap.");
    };
  } else if (d.name == "nanosleep") {
    d.TakeType();
    DoNothing(d);
  } else if (d.name == "prefetch" || d.name == "prefetchu") {
    d.TakeAny({"global", "local"});
    d.TakeOne({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
    DoNothing(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace tf_opkit::simulator
