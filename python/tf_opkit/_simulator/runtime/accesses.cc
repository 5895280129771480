// Loads, stores, atomics, and conversions of addresses.

#include <algorithm>
#include <cstring>

#include "cursor.h"
#include "decoder.h"
#include "float_formats.h"

namespace tf_opkit::simulator {
namespace {

using U = uint64_t;

// What the modifiers of an access say.
struct Mode {
  Address AddressOf(U base, int64_t offset) const {
    return window + ((base + offset) & mask);
  }

  Address window = 0, mask = ~Address{0};
  bool is_strong = false, releases = false;
  size_t count = 1;  // Of elements.
  uint32_t site = 0;
};

// Only a shared address differs from the generic one.
bool TakeSpace(Decoder& d) {
  d.TakeAny(
      {"global", "local", "const", "param", "param::func", "param::entry"});
  return d.TakeAny({"shared", "shared::cta"}) >= 0;
}

Mode TakeMode(Decoder& d) {
  Mode mode;
  if (TakeSpace(d)) mode = {StartOf(Window::kShared), UINT32_MAX};
  mode.releases = d.TakeAny({"release", "acq_rel"}) >= 0;
  // CUDA code has long used .cg, .cv and .wt to share data between blocks, so
  // treat them as strong too.
  mode.is_strong =
      d.TakeAny({"volatile", "relaxed", "acquire", "cg", "cv", "wt"}) >= 0 ||
      mode.releases;
  d.TakeAny({"cta", "gpu", "sys"});
  // Hints to the caches.
  d.TakeAny({"weak", "ca", "cs", "lu", "wb"});
  d.Take("nc");
  d.TakeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
             "L1::evict_last", "L1::no_allocate"});
  d.TakeAny({"L2::64B", "L2::128B", "L2::256B"});
  mode.count = size_t{1} << (1 + d.TakeAny({"v2", "v4"}));
  mode.site = d.program.NewSite(d.instruction.line);
  d.instruction.spread = Instruction::kByItself;
  return mode;
}

Access AccessOf(const Step& step, const Mode& mode, int lane,
                bool flag = false) {
  return {0,
          uint32_t(step.warp.index * kWarpSize + lane),
          mode.site,
          0,
          mode.is_strong,
          flag};
}

template <typename T>
T Get(const void* at) {
  T value;
  memcpy(&value, at, sizeof value);
  return value;
}

template <typename T>
void Put(void* at, T value) {
  memcpy(at, &value, sizeof value);
}

// Returns a T with `state` in every byte.
template <typename T>
T Repeated(uint8_t state) {
  return state * (T(~T{0}) / 255);
}

// A value counts as set if any byte is, as structs have padding.
template <typename T>
bool IsSet(const uint8_t* states) {
  return Get<T>(states) == Repeated<T>(kSet) || memchr(states, kSet, sizeof(T));
}

uint8_t StateOf(const Row& row, int lane) {
  return row.unset >> lane & 1 ? row.origin : kSet;
}

void Begin(const Step& step, const Mode& mode, Use::Kind kind) {
  Warp& warp = step.warp;
  if (warp.has_unset) step.RequireSet(step.Input(0), "an address");
  if (mode.releases) warp.launch.races.Fence();
  if (mode.is_strong && kind == Use::kWrite) {
    warp.launch.races.StrongStore();
  } else if (mode.is_strong) {
    warp.launch.races.StrongRead();
    warp.has_polled = true;
  }
}

// Fast paths for the usual access: a whole warp accesses consecutive words that
// no other thread uses. These two functions do such an access in one step, and
// return false for any other access.
template <typename T, size_t kCount>
bool LoadAll(const Step& step, const Mode& mode, Extend extend,
             Cursor& cursor) {
  constexpr size_t kSize = kCount * sizeof(T);
  const Row& bases = step.Input(0);
  const auto offset = cursor.FindAll(
      bases, mode.AddressOf(bases.values[0], step.instruction.numbers[0]),
      kSize);
  if (!offset) return false;
  Region& region = cursor.region();
  uint8_t unset = 0;
  for (size_t i = 0; i < kWarpSize * kSize; ++i)
    unset |= region.states[*offset + i] ^ kSet;
  if (unset ||
      !step.warp.launch.races.NoteAllIfUnshared<Use::kRead, (kSize + 3) / 4>(
          region, *offset, AccessOf(step, mode, 0))) {
    return false;
  }
  T values[kWarpSize][kCount];
  memcpy(values, region.data + *offset, sizeof values);
  for (size_t i = 0; i < kCount; ++i) {
    U* output = step.Output(i).values;
    for (int lane = 0; lane < kWarpSize; ++lane)
      output[lane] = extend(values[lane][i]);
  }
  return true;
}

template <typename T, size_t kCount>
bool StoreAll(const Step& step, const Mode& mode, Cursor& cursor) {
  constexpr size_t kSize = kCount * sizeof(T);
  const Row& bases = step.Input(0);
  const auto offset = cursor.FindAll(
      bases, mode.AddressOf(bases.values[0], step.instruction.numbers[0]),
      kSize);
  if (!offset || step.warp.has_unset) return false;
  Region& region = cursor.region();
  T values[kWarpSize][kCount];
  for (size_t i = 0; i < kCount; ++i) {
    const U* input = step.Input(1 + i).values;
    for (int lane = 0; lane < kWarpSize; ++lane) values[lane][i] = input[lane];
  }
  if (memchr(&region.states[*offset], kSet, sizeof values)) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      // Leave a write that changes nothing to the slow path, which flags it.
      if (!memcmp(values[lane], region.data + *offset + lane * kSize, kSize))
        return false;
    }
  }
  if (!step.warp.launch.races.NoteAllIfUnshared<Use::kWrite, (kSize + 3) / 4>(
          region, *offset, AccessOf(step, mode, 0))) {
    return false;
  }
  memcpy(region.data + *offset, values, sizeof values);
  memset(&region.states[*offset], kSet, sizeof values);
  return true;
}

template <typename T, size_t kCount>
void Load(const Step& step, const Mode mode, const Extend extend) {
  Begin(step, mode, Use::kRead);
  RaceDetector& races = step.warp.launch.races;
  const U* bases = step.Input(0).values;
  const int64_t displacement = step.instruction.numbers[0];
  Row* outputs[kCount];
  for (size_t i = 0; i < kCount; ++i) {
    (outputs[i] = &step.Output(i))->unset &= ~step.lanes;
  }
  Cursor cursor(step, Use::kRead);
  if (kCount * sizeof(T) >= 4 && LoadAll<T, kCount>(step, mode, extend, cursor))
    return;
  for (int lane : Lanes{step.lanes}) {
    const Address address = mode.AddressOf(bases[lane], displacement);
    const size_t offset = cursor.Find(address, kCount * sizeof(T), lane);
    Region& region = cursor.region();
    races.Note<Use::kRead>(region, offset, kCount * sizeof(T),
                           AccessOf(step, mode, lane));
    for (size_t i = 0; i < kCount; ++i) {
      const size_t at = offset + lane * region.lane_stride + i * sizeof(T);
      outputs[i]->values[lane] = extend(Get<T>(region.data + at));
      if (!IsSet<T>(&region.states[at])) {
        outputs[i]->Mark(
            1u << lane, kAllLanes,
            cursor.Unset(region.states[at], address + i * sizeof(T), lane));
      }
    }
  }
}

template <typename T, size_t kCount>
void Store(const Step& step, const Mode mode) {
  Begin(step, mode, Use::kWrite);
  RaceDetector& races = step.warp.launch.races;
  const U* bases = step.Input(0).values;
  const int64_t displacement = step.instruction.numbers[0];
  const Row* inputs[kCount];
  for (size_t i = 0; i < kCount; ++i) inputs[i] = &step.Input(1 + i);
  Cursor cursor(step, Use::kWrite);
  const bool is_done =
      kCount * sizeof(T) >= 4 && StoreAll<T, kCount>(step, mode, cursor);
  for (int lane : Lanes{is_done ? 0 : step.lanes}) {
    const size_t offset = cursor.Find(mode.AddressOf(bases[lane], displacement),
                                      kCount * sizeof(T), lane);
    Region& region = cursor.region();
    bool changes = false;
    for (size_t i = 0; i < kCount; ++i) {
      const size_t at = offset + lane * region.lane_stride + i * sizeof(T);
      const T value = inputs[i]->values[lane];
      const T states = Repeated<T>(StateOf(*inputs[i], lane));
      changes |= Get<T>(&region.states[at]) != states ||
                 Get<T>(region.data + at) != value;
      Put(region.data + at, value);
      Put(&region.states[at], states);
    }
    races.Note<Use::kWrite>(region, offset, kCount * sizeof(T),
                            AccessOf(step, mode, lane, !changes));
  }
  if (!step.frame.depth && cursor.region().space != Region::kPrivate) {
    step.warp.last_store = &step.instruction;
    step.warp.last_store_lanes = step.lanes;
  }
}

// Calls `use` with a zero of the unsigned type of that many bits.
template <typename Use>
void WithBits(int bits, Use use) {
  if (bits == 8) return use(uint8_t{});
  if (bits == 16) return use(uint16_t{});
  return bits == 32 ? use(uint32_t{}) : use(uint64_t{});
}

int BitsIn(Type type) { return type.bits << type.is_pair; }

void DecodeLoadOrStore(Decoder& d) {
  const Mode mode = TakeMode(d);
  const Type type = d.TakeType();
  const Extend extend({type.kind, BitsIn(type), false});
  const bool is_load = d.name != "st";
  d.RequireOperands(is_load ? mode.count : 0, is_load ? 1 : 1 + mode.count);
  d.Require(type.bits > 1 && d.instruction.numbers.size() == 1);
  WithBits(BitsIn(type), [&](auto zero) {
    using T = decltype(zero);
    const size_t index = mode.count / 2;
    const std::array loads = {Load<T, 1>, Load<T, 2>, Load<T, 4>};
    const std::array stores = {Store<T, 1>, Store<T, 2>, Store<T, 4>};
    if (is_load) {
      d.instruction.operation = [=, load = loads[index]](const Step& step) {
        load(step, mode, extend);
      };
    } else {
      d.instruction.operation = [=, store = stores[index]](const Step& step) {
        store(step, mode);
      };
    }
  });
}

// A load of a kernel's parameter by name, which all lanes share.
void DecodeArgument(Decoder& d) {
  const size_t count = size_t{1} << (1 + d.TakeAny({"v2", "v4"}));
  const Type type = d.TakeType();
  d.RequireOperands(count, 0);
  d.instruction.operation = [=, size = size_t(type.bits) / 8,
                             extend = Extend(type)](const Step& step) {
    const Region& arguments = step.warp.launch.arguments;
    for (size_t i = 0; i < count; ++i) {
      const size_t offset = step.instruction.numbers[0] + i * size;
      if (offset >= arguments.size || offset + size > arguments.size) {
        step.Stop("out-of-bounds", *Lanes{step.lanes},
                  "reads " + Where(arguments, arguments.base + offset) + ".");
      }
      U value = 0;
      memcpy(&value, arguments.data + offset, size);
      internal::EachLane([x = extend(value)] { return x; }, step.lanes,
                         step.Output(i).values);
    }
  };
}

enum Update { kAdd, kAnd, kOr, kXor, kUp, kDown, kExchange, kSwap, kMin, kMax };

U Updated(Update update, Type type, bool flushes, U old, U b, U c) {
  if (type.IsFloat()) {
    const FloatFormat format(type);
    const auto flushed = [&](U x) { return flushes ? format.Flush(x) : x; };
    U result = 0;
    for (int shift = 0; shift <= 16 * type.is_pair; shift += 16) {
      const double sum =
          format.Read(flushed(old >> shift)) + format.Read(flushed(b >> shift));
      result |= flushed(format.Write(sum)) << shift;
    }
    return result;
  }
  const Extend extend(type);
  b &= extend.mask;
  const bool is_less = (old ^ extend.sign) < (b ^ extend.sign);
  const U results[] = {old + b,
                       old & b,
                       old | b,
                       old ^ b,
                       old >= b ? 0 : old + 1,
                       !old || old > b ? b : old - 1,
                       b,
                       old == b ? c : old,
                       is_less ? old : b,
                       is_less ? b : old};
  return results[update];
}

template <typename T>
void Atomic(const Step& step, const Mode& mode, Update update, Type type) {
  Begin(step, mode, Use::kAtomic);
  const Row &b = step.Input(1), &c = step.Input(update == kSwap ? 2 : 1);
  Cursor cursor(step, Use::kAtomic);
  uint8_t turns[kWarpSize];
  int count = 0;
  for (int lane : Lanes{step.lanes}) turns[count++] = lane;
  step.warp.launch.order.Shuffle(turns, count);
  for (int turn = 0; turn < count; ++turn) {
    const int lane = turns[turn];
    const Address address =
        mode.AddressOf(step.Input(0).values[lane], step.instruction.numbers[0]);
    const size_t offset = cursor.Find(address, sizeof(T), lane);
    Region& region = cursor.region();
    // Kernels often do a plain read before these atomics, to skip needless
    // ones.
    step.warp.launch.races.Note<Use::kAtomic>(
        region, offset, sizeof(T), AccessOf(step, mode, lane, update >= kSwap));
    const size_t at = offset + lane * region.lane_stride;
    const T old = Get<T>(region.data + at);
    const uint8_t old_state =
        IsSet<T>(&region.states[at])
            ? kSet
            : cursor.Unset(region.states[at], address, lane);
    const bool flushes = type.bits == 32 && region.space == Region::kGlobal;
    Put<T>(region.data + at,
           Updated(update, type, flushes, old, b.values[lane], c.values[lane]));
    const bool keeps_state = old_state != kSet && update != kExchange;
    if (keeps_state || StateOf(c, lane) != kSet || old_state != kSet) {
      Put(&region.states[at],
          Repeated<T>(keeps_state ? old_state : StateOf(c, lane)));
    }
    if (step.instruction.outputs.empty()) continue;
    step.Output(0).values[lane] = old;
    step.Output(0).Mark(1u << lane, old_state == kSet ? 0 : kAllLanes,
                        old_state);
  }
}

void DecodeAtomic(Decoder& d) {
  Mode mode = TakeMode(d);
  mode.is_strong = true;
  const auto update = static_cast<Update>(d.TakeOne(
      {"add", "and", "or", "xor", "inc", "dec", "exch", "cas", "min", "max"}));
  const Type type = d.TakeType();
  if (type.bits == 16 && type.IsFloat()) d.Take("noftz");
  d.Require(mode.count == 1 && (update == kAdd || !type.IsFloat()));
  d.RequireOperands(d.name == "atom", update == kSwap ? 3 : 2);
  WithBits(BitsIn(type), [&](auto zero) {
    d.instruction.operation = [=](const Step& step) {
      Atomic<decltype(zero)>(step, mode, update, type);
    };
  });
}

void DecodeAddress(Decoder& d) {
  const Address shared = StartOf(Window::kShared);
  if (d.name == "isspacep") {
    const int space = d.TakeOne({"shared", "local", "global"});
    return d.Lanewise([space, shared, local = StartOf(Window::kLocal)](U a) {
      a -= uint32_t(a);
      return space == (a == shared ? 0 : a == local ? 1 : 2);
    });
  }
  d.Require(d.TakeType().bits == 64);
  const bool from_generic = d.Take("to"), is_shared = TakeSpace(d);
  d.Lanewise([window = is_shared && !from_generic ? shared : 0,
              mask = is_shared ? UINT32_MAX : ~U{0}](U a) {
    return window + (a & mask);
  });
}

}  // namespace

bool DecodeMemory(Decoder& d) {
  if (d.name == "ld" && d.Take("argument")) {
    DecodeArgument(d);
  } else if (d.name == "ld" || d.name == "ldu" || d.name == "st") {
    DecodeLoadOrStore(d);
  } else if (d.name == "atom" || d.name == "red") {
    DecodeAtomic(d);
  } else if (d.name == "cvta" || d.name == "isspacep") {
    DecodeAddress(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace tf_opkit::simulator
