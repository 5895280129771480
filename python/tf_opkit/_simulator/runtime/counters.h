// Counts what makes a kernel slow on a GPU, for each line of the user's source.
// _simulator/counters.py turns counting on, and explains each count.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "machine.h"

namespace tf_opkit::simulator {

// The counts of one launch.
class Counters {
 public:
  static bool AreOn();

  // Counts an instruction that `lanes` reach. The step has those of them that
  // its guard lets through.
  void Count(const Step& step, LaneMask lanes);
  void Count(const Step& step, const Request& request);

  // Keeps the counts for `opkit_take_counters`. `place` is the launch's.
  void Keep(const Launch& launch, const std::string& place) const;

 private:
  struct Traffic {
    uint64_t requests, sectors, ideal_sectors;
  };
  struct Line {
    uint64_t instructions, active_lanes, live_lanes;
    uint64_t branches, divergent_branches;
    Traffic loads, stores;
    uint64_t shared_requests, bank_conflicts, local_requests;
    uint64_t constant_requests, constant_addresses;
    uint64_t atomic_requests, atomic_lanes, atomic_conflicts, busiest_address;
    std::unordered_map<Address, uint64_t> atomics;
  };

  Line& LineOf(const Step& step);
  static void CountAtomic(const Request& request, Line& line);

  std::map<std::string, Line> lines_;  // By place.
  // By the line of an instruction, and a hash of the lines of its calls.
  std::unordered_map<uint64_t, Line*> known_;
};

}  // namespace tf_opkit::simulator
