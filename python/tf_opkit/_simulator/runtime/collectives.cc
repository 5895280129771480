// Instructions by which the lanes of a warp exchange values.

#include <algorithm>

#include "decoder.h"

namespace tf_opkit::simulator {
namespace {

// Before compute capability 7.0 there were forms without `.sync` and a mask.
void SetCollective(Decoder& d, size_t inputs,
                   std::function<void(Exchange&)> exchange) {
  Instruction& instruction = d.instruction;
  if (d.Take("sync")) {
    d.Require(!instruction.inputs.empty());
    instruction.members = instruction.inputs.back();
    instruction.inputs.pop_back();
  }
  d.RequireOperands(std::clamp<size_t>(instruction.outputs.size(), 1, 2),
                    inputs);
  instruction.flow = Instruction::kCollective;
  instruction.exchange = std::move(exchange);
}

void DecodeShuffle(Decoder& d) {
  enum { kUp, kDown, kButterfly, kIndex };
  const int mode = d.TakeOne({"up", "down", "bfly", "idx"});
  d.TakeType();
  SetCollective(d, 3, [mode](Exchange& x) {
    const Row& given = x.inputs[0];
    Row& taken = x.outputs[0];
    for (int lane : Lanes{x.lanes}) {
      const int b = x.inputs[1].values[lane] & 31, c = x.inputs[2].values[lane];
      const int segment = c >> 8 & 31, first = lane & segment;
      const int limit = first | (c & 31 & ~segment);
      int source = mode == kUp          ? lane - b
                   : mode == kDown      ? lane + b
                   : mode == kButterfly ? lane ^ b
                                        : first | (b & ~segment);
      const bool is_in_range = mode == kUp ? source >= limit : source <= limit;
      if (!is_in_range) source = lane;
      taken.values[lane] = given.values[source];
      x.outputs[1].values[lane] = is_in_range;
      const LaneMask own = LaneMask{1} << lane;
      if (x.members[lane] >> source & 1) {
        taken.Mark(own, given.unset >> source << lane, given.origin);
        continue;
      }
      taken.Mark(own, own, x.step.Origin([&] {
        return x.step.Describe(
            "warp-mask", lane,
            Format("shuffles from lane %d, which is not in its mask or does "
                   "not run.",
                   source));
      }));
    }
  });
}

// Sets each lane's output to result(input row, lane, the lane's member mask).
template <typename F>
void SetForEachLane(Decoder& d, bool depends_on_all, F result) {
  SetCollective(d, 1, [=](Exchange& x) {
    const Row& given = x.inputs[0];
    for (int lane : Lanes{x.lanes}) {
      const LaneMask own = LaneMask{1} << lane, members = x.members[lane];
      x.outputs[1].values[lane] =
          (x.outputs[0].values[lane] = result(given, lane, members)) != 0;
      // The bits of a mask are often used one by one.
      const bool is_unset = given.unset & (depends_on_all ? members : own);
      x.outputs[0].Mark(own, is_unset ? own : 0, given.origin);
    }
  });
}

void DecodeVote(Decoder& d) {
  enum { kBallot, kAll, kAny, kUniform };
  const int mode = d.TakeOne({"ballot", "all", "any", "uni"});
  d.TakeType();
  SetForEachLane(d, mode != kBallot,
                 [mode](const Row& row, int, LaneMask members) {
                   const LaneMask votes = row.TrueLanes() & members;
                   return mode == kBallot ? votes
                          : mode == kAll  ? votes == members
                          : mode == kAny  ? votes != 0
                                          : votes == members || !votes;
                 });
}

void DecodeMatch(Decoder& d) {
  const bool needs_all = d.TakeOne({"any", "all"});
  const uint64_t mask = d.TakeType().Mask();
  SetForEachLane(d, needs_all, [=](const Row& row, int lane, LaneMask members) {
    LaneMask equal = 0;
    for (int other : Lanes{members}) {
      equal |= LaneMask{!((row.values[other] ^ row.values[lane]) & mask)}
               << other;
    }
    return needs_all && equal != members ? 0 : equal;
  });
}

void DecodeReduction(Decoder& d) {
  const int operation = d.TakeOne({"add", "min", "max", "and", "or", "xor"});
  const Type type = d.TakeType();
  d.Require(!type.IsFloat());
  SetForEachLane(
      d, true,
      [=, extend = Extend(type)](const Row& row, int, LaneMask members) {
        int64_t a = extend(row.values[*Lanes{members}]);
        for (int other : Lanes{members & (members - 1)}) {
          const int64_t b = extend(row.values[other]);
          const int64_t results[] = {a + b, std::min(a, b), std::max(a, b),
                                     a & b, a | b,          a ^ b};
          a = results[operation];
        }
        return a;
      });
}

}  // namespace

bool DecodeCollective(Decoder& d) {
  if (d.name == "shfl") {
    DecodeShuffle(d);
  } else if (d.name == "vote") {
    DecodeVote(d);
  } else if (d.name == "match") {
    DecodeMatch(d);
  } else if (d.name == "redux") {
    DecodeReduction(d);
  } else if (d.name == "activemask") {
    d.TakeType();
    d.RequireOperands(1, 0);
    d.instruction.operation = [](const Step& step) {
      for (int lane : Lanes{step.lanes})
        step.Output(0).values[lane] = step.lanes;
    };
  } else {
    return false;
  }
  return true;
}

}  // namespace tf_opkit::simulator
