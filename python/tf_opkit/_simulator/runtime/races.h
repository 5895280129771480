// Detects data races: two unordered accesses in one launch, whichever ran
// first.
//
// Time is counted in ticks, and advances at each barrier, warp-wide operation
// and fence. For every four bytes the detector keeps the last read, write and
// atomic. An access is strong if it is atomic, volatile or relaxed, and two
// strong accesses never race. Nor does a write that changes nothing, or the
// read that starts a compare-and-swap loop.

#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "memory.h"

namespace tf_opkit::simulator {

using LaneMask = uint32_t;
inline constexpr int kWarpSize = 32;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

// The ticks of a block's latest events.
struct BlockTicks {
  uint64_t block;  // Its number in the grid.
  uint32_t started, resumed, barrier, strong_read;
  size_t first_turn;
};

// The tick at which each pair of lanes last synchronized.
struct WarpTicks {
  uint32_t all = 0;
  uint32_t pairs[kWarpSize][kWarpSize] = {};
};

class RaceDetector {
 public:
  struct Race {
    const Region& region;
    Address address;
    Access now, earlier;
    Use::Kind kind, earlier_kind;
    int64_t earlier_block;  // -1 if the thread is not known.
  };

  explicit RaceDetector(std::function<void(const Race&)> report)
      : report_(std::move(report)) {}

  // These select the block and the warp that make the following accesses.
  void Start(BlockTicks& block, uint64_t number);
  void Resume(BlockTicks& block);
  void Enter(WarpTicks& warp) { warp_ = &warp; }

  void Barrier() { block_->barrier = Tick(); }
  void WarpSync(LaneMask lanes, bool is_whole_warp);
  void Fence() { turns_[block_->first_turn].fence = Tick(); }
  void StrongStore() { turns_[block_->first_turn].strong_store = Tick(); }
  void StrongRead() { block_->strong_read = tick_; }

  // Records an access, whose `thread`, `site` and `is_strong` are set. In a
  // write, `flag` means that it is harmless to readers. In a stored read,
  // `flag` means that there were several readers.
  template <Use::Kind kKind>
  void Note(Region& region, size_t offset, size_t size, Access now) {
    if (region.space >= Region::kPrivate || tick_ == UINT32_MAX) return;
    now.tick = tick_;
    now.bytes = size < 4 ? ((1 << size) - 1) << offset % 4 : 15;
    for (size_t word = offset / 4; word < (offset + size + 3) / 4; ++word) {
      if constexpr (kKind == Use::kRead) {
        Read(region, word, now);
      } else {
        Write(region, word, now, kKind);
      }
    }
  }

  // Like Note, for a whole warp whose lanes each access `kWords` consecutive
  // words. `now` is the first lane's access. If another thread has used those
  // words, it does nothing and returns false.
  template <Use::Kind kKind, size_t kWords>
  bool NoteAllIfUnshared(Region& region, size_t offset, Access now) {
    if (region.space >= Region::kPrivate || region.atomics || now.is_strong)
      return false;
    constexpr size_t kAll = kWarpSize * kWords;
    bool is_shared = false;
    for (const Access* table : {region.reads.get(), region.writes.get()}) {
      for (size_t i = 0; table && i < kAll; ++i) {
        const Access last = table[offset / 4 + i];
        is_shared |= last.tick && (last.tick < block_->resumed || last.flag ||
                                   last.thread != now.thread + i / kWords);
      }
    }
    if (is_shared) return false;
    Access* slots = &Slot(kKind == Use::kRead ? region.reads : region.writes,
                          region, offset / 4);
    now.tick = tick_;
    now.bytes = 15;
    for (size_t i = 0; i < kAll; i += kWords, ++now.thread)
      std::fill_n(slots + i, kWords, now);
    return true;
  }

 private:
  // A time during which one block ran.
  struct Turn {
    uint32_t tick;
    uint32_t fence, strong_store;  // The last ones, in a block's first turn.
    uint32_t first_turn;
    uint64_t block;
  };

  uint32_t Tick() { return tick_ += tick_ < UINT32_MAX; }
  const Turn& TurnAt(uint32_t tick) const;

  bool Conflicts(const Region& region, Access earlier, Access now) const {
    if (!earlier.tick || !(earlier.bytes & now.bytes)) return false;
    if (earlier.tick >= block_->resumed) {
      if (earlier.thread == now.thread || earlier.tick < block_->barrier) {
        return false;
      }
      if (earlier.tick == tick_) return true;
    } else if (earlier.tick < block_->started) {
      if (region.space == Region::kShared) return false;  // Another block's.
      if (block_->strong_read < earlier.tick) return true;
    }
    return !IsOrdered(earlier, now);
  }
  bool IsOrdered(Access earlier, Access now) const;
  bool WasReadInTime(Access read) const;

  static void Make(ZeroedArray<Access>& table, const Region& region);
  static Access& Slot(ZeroedArray<Access>& table, const Region& region,
                      size_t word) {
    if (!table) Make(table, region);
    return table[word];
  }

  void Read(Region& region, size_t word, Access now) {
    if (region.writes && !region.writes[word].flag) {
      Check(region, word, now, Use::kRead, region.writes[word], Use::kWrite);
    }
    if (region.atomics && !now.is_strong && !region.atomics[word].flag) {
      Check(region, word, now, Use::kRead, region.atomics[word], Use::kAtomic);
    }
    Access& last = Slot(region.reads, region, word);
    if (Conflicts(region, last, now)) {
      if (now.is_strong > last.is_strong) return;
      now.flag = last.bytes == now.bytes && last.is_strong == now.is_strong;
    } else if (last.tick == now.tick && last.bytes == now.bytes) {
      now.flag = last.flag && last.is_strong == now.is_strong;
    }
    last = now;
  }

  void Write(Region& region, size_t word, Access now, Use::Kind kind) {
    const bool changes = !now.flag || kind == Use::kAtomic;
    if (region.writes && changes) {
      Check(region, word, now, kind, region.writes[word], Use::kWrite);
    }
    if (region.atomics && !now.is_strong) {
      Check(region, word, now, kind, region.atomics[word], Use::kAtomic);
    }
    if (region.reads && !now.flag) {
      const Access last = region.reads[word];
      if (!(last.is_strong && now.is_strong) &&
          !Check(region, word, now, kind, last, Use::kRead) && last.flag &&
          last.tick == tick_ && (last.bytes & now.bytes)) {
        Report(region, word, now, kind, last, Use::kRead, false);
      }
    }
    Slot(now.is_strong ? region.atomics : region.writes, region, word) = now;
  }

  // Returns whether it reported a race.
  bool Check(const Region& region, size_t word, Access now, Use::Kind kind,
             Access earlier, Use::Kind earlier_kind) {
    if (!Conflicts(region, earlier, now) ||
        (earlier_kind == Use::kRead && WasReadInTime(earlier))) {
      return false;
    }
    Report(region, word, now, kind, earlier, earlier_kind, true);
    return true;
  }

  void Report(const Region& region, size_t word, Access now, Use::Kind kind,
              Access earlier, Use::Kind earlier_kind, bool knows_thread) const;

  const std::function<void(const Race&)> report_;
  uint32_t tick_ = 0;
  std::vector<Turn> turns_;
  BlockTicks* block_ = nullptr;
  WarpTicks* warp_ = nullptr;
};

}  // namespace tf_opkit::simulator
