#include <algorithm>
#include <utility>

#include "races.h"

namespace tf_opkit::simulator {
namespace {

constexpr size_t kMaxDeferredReads = 2048;

}  // namespace

void RaceDetector::Start(BlockTicks& block, uint64_t number) {
  block = {number, tick_ + 1, 0, 0, 0, 0, 0, turns_.size()};
  block_ = nullptr;
  Resume(block);
}

void RaceDetector::Resume(BlockTicks& block) {
  if (block_ == &block) return;
  block_ = &block;
  block.resumed = Tick();
  turns_.push_back(
      {block.block, tick_, static_cast<uint32_t>(block.first_turn)});
}

void RaceDetector::Suspend(bool has_ended) {
  has_ended ? deferred_.clear() : AddDeferredReaders();
}

void RaceDetector::Barrier() {
  deferred_.clear();
  block_->barrier = Tick();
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

void RaceDetector::Fence(bool is_for_device) {
  block_->fence = Tick();
  if (is_for_device) block_->device_fence = tick_;
}

void RaceDetector::StrongWrite(bool is_atomic) {
  Turn& turn = turns_[block_->first_turn];
  turn.release = block_->fence;
  turn.device_release = block_->device_fence;
  if (!is_atomic) turn.strong_store = Tick();
}

const RaceDetector::Turn& RaceDetector::TurnAt(uint32_t tick) const {
  if (tick >= turns_.back().tick) return turns_.back();
  return *--std::upper_bound(
      turns_.begin(), turns_.end(), tick,
      [](uint32_t tick, const Turn& turn) { return tick < turn.tick; });
}

inline bool RaceDetector::Conflicts(const Region& region, Access earlier,
                                    Access now) const {
  if (!(earlier.bytes & now.bytes)) return false;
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

bool RaceDetector::IsOrdered(Access earlier, Access now) const {
  const Turn& turn = TurnAt(earlier.tick);
  const bool is_same_block = turn.block == block_->block;
  if (is_same_block) {
    if (earlier.thread == now.thread || earlier.tick < block_->barrier) {
      return true;
    }
    if (earlier.thread / kWarpSize == now.thread / kWarpSize) {
      const uint32_t pair =
          warp_->pairs[now.thread % kWarpSize][earlier.thread % kWarpSize];
      if (earlier.tick < std::max(warp_->all, pair)) return true;
    }
  }
  // Treat a fence and a strong write after the access, followed by a strong
  // read in this block, as synchronization by a flag or a lock. We do not track
  // which threads did those operations, or on which address.
  const Turn& first = turns_[turn.first_turn];
  return earlier.tick <
             (is_same_block ? first.release : first.device_release) &&
         earlier.tick < block_->strong_read;
}

// Whether two accesses that are not ordered are allowed all the same.
bool RaceDetector::IsExempt(const Event& event, Access earlier,
                            Use::Kind kind) const {
  const Access now = event.now;
  const Turn& turn = TurnAt(earlier.tick);
  const bool is_same_block = turn.block == block_->block;
  if (earlier.IsStrong() && now.IsStrong()) {
    return is_same_block || (earlier.strength == Access::kDeviceScope &&
                             now.strength == Access::kDeviceScope);
  }
  if (earlier.strength == Access::kUniform) {
    // Each lane of that warp made the store itself.
    return is_same_block &&
           earlier.thread / kWarpSize == now.thread / kWarpSize &&
           (event.kind == Use::kRead || now.strength == Access::kUniform);
  }
  // Without a fence, a block can signal that it has finished reading by storing
  // a flag that depends on the value read. CUB's in-place selections do this.
  return kind == Use::kRead && !is_same_block &&
         earlier.tick < block_->strong_read &&
         earlier.tick < turns_[turn.first_turn].strong_store;
}

inline bool RaceDetector::Check(const Event& event, Access earlier,
                                Use::Kind earlier_kind) const {
  if (!Conflicts(event.region, earlier, event.now) ||
      IsExempt(event, earlier, earlier_kind)) {
    return false;
  }
  Report(event, earlier, earlier_kind);
  return true;
}

inline void RaceDetector::CheckRead(const Event& event) {
  const Shadow& shadow = *event.region.shadow;
  if (const Access write = shadow.writes.Get(event.word); !write.flag) {
    Check(event, write, Use::kWrite);
  }
  if (const Access atomic = shadow.atomics.Get(event.word); !atomic.flag) {
    Check(event, atomic, Use::kAtomic);
  }
}

inline void RaceDetector::CheckWrite(const Event& event) {
  const Shadow& shadow = *event.region.shadow;
  const Access now = event.now;
  if (!now.flag || event.kind == Use::kAtomic) {
    Check(event, shadow.writes.Get(event.word), Use::kWrite);
  }
  Check(event, shadow.atomics.Get(event.word), Use::kAtomic);
  if (now.flag) return;
  const Access read = shadow.reads.Get(event.word);
  if (!Check(event, read, Use::kRead) && read.flag && read.tick == tick_ &&
      (read.bytes & now.bytes) && !(read.IsStrong() && now.IsStrong())) {
    Report(event, read, Use::kRead, /*knows_thread=*/false);
  }
}

inline void RaceDetector::AddReader(const Region& region, Access& last,
                                    Access now) const {
  const bool is_alike =
      last.bytes == now.bytes && last.strength == now.strength;
  if (Conflicts(region, last, now)) {
    if (now.strength > last.strength) return;
    now.flag = is_alike;
  } else {
    now.flag = is_alike && last.flag && last.tick == now.tick;
  }
  last = now;
}

// Calls `use` with each word that a request covers, its Access and its lane.
template <typename F>
void RaceDetector::EachWord(const Request& request, Access first, F use) const {
  const size_t size = request.size;
  for (int lane : Lanes{request.lanes}) {
    const size_t offset = request.offsets[lane];
    Access now = first;
    now.thread += lane;
    if (size < 4) now.bytes = ((1 << size) - 1) << offset % 4;
    size_t word = offset / 4;
    do {
      use(word, now, lane);
    } while (4 * ++word < offset + size);
  }
}

void RaceDetector::AddReaders(const Request& request, Access first) {
  const Region& region = *request.region;
  EachWord(request, first, [&](size_t word, Access now, int) {
    AddReader(region, region.shadow->reads.Word(word), now);
  });
}

void RaceDetector::AddDeferredReaders() {
  WarpTicks* const current = warp_;
  for (const DeferredRead& read : deferred_) {
    warp_ = read.warp;
    AddReaders(read.request, read.first);
  }
  deferred_.clear();
  warp_ = current;
}

// Handles a request for whole lines, by letting the first word of each stand
// for the others. Returns false if the words' histories differ.
bool RaceDetector::NoteLines(const Request& request, Access first) {
  constexpr size_t kLineWords = AccessTable::kLineWords;
  const size_t width = request.size / 4, start = request.offsets[0];
  if (!width || start % (4 * kLineWords)) return false;
  Shadow& shadow = *request.region->shadow;
  const auto event_of = [&](size_t i) {
    Access now = first;
    now.thread += i * kLineWords >> __builtin_ctz(width);
    return Event{*request.region, start / 4 + i * kLineWords, now,
                 request.kind};
  };
  bool is_used = false;
  for (size_t i = 0; i < width; ++i) {
    const Event event = event_of(i);
    for (AccessTable* table :
         {&shadow.reads, &shadow.writes, &shadow.atomics}) {
      const uint8_t earlier_width = table->WidthOf(event.word / kLineWords);
      if (earlier_width == AccessTable::kUnused) continue;
      is_used = true;
      const uint32_t thread = table->Get(event.word).thread;
      if (earlier_width != width ||
          (thread != event.now.thread &&
           thread / kWarpSize == event.now.thread / kWarpSize)) {
        return false;
      }
    }
  }
  for (size_t i = 0; i < width; ++i) {
    const Event event = event_of(i);
    const size_t line = event.word / kLineWords;
    if (request.kind == Use::kRead) {
      Access& last = shadow.reads.Line(line, width);
      if (is_used) {
        CheckRead(event);
        AddReader(event.region, last, event.now);
      } else {
        last = event.now;
      }
    } else {
      if (is_used) CheckWrite(event);
      (first.IsStrong() ? shadow.atomics : shadow.writes).Line(line, width) =
          event.now;
    }
  }
  return true;
}

void RaceDetector::Note(const Request& request, Access first,
                        LaneMask harmless) {
  Region& region = *request.region;
  if (region.space >= Region::kPrivate || tick_ == UINT32_MAX) return;
  if (!region.shadow) region.shadow = std::make_shared<Shadow>(region.size);
  Shadow& shadow = *region.shadow;
  const Use::Kind kind = request.kind;
  if (kind != Use::kRead) shadow.last_write = tick_;
  first.tick = tick_;
  first.bytes = 15;
  first.flag = harmless != 0;
  const bool is_shared = region.space == Region::kShared;
  if (is_shared && kind != Use::kRead) AddDeferredReaders();
  if (!is_shared && request.is_consecutive &&
      (!harmless || harmless == kAllLanes) && NoteLines(request, first)) {
    return;
  }
  if (kind != Use::kRead) {
    AccessTable& table = first.IsStrong() ? shadow.atomics : shadow.writes;
    return EachWord(request, first, [&](size_t word, Access now, int lane) {
      now.flag = harmless >> lane & 1;
      CheckWrite({region, word, now, kind});
      table.Word(word) = now;
    });
  }
  // Writes before this tick are ordered with every read.
  const uint32_t settled =
      is_shared ? std::max(block_->started, block_->barrier) : 1;
  if (shadow.last_write >= settled) {
    EachWord(request, first, [&](size_t word, Access now, int) {
      CheckRead({region, word, now, kind});
    });
  }
  if (!is_shared) return AddReaders(request, first);
  deferred_.emplace_back(request, first, warp_);
  if (first.IsStrong() || deferred_.size() == kMaxDeferredReads) {
    AddDeferredReaders();
  }
}

void RaceDetector::RequireUnwritten(const Request& request, Access first) {
  const Shadow* shadow = request.region->shadow.get();
  if (!shadow || !shadow->last_write) return;
  first.bytes = 15;
  EachWord(request, first, [&](size_t word, Access now, int) {
    for (Use::Kind kind : {Use::kWrite, Use::kAtomic}) {
      const Access earlier =
          (kind == Use::kWrite ? shadow->writes : shadow->atomics).Get(word);
      if ((earlier.bytes & now.bytes) &&
          (kind == Use::kAtomic || !earlier.flag)) {
        Report({*request.region, word, now, Use::kRead}, earlier, kind,
               /*knows_thread=*/true, /*is_stale=*/true);
      }
    }
  });
}

void RaceDetector::Report(const Event& event, Access earlier,
                          Use::Kind earlier_kind, bool knows_thread,
                          bool is_stale) const {
  const auto& [region, word, now, kind] = event;
  const Address address =
      region.base + 4 * word + __builtin_ctz(now.bytes & earlier.bytes);
  const int64_t block = knows_thread ? TurnAt(earlier.tick).block : -1;
  report_({region, address, now, earlier, kind, earlier_kind, block, is_stale});
}

}  // namespace tf_opkit::simulator
