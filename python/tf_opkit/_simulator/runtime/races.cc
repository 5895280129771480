#include <algorithm>

#include "races.h"

namespace tf_opkit::simulator {

void RaceDetector::Start(BlockTicks& block, uint64_t number) {
  block = {number, tick_ + 1, 0, 0, 0, turns_.size()};
  block_ = nullptr;
  Resume(block);
}

void RaceDetector::Resume(BlockTicks& block) {
  if (block_ == &block) return;
  block_ = &block;
  block.resumed = Tick();
  turns_.push_back(
      {tick_, 0, 0, static_cast<uint32_t>(block.first_turn), block.block});
}

void RaceDetector::WarpSync(LaneMask lanes, bool is_whole_warp) {
  Tick();
  if (is_whole_warp) {
    warp_->all = tick_;
    return;
  }
  // Merge the vector clocks of the participating lanes.
  uint32_t known[kWarpSize] = {};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if (!(lanes >> lane & 1)) continue;
    for (int other = 0; other < kWarpSize; ++other) {
      known[other] = std::max(known[other], warp_->pairs[lane][other]);
    }
    known[lane] = tick_;
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if (lanes >> lane & 1) std::copy_n(known, kWarpSize, warp_->pairs[lane]);
  }
}

const RaceDetector::Turn& RaceDetector::TurnAt(uint32_t tick) const {
  if (tick >= turns_.back().tick) return turns_.back();
  return *--std::upper_bound(
      turns_.begin(), turns_.end(), tick,
      [](uint32_t tick, const Turn& turn) { return tick < turn.tick; });
}

bool RaceDetector::IsOrdered(Access earlier, Access now) const {
  const Turn& turn = TurnAt(earlier.tick);
  if (turn.block == block_->block) {
    if (earlier.thread == now.thread || earlier.tick < block_->barrier) {
      return true;
    }
    if (earlier.thread / kWarpSize == now.thread / kWarpSize) {
      const uint32_t pair =
          warp_->pairs[now.thread % kWarpSize][earlier.thread % kWarpSize];
      if (earlier.tick < std::max(warp_->all, pair)) return true;
    }
  }
  // Treat a fence after the access, followed by a strong read in this block, as
  // synchronization by a flag or a lock. We do not track which threads did
  // those operations, or on which address.
  return earlier.tick < turns_[turn.first_turn].fence &&
         earlier.tick < block_->strong_read;
}

void RaceDetector::Make(ZeroedArray<Access>& table, const Region& region) {
  table = Zeros<Access>((region.size + 3) / 4);
}

void RaceDetector::Report(const Region& region, size_t word, Access now,
                          Use::Kind kind, Access earlier,
                          Use::Kind earlier_kind, bool knows_thread) const {
  const Address address =
      region.base + 4 * word + __builtin_ctz(now.bytes & earlier.bytes);
  const int64_t block = knows_thread ? TurnAt(earlier.tick).block : -1;
  report_({region, address, now, earlier, kind, earlier_kind, block});
}

// Without a fence, a block can signal that it has finished reading by storing a
// flag that depends on the value read. CUB's in-place selections do this.
bool RaceDetector::WasReadInTime(Access read) const {
  const Turn& turn = TurnAt(read.tick);
  return turn.block != block_->block && read.tick < block_->strong_read &&
         read.tick < turns_[turn.first_turn].strong_store;
}

}  // namespace tf_opkit::simulator
