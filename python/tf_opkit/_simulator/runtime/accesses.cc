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
  StateSpace space;
  Access::Strength strength;
  bool releases;
  bool is_noncoherent;  // Whether it reads through the read-only cache.
  size_t count;         // Of elements.
  uint32_t site;
};

StateSpace TakeSpace(Decoder& d) {
  if (d.Take("shared::cta")) return StateSpace::kShared;
  if (d.TakeAny({"param::func", "param::entry"}) >= 0)
    return StateSpace::kParam;
  return static_cast<StateSpace>(
      1 + d.TakeAny({"global", "local", "const", "param", "shared"}));
}

Mode TakeMode(Decoder& d, bool is_atomic) {
  Mode mode;
  mode.space = TakeSpace(d);
  mode.releases = d.TakeAny({"release", "acq_rel"}) >= 0;
  // CUDA code has long used .cg, .cv and .wt to share data between blocks, so
  // treat them as strong too.
  const bool is_strong =
      d.TakeAny({"volatile", "relaxed", "acquire", "cg", "cv", "wt"}) >= 0 ||
      mode.releases || is_atomic;
  const bool is_for_block = d.TakeAny({"cta", "gpu", "sys"}) == 0;
  mode.is_noncoherent = d.Take("nc") || d.name == "ldu";
  mode.strength = !is_strong     ? Access::kWeak
                  : is_for_block ? Access::kBlockScope
                                 : Access::kDeviceScope;
  // Hints to the caches.
  d.TakeAny({"weak", "ca", "cs", "lu", "wb"});
  d.TakeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
             "L1::evict_last", "L1::no_allocate"});
  d.TakeAny({"L2::64B", "L2::128B", "L2::256B"});
  mode.count = size_t{1} << (1 + d.TakeAny({"v2", "v4"}));
  mode.site = d.program.NewSite(d.instruction.line);
  d.instruction.spread = Instruction::kByItself;
  return mode;
}

// Returns the access of the warp's lane 0.
Access AccessOf(const Step& step, const Mode& mode) {
  return {0, uint32_t(step.warp.index * kWarpSize), mode.site, 0, mode.strength,
          0};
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
bool IsSet(const uint8_t* states, size_t size) {
  return *states == kSet || memchr(states, kSet, size);
}

uint8_t StateOf(const Row& row, int lane) {
  return row.unset >> lane & 1 ? row.origin : kSet;
}

Cursor Begin(const Step& step, const Mode& mode, Use::Kind kind, size_t size) {
  Warp& warp = step.warp;
  if (warp.has_unset) step.RequireSet(step.Input(0), "an address");
  if (mode.strength != Access::kWeak) {
    RaceDetector& races = warp.launch.races;
    if (mode.releases) races.Fence(mode.strength == Access::kDeviceScope);
    if (kind != Use::kRead) races.StrongWrite(kind == Use::kAtomic);
    if (kind != Use::kWrite) {
      races.StrongRead();
      warp.has_polled = true;
    }
  }
  return Cursor(step, kind, mode.space, size, step.Input(0).values,
                step.instruction.numbers[0]);
}

// Loads element `i` of each lane's vector. Returns whether all bytes are set.
template <typename T, size_t kCount>
bool Gather(const Request& request, size_t i, Extend extend,
            U* __restrict output) {
  const Region& region = *request.region;
  const char* data = region.data + i * sizeof(T);
  const uint8_t* states = &region.states[i * sizeof(T)];
  T unset = 0;
  const auto load = [&](int lane, size_t at) {
    output[lane] = extend(Get<T>(data + at));
    unset |= Get<T>(states + at) ^ Repeated<T>(kSet);
  };
  if (request.is_consecutive) {
    const size_t first = request.offsets[0];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      load(lane, first + lane * kCount * sizeof(T));
    }
  } else {
    const size_t stride = region.lane_stride;
    for (int lane : Lanes{request.lanes}) {
      load(lane, request.offsets[lane] + lane * stride);
    }
  }
  return !unset;
}

// Marks the lanes that loaded an uninitialized element.
[[gnu::noinline]] void MarkUnset(const Cursor& cursor, const Request& request,
                                 size_t start, size_t size, Row& output) {
  const Region& region = *request.region;
  for (int lane : Lanes{request.lanes}) {
    const size_t offset = request.offsets[lane] + start;
    const uint8_t* states = &region.states[offset + lane * region.lane_stride];
    if (IsSet(states, size)) continue;
    output.Mark(1u << lane, kAllLanes, cursor.Unset(*states, offset, lane));
  }
}

template <typename T, size_t kCount>
void Load(const Step& step, const Mode& mode, const Extend extend) {
  Cursor cursor = Begin(step, mode, Use::kRead, kCount * sizeof(T));
  RaceDetector& races = step.warp.launch.races;
  while (const Request* request = cursor.Next()) {
    if (mode.is_noncoherent)
      races.RequireUnwritten(*request, AccessOf(step, mode));
    races.Note(*request, AccessOf(step, mode));
    for (size_t i = 0; i < kCount; ++i) {
      Row& output = step.Output(i);
      output.unset &= ~request->lanes;
      if (!Gather<T, kCount>(*request, i, extend, output.values)) {
        MarkUnset(cursor, *request, i * sizeof(T), sizeof(T), output);
      }
    }
  }
}

// Stores element `i` of each lane's vector. Returns the lanes that changed
// something.
template <typename T>
[[gnu::noinline]] LaneMask Scatter(const Request& request, size_t i,
                                   const Row& input) {
  const Region& region = *request.region;
  char* data = region.data + i * sizeof(T);
  uint8_t* states = &region.states[i * sizeof(T)];
  const size_t stride = region.lane_stride;
  LaneMask changed = 0;
  for (int lane : Lanes{request.lanes}) {
    const size_t at = request.offsets[lane] + lane * stride;
    const T value = input.values[lane];
    const T state = Repeated<T>(StateOf(input, lane));
    changed |=
        LaneMask{Get<T>(states + at) != state || Get<T>(data + at) != value}
        << lane;
    Put(data + at, value);
    Put(states + at, state);
  }
  return changed;
}

// The usual store: of values that are set, to consecutive bytes that were not.
// Returns false, and does nothing, for any other.
template <typename T, size_t kCount>
bool StoreFresh(const Step& step, const Request& request) {
  if (!request.is_consecutive || step.warp.has_unset) return false;
  T values[kWarpSize][kCount];
  uint8_t* states = &request.region->states[request.offsets[0]];
  U used = 0;
  for (size_t i = 0; i < sizeof values; i += sizeof(U))
    used |= Get<U>(states + i);
  if (used) return false;
  for (size_t i = 0; i < kCount; ++i) {
    const U* input = step.Input(1 + i).values;
    for (int lane = 0; lane < kWarpSize; ++lane) values[lane][i] = input[lane];
  }
  memcpy(request.region->data + request.offsets[0], values, sizeof values);
  memset(states, kSet, sizeof values);
  return true;
}

// Whether the whole warp stored to one address, and only its first lane can
// have changed anything. So they all stored the same value.
bool IsUniform(const Step& step, const Request& request, LaneMask changed) {
  const LaneMask others = request.lanes & (request.lanes - 1);
  if (request.lanes != step.warp.alive || !others || changed & others) {
    return false;
  }
  const size_t first = request.offsets[*Lanes{request.lanes}];
  for (int lane : Lanes{others}) {
    if (request.offsets[lane] != first) return false;
  }
  return true;
}

[[gnu::noinline]] void NoteStore(const Step& step, const Mode& mode,
                                 const Request& request, LaneMask changed) {
  if (request.region->space == Region::kPrivate) return;
  RaceDetector& races = step.warp.launch.races;
  Access access = AccessOf(step, mode);
  if (!access.IsStrong() && IsUniform(step, request, changed)) {
    Request first = request;
    first.lanes &= -first.lanes;
    access.strength = Access::kUniform;
    races.Note(first, access, first.lanes & ~changed);
  } else {
    races.Note(request, access, request.lanes & ~changed);
  }
  if (!step.frame.depth) {
    step.warp.last_store = &step.instruction;
    step.warp.last_store_lanes = step.lanes;
  }
}

template <typename T, size_t kCount>
void Store(const Step& step, const Mode& mode) {
  Cursor cursor = Begin(step, mode, Use::kWrite, kCount * sizeof(T));
  while (const Request* request = cursor.Next()) {
    LaneMask changed = 0;
    if (StoreFresh<T, kCount>(step, *request)) {
      changed = kAllLanes;
    } else {
      for (size_t i = 0; i < kCount; ++i) {
        changed |= Scatter<T>(*request, i, step.Input(1 + i));
      }
    }
    NoteStore(step, mode, *request, changed);
  }
}

template <typename T, size_t kCount>
Operation LoadOrStore(bool is_load, Mode mode, Extend extend) {
  if (is_load) {
    return Vectorized(
        [=](const Step& step) { Load<T, kCount>(step, mode, extend); });
  }
  return Vectorized([=](const Step& step) { Store<T, kCount>(step, mode); });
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
  const Mode mode = TakeMode(d, /*is_atomic=*/false);
  const Type type = d.TakeType();
  const Extend extend({type.kind, BitsIn(type), false});
  const bool is_load = d.name != "st";
  d.RequireOperands(is_load ? mode.count : 0, is_load ? 1 : 1 + mode.count);
  d.Require(type.bits > 1 && d.instruction.numbers.size() == 1);
  WithBits(BitsIn(type), [&](auto zero) {
    using T = decltype(zero);
    const std::array makers = {LoadOrStore<T, 1>, LoadOrStore<T, 2>,
                               LoadOrStore<T, 4>};
    d.instruction.operation = makers[mode.count / 2](is_load, mode, extend);
  });
}

[[noreturn, gnu::noinline]] void StopAtArgument(const Step& step,
                                                size_t offset) {
  const Region& arguments = step.warp.launch.arguments;
  step.Stop("out-of-bounds", *Lanes{step.lanes},
            "reads " + Where(arguments, arguments.base + offset) + ".");
}

// A load of a kernel's parameter by name, which all lanes share.
void DecodeArgument(Decoder& d) {
  const size_t count = size_t{1} << (1 + d.TakeAny({"v2", "v4"}));
  const Type type = d.TakeType();
  d.RequireOperands(count, 0);
  d.instruction.operation =
      Vectorized([=, size = size_t(type.bits) / 8,
                  extend = Extend(type)](const Step& step) {
        const Region& arguments = step.warp.launch.arguments;
        for (size_t i = 0; i < count; ++i) {
          const size_t offset = step.instruction.numbers[0] + i * size;
          if (offset >= arguments.size || offset + size > arguments.size) {
            StopAtArgument(step, offset);
          }
          const char* at = arguments.data + offset;
          const U value = size == 8   ? Get<U>(at)
                          : size == 4 ? Get<uint32_t>(at)
                          : size == 2 ? Get<uint16_t>(at)
                                      : Get<uint8_t>(at);
          internal::EachLane([x = extend(value)] { return x; }, step.lanes,
                             step.Output(i).values);
        }
      });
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
void UpdateLane(const Step& step, const Cursor& cursor, const Request& request,
                int lane, Update update, Type type) {
  const Row &b = step.Input(1), &c = step.Input(update == kSwap ? 2 : 1);
  Region& region = *request.region;
  const size_t at = request.offsets[lane];
  const T old = Get<T>(region.data + at);
  const uint8_t old_state = IsSet(&region.states[at], sizeof(T))
                                ? kSet
                                : cursor.Unset(region.states[at], at, lane);
  const bool flushes = type.bits == 32 && region.space == Region::kGlobal;
  Put<T>(region.data + at,
         Updated(update, type, flushes, old, b.values[lane], c.values[lane]));
  const bool keeps_state = old_state != kSet && update != kExchange;
  if (StateOf(c, lane) != kSet || old_state != kSet) {
    Put(&region.states[at],
        Repeated<T>(keeps_state ? old_state : StateOf(c, lane)));
  }
  if (step.instruction.outputs.empty()) return;
  step.Output(0).values[lane] = old;
  step.Output(0).Mark(1u << lane, old_state == kSet ? 0 : kAllLanes, old_state);
}

template <typename T>
void Atomic(const Step& step, const Mode& mode, Update update, Type type) {
  Cursor cursor = Begin(step, mode, Use::kAtomic, sizeof(T));
  Launch& launch = step.warp.launch;
  while (const Request* request = cursor.Next()) {
    // Kernels often do a plain read before these atomics, to skip needless
    // ones.
    launch.races.Note(*request, AccessOf(step, mode),
                      update >= kSwap ? kAllLanes : 0);
    uint8_t turns[kWarpSize];
    int count = 0;
    for (int lane : Lanes{request->lanes}) turns[count++] = lane;
    launch.order.Shuffle(turns, count);
    for (int turn = 0; turn < count; ++turn) {
      UpdateLane<T>(step, cursor, *request, turns[turn], update, type);
    }
  }
}

void DecodeAtomic(Decoder& d) {
  const Mode mode = TakeMode(d, /*is_atomic=*/true);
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
  const bool from_generic = d.Take("to"),
             is_shared = TakeSpace(d) == StateSpace::kShared;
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
