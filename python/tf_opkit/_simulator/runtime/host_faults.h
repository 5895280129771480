// Turns a fault of host code on the GPU's memory into a finding.

#pragma once

namespace tf_opkit::simulator {

// While any exists, such a fault is reported, and the code goes on with a copy
// of the page. Other faults go to the handler that was there before.
struct HostFaultWatch {
  HostFaultWatch();
  HostFaultWatch(const HostFaultWatch&) = delete;
  ~HostFaultWatch();
};

}  // namespace tf_opkit::simulator
