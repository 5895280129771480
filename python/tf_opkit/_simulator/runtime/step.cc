// How a running instruction reports a defect.

#include "machine.h"

namespace tf_opkit::simulator {

std::string Step::Place() const {
  const Program& program = warp.launch.program;
  std::string place = program.Place(instruction.line, /*only_own=*/true);
  for (const Frame* at = &frame; place.empty() && at->call;
       at = at->caller.get()) {
    place = program.Place(at->call->line, /*only_own=*/true);
  }
  return place.empty() ? warp.launch.Place(instruction.line) : place;
}

Finding Step::Describe(const char* kind, int lane,
                       const std::string& what) const {
  const Launch& launch = warp.launch;
  return {
      kind, Place(),
      "In the kernel " + ShortName(launch.kernel.name) + ", " +
          launch.Who(warp.index * kWarpSize + lane, warp.block.ticks.block) +
          " " + what};
}

void Step::Stop(const char* kind, int lane, const std::string& what) const {
  Report(Describe(kind, lane, what));
  throw Stopped();
}

uint8_t Step::Origin(const std::function<Finding()>& describe) const {
  warp.has_unset = true;
  uint8_t& origin = warp.launch.origins[instruction.line];
  return origin ? origin : origin = NewOrigin(describe());
}

void Step::RequireSet(const Row& row, const char* use) const {
  if (!(row.unset & lanes)) return;
  Finding finding = OriginOf(row.origin);
  if (IsIgnored(finding.kind)) return;
  finding.text += Format(" The value decides %s at %s.", use, Place().c_str());
  Report(std::move(finding));
  throw Stopped();
}

}  // namespace tf_opkit::simulator
