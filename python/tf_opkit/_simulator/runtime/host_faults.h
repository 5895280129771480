// Turns a segfault of host code that touches GPU memory into a finding.

#pragma once

namespace tf_opkit::simulator {

// While an instance exists, such a fault is reported, and the code continues
// with a copy of the page. Other faults go to the previous signal handler.
struct HostFaultWatch {
  HostFaultWatch();
  HostFaultWatch(const HostFaultWatch&) = delete;
  ~HostFaultWatch();
};

}  // namespace tf_opkit::simulator
