// Detects data races: two unordered accesses in one launch, whichever ran
// first.
//
// Time is counted in ticks, and advances at each barrier, __syncwarp and fence.
// Shuffles and votes order no memory. For every four bytes the detector keeps
// the last read, write and atomic. An access is strong if it is atomic,
// volatile or relaxed, and two strong accesses do not race if each is in the
// other's scope. Nor does a write that changes nothing, or the read that starts
// a compare-and-swap loop.

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lanes.h"
#include "shadow.h"

namespace tf_opkit::simulator {

// The ticks of a block's latest events.
struct BlockTicks {
  uint64_t block;  // Its number in the grid.
  uint32_t started, resumed, barrier, strong_read;
  uint32_t fence, device_fence;  // `fence` is of any scope.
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
    bool is_stale;          // Whether `now` reads through the read-only cache.
  };

  explicit RaceDetector(std::function<void(const Race&)> report)
      : report_(std::move(report)) {}

  // These select the block and the warp that make the following accesses.
  void Start(BlockTicks& block, uint64_t number);
  void Resume(BlockTicks& block);
  void Enter(WarpTicks& warp) { warp_ = &warp; }
  void Suspend(bool has_ended);

  void Barrier();
  void WarpSync(LaneMask lanes, bool is_whole_warp);
  void Fence(bool is_for_device);
  void StrongRead() { block_->strong_read = tick_; }
  void StrongWrite(bool is_atomic);

  // Records a request. `first` has lane 0's `thread`, and the `site` and
  // `strength`. The writes of the lanes in `harmless` get the `flag`, as they
  // cannot disturb a reader. In a stored read, `flag` means that there were
  // several readers.
  void Note(const Request& request, Access first, LaneMask harmless = 0);

  // For a read through the read-only cache, which need not see any write of the
  // same launch, however it is ordered.
  void RequireUnwritten(const Request& request, Access first);

 private:
  // A time during which one block ran.
  struct Turn {
    uint64_t block;
    uint32_t tick, first_turn;
    // In a block's first turn: its last fences that a strong write followed,
    // and its last strong store.
    uint32_t release = 0, device_release = 0, strong_store = 0;
  };

  // An access, and the word that it is to.
  struct Event {
    const Region& region;
    size_t word;
    Access now;
    Use::Kind kind;
  };

  // A read of shared memory matters only if a write comes before the next
  // barrier. That is rare, so it waits until then to go into the shadow.
  struct DeferredRead {
    DeferredRead(const Request& request, Access first, WarpTicks* warp)
        : request(request), first(first), warp(warp) {}

    Request request;
    Access first;
    WarpTicks* warp;
  };

  uint32_t Tick() { return tick_ += tick_ < UINT32_MAX; }
  const Turn& TurnAt(uint32_t tick) const;

  bool Conflicts(const Region& region, Access earlier, Access now) const;
  bool IsOrdered(Access earlier, Access now) const;
  bool IsExempt(const Event& event, Access earlier, Use::Kind kind) const;

  template <typename F>
  void EachWord(const Request& request, Access first, F use) const;
  bool NoteLines(const Request& request, Access first);
  void CheckRead(const Event& event);
  void CheckWrite(const Event& event);
  void AddReader(const Region& region, Access& last, Access now) const;
  void AddReaders(const Request& request, Access first);
  void AddDeferredReaders();

  // Returns whether it reported a race.
  bool Check(const Event& event, Access earlier, Use::Kind earlier_kind) const;
  void Report(const Event& event, Access earlier, Use::Kind earlier_kind,
              bool knows_thread = true, bool is_stale = false) const;

  const std::function<void(const Race&)> report_;
  uint32_t tick_ = 0;
  std::vector<Turn> turns_;
  std::vector<DeferredRead> deferred_;
  BlockTicks* block_ = nullptr;
  WarpTicks* warp_ = nullptr;
};

}  // namespace tf_opkit::simulator
